"""Lines traces up with a reference: by one shift each, or by a warp that follows delays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from leaklab.analysis.signal.matching import Matcher

MAX_WARP_CELLS = 1 << 26  # Reference samples times offsets tried, at 5 bytes each.
_OPENING = 4  # What it costs to start a skip, in skipped samples.


class Shifts(NamedTuple):
    """`trace[i + shift]` matches `reference[i]`, with Pearson's r as the `score`."""

    shift: NDArray[np.int64]
    score: NDArray[np.float64]


def find_shifts(traces: ArrayLike, pattern: ArrayLike, at: int) -> Shifts:
    """Where each row of `traces` best matches `pattern`, relative to its expected place `at`."""
    rows, wanted = _standardised(traces, 2), _reference(pattern)
    width, length = len(wanted), rows.shape[1]
    if width > length:
        raise ValueError(f"a pattern of {width} samples does not fit in traces of {length}")
    scores = Matcher(rows).correlation(wanted)
    # A loop matches itself a turn later about as well, so a far match must leave a clearly smaller
    # residual. Noisy traces get less of this handicap, since all their matches leave much the same.
    distance = np.abs(np.arange(scores.shape[1]) - at)
    handicap = 2 * np.maximum(scores.max(axis=1, keepdims=True), 1e-3) ** 2 / max(distance.max(), 1)
    best = ((1 + 1e-6 - scores) * (1 + handicap * distance)).argmin(axis=1)
    return Shifts(best.astype(np.int64) - at, scores[np.arange(len(rows)), best])


def warp(traces: ArrayLike, reference: ArrayLike, max_shift: int, stiffness: float) -> NDArray[Any]:
    """Each row of `traces` on the time base of `reference`, by dynamic time warping.

    Every output sample is one of the trace's own, at most `max_shift` from its place, and they
    stay in order. Skipping or repeating a sample costs `stiffness`, in units of the trace's
    variance. Without that cost the warp would fit the noise, and the leakage with it;
    `fitting_stiffness` finds one that suits the noise.
    """
    places = warp_places(traces, reference, max_shift, stiffness)
    return np.take_along_axis(np.asarray(traces), places, axis=1)


def warp_places(
    traces: ArrayLike, reference: ArrayLike, max_shift: int, stiffness: float
) -> NDArray[np.intp]:
    """The sample of its trace that `warp` takes for each of the reference's."""
    wanted = _reference(reference).astype(np.float32)
    rows = _standardised(traces, 2).astype(np.float32)
    cells = len(wanted) * (2 * max_shift + 1)
    if max_shift < 0 or not stiffness >= 0 or rows.shape[1] + max_shift < len(wanted):
        raise ValueError(
            f"traces of {rows.shape[1]:,} samples cannot be warped to {len(wanted):,} "
            f"with shifts up to {max_shift:,} and a stiffness of {stiffness}"
        )
    if cells > MAX_WARP_CELLS:
        raise ValueError(
            f"warping {len(wanted):,} samples by up to {max_shift:,} passes the limit of "
            f"{MAX_WARP_CELLS:,} comparisons for a trace; take fewer samples or a smaller shift"
        )
    places = np.empty((len(rows), len(wanted)), np.intp)
    step = max(1, MAX_WARP_CELLS // 4 // cells)
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        places[part] = _cheapest_path(_mismatch(rows[part], wanted, max_shift), stiffness)
    return places - max_shift


def fitting_stiffness(traces: ArrayLike, reference: ArrayLike, max_shift: int) -> float:
    """Well above the usual mismatch that a trial warp of these traces leaves."""
    warped = warp(_standardised(traces, 2), reference, max_shift, stiffness=2)
    return max(0.02, 20 * float(np.median((warped - _reference(reference)) ** 2)))


def _mismatch(rows: NDArray[Any], wanted: NDArray[Any], max_shift: int) -> NDArray[np.float32]:
    """Squared differences as (reference sample, trace, offset); infinite outside the trace."""
    after = max(0, len(wanted) + max_shift - rows.shape[1])
    padded = np.pad(rows, ((0, 0), (max_shift, after)), constant_values=np.inf)
    candidates = sliding_window_view(padded, 2 * max_shift + 1, axis=1)[:, : len(wanted)]
    cost: NDArray[np.float32] = np.subtract(
        candidates.transpose(1, 0, 2), wanted[:, None, None], order="C"
    )
    cost *= cost
    return cost


def _cheapest_path(cost: NDArray[np.float32], stiffness: float) -> NDArray[np.intp]:
    """Sample plus offset, as (trace, sample). Turns `cost` into the running totals.

    The offset rises to skip a delay of the trace. It falls by one to wait through a delay of the
    reference, whose samples then match nothing and so cost no mismatch.
    """
    samples, traces, width = cost.shape
    offsets, each = np.arange(width), np.arange(traces)
    gap, opening = np.float32(stiffness), np.float32(_OPENING * stiffness)
    ramp = gap * offsets.astype(np.float32)
    waits = np.zeros(cost.shape, np.bool_)
    for before, here, waiting in zip(cost[:-1], cost[1:], waits[1:], strict=True):
        before -= before.min(axis=1, keepdims=True)  # Small totals keep their precision.
        here += np.minimum(before, np.minimum.accumulate(before - ramp, axis=1) + (ramp + opening))
        waited = before[:, 1:] + gap
        np.less(waited, here[:, :-1], out=waiting[:, :-1])
        np.minimum(waited, here[:, :-1], out=here[:, :-1])
    path = np.empty((traces, samples), np.intp)
    path[:, -1] = cost[-1].argmin(axis=1)
    by_rise = np.concatenate([ramp[:0:-1] + opening, [0], np.full(width - 1, np.inf)], dtype="f4")
    steps = sliding_window_view(by_rise, width)[::-1]  # As (offset reached, offset left).
    for sample in range(samples - 1, 0, -1):
        offset = path[:, sample]
        matched = (cost[sample - 1] + steps[offset]).argmin(axis=1)
        path[:, sample - 1] = np.where(waits[sample, each, offset], offset + 1, matched)
    return path + np.arange(samples)


def _reference(samples: ArrayLike) -> NDArray[np.float64]:
    reference = _standardised(samples, 1)
    if not reference.any():
        raise ValueError("the reference is flat, so nothing can be aligned to it")
    return reference


def _standardised(samples: ArrayLike, dimensions: int) -> NDArray[np.float64]:
    """Rows of mean 0 and variance 1. Samples that are not finite count as the mean."""
    values = np.array(samples, np.float64)
    if values.ndim != dimensions or not values.shape[-1]:
        raise ValueError(f"expected samples in {dimensions} dimensions, not shape {values.shape}")
    finite = np.isfinite(values)
    values[~finite] = 0
    values -= values.sum(-1, keepdims=True) / np.maximum(finite.sum(-1, keepdims=True), 1)
    values[~finite] = 0
    deviation = values.std(-1, keepdims=True)
    values /= np.where(deviation > 0, deviation, 1)
    return values
