"""Guess which events mark a subtraction and its side, likeliest guess first.

Three facts about a binary GCD on random inputs rank the guesses: half of the steps subtract,
independently of each other; those steps take longer; and the more often a side was halved, the
likelier the next subtraction is from the other side. Only the caller can check a guess.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.spa.clocks import EventTable, clocks
from leaklab.analysis.spa.events import Learner
from leaklab.analysis.spa.landmarks import Times

Marks = NDArray[np.bool_]
Weights = NDArray[np.float64]

_CLOCKS = 3  # Guesses of each kind, for each round of learning.
_SUBTRACTIONS = 3  # Guesses for each clock,
_SIDES = 4  # and for each of those.
_CHANGES = 0.55  # The share of subtractions that are not from the side of the one before.
_RUN = 12  # Subtractions from one side that a full-size secret is unlikely to open with.
_WEIGHED = 300  # Subtractions that are enough to judge a guess at the sides.
_AGREEMENT = 4  # The weight of events that agree, against the evidence.
_LAGS = (0, 1, -1)  # An event may show in the step before or after its own.


@dataclass(frozen=True)
class Reading:
    """One guess at the steps. Step i's subtraction, if any, lies between times i - 1 and i."""

    times: Times
    subtracts: Marks
    side: Marks
    """Which side a subtracting step changes. Whether True is the secret's side is not known."""
    evidence: float
    """For the sides, as a log-likelihood ratio."""
    support: float
    """That, and a bonus for each event that reads the same. Only its order has a meaning."""

    def flow(self, steps: slice, secret_side: bool) -> str:
        """The letters of some steps."""
        letters = np.where(self.side[steps] == secret_side, ord("A"), ord("B"))
        return np.where(self.subtracts[steps], letters, ord(".")).astype("u1").tobytes().decode()


def readings(learner: Learner, steps: range, sides: bool = True) -> Iterator[Reading]:
    """Guesses with a number of steps in the given range. Without `sides`, no side is read."""
    table = EventTable([event for event in learner.events if len(event) >= steps.start / 6])
    short = learner.rounds > 1
    for times in clocks(table, steps, _CLOCKS * learner.rounds):
        seen, copies = _distinct(table.seen(times), table.copies)
        for subtracts, weight in islice(_subtractions(seen, copies, times), _SUBTRACTIONS):
            guesses = _sides(seen, copies, subtracts, short) if sides else [(subtracts, 0.0, 1.0)]
            for side, evidence, agreeing in guesses:
                support = evidence + _AGREEMENT * np.log(weight * agreeing)
                yield Reading(times, subtracts, side, evidence, support)


def _distinct(rows: Marks, weights: NDArray[Any]) -> tuple[Marks, Weights]:
    """The distinct rows and the total weight of each, heaviest first."""
    packed = np.ascontiguousarray(np.packbits(rows, axis=1))
    _, first, group = np.unique(
        packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    totals = np.bincount(group, weights).astype(np.float64)
    order = np.argsort(-totals, kind="stable")
    return rows[first[order]], totals[order]


def _signs(rows: Marks) -> NDArray[np.float32]:
    return rows.astype(np.float32) * 2 - 1


def _subtractions(seen: Marks, copies: Weights, times: Times) -> Iterator[tuple[Marks, float]]:
    """Rows that are a fair coin and lengthen their step, moved to the first step they lengthen."""
    count = len(times)
    gaps = np.diff(times, prepend=times[0]).astype(np.float32)
    gaps = np.minimum(gaps, np.quantile(gaps, 0.95))
    gaps = (gaps - gaps.mean()) / (gaps.std() + 1e-6)
    share, slack = seen.mean(axis=1), 2 / count**0.5
    halves = abs(share - 0.5) < slack
    derived = np.vstack([_longer(gaps, slack), _either(seen[abs(share - 0.25) < slack])])
    rows = np.vstack([seen[halves], derived])
    weights = np.concatenate([copies[halves], np.ones(len(derived))])

    signs = _signs(rows)
    memory = (signs[:, 1:] * signs[:, :-1]).mean(axis=1)
    signs -= signs.mean(axis=1, keepdims=True)
    effect = signs @ np.stack([np.roll(gaps, -lag) for lag in (-1, 0, 1)], axis=1) / count
    strength = np.linalg.norm(effect, axis=1) * (abs(memory) < 2 * slack)
    good = strength > max(0.6, 0.85 * strength.max(initial=0))
    rows, effect = rows[good], effect[good]

    first = np.argmax(abs(effect) > 0.4 * abs(effect).max(axis=1, keepdims=True), axis=1)[:, None]
    rows = np.pad(rows == (np.take_along_axis(effect, first, 1) > 0), ((0, 0), (1, 1)))
    rows = np.take_along_axis(rows, np.arange(count) + 2 - first, 1)
    return zip(*_distinct(rows, weights[good]), strict=True)


def _longer(gaps: NDArray[np.float32], slack: float) -> Marks:
    """The steps beyond each of the two widest breaks in their durations near the median."""
    middle = np.sort(gaps[abs(gaps.argsort().argsort() / len(gaps) - 0.5) < slack])
    return np.asarray(gaps > middle[np.argsort(-np.diff(middle))[:2], None])


def _either(rows: Marks) -> Marks:
    """The unions of two rows that exclude each other, for code that each side has its own of."""
    rows = rows[:60]
    shared = rows.astype(np.float32) @ rows.T.astype(np.float32)
    first, second = np.nonzero(np.triu(shared == 0))
    return np.asarray(rows[first] | rows[second])


def _sides(
    seen: Marks, copies: Weights, subtracts: Marks, short: bool
) -> Iterator[tuple[Marks, float, float]]:
    """Rows that change between subtractions as the side would, with evidence and weight.

    With `short`, also rows that open with a long run from one side, as a short secret's flow does.
    """
    where = np.flatnonzero(subtracts)
    rows = np.vstack([seen.take(where - lag, axis=1, mode="clip") for lag in _LAGS])
    every, copies = rows[:, 1:] != rows[:, :-1], np.tile(copies, len(_LAGS))
    fits = abs(every.mean(axis=1) - _CHANGES) < 2 / len(where) ** 0.5
    changes, weights = _distinct(every[fits], copies[fits])
    evidence = _evidence(changes[:, :_WEIGHED], np.diff(where)[:_WEIGHED])
    ranked = np.argsort(-evidence - _AGREEMENT * np.log(weights))[:_SIDES]
    guesses = [(changes[row], evidence[row], weights[row]) for row in ranked if evidence[row] > -8]
    if short:
        fits = ~every[:, 2:_RUN].any(axis=1) & (every[:, -_RUN:].mean(axis=1) > _CHANGES / 4)
        guesses += [(row, 0, 1) for row in _distinct(every[fits], copies[fits])[0][:_SIDES]]
    for row, likelihood, weight in guesses:
        side = np.zeros_like(subtracts)
        side[where[1:]] = np.logical_xor.accumulate(row)
        yield side, likelihood, weight


def _evidence(changes: Marks, halvings: Times) -> NDArray[np.float64]:
    """Log-likelihood ratio of each row as the changes of side, against coin tosses.

    Undoing t steps leads to inputs of some size s. A share 2^t / s^2 of all inputs with those
    halvings has those sides.
    """
    halved, other = np.ones((2, len(changes)))
    log_size = np.zeros(len(changes))
    for change, count in zip(changes.T[::-1], np.minimum(halvings, 32)[::-1], strict=True):
        halved, other = np.where(change, other, halved), np.where(change, halved, other)
        size = halved + other / 2.0**count
        halved, other = np.ones_like(size), other / 2.0**count / size
        log_size += np.log(size) + count * np.log(2) / 2
    rate = changes.mean(axis=1).clip(0.01, 0.99)
    tosses = len(halvings) * (rate * np.log(rate) + (1 - rate) * np.log(1 - rate))
    return np.asarray(-2 * log_size - tosses)
