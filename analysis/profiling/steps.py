"""Finds where each step lies in a trace, from training traces and their decisions alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.linalg import toeplitz
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.signal import correlate, find_peaks

from leaklab.analysis.profiling.beam import Floats
from leaklab.analysis.profiling.classifiers import separation
from leaklab.analysis.profiling.opening import folded
from leaklab.analysis.profiling.schemes import OVER, Integers
from leaklab.analysis.signal.matching import Matcher

CHECK_STEPS = 128
"""Steps that are read to check a secret, beyond those that build it."""

_PERIODS = 12  # Candidates to try.
_GROUPS = 24  # Of steps, on which each is tried.
_LATEST_START = 16384
_PATTERN = 8  # Samples on either side of a step's strongest leak, by which the next is known.
_REFINEMENTS = 2
_REGULAR = 0.7  # What the usual distance between two steps is worth, in perfect matches.
_LANDMARK = 40  # Samples.


@dataclass(frozen=True)
class StepGrid:
    """For constant time: the same sample in every trace."""

    places: Integers

    def locate(self, trace: Floats) -> Integers:
        return self.places[: np.logical_and.accumulate(self.places < len(trace)).sum()]


@dataclass(frozen=True)
class Landmark:
    """For variable time: a waveform that comes once in each step."""

    waveform: Floats
    threshold: Floats

    def locate(self, trace: Floats) -> Integers:
        return self.locate_in(trace, 1)

    def locate_in(self, samples: Floats, rate: int) -> Integers:
        """In a trace with `rate` samples a cycle, which may start anywhere within one."""
        phases = []
        for phase in range(rate):
            places, heights = _Peaks(folded(samples[phase:], rate), len(self.waveform))(
                self.waveform
            )
            above = heights > self.threshold
            phases.append(((heights - self.threshold)[above].sum(), places[above] * rate + phase))
        return max(phases, key=lambda each: each[0])[1]


def windows(trace: Floats, places: Integers, offsets: Integers) -> Floats:
    """(step, offset). Past either end of the trace, its first or last sample stands in."""
    return trace.take(places[:, None] + offsets, mode="clip")


def standard(columns: NDArray[Any]) -> Floats:
    """With no mean and unit variance along the first axis."""
    centred = np.subtract(columns, columns.mean(axis=0), dtype=np.float32)
    return np.asarray(centred / (centred.std(axis=0) + 1e-6))


def steps_to_read(modulus: int) -> int:
    return min(modulus.bit_length() + CHECK_STEPS, 2 * modulus.bit_length() - 1)


def find_grid(traces: Floats, decisions: Integers, group: int) -> StepGrid:
    """`traces` is (trace, sample) and `decisions` (trace, step). Each `group` of steps repeats.

    The mean trace suggests periods; the one at which samples follow the decisions best wins.
    """
    steps = decisions.shape[1]
    groups = -(-steps // group)
    mean = traces.mean(axis=0)
    classes = np.eye(decisions.max() + 2, dtype=np.float32)[decisions][..., :-1]  # OVER is none.
    classes -= classes.mean(axis=0)

    def effect(step: int, period: int, start: int, stop: int) -> Floats:
        """(decision, sample): how samples move with that step's decision, pooled over groups."""
        total = np.zeros((classes.shape[2], stop - start), np.float32)
        for number, at in enumerate(range(step, steps, group)[:_GROUPS]):
            part = traces[:, start + number * period : stop + number * period]
            total[:, : part.shape[1]] += classes[:, at].T @ part
        return total

    def strongest(period: int) -> tuple[float, int, int]:
        stop = min(max(_LATEST_START, 2 * period), len(mean) - (groups - 1) * period)
        power = (effect(0, period, 0, stop) ** 2).sum(axis=0)
        return float(power.max()), period, int(power.argmax())

    _, period, first = max(map(strongest, _periods(mean, groups, group)))
    start = max(0, first - period)
    effects = [effect(step, period, start, first + period + _PATTERN) for step in range(group)]
    within = start + _within_group(effects) if group > 1 else np.array([first])
    places = (np.arange(groups)[:, None] * period + within).ravel()
    return StepGrid(places[:steps].clip(0, len(mean) - 1))


def find_places(traces: Floats, values: NDArray[Any]) -> StepGrid:
    """For steps that come in order, at any distances. `values` is (trace, step, value).

    Each step's values correlate with the samples near it, in about the same pattern for all steps.
    That pattern and the places are refined in turn. It takes some hundreds of traces.
    """
    count, steps, _ = values.shape
    effects = standard(values).reshape(count, -1).T @ standard(traces) / count
    effects = effects.reshape(steps, -1, traces.shape[1])
    energy = np.einsum("svt,svt->st", effects, effects)
    places, around = _in_order(energy), np.arange(-_PATTERN, _PATTERN + 1)
    energy = uniform_filter1d(energy, len(around)) * len(around)
    for _ in range(_REFINEMENTS):
        near = (places[:, None, None] + around).clip(0, traces.shape[1] - 1)
        pattern = np.take_along_axis(effects, near, axis=2).mean(axis=0)
        match = np.array([sum(map(_correlated, each, 2 * pattern)) for each in effects])
        usual = int(np.median(np.diff(places))), _REGULAR * np.square(pattern).sum()
        places = _in_order(match - energy[:, _PATTERN:-_PATTERN], *usual) + _PATTERN
    return StepGrid(places)


def find_landmark(traces: Sequence[Floats], decisions: Integers) -> Landmark:
    """`decisions` holds every step of each trace, so it tells how often a landmark must match."""
    counts = np.count_nonzero(decisions != OVER, axis=1).tolist()
    longest = int(np.argmax(counts))
    trace, count = traces[longest], counts[longest]
    step, match = len(trace) // count, _Peaks(trace, _LANDMARK)

    def sharpened(waveform: Floats) -> tuple[float, Integers, Floats]:
        """The mean of its best matches, with their places and their lead over the next best."""
        if len(places := _best(*match(waveform), count)):
            waveform = windows(trace, places, np.arange(len(waveform))).mean(axis=0)
        places, heights = match(waveform)
        return np.subtract(*_limits(heights, count)), _best(places, heights, count), waveform

    def telling(tried: tuple[float, Integers, Floats]) -> float:
        clear, places, _ = tried
        if len(places) < count:
            return 0
        around = windows(trace, places, np.arange(-step, step))
        return float(clear * np.sort(separation(around, decisions[longest, :count]))[-20:].sum())

    starts = range(len(trace) // 2, len(trace) // 2 + 2 * step, _LANDMARK // 4)
    tried = sorted((sharpened(trace[at : at + _LANDMARK]) for at in starts), key=lambda it: -it[0])
    waveform = max(tried[:12], key=telling)[2]
    heights = (_Peaks(each, _LANDMARK)(waveform)[1] for each in traces[:16])
    limits = [_limits(*each) for each in zip(heights, counts, strict=False)]
    return Landmark(waveform, np.asarray(np.median(np.mean(limits, axis=1))))


def _in_order(scores: Floats, gap: int = 1, bonus: float = 0) -> Integers:
    """The rising columns, one for each row, whose scores have the largest sum.

    A column that comes `gap` after the one before earns the `bonus`.
    """
    if scores.shape[1] < len(scores):
        raise ValueError("The traces are too short to hold the algorithm's steps.")
    totals = scores.copy()
    for before, row in pairwise(totals):
        best = np.r_[-np.inf, np.maximum.accumulate(before[:-1])]
        best[gap:] = np.maximum(best[gap:], before[:-gap] + bonus)
        row += best
    places = [int(totals[-1].argmax())]
    for row in totals[-2::-1]:
        free, regular = int(row[: places[-1]].argmax()), places[-1] - gap
        places.append(regular if regular >= 0 and row[regular] + bonus > row[free] else free)
    return np.array(places[::-1])


def _periods(mean: Floats, groups: int, least: int) -> list[int]:
    """The lags at which the mean trace is most like itself, of those that leave room for all."""
    longest = len(mean) // groups
    centred = (mean - mean.mean())[: 32 * longest]
    likeness = correlate(centred, centred, method="fft")[len(centred) - 1 :][: longest + 2]
    peaks = find_peaks(likeness)[0]
    peaks = peaks[peaks >= max(least, longest // 16)]
    if not len(peaks):
        raise ValueError("The traces are too short or too flat to hold the algorithm's steps.")
    return [int(lag) for lag in peaks[np.argsort(-likeness[peaks])[:_PERIODS]]]


def _within_group(effects: Sequence[Floats]) -> Integers:
    """Where each step of a group shows as the middle one does. The ends have further effects."""
    middle = effects[len(effects) // 2]
    padded = np.pad(effects, ((0, 0), (0, 0), (_PATTERN, _PATTERN)))
    around = sliding_window_view(padded, 2 * _PATTERN + 1, axis=2)
    pattern = around[len(effects) // 2, :, (middle**2).sum(axis=0).argmax()]
    distance = (around**2).sum(axis=(1, 3)) - 2 * np.einsum("sdtw,dw->st", around, pattern)
    return np.asarray(distance.argmin(axis=1))


class _Peaks:
    """Gives the peaks of Pearson's r between a waveform and each stretch of one trace."""

    def __init__(self, trace: Floats, width: int) -> None:
        centred = np.pad(trace - trace.mean(), (0, max(0, width - len(trace))))
        self._matcher = Matcher(centred.astype(np.float32))

    def __call__(self, waveform: Floats) -> tuple[Integers, Floats]:
        r = self._matcher.correlation(waveform)
        places = np.flatnonzero((r > 0.3) & (r == maximum_filter1d(r, 2 * len(waveform) - 1)))
        return places, r[places]


def _correlated(row: Floats, shape: Floats) -> Floats:
    """As np.correlate, but as a product of matrices, which is ten times as quick."""
    width, length = len(shape), len(row) - len(shape) + 1
    blocks = np.pad(row, (0, width + -len(row) % width)).reshape(-1, width)
    shifted = toeplitz(np.pad(shape, (0, width)), np.zeros(width, shape.dtype))
    return np.asarray(blocks[:-1] @ shifted[:width] + blocks[1:] @ shifted[width:]).ravel()[:length]


def _best(places: Integers, heights: Floats, count: int) -> Integers:
    return np.sort(places[np.argsort(-heights)[:count]])


def _limits(heights: Floats, count: int) -> tuple[float, float]:
    """The weakest of the `count` best matches, and the best of the others."""
    heights = np.pad(np.sort(heights)[::-1], (0, count + 1))
    return float(heights[count - 1]), float(heights[count])
