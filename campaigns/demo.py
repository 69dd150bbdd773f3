"""The demo: an audit of the whole catalogue, held to what its manifests expect."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from leaklab.campaigns.audit import Gate, Settings, Target, audit
from leaklab.campaigns.progress import Progress, quiet
from leaklab.campaigns.results import DEFAULT_GATE, Report, Result
from leaklab.capture.simulator import core_count
from leaklab.targets.manifest import implementations, load_implementation

_OPERATIONS = ("inverse", "montgomery-inverse", "gcd", "rsa-exponent")
_MOST_PROCESSES = 8


def demo(
    settings: Settings,
    *,
    attacks: int = 0,
    compiler: str | None = None,
    out: Path | None = None,
    progress: Progress = quiet,
) -> Report:
    """Audit every built-in inversion and GCD at its default modulus.

    Much of a short audit is Python, so they run in processes: a script that calls this needs the
    usual `__main__` guard.
    """
    names = [found.name for found in implementations() if found.manifest.operation in _OPERATIONS]
    targets = [Target.load(name, compiler=compiler) for name in names]
    gate = Gate.of(DEFAULT_GATE, settings, None, out)
    gate.prepare()
    work = partial(_audit_one, replace(settings, threads=1), attacks)
    processes = settings.threads or min(core_count(), _MOST_PROCESSES)
    results: list[Result] = []
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
    try:
        pending = [pool.submit(work, target) for target in targets]
        for number, (name, result) in enumerate(zip(names, pending, strict=True)):
            progress(number / len(names), f"Auditing {name} ({number + 1} of {len(names)})")
            results.append(result.result())
    finally:
        pool.shutdown(cancel_futures=True)
    return gate.report(results)


def surprises(report: Report) -> list[str]:
    """Each way in which the demo's results differ from what the manifests say."""
    found = []
    for result in report.results:
        found += [f"{result.name}, {surprise}" for surprise in result.surprises]
        if bool(result.error) != load_implementation(result.name).manifest.faulty:
            found.append(result.error or f"{result.name} is faulty, and was not caught")
    return found


def _audit_one(settings: Settings, attacks: int, target: Target) -> Result:
    return audit([target], settings, attacks=attacks).results[0]
