"""What the decisions of a run of divsteps imply about the registers that hold it.

A run is the few steps that code takes on single words before it turns to the long numbers. Its
first decisions give delta and the transition matrix so far. All of them together also give the
low bits of g / f, and so the words themselves.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.profiling.beam import Floats, States
from leaklab.analysis.profiling.channel import distances, weights
from leaklab.analysis.profiling.schemes import SCHEMES, Integers

DIVSTEPS = SCHEMES["fast"]
LONGEST_RUN = 15

_KINDS = len(DIVSTEPS.moves)
_MOVES = np.array([*DIVSTEPS.moves.values()]).T
_SIGNS = np.array([0, 1, -1])  # By decision: how often f is added to g.
_DELTAS = 8  # Values around zero that are told apart.
_ROW_PAIRS = np.array([*combinations(range(6), 2)]).T
_REGISTERS = 10

PAIRS = np.array(
    [
        (a, b)
        for a, b in combinations(range(1 + 3 * _REGISTERS), 2)
        if a == 0 or (b - 1) // _REGISTERS - (a - 1) // _REGISTERS < 2
    ]
).T
"""Of the values in `registers`, those that could follow each other on a bus."""


def runs(places: Integers) -> list[range]:
    """The steps of each run. One that comes late is taken for the first of a new run."""
    gaps = np.diff(places)
    ends = [*(np.flatnonzero(gaps > np.median(gaps) + 1) + 1).tolist(), len(places)]
    return [
        range(first, min(first + LONGEST_RUN, stop))
        for start, stop in zip([0, *ends], ends, strict=False)
        for first in range(start, stop, LONGEST_RUN)
    ]


def begin(twice_deltas: Integers) -> States:
    """A state is twice delta, now and at the run's start, the last two decisions and the matrix."""
    rest = np.tile([_KINDS, _KINDS, 1, 0, 0, 1], (len(twice_deltas), 1))
    return np.column_stack([twice_deltas, twice_deltas, rest])


def advance(states: States, decisions: Integers, age: int) -> tuple[States, Floats]:
    """Take the step that has `age` others before it in its run, and give its features."""
    (own, first, last, earlier), before = states.T[:4], states.T[4:]
    after = _moved(before, decisions)
    delta = (own // 2 + _DELTAS // 2).clip(0, _DELTAS - 1)
    features = (
        last * _KINDS + decisions == np.arange((_KINDS + 1) * _KINDS)[:, None],
        earlier == np.arange(_KINDS + 1)[:, None],
        delta * _KINDS + decisions == np.arange(_DELTAS * _KINDS)[:, None],
        _matrix_weights(before, after, age),
    )
    grown = np.array([DIVSTEPS.follow(own, decisions)[0], first, decisions, last, *after])
    return grown.T, np.concatenate(features, dtype=np.float32).T


def registers(twice_deltas: Integers, decisions: Integers) -> NDArray[np.uint32]:
    """(value, run, step) for whole runs of `decisions`: zero, and then the registers of the step
    before, of this one and of the next.

    The words are those of code that starts from f = 1 and g = 2^30 + (g / f), with that quotient
    signed and as long as the run. They then carry the matrix in their upper bits.
    """
    count, length = decisions.shape
    matrices, deltas = [np.tile([[1], [0], [0], [1]], count)], [twice_deltas]
    for column in decisions.T:
        matrices.append(_moved(matrices[-1], column))
        deltas.append(DIVSTEPS.follow(deltas[-1], column)[0])
    u, v, q, r = np.stack(matrices, axis=2)
    inverse = r[:, -1:]
    for _ in range(3):  # Newton's steps, from 3 right bits to 24.
        inverse = inverse * (2 - r[:, -1:] * inverse)
    start = (1 << 30) + (-q[:, -1:] * inverse << 64 - length >> 64 - length)
    f, g = (a + b * start >> np.arange(length + 1) for a, b in ((u, v), (q, r)))
    zeta, sign = -(np.stack(deltas, axis=1) + 1) // 2, _SIGNS[decisions]
    before, after = np.s_[:, :-1], np.s_[:, 1:]
    words = f[before], f[after], g[before], g[after], 2 * g[after]
    small = sign, sign < 0, zeta[before], zeta[after], zeta[after] + 1
    padded = np.pad(np.array([*words, *small]).astype(np.uint32), ((0, 0), (0, 0), (1, 1)))
    padded[:2, :, 0] = start[:, 0], start[:, 0] - (1 << 30)  # What the run begins by computing.
    zero = np.zeros((1, count, length), np.uint32)
    return np.concatenate([zero, *(padded[..., at : at + length] for at in range(3))])


def result(states: States) -> Floats:
    """At the end of a run: the weights of its matrix's entries, and the distances between them."""
    entries = states.T[4:]
    values = np.concatenate([0 * entries[:1], entries, entries << 15]).astype(np.uint32)
    return distances(values, np.array(np.triu_indices(len(values), 1)))


def _moved(matrix: Integers, decisions: Integers) -> Integers:
    """Matrices are (entry, hypothesis)."""
    (a, b, c, d), (u, v, q, r) = _MOVES[:, decisions], matrix
    return np.array([a * u + b * q, a * v + b * r, c * u + d * q, c * v + d * r])


def _matrix_weights(before: Integers, after: Integers, age: int) -> NDArray[np.uint8]:
    """Weights of the old and new rows, and distances between them.

    Code may hold the matrix or its negative. It may keep a row's entries in the two halves of a
    word, or only the right one, as a fraction that fills the upper half.
    """
    (u, v, q, r), (new_u, new_v, new_q, new_r), zero = before, after, 0 * before[0]
    left = np.array([u, q, new_u, new_q, new_u >> 1, zero])
    right = np.array([v, r, new_v, new_r, new_v >> 1, zero])
    fractions = np.array([2 * v, 2 * r, new_v, new_r, 2 * new_r, zero]) << 29 - age
    forms = [(left + (right << 16)) * sign for sign in (1, -1)]
    forms += [fractions * sign & 0xFFFF0000 for sign in (1, -1)]
    words = np.array(forms).astype(np.uint32)
    return weights(words[:, _ROW_PAIRS[0]] ^ words[:, _ROW_PAIRS[1]]).reshape(-1, len(zero))
