"""The pairs check: bivariate TVLA as a verdict, and the two lines behind each of its peaks."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.statistics.pairs import PairAssessment
from leaklab.analysis.statistics.tiles import MAX_SAMPLES
from leaklab.campaigns.checks.blame import finding
from leaklab.campaigns.checks.evidence import Gap, Pairs, Power
from leaklab.campaigns.checks.power import limits
from leaklab.campaigns.checks.verdicts import earned
from leaklab.campaigns.results import Check, Finding, Order, Step
from leaklab.campaigns.results.findings import Other
from leaklab.campaigns.results.report import POWER_LINES, TTest
from leaklab.targets.program.source import SourceMap


def judge_pairs(pairs: Pairs, power: Power) -> Check:
    """These are the power check's traces, so its limits hold. A selection never passes."""
    assessment, tests, common = pairs.assessment, pairs.assessment.tests, power.assessment.samples
    caveats, gaps = limits(power)
    tested = tests.samples[tests.state["usable"]]
    if selection := tested.tolist() if pairs.selection.how else None:
        said = (
            f"Only {len(tested):,} of {common:,} {power.unit} were paired: {pairs.selection.how}."
        )
        caveats.insert(0, said)
        gaps.append(
            Gap(
                f"{said} They show no leak, but a pass needs all pairs, of at most "
                f"{MAX_SAMPLES:,} {power.unit}. {pairs.selection.advice}"
            )
        )
    reason = " ".join(filter(None, [assessment.reason, *caveats]))
    (highest,) = tests.state["highest"]
    test = TTest(verdict=assessment.verdict, reason=reason, **assessment.figures())
    check = Check(
        verdict=assessment.verdict,
        reason=reason,
        findings=pairs.findings,
        orders={Order.SECOND.value: test},
        evidence={
            "fixed_traces": tests.family.fixed,
            "random_traces": tests.family.random,
            "samples": len(tested),
            "pairs": tests.pairs,
            "max_at": [int(highest["first"]), int(highest["second"])],
            "selected": selection and _ranges(selection),
        },
    )
    return earned(check, gaps)


def rank_pairs(
    assessment: PairAssessment,
    source: SourceMap,
    pcs_at: Sequence[Callable[[NDArray[np.int64]], NDArray[np.int64]]],
    spread: int = 1,
) -> list[Finding]:
    """The pairs of lines with the highest peaks. `pcs_at` is as for `blame_peaks`.

    A cycle leaks into `spread` samples, so lower peaks that near a higher one are its own.
    """
    peaks = np.array([*summits(assessment, spread)], assessment.tests.state["peaks"].dtype)
    pcs = np.column_stack([peaks["first"], peaks["second"]])
    secrets = peaks["secret"].clip(0, len(pcs_at) - 1)
    for secret in np.unique(secrets):
        pcs[secrets == secret] = pcs_at[secret](pcs[secrets == secret].ravel()).reshape(-1, 2)
    ranked: dict[object, Finding] = {}
    for peak, (early, late) in zip(peaks, pcs.tolist(), strict=True):
        if min(early, late) >= 0 and len(ranked) < POWER_LINES:
            found = paired(peak, *(finding(source, pc, "", peak=True) for pc in (early, late)))
            ranked.setdefault(found.where, found)
    return [*ranked.values()]


def summits(assessment: PairAssessment, spread: int = 1) -> Iterator[Any]:
    """The peaks of a leak that no higher one lies near, the highest first."""
    near: set[tuple[int, int]] = set()
    around = range(1 - spread, spread)
    for peak in assessment.tests.state["peaks"] if assessment.verdict == "leak" else ():
        first, second = int(peak["first"]), int(peak["second"])
        if (first, second) not in near:
            near.update((first + i, second + j) for i in around for j in around)
            yield peak


def paired(peak: Any, early: Finding, late: Finding) -> Finding:
    """The finding stands on the later line, and its `other` is the earlier one."""
    t, first, second = float(peak["t"]), int(peak["first"]), int(peak["second"])
    other = Other(**early.model_dump(include={*Step.model_fields, "address"}), sample=first)
    message = (
        f"|t| reaches {abs(t):.1f} for the product of sample {second:,}, here, and sample "
        f"{first:,}, in {other.function}."
    )
    details = {"message": message, "t": t, "order": 2, "sample": second, "other": other}
    return late.model_copy(update=details)


def _ranges(samples: list[int]) -> list[list[int]]:
    runs = np.split(samples, np.flatnonzero(np.diff(samples) > 1) + 1)
    return [[int(run[0]), int(run[-1]) + 1] for run in runs]
