"""Passes over all 2^32 guesses at one word k of a Montgomery reduction, the likeliest first.

A guess implies the weights of some numbers a k + b, and then, limb by limb, those of a new word and
a carry. Each adds to its chi-squared, and it is dropped as soon as that is too large.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from leaklab.analysis.profiling.beam import Floats
from leaklab.analysis.profiling.channel import weights
from leaklab.analysis.statistics import native

Words = NDArray[np.uint32]

ROOM = 1 << 14
"""For the survivors of a block. Any more are left out."""

_HALVES = np.arange(1 << 16, dtype=np.uint32)
_LOST = 0.002  # The chance that the true word fails one stage.
_SLACK = 0.05  # Variance added to each weight.
_BLOCK = 256  # Lower halves.


def sieve(numbers: Words, limbs: Words, estimates: Floats, variances: Floats) -> Iterator[Words]:
    """The surviving guesses, a block at a time.

    `numbers` holds each a and b, and `limbs` each limb of the modulus and of the old total. The
    estimated weights are those of the numbers, and then two for each limb.
    """
    count, (a, b) = len(numbers), numbers.T[..., None]
    lower = weights((a * _HALVES + b) % len(_HALVES))
    unlikely = np.square(lower + 8 - estimates[:count, None]) / (variances[:count, None] + 4)
    order = np.argsort((unlikely - np.square(lower - 8.0) / 8).sum(axis=0)).astype(np.uint32)
    expected = np.c_[estimates, 1 / (variances + _SLACK)].astype(np.float32, "C")
    limits = chdtri(count + 1 + 2 * np.arange(len(limbs)), _LOST).astype(np.float32)
    numbers, limbs = (np.ascontiguousarray(each, np.uint32) for each in (numbers, limbs))
    if len(limbs) < 2 or len(expected) != count + 2 * len(limbs):
        raise ValueError("The estimates do not fit the modulus.")
    given = numbers.ctypes.data, count, limbs.ctypes.data, len(limbs)
    found = np.empty(1 + ROOM, np.uint32)
    for lows in order.reshape(-1, _BLOCK):
        arrays = (each.ctypes.data for each in (expected, limits, found))
        native.call("sieve_words", lows.ctypes.data, len(lows), *given, *arrays, ROOM)
        yield found[1 : 1 + found[0]].copy()
