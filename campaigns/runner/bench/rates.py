"""Measures speeds so that they can be compared on a machine that is busy with other things."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

Step = Callable[[], float]
"""Does some work, and says how much."""

PEER = "peer"
_ROUNDS = 9


@dataclass(frozen=True)
class Effort:
    widths: Sequence[str]  # The first one gives the ratio.
    seconds: float  # For each speed.
    traces: int  # In the audit.


@dataclass(frozen=True)
class Comparison:
    name: str
    peer: str
    work: str
    unit: str  # For each CPU second.
    speeds: Mapping[str, Sequence[float]]  # In each round: of each vector width, and of the PEER.
    more: Mapping[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        widths = {width: self._median(width) for width in self.speeds if width != PEER}
        return {
            "name": self.name,
            "peer": self.peer,
            **next(iter(widths.values())),
            "rounds": len(self.speeds[PEER]),
            "unit": self.unit,
            "work": self.work,
            "vectors": widths,
            **self.more,
        }

    def _median(self, width: str) -> dict[str, Any]:
        """The round with the median ratio, and the `spread` from the lowest to the highest."""
        pairs = zip(self.speeds[width], self.speeds[PEER], strict=True)
        rounds = sorted((ours / theirs, ours, theirs) for ours, theirs in pairs)
        ratio, speed, peer_speed = rounds[(len(rounds) - 1) // 2]
        spread = [rounds[0][0], rounds[-1][0]]
        return {"speed": speed, "peer_speed": peer_speed, "ratio": ratio, "spread": spread}


def rate(step: Step, seconds: float = 0, clock: Callable[[], float] = time.process_time) -> float:
    """Work for each second of `clock`, over at least one step and at least `seconds`."""
    start = clock()
    work = step()
    while (elapsed := clock() - start) <= seconds:
        work += step()
    return work / elapsed


def in_turns(measures: Mapping[str, Callable[[], float]], count: int) -> dict[str, list[float]]:
    """What each gives in each round. They take turns, so that a slow spell hits them all."""
    rounds = [[measure() for measure in measures.values()] for _ in range(count)]
    return dict(zip(measures, map(list, zip(*rounds, strict=True)), strict=True))


def speeds(steps: Mapping[str, Step], seconds: float) -> dict[str, list[float]]:
    """Work for each CPU second, in each round. Each step gets `seconds` in all."""
    measures = {name: partial(rate, step, seconds / _ROUNDS) for name, step in steps.items()}
    return in_turns(measures, _ROUNDS)


@contextmanager
def vectors(name: str) -> Iterator[None]:
    """Make the emulator and the statistics use this vector width."""
    before = os.environ.get("LEAKLAB_VECTORS", "")
    os.environ["LEAKLAB_VECTORS"] = name
    try:
        yield
    finally:
        os.environ["LEAKLAB_VECTORS"] = before
