"""Count the halvings before the first subtraction, where nothing else tells their number.

A reading's own times will not do. They may mark the loop's test, which runs once more than its
body, or miss the first step, which other code leads to. So every landmark is lined up with the
flow that follows, and those that fit say how often they ran before it.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.spa.landmarks import Landmark, Times

_STEPS = 96  # Enough to line up with.
_COVERAGE = 0.4  # More of a step than the loop's test takes.
_MAJORITY = 3


def leading_halvings(landmarks: Sequence[Landmark], flow: str, times: Times) -> int | None:
    """How many halvings precede a flow that starts with B, or None if that is unclear.

    `times` says roughly when each step of the flow ran.
    """
    flow = flow[: min(_STEPS, len(times))]
    every = np.arange(len(flow))
    secret = np.array([i for run in re.finditer(r"A\.*", flow) for i in range(*run.span())], int)
    plain = np.array([i for i in secret if flow[i] == "."], int)
    if len(plain) < 3:
        return None
    # Code that only plain steps run may be the way back round the loop, which the first halving
    # does not take. It is heard only if the two kinds of step share no code.
    votes = _votes(landmarks, flow, times, [every, secret]) or _votes(
        landmarks, flow, times, [plain]
    )
    if not votes:
        return None
    cover = {count: _coverage(voters, times, plain) for count, voters in votes.items()}
    weight = {count: cover[count] * len(voters) for count, voters in votes.items()}
    best = max(weight, key=weight.__getitem__)
    clear = weight[best] >= _MAJORITY * (sum(weight.values()) - weight[best])
    return best if clear and cover[best] >= _COVERAGE and len(votes[best]) > 1 else None


def _votes(
    landmarks: Sequence[Landmark], flow: str, times: Times, patterns: list[Times]
) -> dict[int, list[Landmark]]:
    votes = defaultdict(list)
    for landmark, steps in product(landmarks, patterns):
        if (count := _runs_before(landmark.starts, flow, times, steps)) is not None:
            votes[count].append(landmark)
    return votes


def _runs_before(starts: Times, flow: str, times: Times, steps: Times) -> int | None:
    """If a landmark runs once or twice in just these steps, in how many it ran before them."""
    first, last = np.searchsorted(starts, times[steps[[0, -1]]])
    calls = round((last - first) / (len(steps) - 1))
    if calls not in (1, 2) or abs(last - first - calls * (len(steps) - 1)) > calls:
        return None
    subtracted = np.diff(np.cumsum([step != "." for step in flow])[steps]) > 0
    if subtracted.all() or not subtracted.any():
        return None
    gaps = np.diff(starts, prepend=starts[0])
    offsets = np.arange(max(first - 2 * calls, 0), first + 2 * calls)
    before = gaps.take(offsets[:, None] + calls * np.arange(1, len(steps)), mode="clip")
    fit = _correlation(np.log1p(before), subtracted)
    if np.linalg.norm(fit.clip(0)[np.argsort(fit)[-2:]]) < 0.8:
        return None
    # A subtraction comes before its halving, so it lies in the first gap that it lengthens.
    row = int(np.argmax(fit > 0.6 * fit.max()))
    offset = int(offsets[row])
    earlier = _earlier(gaps[1 : offset + 1], gaps[offset + 1 :][: 2 * calls * len(steps)])
    return None if earlier is None or earlier % calls else earlier // calls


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


def _correlation(rows: NDArray[np.float64], marks: NDArray[np.bool_]) -> NDArray[np.float64]:
    rows, other = rows - rows.mean(axis=1, keepdims=True), marks - marks.mean()
    return np.asarray(rows @ other / (np.linalg.norm(rows, axis=1) * np.linalg.norm(other) + 1e-9))


def _coverage(landmarks: list[Landmark], times: Times, plain: Times) -> float:
    """The share of a short plain step that the landmarks cover."""
    shares = []
    for step in sorted(plain, key=lambda step: times[step] - times[step - 1])[:3]:
        cycles = np.arange(times[step - 1], times[step])
        covered = np.zeros(len(cycles), bool)
        for landmark in landmarks:
            latest = np.searchsorted(landmark.starts, cycles, "right") - 1
            covered |= (latest >= 0) & (cycles - landmark.starts[latest] < landmark.length)
        shares.append(covered.mean())
    return float(np.median(shares))
