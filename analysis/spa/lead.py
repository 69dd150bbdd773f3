"""Count the halvings before the first subtraction, where nothing else tells their number.

A reading's own times will not do. They may mark the loop's test, which runs once more than its
body, or miss the first step, which other code leads to. So every landmark is lined up with the
flow that follows, and those that fit vote on how often they ran before it.
"""

import re
from collections import defaultdict
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.spa.events import Learner
from leaklab.analysis.spa.landmarks import Landmark, Samples, Times, windows

_STEPS = 96  # Enough to line up with, once the secret's side has begun to change.
_COVERAGE = 0.4  # More of a step than the loop's test takes.
_MAJORITY = 3
_VOTERS = 3
_FAINT = 0.7  # This share of a landmark's usual correlation may be a match that was missed.


def leading_halvings(learner: Learner, flow: str, times: Times) -> int | None:
    """How many halvings precede a flow that starts with B, or None if that is unclear.

    `times` says roughly when each step of the flow ran.
    """
    flow = flow[: min(flow.find("A") + _STEPS, len(times))]
    subtracts = np.array([step != "." for step in flow])
    secret = np.array([i for run in re.finditer(r"A\.*", flow) for i in range(*run.span())], int)
    plain = secret[~subtracts[secret]]
    if len(plain) < 3:
        return None
    shortest = plain[np.argsort(times[plain] - times[plain - 1], kind="stable")[:3]]
    turns = [(int(times[step - 1]), int(times[step])) for step in shortest]
    learner.look_into(*turns[learner.rounds % len(turns)])
    votes = defaultdict(list)
    for landmark, steps in product(learner.landmarks, [np.arange(len(flow)), secret]):
        if (count := _vote(learner.trace, landmark, steps, subtracts, times)) is not None:
            votes[count].append(landmark)
    cover = {count: _coverage(voters, turns) for count, voters in votes.items()}
    weight = {count: cover[count] * len(voters) for count, voters in votes.items()}
    for count, voters in votes.items():
        clear = weight[count] >= _MAJORITY * (sum(weight.values()) - weight[count])
        if clear and cover[count] >= _COVERAGE and len({it.length for it in voters}) >= _VOTERS:
            return count
    return None


def _vote(
    trace: Samples, landmark: Landmark, steps: Times, subtracts: NDArray[np.bool_], times: Times
) -> int | None:
    """If a landmark runs once or twice in just these steps, in how many it ran before them."""
    starts = landmark.starts
    first, last = np.searchsorted(starts, times[steps[[0, -1]]])
    calls = round(int(last - first) / (len(steps) - 1))
    if calls not in (1, 2) or abs(last - first - calls * (len(steps) - 1)) > calls:
        return None
    offset = _line_up(starts, int(first), calls, np.diff(np.cumsum(subtracts)[steps]) > 0)
    if offset is None:
        return None
    known = starts[offset:][: calls * len(steps)]
    earlier = _earlier(np.diff(starts[: offset + 1]), np.diff(known))
    if earlier is None or earlier % calls:
        return None
    if _faintly_before(trace, int(starts[offset - earlier]), known, landmark.length):
        return None
    return earlier // calls


def _line_up(starts: Times, about: int, calls: int, subtracted: NDArray[np.bool_]) -> int | None:
    """The index of the first step's first call, found by the gaps that subtractions lengthen."""
    gaps = np.diff(starts, prepend=starts[0])
    offsets = np.arange(max(about - 2 * calls, 0), about + 2 * calls)
    before = gaps.take(offsets[:, None] + calls * np.arange(1, len(subtracted) + 1), mode="clip")
    fit = _correlation(np.log1p(before), subtracted)
    if np.linalg.norm(np.sort(fit.clip(0))[-2:]) < 0.8:
        return None
    # A subtraction comes before its halving, so it lies in the first gap that it lengthens.
    return int(offsets[np.argmax(fit > 0.6 * fit.max())])


def _earlier(gaps: Times, usual: Times) -> int | None:
    """How many of the gaps, from the last backwards, are the loop's. None if one is doubtful.

    The last holds a subtraction, whose length varies. The others repeat to the cycle.
    """
    for count, gap in enumerate(gaps[::-1]):
        if gap > 2 * usual.max():
            return count
        if (gap < usual.min()) if count == 0 else abs(usual - gap).min() > 1:
            return None
    return len(gaps)


def _faintly_before(trace: Samples, start: int, known: Times, length: int) -> bool:
    """Whether the landmark, or its end, seems to have run once more, a usual gap earlier."""
    examples = windows(trace, known, length)
    gaps, counts = np.unique(np.diff(known), return_counts=True)
    suspects = windows(trace, start - gaps[np.argsort(-counts)[:12]], length)
    for part in (slice(None), slice(length // 2, None)):
        template = examples[:, part].mean(axis=0)
        usual = np.median(_correlation(examples[:, part], template))
        if _correlation(suspects[:, part], template).max() > _FAINT * usual:
            return True
    return False


def _correlation(rows: NDArray[Any], other: NDArray[Any]) -> NDArray[np.float64]:
    rows, other = rows - rows.mean(axis=1, keepdims=True), other - other.mean()
    return np.asarray(rows @ other / (np.linalg.norm(rows, axis=1) * np.linalg.norm(other) + 1e-9))


def _coverage(landmarks: list[Landmark], turns: list[tuple[int, int]]) -> float:
    """The share of a short plain step that the landmarks cover."""
    shares = []
    for turn in turns:
        cycles = np.arange(*turn)
        covered = np.zeros(len(cycles), bool)
        for landmark in landmarks:
            latest = np.searchsorted(landmark.starts, cycles, "right") - 1
            covered |= (latest >= 0) & (cycles - landmark.starts[latest] < landmark.length)
        shares.append(covered.mean())
    return float(np.median(shares))
