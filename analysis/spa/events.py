"""The path that a trace takes through the code, and when it passes each place.

An event is a set of times at which one piece of code ran, or one branch was taken. Nothing here
knows what the code means.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.int64]
Counts = NDArray[np.int64]


@dataclass(frozen=True)
class Events:
    """`times` holds each event's times in order, `sizes` many of them, one event after another."""

    times: Times
    sizes: Counts
    weights: Counts
    """The cycles of code that each stands for. Long pieces are seldom misread."""

    @staticmethod
    def of(path: NDArray[np.int32], fewest: int, most: int) -> "Events":
        """The straight pieces of a path and the branches between them, if they ran so often."""
        visits = np.bincount(path)
        follower = np.zeros(len(visits), path.dtype)
        follower[path[:-1]] = path[1:]
        straight = np.bincount(path[:-1][follower[path[:-1]] == path[1:]], minlength=len(visits))
        goes_on = (straight == visits) & (visits[follower] == visits)
        starts = np.flatnonzero(~goes_on[path[:-1]]) + 1
        lengths = np.diff(starts, append=len(path))
        pieces = path[starts].astype(np.int64)
        keys = np.concatenate(
            [pieces, pieces + len(visits) * (1 + path[starts - 1].astype(np.int64))]
        )
        order = np.argsort(keys, kind="stable")
        keys, first, sizes = np.unique(keys[order], return_index=True, return_counts=True)
        is_piece = keys < len(visits)
        kept = (
            (sizes >= fewest) & (sizes <= most) & (is_piece | (sizes < visits[keys % len(visits)]))
        )
        weights = np.where(is_piece, lengths[order[first] % len(starts)], 1)
        times = starts[order[np.repeat(kept, sizes)] % len(starts)]
        return Events(times, sizes[kept], weights[kept])

    @cached_property
    def each(self) -> list[Times]:
        return np.split(self.times, np.cumsum(self.sizes))[:-1]

    def counts(self, marks: Times) -> Counts:
        """How often each event comes before the first mark, and from each mark to the next."""
        rows = np.repeat(np.arange(len(self.sizes)) * (len(marks) + 1), self.sizes)
        cells = rows + np.searchsorted(marks, self.times, "right")
        return np.bincount(cells, minlength=len(self.sizes) * (len(marks) + 1)).reshape(
            -1, len(marks) + 1
        )
