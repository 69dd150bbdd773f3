"""The quotients of Euclid's algorithm, as code finds them that divides by shifting and subtracting.

Each step subtracts the small remainder, shifted, from the large one, and adds the small cofactor,
shifted likewise, to the large one. The remainders are unknown, but the cofactors start as 0 and 1.
So a guess at the steps so far gives every limb that they have handled. The last cofactor is the
modulus, which checks the whole sequence, and the one before it is the inverse or its negative.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.profiling.beam import Floats, States
from leaklab.analysis.profiling.channel import weights
from leaklab.analysis.profiling.schemes import Integers

SHIFTS = 20
"""A quotient may have so many bits. At 256 bits, one secret in 5,000 has a longer one."""

_TOLD_APART = 8  # Shifts that have a feature of their own.
_TOP_BIT = np.log(-np.diff(np.log2(1 + 0.5 ** np.arange(SHIFTS + 1))))  # By Gauss and Kuzmin.


def steps(modulus: int, secret: int) -> Iterator[int]:
    """Each step's decision: twice its shift, plus one if it starts a division."""
    while secret:
        quotient, modulus, secret = modulus // secret, secret, modulus % secret
        shifts = [bit for bit in reversed(range(quotient.bit_length())) if quotient >> bit & 1]
        yield from (2 * shift + (shift == shifts[0]) for shift in shifts)


class Cofactors:
    """A state is the growing cofactor, the other one, the last shift, and the divisions begun."""

    def __init__(self, modulus: int) -> None:
        self._modulus, self._words = modulus, -(-modulus.bit_length() // 32)
        self.start = np.array([[1, 0, 0, 0]], object)

    def choices(self, states: States) -> tuple[Integers, Integers, Floats]:
        """Below its top bit, each bit of a quotient is about as often set as not."""
        last, shifts = states[:, 2:3].astype(np.intp), np.arange(SHIFTS)
        goes_on = np.where(shifts < last, (shifts - last) * np.log(2), -np.inf)
        prior = np.stack([goes_on, _TOP_BIT - last * np.log(2)], axis=2).reshape(len(states), -1)
        parents, decisions = np.nonzero(np.isfinite(prior))
        return parents, decisions, prior[parents, decisions]

    def advance(self, states: States, decisions: Integers) -> tuple[States, Floats]:
        shift, starts = np.divmod(decisions, 2)
        large, small = np.where(starts, states[:, 1::-1].T, states[:, :2].T)
        shifted = small << shift.astype(object)
        total, divisions = large + shifted, states[:, 3].astype(np.intp) + starts
        limbs = self._limbs(np.column_stack([small, shifted, large, total]))
        first, second = np.triu_indices(limbs.shape[1], 1)
        words = (
            limbs,
            limbs[:, first] ^ limbs[:, second],
            limbs[:, :, None, 1:] ^ limbs[:, None, :, :-1],
        )
        features = (
            *(weights(each).reshape(len(states), -1) for each in words),
            shift.clip(0, _TOLD_APART)[:, None] == np.arange(_TOLD_APART + 1),
            np.column_stack([starts, divisions % 2]),
        )
        grown = np.column_stack([total, small, shift, divisions])
        return grown, np.concatenate(features, axis=1, dtype=np.float32)

    def finished(self, states: States) -> NDArray[np.bool_]:
        return np.asarray(states[:, 0] == self._modulus, bool)

    def any_finished(self, states: States) -> bool:
        return bool(self.finished(states).any())

    def secret(self, state: States) -> int:
        """Of a finished state. The cofactors alternate in sign."""
        return pow(int(state[1] if state[3] % 2 else -state[1]), -1, self._modulus)

    def _limbs(self, numbers: States) -> NDArray[np.uint32]:
        size = 4 * self._words
        mask = (1 << 8 * size) - 1
        data = b"".join([(each & mask).to_bytes(size, "little") for each in numbers.flat])
        return np.frombuffer(data, "<u4").reshape(*numbers.shape, -1)
