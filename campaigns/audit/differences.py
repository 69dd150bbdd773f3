"""Replays two runs instruction by instruction, to find where they differ."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.signal.paths import align
from leaklab.targets.emulator.native import CALLED, EVENT, JUMPED, RETURNED, SKIPPED
from leaklab.targets.emulator.taint import Point

_AHEAD = 1_000_000  # Instructions within which two runs that have parted must meet again.
_ALIGNING = 4  # How much more an instruction costs to align than to replay.

Kind = Literal["branch", "address", "latency", "predicate"]
Events = Iterator[NDArray[Any]]
_Window = tuple[NDArray[Any], NDArray[np.int64]]  # Events, and the call stack and pc of each.


@dataclass(frozen=True)
class Difference:
    kind: Kind
    point: Point
    values: tuple[int, int]
    """The two addresses or latencies."""


class Comparison:
    """Of two runs, in memory that does not grow with them, until its `cost` is past `budget`."""

    def __init__(self, first: Events, second: Events, budget: int) -> None:
        self.differences: dict[tuple[Kind, Point], Difference] = {}
        """The first of each kind, at each instruction and call stack."""
        self.cost = 0
        """In instructions replayed."""
        self.whole = False
        """Whether it came to the end."""
        self._stacks: dict[tuple[int, ...], int] = {}
        a, b = (_Ahead(with_stacks(run, self._stacks)) for run in (first, second))
        while self.cost < budget and (self._go_along(a, b) or self._go_apart(a, b)):
            pass

    def _go_along(self, a: "_Ahead", b: "_Ahead") -> bool:
        """Compare up to the last step before the runs part. False if they are there."""
        self.cost += a.fill(2) + b.fill(2)
        length = min(len(a.points), len(b.points))
        same = np.append(a.points[:length] == b.points[:length], False)
        if (count := int(same.argmin()) - 1) <= 0:
            return False
        if a.events[:count].tobytes() != b.events[:count].tobytes():
            self._note(a.events[:count], b.events[:count], a.points[:count], np.arange(0))
        a.drop(count)
        b.drop(count)
        return True

    def _go_apart(self, a: "_Ahead", b: "_Ahead") -> bool:
        """Line up what lies ahead, and go to its last common step. False if none is to come."""
        self.cost += a.fill(_AHEAD) + b.fill(_AHEAD)
        for short, long in ((a, b), (b, a)):
            if short.ended and not long.ended:
                self.cost += long.fill(_AHEAD, only=np.unique(short.points >> 32))
        self.cost += _ALIGNING * (len(a.points) + len(b.points))
        alignment = align(a.points, b.points)
        i, j = alignment.first, alignment.second
        self._note(a.events[i], b.events[j], a.points[i], alignment.partings)
        self.whole = a.ended and b.ended
        if self.whole or len(i) < 2:
            return False
        a.drop(int(i[-1]))
        b.drop(int(j[-1]))
        return True

    def _note(
        self, a: NDArray[Any], b: NDArray[Any], points: NDArray[np.int64], partings: NDArray[Any]
    ) -> None:
        changed = a["marks"] ^ b["marks"]
        parted = changed & JUMPED != 0
        parted[partings] = True
        kinds: dict[Kind, tuple[NDArray[np.bool_], str]] = {
            "branch": (parted, "pc"),
            "address": (a["address"] != b["address"], "address"),
            "latency": ((a["cycles"] != b["cycles"]) & ~parted, "cycles"),
            "predicate": ((changed & SKIPPED != 0) & ~parted, "pc"),
        }
        calls = list(self._stacks)
        for kind, (differs, column) in kinds.items():
            steps = np.flatnonzero(differs)
            for step in np.sort(steps[np.unique(points[steps], return_index=True)[1]]):
                values = int(a[column][step]), int(b[column][step])
                point = int(a["pc"][step]), calls[points[step] >> 32]
                self.differences.setdefault((kind, point), Difference(kind, point, values))


class _Ahead:
    """The steps of a run that have been replayed and not yet compared."""

    def __init__(self, windows: Iterator[_Window]) -> None:
        self._windows, self.ended = windows, False
        self.events, self.points = np.zeros(0, EVENT), np.zeros(0, np.int64)

    def fill(self, size: int, only: NDArray[np.int64] | None = None) -> int:
        """Replay until it has `size` steps, maybe `only` of some call stacks. Gives the cost."""

        def kept(window: _Window) -> _Window:
            chosen = slice(None) if only is None else np.isin(window[1] >> 32, only)
            return window[0][chosen], window[1][chosen]

        parts, replayed = [kept((self.events, self.points))], 0
        held = len(parts[0][0])
        while held < size and not self.ended:
            if window := next(self._windows, None):
                parts.append(kept(window))
                held, replayed = held + len(parts[-1][0]), replayed + len(window[0])
            self.ended = not window
        self.events, self.points = map(np.concatenate, zip(*parts, strict=True))
        return replayed

    def drop(self, count: int) -> None:
        self.events, self.points = self.events[count:], self.points[count:]


def with_stacks(run: Events, ids: dict[tuple[int, ...], int]) -> Iterator[_Window]:
    """Numbers each call stack in `ids`. A frame also ends when the stack pointer rises past it."""
    calls: tuple[int, ...] = ()
    frames: list[int] = []
    for events in run:
        turns = np.flatnonzero(events["marks"] & (CALLED | RETURNED))
        numbers = [ids.setdefault(calls, len(ids))]
        for pc, _, sp, _, marks in events[turns].tolist():
            if marks & CALLED:
                calls = (*calls, pc)
                frames.append(sp)
            else:
                del frames[-1:]
                while frames and frames[-1] < sp:
                    frames.pop()
                calls = calls[: len(frames)]
            numbers.append(ids.setdefault(calls, len(ids)))
        if len(events):
            lengths = np.diff(turns, prepend=-1, append=len(events) - 1)
            yield events, np.repeat(np.array(numbers, np.int64), lengths) << 32 | events["pc"]
