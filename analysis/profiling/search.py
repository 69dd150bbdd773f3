"""From the probabilities of each step's decisions to a secret that has been checked."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.profiling.schemes import OVER, Integers, Scheme

Floats = NDArray[np.floating[Any]]

CANDIDATES = 1000
EVIDENCE = 20.0
"""The log-likelihood ratio with which a secret must predict the steps that did not build it."""

_DOUBT = 1e-4  # No single step is trusted beyond this.
_HOPELESS = -40.0  # When even the best sequence is this unlikely, few others are worth trying.
_RIVAL = 7.0  # A second secret that passes, and is this close in log-likelihood, is a tie.


@dataclass(frozen=True)
class Found:
    secret: int
    rank: int
    """How many likelier sequences of decisions were tried first."""
    evidence: float


def find_secret(
    scheme: Scheme, modulus: int, probabilities: Floats, prior: Floats, candidates: int = CANDIDATES
) -> Found | None:
    """`probabilities` is (step, decision). As many steps as the modulus has bits build a secret.

    That secret must take exactly those steps, and then predict the rest.
    """
    bits = modulus.bit_length()
    if len(probabilities) <= bits:
        return None
    ratios = np.log(probabilities + _DOUBT) - np.log(prior + _DOUBT)
    best, least = None, -np.inf
    scores = np.log(probabilities[:bits] + _DOUBT)
    if scores.max(axis=1).sum() < _HOPELESS:
        candidates = -(-candidates // 32)
    for rank, (score, decisions) in enumerate(likeliest(scheme, scores, candidates)):
        if score < least:
            break
        secret = scheme.solve(modulus, decisions.tolist())
        if not secret or secret >= modulus:
            continue
        replay = scheme.decisions(modulus, secret, len(ratios))
        later = bits + np.flatnonzero(replay[bits:] != OVER)
        evidence = float(ratios[later, replay[later]].sum())
        if evidence >= EVIDENCE and np.array_equal(replay[:bits], decisions):
            if best:
                return None
            best, least = Found(secret, rank, evidence), score - _RIVAL
    return best


def likeliest(scheme: Scheme, scores: Floats, count: int) -> Iterator[tuple[float, Integers]]:
    """Sequences that the algorithm could take, best first, by a beam search of width `count`.

    They differ from the best in its least certain decisions.
    """
    states, totals, choices = np.array([scheme.first_state]), np.zeros(1), []
    for row in scores:
        after, possible = zip(*(scheme.follow(states, d) for d in range(len(row))), strict=True)
        grown = np.where(possible, totals + row[:, None], -np.inf).ravel()
        kept = np.argsort(-grown, kind="stable")[: min(count, np.count_nonzero(possible))]
        choices.append(np.divmod(kept, len(states)))
        states, totals = np.concatenate(after)[kept], grown[kept]
    sequences, at = np.empty((len(totals), len(scores)), np.intp), np.arange(len(totals))
    for step, (decisions, parents) in reversed(list(enumerate(choices))):
        sequences[:, step], at = decisions[at], parents[at]
    return zip(totals.tolist(), sequences, strict=True)
