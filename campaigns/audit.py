"""The main job: from source code to a leakage report."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from leaklab.campaigns.auditor import Auditor, Settings
from leaklab.campaigns.progress import Progress, part, quiet
from leaklab.campaigns.report import prepare_folder, write_report
from leaklab.campaigns.results import DEFAULT_GATE, Report, parse_gate
from leaklab.targets.build import Target, build
from leaklab.targets.errors import LeaklabError
from leaklab.targets.manifest import implementations

__all__ = ["Settings", "Target", "audit", "demo_targets"]


def audit(
    targets: Sequence[Target],
    settings: Settings | None = None,
    *,
    require: str | Iterable[str] = DEFAULT_GATE,
    out: Path | None = None,
    progress: Progress = quiet,
) -> Report:
    """Build, run and judge each target, and write report.html and report.json into `out`.

    Bad input raises LeaklabError before anything is simulated. Code that faults or gives a wrong
    answer gets a result with an `error`, and the other targets are still judged.
    """
    settings, required = settings or Settings(), parse_gate(require)
    if not settings.power and any(gate.startswith("power") for gate in required):
        raise LeaklabError("The power check cannot be both required and switched off.")
    auditors = []
    for number, target in enumerate(targets):
        progress(number / len(targets), "Building")
        auditors.append(Auditor(build(target), settings))
    if out is not None:
        prepare_folder(out)
    results = []
    for number, target in enumerate(targets):
        label = f"Auditing {target.name} ({number + 1} of {len(targets)})"
        results.append(auditors.pop(0).run(part(progress, number, len(targets), label)))
    report = Report(results=results, required=required)
    if out is not None:
        write_report(report, out)
    return report


def demo_targets(compiler: str | None = None) -> list[Target]:
    """Every built-in inversion and GCD at its default modulus, without the protocols."""
    kinds = ("inverse", "montgomery-inverse", "gcd", "rsa-exponent")
    names = [found.name for found in implementations() if found.manifest.operation in kinds]
    return [Target.load(name, compiler=compiler) for name in names]
