"""Cut a trace into the rounds of a binary GCD: guess which events come once in each.

A round is one subtraction and the halvings that follow it.
"""

from collections.abc import Iterator
from itertools import combinations, islice, pairwise, zip_longest

import numpy as np

from leaklab.analysis.spa.events import Events, Times

_LONG = 0.9  # The share of the rounds that are shorter than a long one.
_PAUSE = 4  # A gap this many times a long round's ends the computation.
_PAIRED = 24  # Events whose unions are tried.
_SHORT = 0.1  # A true round holds a subtraction, so even this share of them takes long.

Runs = list[Times]
"""For each run of the GCD in the trace, one time in each of its rounds."""


def segmentations(events: Events, rounds: range, guesses: int, total: int = 0) -> Iterator[Runs]:
    """Times that might come once in each round, in runs of so many rounds and `total` or more.

    That is one event or, where each side has its own code, two together. There are up to `guesses`
    of each kind.
    """
    ranked = [events.each[index] for index in np.argsort(-events.weights, kind="stable")]
    total = max(total, rounds.start)
    kinds = (
        islice(filter(None, (_runs(times, rounds) for times in kind)), guesses)
        for kind in (_varied(ranked, total), _unions(ranked, total, rounds))
    )
    for rank in zip_longest(*kinds):
        yield from filter(None, rank)


def _runs(times: Times, rounds: range) -> Runs:
    gaps = np.diff(times)
    cuts = np.flatnonzero(gaps > _PAUSE * np.sort(gaps)[int(_LONG * len(gaps))]) + 1
    ends = pairwise([0, *cuts.tolist(), len(times)])
    return [times[start:stop] for start, stop in ends if stop - start in rounds]


def _varied(ranked: list[Times], fewest: int) -> list[Times]:
    """Events of such a size. Those that alternate with better ones come after the others."""
    families: dict[int, list[list[Times]]] = {}
    order = []
    for times in ranked:
        if len(times) >= fewest:
            known = families.setdefault(len(times), [])
            family = next((old for old in known if _alternate(times, old[0])), None)
            if family is None:
                known.append(family := [])
            order.append((len(family), times))
            family.append(times)
    return [times for _, times in sorted(order, key=lambda pair: pair[0])]


def _alternate(a: Times, b: Times) -> bool:
    return bool((a[:-1] < b[1:]).all() and (b[:-1] < a[1:]).all())


def _unions(ranked: list[Times], total: int, rounds: range) -> Iterator[Times]:
    """The unions that are spaced most evenly."""
    short = (times for times in _varied(ranked, total // 6) if _longest(times) < 0.7 * rounds.stop)
    unions = []
    for pair in combinations(islice(short, _PAIRED), 2):
        times = np.sort(np.concatenate(pair))
        if len(times) >= total:
            gaps = np.sort(np.diff(times))
            unions.append((gaps[int(_SHORT * len(gaps))] / gaps[int(_LONG * len(gaps))], times))
    unions.sort(key=lambda union: -union[0])
    yield from (times for _, times in unions)


def _longest(times: Times) -> int:
    return max(map(len, _runs(times, range(len(times) + 1))))
