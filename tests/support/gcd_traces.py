"""Made-up traces of a binary GCD: each piece of code has a random waveform of its own."""

from collections import defaultdict
from itertools import pairwise

import numpy as np


class Device:
    """Runs a flow as a loop whose test, subtraction and shift are calls to word loops."""

    def __init__(self, words=8, noise=0.4, test_cycles=12, seed=0):
        self.rng = np.random.default_rng(seed)
        self.words, self.noise = words, noise
        self.test = self.code(test_cycles)
        self.subtract, self.shift = self.loop(11), self.loop(8)
        self.branches = {"a": self.code(8), "b": self.code(10)}
        self.branches |= {"A": self.code(13), "B": self.code(14)}

    def code(self, cycles):
        return self.rng.normal(size=cycles)

    def loop(self, cycles, words=None):
        body = np.tile(self.code(cycles), words or self.words)
        return np.concatenate([self.code(6), body, self.code(6)])

    def run(self, flow, hidden=()):
        """The trace. Steps whose index is in `hidden` look as if they took the other side."""
        pieces, side = [self.code(300)], "A"
        for index, step in enumerate(flow):
            side = side if step == "." else step
            shown = dict(pairwise("ABA"))[side] if index in hidden else side
            pieces += [self.test, self.branches[shown.lower() if step == "." else shown]]
            pieces += [self.shift] if step == "." else [self.subtract, self.shift]
        return self.measured(np.concatenate([*pieces, self.test, self.code(300)]))

    def measured(self, signal):
        return signal + self.noise * self.rng.normal(size=len(signal))


def kinds(flow, modulus):
    """Each step's letter as the measurement's notes give it, and whether its cofactor is odd."""
    cofactors, side = {"A": 1, "B": 0}, "A"
    for step in flow:
        if step != ".":
            side = step
            cofactors[side] -= cofactors["B" if side == "A" else "A"]
        odd = cofactors[side] % modulus & 1
        cofactors[side] = (cofactors[side] % modulus + odd * modulus) >> 1
        yield side.lower() if step == "." else side, odd


def spliced(trace, known, flow, rng):
    """A trace of another flow, joined from the steps of the measured inversion."""
    ends = [position + 95 for position in known["shift_positions"][1::2]]
    modulus, examples = int(known["modulus"], 16), defaultdict(list)
    _, *measured = kinds(known["steps"].replace("a", ".").replace("b", "."), modulus)
    for kind, (start, stop) in zip(measured, pairwise(ends), strict=True):
        examples[kind].append(trace[start:stop])
    pieces = [rng.choice(examples[kind]) for kind in kinds(flow, modulus)]
    return np.concatenate([trace[: known["shift_positions"][0] - 40], *pieces, trace[ends[-1] :]])
