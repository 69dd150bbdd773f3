"""Test vector leakage assessment: does a fixed secret draw other power than random ones?"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.statistics.control import Cleaned, Instrument, blunting
from leaklab.analysis.statistics.family import (
    CLASSIC_THRESHOLD,
    MIN_TRACES,
    POOLED,
    T_LIMIT,
    Family,
    bounded,
)
from leaklab.analysis.statistics.groups import Groups, joined
from leaklab.analysis.statistics.moments import Moments
from leaklab.analysis.statistics.verdict import Verdict
from leaklab.analysis.statistics.welch import Estimate, welch
from leaklab.analysis.statistics.wording import named

__all__ = ["CLASSIC_THRESHOLD", "MIN_TRACES", "POOLED", "T_LIMIT", "Assessment", "Groups"]
__all__ += ["OrderResult", "assess", "welch"]

MAX_BLUNTING = 1.5  # How much larger than in undisturbed traces the effect of a pass may be.
QUANTITIES = {1: "mean", 2: "variance", 3: "skewness"}
_LARGEST = float(np.finfo(np.float32).max)
_NOTED = 3  # A pass mentions disturbances that make the noise so many times as large.


@dataclass(frozen=True)
class OrderResult:
    """The test at one order. Every number in it is finite."""

    order: int
    verdict: Verdict
    reason: str
    t: NDArray[np.float32]  # Fixed minus random, within T_LIMIT; 0 for an unusable sample.
    threshold: float  # Corrected for the number of samples.
    max_t: float  # The largest |t|...
    max_at: int  # ...and its sample.
    above_threshold: int
    above_classic: int  # Samples with |t| > 4.5.
    in_both_halves: int  # Samples beyond 4.5, with one sign, in both halves: the classic test.
    null_max_t: float  # The largest |t| of random against random.
    null_fired: bool
    smallest_effect: float | None  # In standard deviations; None when a class is too small to test.
    secret: NDArray[np.int16]  # For each sample, the fixed secret whose t it has, or POOLED.


@dataclass(frozen=True)
class Assessment:
    """A leak at any order is a leak; a pass needs every order to pass."""

    verdict: Verdict
    reason: str
    samples: int
    fixed_traces: int
    random_traces: int
    orders: dict[int, OrderResult]
    means: NDArray[np.float32]  # (2, samples): the fixed class's, and the random one's.

    def point(self) -> dict[str, Any]:
        """Its place on the curve of max |t| against the number of traces."""
        return {
            "traces": self.fixed_traces + self.random_traces,
            "threshold": self.orders[1].threshold,
            "max_t": {str(order): result.max_t for order, result in self.orders.items()},
        }


def assess(
    windows: Iterable[Groups],
    samples: int | None = None,
    *,
    instrument: Instrument | None = None,
    comparisons: int = 1,
) -> Assessment:
    """Judge traces whose consecutive windows of samples are `windows`, at each order kept.

    Every window holds the same traces. Given `samples`, their total length, the windows are taken
    one at a time, so a generator need not keep them all in memory. `instrument` is for the positive
    control. `comparisons` counts the assessments, such as scenarios, that share one verdict.
    """
    if samples is None:
        windows = list(windows)
        samples = sum(window.samples for window in windows)
    instrument = instrument or Instrument()
    tests: list[_OrderTest] = []
    start = fixed = random = 0
    means = np.full((2, samples), np.nan, np.float32)
    for window in windows:
        if not tests:
            fixed, random = window.counts
            tests = _tests(window, samples, comparisons, instrument)
        if window.counts != (fixed, random) or start + window.samples > samples:
            raise ValueError(f"the window at sample {start} does not belong with those before it")
        span, classes = range(start, start + window.samples), window.classes()
        for mean, moments in zip(means, classes, strict=True):
            if moments.count:
                mean[span.start : span.stop] = moments.mean().clip(-_LARGEST, _LARGEST)
        halves = joined(window.fixed[::2]), joined(window.fixed[1::2]), *window.random
        for test in tests:
            test.add(span, classes, halves, window.secrets)
        if unproven := [test for test in tests if test.may_pass]:
            _control(unproven, span, classes, instrument)
        start = span.stop
    if start != samples:
        raise ValueError(f"the windows hold {start} samples, not {samples}")
    tests = tests or _tests(Groups(0), 0, 1, instrument)
    # Asking for order 3 changes nothing at the first two.
    results = [it.result(any(t.significant for t in tests[: max(2, it.order)])) for it in tests]
    worst = min(results, key=lambda result: list(Verdict).index(result.verdict))
    orders = {result.order: result for result in results}
    return Assessment(worst.verdict, worst.reason, samples, fixed, random, orders, means)


def _tests(
    first: Groups, samples: int, comparisons: int, instrument: Instrument
) -> list["_OrderTest"]:
    orders = range(1, first.order + 1)
    return [_OrderTest(order, first, samples, comparisons, instrument) for order in orders]


def _control(
    tests: list["_OrderTest"], span: range, classes: tuple[Moments, Moments], instrument: Instrument
) -> None:
    """All traces are cleaned only if an excerpt shows that the planted leak is missed without."""
    both = joined(classes)
    clipped = instrument.clips(both)
    for test in tests:
        test.clipped[span.start : span.stop] = clipped
    if instrument.cleaned:
        cleaned = instrument.cleaned(span, False)
        missed = [test for test in tests if test.misses(classes, cleaned).any()]
        if missed and cleaned.count < both.count:
            cleaned = instrument.cleaned(span, True)
        for test in missed:
            test.add_cleaned(span, classes, cleaned)


class _OrderTest:
    """Gathers the evidence at one order, window by window."""

    def __init__(
        self, order: int, first: Groups, samples: int, comparisons: int, instrument: Instrument
    ) -> None:
        self.order, self.instrument = order, instrument
        self.family = Family([part.count for part in first.parts], samples * comparisons)
        self.fixed, self.random, self.criterion = *first.counts, self.family.criterion
        self.t, self.secret = np.zeros(samples, np.float32), np.full(samples, POOLED, np.int16)
        self.significant = self.in_both_halves = self.unusable = 0
        self.null_max_t = 0.0
        self.null_fired = self.varies = False
        self.clipped, self.disturbed, self.blunted = np.zeros((3, samples), np.bool_)
        self.blunting, self.most_disturbed, self.interleaved = 1.0, (0.0, 0), True
        self.uncovered = np.zeros(samples, np.float32)  # The t of leaks in the cleaned traces.

    @property
    def may_pass(self) -> bool:
        return not self.significant and min(self.fixed, self.random) >= MIN_TRACES

    def add(
        self,
        span: range,
        classes: tuple[Moments, Moments],
        halves: Iterable[Moments],
        secrets: Iterable[Moments],
    ) -> None:
        a, b = self._estimates(classes)
        here = slice(span.start, span.stop)
        t, significant, self.secret[here] = self.family.compare(a, b, self._estimates(secrets))
        self.t[here] = bounded(t)
        self.significant += _count(significant)
        self.unusable += _count(np.isnan(t))
        self.varies |= bool(a.variance.any() or b.variance.any())

        classic, null, fired = self.family.control(self._estimates(halves))
        self.in_both_halves += _count(classic)
        self.null_max_t = float(null.max(initial=self.null_max_t))
        self.null_fired |= bool(fired.any())

    def misses(self, classes: tuple[Moments, Moments], cleaned: Cleaned) -> NDArray[np.bool_]:
        """Where the planted leak stays under the threshold in the traces as they are."""
        a, b = self._estimates(classes)
        factor = blunting(a, b, cleaned)
        if self.order > 1 and cleaned.count < a.count + b.count:
            return factor > MAX_BLUNTING  # An excerpt's high moments are too rough for less.
        return ~self.criterion.finds(factor)

    def add_cleaned(self, span: range, classes: tuple[Moments, Moments], cleaned: Cleaned) -> None:
        """Where the planted leak is missed, the cleaned traces are tested too."""
        a, b = self._estimates(classes)
        here, before = slice(span.start, span.stop), np.nan_to_num(blunting(a, b, cleaned))
        after = np.minimum(before, cleaned.blunting(self.order))
        self.disturbed[here], self.blunted[here] = (
            self.misses(classes, cleaned),
            after > MAX_BLUNTING,
        )
        self.blunting = max(self.blunting, float(after.max()))
        worst = before + T_LIMIT * self.blunted[here]  # A blunted sample is named first.
        self.most_disturbed = max(self.most_disturbed, (worst.max(), span[worst.argmax()]))
        self.interleaved = cleaned.interleaving * MAX_BLUNTING > 1
        a, b = self._estimates(cleaned.groups.classes())
        t, significant, _ = self.family.compare(a, b, self._estimates(cleaned.groups.secrets))
        found = significant & self.disturbed[here] & ~self.blunted[here]
        self.uncovered[here] = np.where(found, bounded(t), 0)

    def result(self, leaks_uncleaned: bool) -> OrderResult:
        """Cleaning can turn a leak at one order into another's, so it only adds the first leak."""
        if not leaks_uncleaned:
            np.copyto(self.t, self.uncovered, where=self.uncovered != 0)
            self.significant = _count(self.uncovered != 0)
        sizes = np.abs(self.t)
        at, peak = (int(sizes.argmax()), float(sizes.max())) if len(sizes) else (0, 0.0)
        effect = self.family.smallest_effect(self.blunting)
        verdict, reason = self._judge(peak, at, effect)
        noted = self.order == 1 and self.most_disturbed[0] > _NOTED and verdict is Verdict.PASS
        if noted or (self.uncovered.any() and not leaks_uncleaned):
            reason += f" Offsets, drift and outliers were taken out. {self._disturbance()}"
        return OrderResult(
            order=self.order,
            verdict=verdict,
            reason=reason,
            t=self.t,
            threshold=self.criterion.threshold,
            max_t=peak,
            max_at=at,
            above_threshold=_count(sizes > self.criterion.threshold),
            above_classic=_count(sizes > CLASSIC_THRESHOLD),
            in_both_halves=self.in_both_halves,
            null_max_t=self.null_max_t,
            null_fired=self.null_fired,
            smallest_effect=effect,
            secret=self.secret,
        )

    @property
    def _quantity(self) -> str:
        return QUANTITIES[self.order]

    def _estimates(self, parts: Iterable[Moments]) -> list[Estimate]:
        return [Estimate.of(part, self.order) for part in parts]

    def _disturbance(self) -> str:
        return self.instrument.disturbance(self.most_disturbed[1])

    def _judge(self, peak: float, at: int, effect: float | None) -> tuple[Verdict, str]:
        quantity = self._quantity
        figures = f"max |t| {peak:.1f} at sample {at}, threshold {self.criterion.threshold:.1f}"
        if self.null_fired:
            return Verdict.INCONCLUSIVE, (
                f"The null control fired: two halves of the random class differ in {quantity} "
                f"(|t| {self.null_max_t:.1f}), so something other than the secret moves the traces."
            )
        if self.significant:
            return Verdict.LEAK, (
                f"The {quantity} depends on the secret at {self.significant:,} of "
                f"{len(self.t):,} samples ({figures})."
            )
        if gap := self._lack() or self._failed_control() or self._near_miss(peak, figures):
            return Verdict.INCONCLUSIVE, gap
        reach = self.family.would_show(effect)
        return Verdict.PASS, f"No difference in {quantity} ({figures}). {reach}"

    def _lack(self) -> str | None:
        if not len(self.t):
            return "The traces hold no samples."
        if few := self.family.too_few():
            return few
        if self.unusable:
            return f"{self.unusable:,} of {len(self.t):,} samples hold NaN or infinite values."
        if not self.varies and not self.clipped.any():
            return "All traces are identical, so nothing was measured."
        return None

    def _failed_control(self) -> str | None:
        if self.clipped.any():
            return (
                f"The traces are clipped at {named('sample', self.clipped)}, so a leak there "
                f"would not show. {self.instrument.against_clipping}"
            )
        if self.blunted.any():
            advice = "Remove those traces, or capture again on a steadier bench."
            return (
                f"The positive control failed: a leak planted at {named('sample', self.blunted)} "
                f"was not found. {self._disturbance()} "
                f"{advice if self.interleaved else 'Capture the classes in random order.'}"
            )
        return None

    def _near_miss(self, peak: float, figures: str) -> str | None:
        if self.uncovered.any():
            return (
                f"Without offsets, drift and outliers, the {self._quantity} differs at "
                f"{named('sample', self.uncovered)}. That may come from the leak at another "
                f"order. {self._disturbance()} Test again without such traces."
            )
        if peak > self.criterion.threshold:
            return f"The threshold is crossed ({figures}), but chance could do it: add traces."
        return None


def _count(flags: NDArray[np.bool_]) -> int:
    return int(np.count_nonzero(flags))
