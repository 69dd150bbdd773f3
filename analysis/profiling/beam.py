"""A beam search over the states of an algorithm. Every decoder of this package is one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.profiling.schemes import Integers

Floats = NDArray[np.floating[Any]]
States = NDArray[Any]
"""One hypothesis along the first axis."""


class Branches(NamedTuple):
    """The ways in which some states can go on, one entry each."""

    parents: Integers
    decisions: Integers
    states: States
    scores: Floats
    """The logarithm of the decision's probability, up to a term that all of a step's share."""


class Paths(NamedTuple):
    """Best first."""

    totals: Floats
    decisions: Integers
    """(path, step)"""
    states: States
    lost: float
    """Minus the logarithm of the probability that the true path survived, as the scores see it."""


def likeliest(
    start: States,
    grow: Callable[[States, int], Branches],
    steps: int,
    width: int,
    margin: float = np.inf,
    until: Callable[[States], bool] = lambda _: False,
) -> Paths:
    """After each step, the `width` best paths survive, if they are within `margin` of the best.

    `grow` takes the survivors and the number of the step. The search ends early when the survivors
    satisfy `until`, or when none can go on.
    """
    states, totals, choices, lost = start, np.zeros(len(start)), [], 0.0
    for step in range(steps):
        branches = grow(states, step)
        if not len(branches.parents):
            break
        grown = totals[branches.parents] + branches.scores
        kept = np.flatnonzero(grown >= grown.max() - margin)
        if len(kept) > width:
            kept = kept[np.argpartition(-grown[kept], width)[:width]]
            shares = np.exp(grown - grown.max())
            lost -= float(np.log(shares[kept].sum() / shares.sum()))
        choices.append((branches.decisions[kept], branches.parents[kept]))
        states, totals = branches.states[kept], grown[kept]
        if until(states):
            break
    at = order = np.argsort(-totals, kind="stable")
    sequences = np.empty((len(totals), len(choices)), np.intp)
    for step, (decisions, parents) in reversed(list(enumerate(choices))):
        sequences[:, step], at = decisions[at], parents[at]
    return Paths(totals[order], sequences, states[order], lost)
