"""The path that a trace takes through the code, and when it passes each place.

An event is a set of times at which one piece of code ran, or one branch was taken. Nothing here
knows what the code means.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.int64]
Counts = NDArray[np.int64]

_APART = 3.5  # Standard deviations between two kinds. Half a normal sample is 2.7 from the rest.
_SPLITS, _SPLIT_WEIGHT = 64, 4  # Events that are tried, and the weight of a half.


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

    def split(self, trace: NDArray[np.float32], most: int) -> "Events":
        """With half of each event, up to this size, whose samples are of two kinds.

        That shows a choice which takes no branch, such as an instruction that is skipped.
        """
        halves = []
        order = np.argsort(-self.sizes, kind="stable")
        for index in order[self.sizes[order] <= most][:_SPLITS]:
            times = self.each[index]
            rows = trace.take(times[:, None] + np.arange(self.weights[index] + 1), mode="clip")
            halves += [times[upper] for upper in _two_kinds(rows) if upper.any()]
        sizes = np.array([*map(len, halves)], np.int64)
        return Events(
            np.concatenate([self.times, *halves]),
            np.append(self.sizes, sizes),
            np.append(self.weights, np.full(len(sizes), _SPLIT_WEIGHT)),
        )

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


def _two_kinds(rows: NDArray[np.float32]) -> Iterator[NDArray[np.bool_]]:
    """The rows of one kind, if a column parts them in two. Its neighbours then refine that."""

    def moments(upper: NDArray[np.bool_]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The point midway between the kinds' means, and the way from there to the upper."""
        high, low = ((rows * it).sum(axis=0) / it.sum(axis=0).clip(1) for it in (upper, ~upper))
        spread = np.square(rows - np.where(upper, high, low)).mean(axis=0) + 1e-6
        return (high + low) / 2, (high - low) / np.sqrt(spread)

    middles, apart = moments(rows > rows.mean(axis=0))
    if apart.max() > _APART:
        upper = rows[:, apart.argmax()] > middles[apart.argmax()]
        middles, apart = moments(upper[:, None])
        yield (rows - middles) @ (apart * abs(apart) / (rows.std(axis=0) + 1e-6)) > 0
