"""From likely sequences of decisions to a secret that has been checked."""

from collections.abc import Callable, Iterator

import numpy as np

from leaklab.analysis.profiling.beam import Branches, Floats, Paths, States, likeliest
from leaklab.analysis.profiling.reading import Found
from leaklab.analysis.profiling.schemes import OVER, Integers, Scheme
from leaklab.analysis.spa.failure import Failure

CANDIDATES = 1000
EVIDENCE = 20.0
"""The log-likelihood ratio with which a secret must predict the steps that did not build it."""
DOUBT = 1e-4
"""No single step is trusted beyond this."""
RIVAL = 7.0
"""A second secret that passes, and is this close in log-likelihood, is a tie."""
NARROW = 48
UNSURE = Failure("unsure")

_HOPELESS = -40.0  # When even the best sequence is this unlikely, few others are worth trying.

Weigh = Callable[[States, Integers], Floats]
"""From the states in which some paths end, and their later decisions, to the evidence for each."""


def find_secret(
    scheme: Scheme, modulus: int, probabilities: Floats, prior: Floats, candidates: int = CANDIDATES
) -> Found | Failure:
    """`probabilities` is (step, decision), from a classifier that reads each step on its own."""
    bits = modulus.bit_length()
    if len(probabilities) <= bits:
        return UNSURE
    scores = np.log(probabilities + DOUBT)
    ratios = (scores - np.log(prior + DOUBT))[bits:]
    if scores[:bits].max(axis=1).sum() < _HOPELESS:
        candidates = -(-candidates // 32)

    def grow(states: States, step: int) -> Branches:
        parents, decisions, after = scheme.choices(states)
        return Branches(parents, decisions, after, scores[step, decisions])

    def weigh(_: States, later: Integers) -> Floats:
        return np.asarray(ratios[np.arange(len(ratios)), later].sum(axis=1, where=later != OVER))

    for width in widths(candidates):
        paths = likeliest(np.array([scheme.first_state]), grow, bits, width)
        if (outcome := checked(scheme, modulus, paths, len(probabilities), weigh)) is not UNSURE:
            break
    return outcome


def widths(candidates: int) -> list[int]:
    """A narrow search comes first, since it mostly suffices."""
    return sorted({min(NARROW, candidates), candidates})


def checked(
    scheme: Scheme, modulus: int, paths: Paths, steps: int, weigh: Weigh
) -> Found | Failure:
    """Each path has as many decisions as the modulus has bits, and so builds a secret.

    That secret must take exactly those steps, and then predict the rest, up to `steps`.
    """
    best, least = None, -np.inf
    for ranks in _in_parts(len(paths.totals)):
        replays = {}
        for rank in (rank for rank in ranks if paths.totals[rank] >= least):
            decisions = paths.decisions[rank]
            secret = scheme.solve(modulus, decisions.tolist())
            if secret and secret < modulus:
                taken, later = np.split(scheme.decisions(modulus, secret, steps), [len(decisions)])
                if np.array_equal(taken, decisions):
                    replays[rank, secret] = later
        if not replays:
            continue
        evidence = weigh(paths.states[[rank for rank, _ in replays]], np.array([*replays.values()]))
        for (rank, secret), weight in zip(replays, evidence.tolist(), strict=True):
            if weight >= EVIDENCE and paths.totals[rank] >= least:
                if best:
                    return Failure("tied")
                best, least = Found(secret, rank, weight), paths.totals[rank] - RIVAL
    return best or UNSURE


def _in_parts(count: int) -> Iterator[range]:
    """Weighing many paths at once costs little more than one, but the first few mostly suffice."""
    start = 0
    while start < count:
        yield range(start, start := min(8 * start + 8, count))
