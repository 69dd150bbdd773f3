"""Pairs each modelled cycle with its measured sample, although the model's timing slips."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.signal import oaconvolve

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]

SLIP_COST = 25.0
"""A slip of one cycle must lower the squared error by so many residual variances."""

_BLOCK = 4  # Cycles that slip together.
_CHUNK = 4096  # Cycles that are tracked at once,
_REACH = 64  # and how far they may slip in all.


def locate(features: Floats, measured: Floats) -> int:
    """Where a blend of the rows of `features` explains the largest share of `measured`."""
    cycles = features.shape[1]
    basis, strength, _ = np.linalg.svd((features.T - features.mean(axis=1)), full_matrices=False)
    centred = measured - measured.mean()
    explained = np.zeros(len(measured) - cycles + 1)
    for row in basis.T[strength > 1e-4 * strength[0]]:
        explained += oaconvolve(centred, row[::-1], "valid") ** 2
    sums, squares = (oaconvolve(centred**power, np.ones(cycles), "valid") for power in (1, 2))
    spread = np.maximum(squares - sums**2 / cycles, 1e-3 * cycles * centred.var())
    return int((explained / spread).argmax())


def track(predicted: Floats, measured: Floats, start: int, variance: float) -> Indices:
    """The sample of each cycle, from about `start` on, for as long as `measured` lasts.

    `variance` is that of the prediction's error. This is Viterbi's algorithm over the slip.
    """
    padded = np.pad(measured, (2 * _REACH, _CHUNK + 2 * _REACH), constant_values=measured.mean())
    found: list[Indices] = []
    for first in range(0, len(predicted), _CHUNK):
        if not -_REACH <= start < len(measured):
            break
        part = predicted[first : first + _CHUNK]
        near = sliding_window_view(padded[start + _REACH :], 2 * _REACH + 1)[: len(part)]
        errors = np.add.reduceat((near - part[:, None]) ** 2, np.arange(0, len(part), _BLOCK))
        slips = np.repeat(_cheapest_slips(errors / variance), _BLOCK)[: len(part)]
        found.append(start + np.arange(len(part)) + slips)
        start = int(found[-1][-1]) + 1
    samples: Indices = np.concatenate([np.zeros(0, np.intp), *found]).clip(0)
    return samples[: np.searchsorted(samples, len(measured))]


def _cheapest_slips(errors: Floats) -> Indices:
    """`errors` is (block, slip). From block to block the slip changes by one at most."""
    slips = np.arange(-_REACH, _REACH + 1)
    totals = np.full((len(errors) + 1, len(slips) + 2), np.inf)
    totals[0, 1:-1] = SLIP_COST * np.abs(slips)
    for before, after, error in zip(totals, totals[1:], errors, strict=False):
        slipped = np.minimum(before[:-2], before[2:]) + SLIP_COST
        after[1:-1] = np.minimum(before[1:-1], slipped) + error
    path = [int(totals[-1].argmin())]
    for row in totals[-2:0:-1]:
        down, same, up = row[path[-1] - 1 : path[-1] + 2].tolist()
        stays = same <= min(down, up) + SLIP_COST
        path.append(path[-1] + (0 if stays else 1 if up < down else -1))
    return np.array(path[::-1], np.intp) - (_REACH + 1)
