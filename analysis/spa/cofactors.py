"""What the work that an extended GCD does on its cofactors says of the secret.

Each side has a cofactor, side / secret mod the modulus. The modulus is added to it when it is odd
before a halving. Doubling the secret leaves the flow as it is but changes every cofactor, so only
one multiple explains in which rounds that addition ran.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.spa.events import Counts

_FITS, _MARGIN = 0.75, 0.3  # The share of an event's variance that the best multiple explains,
# and by how much it beats the next. Neighbours share some parities, and explain up to a third.
_MOST_TWOS, _BEAM, _BEYOND = 10, 64, 16  # In a search: twos, flows at once, and steps to spare.
_FEWEST = 32  # Rounds of one side.


class _Arithmetic(NamedTuple):
    """One way to keep the cofactors."""

    reduced: bool  # To lie from 0 to the modulus.
    other: int  # The sign with which a subtraction takes in the other cofactor.
    modulus: int  # The sign with which an odd cofactor takes in the modulus.


_ARITHMETICS = (
    _Arithmetic(True, -1, 1),
    _Arithmetic(False, -1, 1),
    _Arithmetic(False, -1, -1),
    _Arithmetic(False, 1, 1),
)


def twos_by_cofactors(
    odd: int, modulus: int, sides: NDArray[np.bool_], halvings: Counts, counts: Counts
) -> int | None:
    """The power of two in the secret, or None if no multiple stands out, as without cofactors.

    `sides` is True for a round that subtracts from the secret's side, and `counts` says how often
    each event came in each round.
    """
    multiples = (modulus // odd).bit_length() + 1  # One too many, so that there is always a rival.
    rounds = list(zip(sides.tolist(), halvings.tolist(), strict=True))
    additions = np.array(
        [
            list(_additions(twos, rounds, modulus, arithmetic))
            for twos in range(multiples)
            for arithmetic in _ARITHMETICS
        ]
    )
    explained = np.zeros(multiples)
    for side in (sides, ~sides):
        if side.sum() >= _FEWEST:
            expected, seen = (_beyond(it[:, side], halvings[side]) for it in (additions, counts))
            shares = np.square(expected @ seen.T).reshape(multiples, -1).max(axis=1)
            explained = np.maximum(explained, shares)
    second, best = np.sort(explained)[-2:]
    return int(explained.argmax()) if best > max(_FITS, second + _MARGIN) else None


def sides_by_cofactors(halvings: Counts, additions: Counts, modulus: int) -> Iterator[str]:
    """Flows with these halvings whose cofactors take in the modulus so often in each round.

    This serves code that orders its numbers without a branch. Of the two sides that a round may
    have, a wrong one fits less than half of the time, so the search stays small.
    """
    rounds = list(zip(halvings.tolist(), additions.tolist(), strict=True))
    for twos, arithmetic in product(range(_MOST_TWOS + 1), _ARITHMETICS):
        alive = [("", 0, _halved(1, twos, modulus, arithmetic)[0])]
        for count, wanted in rounds:
            before, alive = alive[:_BEAM], []
            for flow, b, a in before:
                for side, own, other in (("B", b, a), ("A", a, b))[: 1 + bool(flow)]:
                    new, added = _halved(own + arithmetic.other * other, count, modulus, arithmetic)
                    if added == wanted:
                        longer = flow + side + "." * (count - 1)
                        alive.append((longer, b, new) if side == "A" else (longer, new, a))
            if not alive:
                break
            if len(alive[0][0]) > modulus.bit_length() + _BEYOND:
                yield from (flow for flow, _, _ in alive)
                break


def _additions(
    twos: int, rounds: list[tuple[bool, int]], modulus: int, arithmetic: _Arithmetic
) -> Iterator[int]:
    """How many odd cofactors each round halves."""
    cofactors = [0, _halved(1, twos, modulus, arithmetic)[0]]
    for side, halvings in rounds:
        difference = cofactors[side] + arithmetic.other * cofactors[not side]
        cofactors[side], added = _halved(difference, halvings, modulus, arithmetic)
        yield added


def _halved(cofactor: int, halvings: int, modulus: int, arithmetic: _Arithmetic) -> tuple[int, int]:
    """The cofactor after so many halvings, and before how many of them it was odd."""
    cofactor, added = cofactor % modulus if arithmetic.reduced else cofactor, 0
    for _ in range(halvings):
        added += cofactor & 1
        cofactor = cofactor + (cofactor & 1) * arithmetic.modulus * modulus >> 1
    return cofactor, added


def _beyond(rows: Counts, halvings: Counts) -> NDArray[np.float64]:
    """What the number of halvings leaves unexplained of each row, scaled to unit length."""
    basis = np.linalg.qr(np.column_stack([np.ones(len(halvings)), halvings]))[0]
    rest = rows - rows @ basis @ basis.T
    return np.asarray(rest / (np.linalg.norm(rest, axis=1, keepdims=True) + 1e-3))
