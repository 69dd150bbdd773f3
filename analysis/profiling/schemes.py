"""The decisions that each inversion takes, and the secret that a sequence of them implies.

Every step of these algorithms replaces a pair of numbers, at first (modulus, secret), by half of
two combinations of them. So the first n decisions fix the secret modulo 2^n.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.intp]
Matrix = tuple[int, int, int, int]
Follow = Callable[[Integers, Integers], tuple[Integers, NDArray[np.bool_]]]
"""From states and a decision for each to the next states, and to whether that is possible."""

OVER = -1
"""In place of a decision, once the algorithm has its result and only idles."""

_EVEN, _ODD, _SWAP = range(3)


@dataclass(frozen=True)
class Scheme:
    moves: dict[str, Matrix]
    """By decision: (a, b, c, d) takes (u, v) to (a u + b v, c u + d v) / 2."""
    run: Callable[[int, int], Iterator[int]]
    """From the modulus and the secret to the numbers of the decisions."""
    follow: Follow = lambda states, _: (states, np.ones(len(states), bool))
    first_state: int = 0
    group: int | None = 1
    """Each run of so many steps takes equally long. With 0, runs of any length lie at fixed
    places. None is for variable time."""

    def decisions(self, modulus: int, secret: int, steps: int) -> Integers:
        taken = list(islice(self.run(modulus, secret), steps))
        return np.array(taken + [OVER] * (steps - len(taken)), np.intp)

    def indicators(self, decisions: Integers) -> NDArray[np.bool_]:
        """On a new last axis, whether a decision comes after the first, after the second, ..."""
        return np.asarray(decisions[..., None] > np.arange(len(self.moves) - 1))

    def choices(self, states: Integers) -> tuple[Integers, Integers, Integers]:
        """Every way to go on: from which of the states, by which decision, and to which state."""
        parents, decisions = np.divmod(np.arange(len(states) * len(self.moves)), len(self.moves))
        after, possible = self.follow(states[parents], decisions)
        return parents[possible], decisions[possible], after[possible]

    def solve(self, modulus: int, decisions: Sequence[int]) -> int | None:
        """The number below 2^len(decisions) for which each of their halvings is exact."""
        moves, (p, q, r, s) = list(self.moves.values()), (1, 0, 0, 1)
        for a, b, c, d in map(moves.__getitem__, decisions):
            p, q, r, s = a * p + b * r, a * q + b * s, c * p + d * r, c * q + d * s
        by_modulus, by_secret = (p, q) if q & 1 else (r, s)
        size = 1 << len(decisions)
        return -by_modulus * modulus * pow(by_secret, -1, size) % size if by_secret & 1 else None


def _binary(u: int, v: int) -> Iterator[int]:
    while u != v and v:
        subtracts, on_v = u & v & 1, u & 1 and not (v & 1 and u > v)
        u, v = (u, (v - u * subtracts) >> 1) if on_v else ((u - v * subtracts) >> 1, v)
        yield 2 * subtracts + on_v


def _follow_binary(sides: Integers, decisions: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """Only the side that was halved last can be even."""
    return decisions % 2, (sides == decisions % 2) | (decisions >= 2)


def _divsteps(twice_delta: int, f: int, g: int) -> Iterator[int]:
    while g:
        swaps = g & 1 and twice_delta > 0
        yield _SWAP if swaps else g & 1
        f, g = (g, (g - f) >> 1) if swaps else (f, (g + (g & 1) * f) >> 1)
        twice_delta = 2 - twice_delta if swaps else 2 + twice_delta


def _follow_divsteps(
    twice_delta: Integers, decisions: Integers
) -> tuple[Integers, NDArray[np.bool_]]:
    swaps = decisions == _SWAP
    possible = (decisions == _EVEN) | ((twice_delta > 0) == swaps)
    return 2 + np.where(swaps, -twice_delta, twice_delta), possible


def _sict(v: int, u: int) -> Iterator[int]:
    while u:
        row = 0 if u & v & 1 else 1 if u & 1 else 2
        v, u = ((u, (v - u) >> 1), (v - u, v >> 1), (v - u, u >> 1))[row]
        yield 2 * row + (v < u)
        v, u = max(v, u), min(v, u)


def _pornin(b: int, a: int, steps: int = 15) -> Iterator[int]:
    """It compares one-word approximations, and mends a negative value after each round."""
    while a:
        cut = max(a.bit_length(), b.bit_length(), 32) - (32 - steps)
        near_b, near_a = (x >> cut << steps | x & ((1 << steps) - 1) for x in (b, a))
        for _ in range(steps):
            odd = near_a & 1
            swaps = odd and near_a < near_b
            if swaps:
                a, b, near_a, near_b = b, a, near_b, near_a
            a, near_a = (a - b * odd) >> 1, (near_a - near_b * odd) >> 1
            yield _SWAP if swaps else odd
        a, b = abs(a), abs(b)


_BINARY: dict[str, Matrix] = {
    "halve u": (1, 0, 0, 2),
    "halve v": (2, 0, 0, 1),
    "subtract from u": (1, -1, 0, 2),
    "subtract from v": (2, 0, -1, 1),
}
_DIVSTEPS: dict[str, Matrix] = {"even": (2, 0, 0, 1), "odd": (2, 0, 1, 1), "swap": (0, 2, -1, 1)}
_PORNIN: dict[str, Matrix] = {"even": (2, 0, 0, 1), "odd": (2, 0, -1, 1), "swap": (0, 2, 1, -1)}
_SICT: dict[str, Matrix] = {
    "both odd": (0, 2, 1, -1),
    "both odd, swap": (1, -1, 0, 2),
    "v even": (2, -2, 1, 0),
    "v even, swap": (1, 0, 2, -2),
    "u even": (2, -2, 0, 1),
    "u even, swap": (0, 1, 2, -2),
}

SCHEMES = {
    "beea": Scheme(_BINARY, _binary, _follow_binary, first_state=1, group=None),
    "bos": Scheme(_BINARY, _binary, _follow_binary, first_state=1),
    "by": Scheme(_DIVSTEPS, partial(_divsteps, 2), _follow_divsteps, first_state=2),
    "hdby": Scheme(_DIVSTEPS, partial(_divsteps, 1), _follow_divsteps, first_state=1),
    "fast": Scheme(_DIVSTEPS, partial(_divsteps, 1), _follow_divsteps, first_state=1, group=0),
    "pornin": Scheme(_PORNIN, _pornin, group=15),
    "sict": Scheme(_SICT, _sict),
}
