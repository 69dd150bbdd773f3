"""The positive control: would a leak of the size that a pass states have shown in these traces?

Adding a leak to one class moves its moments by a known amount, so it is planted there.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import comb, inf
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leaklab.analysis.signal.cleaning import clean, without_baseline
from leaklab.analysis.statistics.accumulator import Composite
from leaklab.analysis.statistics.groups import Groups, joined
from leaklab.analysis.statistics.moments import Moments
from leaklab.analysis.statistics.welch import Estimate

# A mean lies this near to a rail, in standard deviations, when a tenth of normal noise is clipped.
# By Cantelli's inequality it always does when a third of the values are.
_NEAR_RAIL = 1.5
_RUNS = 1.5  # How much longer than in a random order the runs of a class may be, at no cost.
_CHANCE = 2.5  # Five standard errors of the ratio in `_drift`, times the root of the count.

Floats = NDArray[np.float64]


class Cleaned(Composite[Moments]):
    """The moments of traces after `clean`, and what a leak would have lost on the way."""

    kind = Moments

    def __init__(self, samples: int, order: int = 2, secrets: int = 1) -> None:
        self.groups = Groups(samples, order, secrets)
        self._steps = Moments(samples, 1)  # From each trace to the next.
        self._gain = Moments(samples, 1)
        self._precision = Moments(2 * samples, order)  # Of each block: one over `Clean.noise`.
        self._weight = Moments(1, order)
        self._class = Moments(3, 1)  # Before cleaning, after it, and from one trace to the next.

    @property
    def count(self) -> int:
        return self.groups.count

    def update(self, traces: NDArray[Any], fixed: NDArray[np.bool_], secret: ArrayLike = 0) -> None:
        """Add a block of about `cleaning.BLOCK` traces, in the order of their capture."""
        block, label = clean(traces), fixed.astype(np.float32)
        self.groups.update(block.traces, fixed, secret=secret)
        self._steps.update(np.diff(block.traces, axis=0))
        self._gain.update(block.gain)
        self._precision.update(1 / block.noise.reshape(1, -1))
        self._weight.update(block.weight[:, None])
        changes = label - np.roll(label, 1)
        self._class.update(np.column_stack([label, without_baseline(label), changes]))

    @property
    def parts(self) -> tuple[Moments, ...]:
        own = self._steps, self._gain, self._precision, self._weight, self._class
        return *own, *self.groups.parts

    @classmethod
    def of(cls, parts: Sequence[Moments]) -> Self:
        new = cls(0)
        new._steps, new._gain, new._precision, new._weight, new._class, *groups = parts
        new.groups = Groups.of(groups)
        return new

    @property
    def interleaving(self) -> float:
        """The share of a leak that outlives the removal of drift: near 1 for mixed classes.

        It is less if a class comes in runs, since the drift that is left then looks like a leak.
        """
        before, after, changes = self._class.variance()
        return float(min(after, _RUNS * changes / 2) / before) if before else 0.0

    def noise(self, order: int) -> Floats:
        """Of the quantity that is compared at this order, with nothing to disturb it."""
        estimate = Estimate.of(joined(self.groups.parts), order)
        spread = np.sqrt(estimate.variance) * estimate.unit
        return _ratio(spread, self._gain.mean() ** order * self._loss(order), 0)

    def blunting(self, order: int) -> Floats:
        """How many times larger a leak must be to show here, than in undisturbed traces."""
        return self._loss(order) / max(self.interleaving, 1e-9)

    def _loss(self, order: int) -> Floats:
        """To drift that is left, to noisy stretches and to noisy traces.

        Blocks differ in noise only if they do both before cleaning and after. A sample with two
        levels loses one of them to cleaning in some blocks, and that is no disturbance.
        """
        stretches = _inequality(self._precision, order).reshape(2, -1).min(axis=0)
        return np.asarray(self._drift() ** order * stretches * _inequality(self._weight, order))

    def _drift(self) -> Floats:
        """The spread that is left, over that from one trace to the next (von Neumann's ratio)."""
        ratio = _ratio(2 * joined(self.groups.parts).variance(), self._steps.variance(), 1)
        return np.asarray(np.maximum(1, np.sqrt(ratio) * (1 - _CHANCE / self.count**0.5)))


@dataclass(frozen=True)
class Instrument:
    """What took the traces. By default it cannot clip, and adds only steady noise."""

    rails: tuple[float, float] = (-inf, inf)
    """The lowest and the highest value that it records."""
    against_clipping: str = "Lower the gain, or move the offset."
    cleaned: Callable[[range, bool], Cleaned] | None = None
    """Where it can drift or glitch: those samples of all the traces, or else of an excerpt."""
    disturbance: Callable[[int], str] = lambda sample: ""
    """A sentence that names the traces which stray at a sample."""

    def clips(self, traces: Moments) -> NDArray[np.bool_]:
        """The samples that lie at a rail so often that a planted leak would be cut off."""
        mean, reach = traces.mean(), _NEAR_RAIL * np.sqrt(traces.central(2))
        low, high = self.rails
        return np.asarray((mean - reach <= low) | (mean + reach >= high))


def blunting(fixed: Estimate, random: Estimate, cleaned: Cleaned) -> Floats:
    """How many times larger a leak must be to show in these classes, than in undisturbed ones."""
    error = sum(it.variance * it.unit**2 / it.count for it in (fixed, random))
    least = cleaned.noise(fixed.order) ** 2 * (1 / fixed.count + 1 / random.count)
    return np.sqrt(_ratio(np.asarray(error), least, 1))


def _inequality(weights: Moments, order: int) -> Floats:
    """The weight that a leak has where it shows, over its mean weight. It is 1 if all are equal."""
    return _ratio(_mean_power(weights, 2 * order), _mean_power(weights, order) ** 2, 1)


def _mean_power(values: Moments, power: int) -> Floats:
    mean = values.mean()
    terms = (comb(power, k) * values.central(k) * mean ** (power - k) for k in range(2, power + 1))
    return np.asarray(mean**power + sum(terms))


def _ratio(above: NDArray[Any], below: NDArray[Any], of_zeros: float) -> Floats:
    with np.errstate(all="ignore"):
        return np.where((above == 0) & (below == 0), of_zeros, above / below)
