"""Tell a secret from its doubles by the work that an extended GCD does on its cofactors.

Each side has a cofactor, side / secret mod the modulus. The modulus is added to it when it is odd
before a halving. Doubling the secret leaves the flow as it is but changes every cofactor, so only
one multiple explains in which rounds that addition ran.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.spa.events import Counts

_FITS, _MARGIN = 0.75, 0.3  # The share of an event's variance that the best multiple explains,
# and by how much it beats the next. Neighbours share some parities, and explain up to a third.
_FEWEST = 20  # Rounds of one side.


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


def _additions(
    twos: int, rounds: list[tuple[bool, int]], modulus: int, arithmetic: _Arithmetic
) -> Iterator[int]:
    """How many odd cofactors each round halves."""
    cofactors, addend = [0, 1], arithmetic.modulus * modulus
    for _ in range(twos):
        cofactors[1] = cofactors[1] + (cofactors[1] & 1) * addend >> 1
    for side, halvings in rounds:
        cofactor = cofactors[side] + arithmetic.other * cofactors[not side]
        cofactor, added = cofactor % modulus if arithmetic.reduced else cofactor, 0
        for _ in range(halvings):
            added += cofactor & 1
            cofactor = cofactor + (cofactor & 1) * addend >> 1
        cofactors[side] = cofactor
        yield added


def _beyond(rows: Counts, halvings: Counts) -> NDArray[np.float64]:
    """What the number of halvings leaves unexplained of each row, scaled to unit length."""
    basis = np.linalg.qr(np.column_stack([np.ones(len(halvings)), halvings]))[0]
    rest = rows - rows @ basis @ basis.T
    return np.asarray(rest / (np.linalg.norm(rest, axis=1, keepdims=True) + 1e-3))
