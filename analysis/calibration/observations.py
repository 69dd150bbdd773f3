"""Modelled runs beside their measured traces, and the cycles that are alike among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from leaklab.analysis.calibration.tracking import Floats, Indices

NEAR = (-1, 0, 1)
"""The lags at which a term is tried on its own."""

_CONTEXT = range(-8, 56)  # The lags of code that make two cycles alike. A probe settles slowly.
_STRETCH, _NEAR_SLIP = 512, 9  # Cycles.
_MARGIN = 16  # Cycles outside a trace whose terms can still reach it.


@dataclass(frozen=True)
class Observation:
    """Runs that take one path, and their traces: one, or a set whose traces all start alike."""

    causes: Floats
    """(cause, cycle): what depends on the path through the code alone."""
    data: NDArray[np.uint8]
    """(trace, term, cycle): counts of bits."""
    places: NDArray[np.uint32]
    """The instruction in each cycle."""
    measured: Floats
    """(trace, cycle, phase), in the traces' own time."""
    length: int
    """The cycles of the whole call, which may be more than are given."""

    @property
    def is_set(self) -> bool:
        return len(self.measured) > 1

    def part(self, traces: slice = slice(None), cycles: slice = slice(None)) -> Self:
        return replace(
            self,
            causes=self.causes[:, cycles],
            data=self.data[traces, :, cycles],
            places=self.places[cycles],
            measured=self.measured[traces],
        )

    def holds(self, pairing: Indices) -> NDArray[np.bool_]:
        """Which of the paired cycles lie within the traces."""
        return (pairing >= 0) & (pairing < self.measured.shape[1])


@dataclass(frozen=True)
class Paired:
    """The cycles of all traces end to end, each with its samples.

    Cycles of one context differ in their data and their noise alone. In a set they are the same
    cycle of each trace, and otherwise those that have the same code around them.
    """

    runs: Sequence[Observation]
    pairings: Sequence[Indices]
    """For each cycle of a run, that of its traces."""

    @cached_property
    def contexts(self) -> Indices:
        """Negative for a cycle that the traces do not hold."""
        codes = []
        for number, (run, pairing) in enumerate(zip(self.runs, self.pairings, strict=True)):
            steps = np.diff(pairing, prepend=pairing[0] - 1).astype(np.uint64)
            digest = np.arange(len(pairing), dtype=np.uint64) + np.uint64(number << 32)
            if not run.is_set:
                digest, own = np.zeros_like(digest), 4 * run.places.astype(np.uint64) + steps
                for lag in _CONTEXT:
                    digest = digest * np.uint64(0x9E3779B97F4A7C15) + np.roll(own, lag)
            codes.append(np.where(run.holds(pairing), digest | np.uint64(1 << 63), np.uint64(0)))
        known, numbers = np.unique(self.join([it[None] for it in codes]), return_inverse=True)
        return np.asarray(numbers - (known[0] == 0))

    @cached_property
    def counts(self) -> Indices:
        """The cycles of each context."""
        return np.bincount(self.contexts + 1)[1:]

    @cached_property
    def samples(self) -> Floats:
        """(cycle, phase)."""
        both = zip(self.runs, self.pairings, strict=True)
        return self.join([run.measured.take(pairing, 1, mode="clip") for run, pairing in both])

    @cached_property
    def data(self) -> Floats:
        """(term, cycle), less the mean of each context."""
        terms = range(self.runs[0].data.shape[1])
        rows = (self.join([run.data[:, term] for run in self.runs]) for term in terms)
        return np.array([self.within(row) for row in rows], np.float32)

    def join(self, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """From (trace, cycle, ...) for each run. One trace stands for all of its set."""
        parts = []
        for run, pairing, array in zip(self.runs, self.pairings, arrays, strict=True):
            first, last = np.flatnonzero(run.holds(pairing))[[0, -1]]
            near = array[:, max(0, first - _MARGIN) : last + _MARGIN]
            each = np.broadcast_to(near, (len(run.measured), *near.shape[1:]))
            parts.append(each.reshape(-1, *near.shape[2:]))
        return np.concatenate(parts)

    def means(self, values: NDArray[Any]) -> Floats:
        """Of each context, from (cycle,) or (cycle, phase)."""
        return np.asarray(self._averager @ values.astype(np.float32, copy=False))

    @cached_property
    def _averager(self) -> Any:
        held = self.contexts >= 0
        own, ends = self.contexts[held], np.r_[0, held.cumsum()]
        return sparse.csc_array((1 / self.counts[own].astype(np.float32), own, ends))

    def within(self, values: NDArray[Any]) -> Floats:
        """Each value less the mean of its context, or zero if it has none."""
        centred = values - self.means(values)[self.contexts]
        centred[self.contexts < 0] = 0
        return np.asarray(centred)

    def variances(self, values: NDArray[Any]) -> Floats:
        """Within each context, from (cycle, phase). Zero for a context of one cycle."""
        unbiased = self.counts / (self.counts - 1).clip(1)
        return np.asarray(self.means(self.within(values) ** 2) * unbiased[:, None])

    def explained(self, samples: Floats) -> Floats:
        """(context, column): the most variance that one term explains, of (cycle, column).

        The samples are taken `within` their contexts. No model's weights enter.
        """
        best = np.zeros((len(self.counts), samples.shape[1]))
        for row in (np.roll(term, lag) for term in self.data if term.any() for lag in NEAR):
            own = self.means(row**2) - self.means(row) ** 2
            best = np.maximum(best, self.means(row[:, None] * samples) ** 2 / (own[:, None] + 1e-4))
        return best

    def weights(self, errors: Floats) -> Floats:
        """For each cycle of a fit that left these `errors`. Next to a slip, lags are uncertain."""
        slips = [np.diff(it, prepend=it[0] - 1)[None] != 1 for it in self.pairings]
        near = maximum_filter1d(self.join(slips), _NEAR_SLIP)
        return np.asarray(np.where(near, 0.05, 1) * self._damping(errors))

    def _damping(self, errors: Floats) -> Floats:
        """For each cycle, from (cycle, phase): one, or less where the errors are unusually large.

        A set shows that for each context, such as one in which the flash is read. A single trace
        shows it for a stretch, such as one with rare operands.
        """
        if self.runs[0].is_set:
            loudness = self.variances(errors).mean(axis=1)[self.contexts]
        else:
            loudness = uniform_filter1d((errors**2).mean(axis=1), _STRETCH)
        held = self.contexts >= 0
        usual = 1.25 * np.median(loudness[held]) + 1e-3 * loudness[held].mean() + 1e-30
        return np.asarray(held * usual / np.maximum(loudness, usual))

    def noise(self, predicted: Floats) -> float:
        """The usual deviation of the samples where the data is `predicted` to move them least.

        What a model leaves elsewhere is partly leakage that it lacks, and would hide leaks.
        """
        freedom = np.repeat(self.counts - 1, predicted.shape[1])
        order = np.argsort(self.variances(predicted), axis=None, kind="stable")
        quiet = order[freedom[order].cumsum() - freedom[order] <= freedom.sum() / 4]
        if not len(quiet := quiet[freedom[quiet] > 0]):
            return 0.0
        errors = self.within(self.samples - predicted)
        left = self.variances(errors * np.sqrt(self._damping(errors))[:, None]).flat[quiet]
        # Over the median of chi-square, by Wilson and Hilferty's rule.
        left /= (1 - 2 / (9 * freedom[quiet])) ** 3
        return float(np.sqrt(np.median(np.repeat(left, freedom[quiet]))))
