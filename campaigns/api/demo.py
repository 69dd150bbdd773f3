"""The demo: an audit of the whole catalogue, held to what its manifests expect."""

from pathlib import Path

from leaklab.campaigns.api.audit import audit
from leaklab.campaigns.api.views import Report
from leaklab.campaigns.audit.settings import Settings
from leaklab.targets.operations.manifest import implementations, load_implementation
from leaklab.targets.support.progress import Progress, quiet

_OPERATIONS = ("inverse", "montgomery-inverse", "gcd", "rsa-exponent")
_QUICK = ("beea", "hdby", "sict-table", "pornin-faulty", "fast", "masked")


def demo(
    settings: Settings | None = None,
    *,
    out: str | Path | None = None,
    quick: bool = False,
    traces: int | None = None,
    attacks: int = 0,
    seed: int | None = None,
    compiler: str | None = None,
    progress: Progress = quiet,
) -> Report:
    """Audit every built-in inversion and GCD at its default modulus, on 1000 traces by default.

    With `quick`, audit only six, which between them show each kind of result.
    """
    names = [found.name for found in implementations() if found.manifest.operation in _OPERATIONS]
    return audit(
        _QUICK if quick else names,
        settings or Settings(1000),
        out=out,
        traces=traces,
        attacks=attacks,
        seed=seed,
        compiler=compiler,
        progress=progress,
    )


def surprises(report: Report) -> list[str]:
    """Each way in which the demo's results differ from what the manifests say."""
    found = []
    for result in report.results:
        found += [f"{result.name}, {surprise}" for surprise in result.surprises]
        if bool(result.error) != load_implementation(result.name).manifest.faulty:
            found.append(result.error or f"{result.name} is faulty, and was not caught")
    return found
