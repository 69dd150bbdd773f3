"""Guess which events count a round's halvings and which show its side, likeliest guess first.

Two facts about a binary GCD on random inputs rank the guesses. A round has k halvings with
probability 2^-k. The more it has, the likelier the next subtraction is from the other side. Only
the caller can check a guess.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.spa.events import Counts, Events, Times
from leaklab.analysis.spa.segmentation import Runs

Flags = NDArray[np.bool_]
Weights = NDArray[np.float64]

_SHARES = np.array([8, 4, 2, 1, 1]) / 16  # Of rounds with 1, 2, 3, 4 and more halvings.
_MISFIT = 26  # Chi-squared with four degrees of freedom passes this once in 30,000 times.
_CHANGES = np.array([0.42, 0.57, 0.71, 0.87])  # How often the side changes after 1, 2, 3 and more.
_KINDS = 1 + np.arange(len(_CHANGES))
_TYPICAL, _UNLIKELY = (
    0.08,
    -4,
)  # Evidence: true sides have 0.12 a round, and never so little in all.
_WEIGHINGS = 200  # Guesses whose evidence is computed.
_WEIGHED = 200  # Rounds that are enough to judge a guess at the sides.
_ONCE = 0.95  # An event comes once in each round if it does in this share of them.
_MOST = 64  # Halvings in a round.
_BASE = 0.2  # This quantile of an event's counts belongs to rounds with one halving.
_PAIRED = 150  # Rows whose sums are tried.
_COUNTS, _SIDES = 6, 10  # Guesses at the halvings, and whole guesses.
_ADDITIONS = 3
_AGREEMENT = 2  # The weight of events that agree, against the evidence.


@dataclass(frozen=True)
class Hypothesis:
    """One guess at the rounds of each run. A run's last round has no end, and is left out."""

    runs: Runs
    halvings: Counts
    changes: Flags
    """Whether the next round subtracts from the other side."""
    evidence: float
    """For the changes, against coin tosses, as a log-likelihood ratio."""
    score: float
    """That, and a bonus for the events that read the same. Only its order has a meaning."""

    def flows(self, skip: int = 0) -> Iterator[tuple[str, Times]]:
        """Each run's letters and times, after so many rounds. It first subtracts from B."""
        start = 0
        for times in self.runs:
            rounds = slice(start + skip, start + len(times) - 1)
            sides = np.logical_xor.accumulate(np.append(False, self.changes[rounds]))
            counts = self.halvings[rounds]
            letters = np.full(counts.sum(), ord("."), np.uint8)
            letters[counts.cumsum() - counts] = ord("B") - sides[: len(counts)]
            yield letters.tobytes().decode(), times[skip:]
            start = rounds.stop


def hypotheses(events: Events, runs: Runs, sides: bool = True) -> Iterator[Hypothesis]:
    """Guesses at rounds with these times. Without `sides`, the side never changes."""
    marks = np.concatenate(runs)
    counts = events.counts(marks)
    whole = np.delete(np.arange(1, counts.shape[1]), np.cumsum([*map(len, runs)]) - 1)
    durations = _durations(events, counts, marks, whole)

    def beside(rows: Counts, others: Counts) -> tuple[Counts, Weights]:
        return distinct(np.vstack([rows, others]), np.append(events.weights, np.ones(len(others))))

    guesses, agreeing = _halvings(*beside(counts[:, whole], _turns(durations[:, whole])))
    if not sides:
        yield from (Hypothesis(runs, row, np.zeros(len(row), bool), 0, 0) for row in guesses)
    elif len(guesses):
        changes, weights = _changes(*beside(counts, durations), whole)
        misfit = _misfit(changes, guesses)
        score = _AGREEMENT * np.log(weights * agreeing[:, None]) - misfit / 2
        ranked = np.argsort(-score, axis=None)
        i, j = np.unravel_index(ranked[misfit.flat[ranked] < _MISFIT][:_WEIGHINGS], score.shape)
        if len(i):
            evidence = _evidence(changes[j], guesses[i])
            score = score[i, j] + evidence.clip(max=_TYPICAL * len(whole))
            for best in np.argsort(-score)[:_SIDES]:
                if evidence[best] > _UNLIKELY:
                    yield Hypothesis(
                        runs, guesses[i[best]], changes[j[best]], evidence[best], score[best]
                    )


def additions(events: Events, marks: Times, halvings: Counts) -> Counts:
    """Rows that could count a round's odd cofactors: about half of its halvings, and never more."""
    rows = distinct(events.counts(marks)[:, 1:-1], events.weights)[0]
    half = abs(rows.sum(axis=1) / halvings.sum() - 0.5) < 2 / halvings.sum() ** 0.5
    varied = rows[:, halvings == 1].any(axis=1) & ~rows[:, halvings == 1].all(axis=1)
    return np.asarray(rows[half & varied & (rows <= halvings).all(axis=1)][:_ADDITIONS])


def distinct(rows: NDArray[Any], weights: NDArray[Any]) -> tuple[NDArray[Any], Weights]:
    """The distinct rows and the total weight of each, heaviest first."""
    hashes = rows @ np.sqrt(np.arange(rows.shape[1]) + np.pi)
    _, first, group = np.unique(hashes.round(7), return_index=True, return_inverse=True)
    totals = np.bincount(group, weights).astype(np.float64)
    order = np.argsort(-totals, kind="stable")
    return rows[first[order]], totals[order]


def _halvings(counts: Counts, weights: Weights) -> tuple[Counts, Weights]:
    """Rows that are distributed as halvings are. Each side's own code may give half of one."""
    size = counts.shape[1]
    ordered = np.sort(counts, axis=1)
    base = ordered[:, int(_BASE * size), None]
    above = (ordered > base).sum(axis=1, keepdims=True).clip(1)
    unit = (np.take_along_axis(ordered, size - above + above // 4, 1) - base).clip(1)
    extra = (counts - base + unit // 2) // unit
    rows, weights = distinct(np.vstack([extra, extra - 1]).clip(0, _MOST), np.tile(weights, 2))
    means, slack = rows.mean(axis=1), 4 * (2 / size) ** 0.5
    parts = np.flatnonzero((means > 0.05) & (means < 1 + slack / 2))[:_PAIRED]
    present = (rows[parts] > 0).astype(np.float32)
    apart = present @ present.T <= 1
    fit = abs(means[parts] + means[parts, None] - 1) < slack
    first, second = (parts[it] for it in np.nonzero(np.triu(apart & fit, 1)))
    single = abs(means - 1) < slack
    rows, weights = distinct(
        np.vstack([rows[single], rows[first] + rows[second]]),
        np.concatenate([weights[single], np.minimum(weights[first], weights[second])]),
    )
    found = (rows.clip(max=4)[:, :, None] == np.arange(5)).sum(axis=1)
    misfit = (np.square(found - size * _SHARES) / (size * _SHARES)).sum(axis=1)
    order = np.argsort(misfit / 2 - _AGREEMENT * np.log(weights))
    best = order[misfit[order] < _MISFIT][:_COUNTS]
    return 1 + rows[best], weights[best]


def _changes(counts: Counts, weights: Weights, whole: Times) -> tuple[Flags, Weights]:
    """Rows that may tell of a change of side after each of the `whole` rounds.

    An event may belong to one side, to a swap or to the lack of one. It may also come before its
    round's time, or after the next one's.
    """
    base = np.sort(counts, axis=1)[:, int(_BASE * counts.shape[1]), None]
    rows, weights = distinct(counts > base, weights)
    share = rows.mean(axis=1)
    parts = np.flatnonzero((share > 0.03) & (share < 0.6))[:_PAIRED]
    present = rows[parts].astype(np.float32)
    fit = abs(share[parts] + share[parts, None] - 0.5) < 0.2
    first, second = (parts[it] for it in np.nonzero(np.triu(fit & (present @ present.T == 0), 1)))
    single = abs(share - 0.5) < 0.4
    rows, weights = distinct(
        np.vstack([rows[single], rows[first] | rows[second]]),
        np.concatenate([weights[single], np.minimum(weights[first], weights[second]) / 4]),
    )
    seen = [rows.take(whole + lag, axis=1, mode="clip") for lag in (-1, 0, 1, 2)]
    kinds = [*seen[1:], *(~it for it in seen[1:]), *(a != b for a, b in pairwise(seen))]
    return distinct(np.vstack(kinds), np.tile(weights, len(kinds)))


def _misfit(changes: Flags, halvings: Counts) -> Weights:
    """Chi-squared of how often the side changes, as (guess at the halvings, row of changes).

    Likelihood alone would favour rows that merely follow the halvings.
    """
    kinds = (halvings.clip(max=len(_CHANGES))[:, None] == _KINDS[:, None]).astype(np.float32)
    rounds, found = (kinds @ it.T.astype(np.float32) for it in (_begun(changes), changes))
    chance = _CHANGES[:, None]
    return np.asarray(
        ((found - rounds * chance) ** 2 / (rounds * chance * (1 - chance) + 1)).sum(1)
    )


def _begun(changes: Flags) -> Flags:
    """The rounds from the first change on. A short secret's flow opens with many from one side."""
    return np.asarray(np.logical_or.accumulate(changes, axis=1))


def _evidence(changes: Flags, halvings: Counts) -> Weights:
    """For each pair of rows, the log-likelihood ratio of the changes against coin tosses.

    Undoing t steps leads to inputs of some size s. A share 2^t / s^2 of all inputs with those
    halvings has those sides.
    """
    last = slice(-1, -_WEIGHED, -1)
    scales = np.exp2(-halvings.T[last].clip(max=32))
    sizes = np.empty(scales.shape)
    ratio = np.ones(len(changes))  # Of the other side to the one that was last subtracted from.
    for size, scale, change in zip(sizes, scales, changes.T[last], strict=True):
        halved = np.where(change, ratio, 1)
        other = (1 + ratio - halved) * scale
        ratio = other / np.add(halved, other, out=size)
    return np.asarray(np.log(2 * scales / np.square(sizes)).sum(0, where=_begun(changes).T[last]))


def _durations(events: Events, counts: Counts, marks: Times, whole: Times) -> Counts:
    """The cycles between each two neighbours among the events that come once in each round."""
    once = np.flatnonzero((counts[:, whole] == 1).mean(axis=1) > _ONCE)
    places = [
        events.each[i].take(np.searchsorted(events.each[i], marks), mode="clip") for i in once
    ]
    ordered = np.array([marks, *places, np.append(marks[1:], marks[-1])])
    ordered = ordered[np.argsort(np.median(ordered - marks, axis=1), kind="stable")]
    gaps = np.diff(ordered, axis=0)
    return np.asarray(np.insert(gaps, 0, gaps[:, 0], axis=1))


def _turns(durations: Counts) -> Counts:
    """Durations as turns of a loop, whose first may take another time than the others."""
    rows = []
    for row in durations:
        values, places, sizes = np.unique(row, return_inverse=True, return_counts=True)
        if len(values) > 3:
            first, second, third = np.sort(values[np.argsort(-sizes)[:3]])
            # From each value to the next, since the turns of an unrolled loop differ a little.
            later = np.rint(np.diff(values.clip(second), prepend=second) / (third - second))
            for steps in (later, np.maximum(later, values > second)):
                rows.append((2 * row > first + second) + steps.cumsum()[places].clip(0, _MOST))
    return np.array(rows, np.int64).reshape(-1, durations.shape[1])
