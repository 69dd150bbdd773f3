"""Pairs each modelled cycle with its measured sample, although the model's timing slips."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]

SLIP_COST = 25.0
"""A slip of one cycle must lower the squared error by so many residual variances."""

_BLOCK = 4  # Cycles that slip together.
_CHUNK = 4096  # Cycles that are tracked at once,
_REACH = 64  # and how far they may slip in all.
_SET_TRACES, _SET_REACH, _SET_BLOCK, _SET_SLIP_COST = 128, 192, 2, 8.0  # The same for a set.


def locate(features: Floats, measured: Floats) -> int:
    """Where a blend of the rows of `features` explains the largest share of `measured`."""
    cycles = features.shape[1]
    basis, strength, _ = np.linalg.svd((features.T - features.mean(axis=1)), full_matrices=False)
    centred = measured - measured.mean()
    size = fft.next_fast_len(len(measured), real=True)
    spectrum = fft.rfft(centred, size)
    explained = np.zeros(len(measured) - cycles + 1)
    for row in basis.T[strength > 1e-4 * strength[0]]:
        explained += fft.irfft(spectrum * fft.rfft(row, size).conj(), size)[: len(explained)] ** 2
    totals = (np.r_[0, np.cumsum(centred**power, dtype=float)] for power in (1, 2))
    sums, squares = (it[cycles:] - it[:-cycles] for it in totals)
    spread = np.maximum(squares - sums**2 / cycles, 1e-3 * cycles * centred.var())
    return int((explained / spread).argmax())


def track(predicted: Floats, measured: Floats, start: int, variance: float) -> Indices:
    """The sample of each cycle, from about `start` on. Some may lie outside `measured`.

    `variance` is that of the prediction's error. This is Viterbi's algorithm over the slip.
    """
    padded = np.pad(measured, (2 * _REACH, _CHUNK + 2 * _REACH), constant_values=np.nan)
    found: list[Indices] = []
    for first in range(0, len(predicted), _CHUNK):
        if not -_REACH <= start < len(measured):
            found.append(start + np.arange(len(predicted) - first))
            break
        part = predicted[first : first + _CHUNK]
        near = sliding_window_view(padded[start + _REACH :], 2 * _REACH + 1)[: len(part)]
        squares = (near - part[:, None].astype(near.dtype)) ** 2
        squares[np.isnan(squares)] = variance  # Outside the trace, no slip is better than another.
        errors = np.add.reduceat(squares, np.arange(0, len(part), _BLOCK))
        slips = np.repeat(_cheapest_slips(errors / variance, SLIP_COST, SLIP_COST), _BLOCK)[
            : len(part)
        ]
        found.append(start + np.arange(len(part)) + slips)
        start = int(found[-1][-1]) + 1
    return np.concatenate(found)


def track_set(predicted: NDArray[Any], measured: Floats) -> Indices:
    """As `track`, for two (trace, cycle, phase), by where they correlate from trace to trace.

    That needs no model of the code's own waveform. `predicted` may have one phase for all.
    """
    ours, theirs = (_standardised(it[:_SET_TRACES]) for it in (predicted, measured))
    traces, cycles, _ = ours.shape
    size = fft.next_fast_len(cycles + theirs.shape[1], real=True)
    spectra = fft.rfft(theirs, size, axis=1) * fft.rfft(ours[:, ::-1], size, axis=1)
    overall = fft.irfft(spectra.sum(axis=(0, 2)), size)
    start = int(np.abs(overall).argmax()) - (cycles - 1)
    margin = cycles + _SET_REACH
    padded = np.pad(theirs.transpose(2, 0, 1), ((0, 0), (0, 0), (margin, 2 * margin)))
    scores = np.zeros((cycles, 2 * _SET_REACH + 1))
    held = range(max(0, -start - _SET_REACH), min(cycles, theirs.shape[1] - start + _SET_REACH))
    for cycle in held:
        near = padded[:, :, cycles + start + cycle :][:, :, : scores.shape[1]]
        scores[cycle] = ((ours[:, cycle].T[:, None] @ near) ** 2).mean(axis=0)
    errors = -np.add.reduceat(scores / traces, np.arange(0, cycles, _SET_BLOCK))
    slips = np.repeat(_cheapest_slips(errors, _SET_SLIP_COST, 1e-6), _SET_BLOCK)[:cycles]
    return start + np.arange(cycles) + slips


def _standardised(traces: NDArray[Any]) -> Floats:
    centred = (traces - traces.mean(axis=0)).astype(np.float32)
    spread = centred.std(axis=0)
    return np.asarray(centred / (spread + 0.2 * spread.mean() + 1e-20))


def _cheapest_slips(errors: Floats, cost: float, first_cost: float) -> Indices:
    """`errors` is (block, slip). From block to block the slip changes by one at most."""
    reach = errors.shape[1] // 2
    slips = np.arange(-reach, reach + 1)
    totals = np.full((len(errors) + 1, len(slips) + 2), np.inf)
    totals[0, 1:-1] = first_cost * np.abs(slips)
    for before, after, error in zip(totals, totals[1:], errors, strict=False):
        slipped = np.minimum(before[:-2], before[2:]) + cost
        after[1:-1] = np.minimum(before[1:-1], slipped) + error
    path = [int(totals[-1].argmin())]
    for row in totals[-2:0:-1]:
        down, same, up = row[path[-1] - 1 : path[-1] + 2].tolist()
        stays = same <= min(down, up) + cost
        path.append(path[-1] + (0 if stays else 1 if up < down else -1))
    return np.array(path[::-1], np.intp) - (reach + 1)
