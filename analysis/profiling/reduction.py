"""The words that one round of a Montgomery reduction handles, for many guesses at once.

A round adds an input word and a multiple of the modulus to the running total, so that its lowest
word vanishes, and drops that word.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.profiling.beam import Floats
from leaklab.analysis.profiling.channel import weights
from leaklab.analysis.profiling.schemes import Integers
from leaklab.analysis.profiling.sieve import Words

_MASK = 0xFFFFFFFF
# The values of a round are these, and then those of each limb.
_ZERO, _MULTIPLE, _INPUT, _LOWEST, _SHARED = range(5)
_MODULUS, _OLD, _LOW, _HIGH, _PARTIAL, _CARRIED, _NEW, _CARRY, _EACH = range(9)


class Reduction:
    WORDS = np.array([[_MULTIPLE, _INPUT], [_ZERO, _ZERO]])
    """The pairs that stand for the weights of the multiple and of the input word."""

    def __init__(self, modulus: int) -> None:
        self.modulus, self.words = modulus, -(-modulus.bit_length() // 32)
        self._factor = -pow(modulus, -1, 1 << 32) & _MASK
        self.radix, self.rounds = 1 << 32 * self.words, self.words + 2

    @cached_property
    def pairs(self) -> Integers:
        """Values that could follow each other in a register or on a bus."""
        limb = np.arange(-_SHARED, _EACH * self.words) // _EACH
        near = [
            (a, b)
            for a, b in combinations(range(len(limb)), 2)
            if a < _SHARED or limb[b] - limb[a] < 2
        ]
        return np.array(near).T

    def limbs(self, numbers: Sequence[int]) -> Words:
        """(limb, number)"""
        return np.array([[x >> 32 * i & _MASK for x in numbers] for i in range(self.words)], "u4")

    def after(self, total: int, multiple: int) -> int:
        """The next total. The input word is the one that makes the division exact."""
        return -(-(total + multiple * self.modulus) >> 32)

    def replay(self, inputs: Sequence[int]) -> Words:
        """(value, input, round)"""
        totals, rounds = [0] * len(inputs), []
        for number in range(self.rounds):
            sums = (total + (x >> 32 * number) for total, x in zip(totals, inputs, strict=True))
            multiples = [each * self._factor & _MASK for each in sums]
            rounds.append(self.values(self.limbs(totals), np.array(multiples, np.uint32)))
            totals = list(map(self.after, totals, multiples))
        return np.stack(rounds, axis=2)

    def values(self, old: Words, multiples: Words) -> Words:
        """(value, guess). `old` holds the limbs of the total, for each guess or for all."""
        modulus = self.limbs([self.modulus])
        values = np.zeros((_SHARED + _EACH * self.words, len(multiples)), np.uint32)
        lowest = -(multiples * modulus[0])
        values[_MULTIPLE], values[_INPUT], values[_LOWEST] = multiples, lowest - old[0], lowest
        wide, carry, spill = multiples.astype(np.uint64), values[_ZERO], lowest < old[0]
        for i, limb in enumerate(np.split(values[_SHARED:], self.words)):
            addend = old[i] + spill if i else lowest
            spill = spill & (addend == 0) if i else spill
            product = wide * modulus[i]
            total = product + addend + carry
            limb[_MODULUS], limb[_OLD], limb[_LOW], limb[_HIGH] = (
                modulus[i],
                old[i],
                product,
                product >> 32,
            )
            limb[_PARTIAL], limb[_CARRIED] = limb[_LOW] + addend, addend + carry
            limb[_NEW], limb[_CARRY] = total, total >> 32
            carry = limb[_CARRY]
        return values

    def are_known(self, pairs: Integers) -> NDArray[np.bool_]:
        """Whether both values of each pair are known without a guess."""
        limb, kind = np.divmod(pairs - _SHARED, _EACH)
        return np.asarray(((pairs == _ZERO) | (limb >= 0) & (kind <= _OLD)).all(axis=0))

    def linear_terms(self, values: Words) -> tuple[Words, Words]:
        """The a and b of those values of a round that are a k + b for its multiple k.

        Where a limb of the modulus is all ones, a carry is about k, so k + old is among them.
        """
        modulus, old = self.limbs([self.modulus])[:, 0], values[_SHARED + _OLD :: _EACH]
        a = np.r_[1, -modulus[:1], -modulus[:1], modulus[1:], np.ones_like(modulus[1:])]
        b = np.concatenate([values[:1], values[:1], -old[:1], old[1:], old[1:]])
        return a[a != 0].astype(np.uint32), b[a != 0]

    def linear_values(self, values: Words) -> Words:
        a, b = self.linear_terms(values)
        return np.asarray(a[:, None, None] * values[_MULTIPLE] + b)

    def carried_values(self, values: Words) -> Words:
        """Limb by limb, the new word and the carry."""
        limbs = values[_SHARED:].reshape(self.words, _EACH, *values.shape[1:])
        return limbs[:, _NEW:].reshape(-1, *values.shape[1:])

    def weights_of(self, numbers: Sequence[int]) -> Floats:
        """(number, feature): the weight of each limb, then its distances from its neighbours and
        from the limbs of the modulus beside it."""
        own, modulus = self.limbs(numbers), self.limbs([self.modulus])
        others = np.zeros_like(own), modulus, np.roll(modulus, 1, axis=0), np.roll(own, 1, axis=0)
        return np.concatenate([weights(own ^ each) for each in others]).T.astype(np.float32)
