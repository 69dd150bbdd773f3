"""Thins a long trace to fit a report: single samples where they matter, and wide bins elsewhere."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_BINS = 1 << 16
_LEAST_WINDOW = 512  # Samples around a place of interest.


class Resolution:
    """Cuts `length` samples into about `bins` bins, with single samples around the `foci`.

    The first of the foci matter most. The trace is made of blocks of `step` samples, and a block is
    one bin, or else `fine`, with a bin for each sample.
    """

    def __init__(self, length: int, bins: int, foci: Sequence[int]) -> None:
        self.length = length
        self.step = -(-length // max(1, min(bins // 4, _MOST_BINS)))
        self.fine = np.full(-(-length // self.step), length <= bins)
        blocks = [*dict.fromkeys(it // self.step for it in (*foci, 0) if it < length)]
        spare = (bins - len(self.fine)) // self.step
        blocks = blocks[: max(1, spare // max(3, -(-_LEAST_WINDOW // self.step)))]
        # Windows grow evenly until the bins are spent, so those that overlap leave more to others.
        places, near = np.arange(len(self.fine)), np.sort(blocks)
        after = near.searchsorted(places)
        distance = np.minimum(*(abs(near.take(after - k, mode="clip") - places) for k in (0, 1)))
        self.fine[np.argsort(distance, kind="stable")[: max(1, spare)]] = True

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """The first sample of each bin."""
        widths = np.repeat(np.where(self.fine, 1, self.step), np.where(self.fine, self.step, 1))
        starts = np.cumsum(widths) - widths
        return np.asarray(starts[starts < self.length], np.int64)

    @property
    def stretches(self) -> list[tuple[int, int]]:
        """The first sample of each stretch of single samples, and the one after its last."""
        edges = np.flatnonzero(np.diff(self.fine, prepend=False, append=False)) * self.step
        return [(a, min(b, self.length)) for a, b in edges.reshape(-1, 2).tolist()]

    def starts_below(self, samples: int) -> NDArray[np.int64]:
        return self.starts[: self.starts.searchsorted(samples)]

    def reduce(self, how: np.ufunc, curve: NDArray[Any]) -> NDArray[Any]:
        """For each bin that the curve reaches."""
        if self.fine.all() or not len(curve):
            return curve
        return np.asarray(how.reduceat(curve, self.starts_below(len(curve))))

    def means(self, curve: NDArray[Any]) -> NDArray[Any]:
        widths = np.diff(self.starts_below(len(curve)), append=len(curve))
        with np.errstate(invalid="ignore", over="ignore"):
            return np.asarray(self.reduce(np.add, curve.astype(np.float32, copy=False)) / widths)
