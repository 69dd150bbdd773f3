"""Pairs each modelled cycle with its measured sample, although the model's timing slips."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from leaklab.analysis.signal.matching import Matcher

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]

OPENING = 1024
"""Cycles at the start of a run by which it is found in its trace."""
SET_TRACES = 128
"""Those by which a set is aligned."""
SLIP_COST = 25.0
"""A slip of one cycle must lower the squared error by so many residual variances."""

_CANDIDATES = 64
_BLOCK = 4  # Cycles that slip together.
_CHUNK = 4096  # Cycles that are tracked at once,
_REACH = 64  # and how far they may slip in all.
_SET_REACH, _SET_BLOCK, _SET_SLIP_COST = 192, 2, 0.2  # For a set, in squared correlations.


def locate(features: Floats, measured: Floats, starts: int) -> int:
    """Where, within so many `starts`, blends of the rows of `features` explain most of `measured`.

    Loops look alike, so the places that suit the OPENING are told apart by the stretches after it.
    """
    stretches = np.array_split(features, max(1, features.shape[1] // OPENING), axis=1)
    room = starts + features.shape[1] + 2 * _REACH
    padded = np.pad(measured[:room] - measured[:room].mean(), (_REACH, room))
    least = 1e-3 * measured[:room].var()
    shares = _explained(stretches[0], padded[None, _REACH:], starts, least)[0]
    blocks = np.pad(shares, (0, -starts % _REACH)).reshape(-1, _REACH)
    best = np.argsort(-blocks.max(axis=1), kind="stable")[:_CANDIDATES]
    candidates = best * _REACH + blocks[best].argmax(axis=1)
    totals, first = shares[candidates], stretches[0].shape[1]
    for stretch in stretches[1:] if len(candidates) > 2 else ():
        near = sliding_window_view(padded, stretch.shape[1] + 2 * _REACH)[candidates + first]
        totals += _explained(stretch, near, 2 * _REACH + 1, least).max(axis=1)
        first += stretch.shape[1]
    close = candidates[np.abs(candidates - candidates[totals.argmax()]) <= 2 * _REACH]
    return int(close[0])


def _explained(features: Floats, traces: Floats, starts: int, least: float) -> Floats:
    """(trace, start): the share of the variance, or of `least`, that the rows can explain."""
    matcher = Matcher(traces[:, : starts + features.shape[1] - 1].astype(np.float32), least)
    basis, strength, _ = np.linalg.svd(features.T - features.mean(axis=1), full_matrices=False)
    blends = basis.T[strength > 1e-4 * strength[0]]
    return sum((matcher.correlation(row) ** 2 for row in blends), np.zeros((len(traces), starts)))


def track(predicted: Floats, measured: Floats, start: int, variance: float) -> Indices:
    """The sample of each cycle, from about `start` on. Some may lie outside `measured`.

    `variance` is that of the prediction's error. This is Viterbi's algorithm over the slip.
    """
    measured = measured[: max(start, 0) + 2 * len(predicted) + _CHUNK]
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
        errors = _in_blocks(squares, _BLOCK)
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
    ours, theirs = (_standardised(it[:SET_TRACES]) for it in (predicted, measured))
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
    errors = -_in_blocks(scores / traces**2, _SET_BLOCK)
    slips = np.repeat(_cheapest_slips(errors, max(_SET_SLIP_COST, 8 / traces), 1e-6), _SET_BLOCK)[
        :cycles
    ]
    return np.asarray(start + np.arange(cycles) + slips)


def _in_blocks(rows: Floats, size: int) -> Floats:
    whole = np.pad(rows, ((0, -len(rows) % size), (0, 0)))
    return np.asarray(whole.reshape(-1, size, rows.shape[1]).sum(axis=1))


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
