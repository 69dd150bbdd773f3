"""`leaklab bench`."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

from threadpoolctl import threadpool_limits

from leaklab.campaigns.runner.bench.rates import Comparison, Effort
from leaklab.targets.emulator.native import chosen_vectors, supported_vectors
from leaklab.targets.support.errors import LeaklabError, MissingExtraError
from leaklab.targets.support.progress import Progress, quiet


def bench(
    *,
    every_width: bool = False,
    seconds: float = 1.0,
    traces: int = 100_000,
    progress: Progress = quiet,
) -> list[dict[str, Any]]:
    """A row for each kind of work and peer, with leaklab's median `ratio` to the peer's speed.

    Each speed is measured for `seconds`, except that of the audit, which takes `traces` traces.
    """
    for package in ("unicorn", "scalib"):
        if find_spec(package) is None:
            raise MissingExtraError("The benchmark", package, "bench")
    if not 0 <= seconds <= 600 or traces < 1:
        raise LeaklabError("The benchmark needs 0 to 600 seconds, and at least one trace.")
    from leaklab.campaigns.runner.bench.simulation import audit, simulation
    from leaklab.campaigns.runner.bench.statistics import cpa, ttest, ttest_pairs

    others = reversed(supported_vectors()) if every_width else ()
    effort = Effort(list(dict.fromkeys([chosen_vectors(), *others])), seconds, traces)
    parts: dict[str, Callable[[Effort], Iterator[Comparison]]] = {
        "Constant-flow simulation": partial(simulation, "simulate-constant-flow", "hdby"),
        "Variable-flow simulation": partial(simulation, "simulate-variable-flow", "beea"),
        "First-order t-test": partial(ttest, 1),
        "Second-order t-test": partial(ttest, 2),
        "t-test of all pairs": ttest_pairs,
        "CPA": cpa,
        "Whole audit": audit,
    }
    rows = []
    for number, (label, compare) in enumerate(parts.items()):
        progress(number / len(parts), label)
        with threadpool_limits(1):  # Idle BLAS threads spin, which counts as CPU time.
            rows += [comparison.to_json() for comparison in compare(effort)]
    return rows
