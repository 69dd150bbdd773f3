"""Reads batched divsteps by following their state, since a step is too short to read on its own.

The samples of each step are first held against what the decisions so far imply. That leaves a few
likely ways through each run of steps. Each of them implies the very words that the run has worked
on, and is weighed anew with those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.special import expit

from leaklab.analysis.profiling import rows
from leaklab.analysis.profiling.beam import Branches, Floats, Paths, States, likeliest
from leaklab.analysis.profiling.channel import (
    FEW,
    Channel,
    Likelihood,
    best_features,
    best_window,
    distances,
)
from leaklab.analysis.profiling.opening import folded
from leaklab.analysis.profiling.reading import NO_STEPS, Reading
from leaklab.analysis.profiling.rows import DIVSTEPS
from leaklab.analysis.profiling.schemes import OVER, Integers
from leaklab.analysis.profiling.search import DOUBT, EVIDENCE, NARROW, UNSURE, checked, widths
from leaklab.analysis.profiling.steps import StepGrid, find_places, steps_to_read, windows

_FEATURES = 64  # Of the registers.
_MARGIN = 25.0  # A path that falls so far behind is dropped.
_HOPELESS = 6.0  # If a search loses all but e^-6 of the probability, no wider one is made.
_LONGEST = 64  # Cycles of a step that are read.
_AFTER = 2  # Steps' lengths that are read after a run.
_DIGITS = 4 ** np.arange(rows.LONGEST_RUN)  # To pack the decisions of a run in one number.


@dataclass(frozen=True)
class Batches:
    modulus: int
    rate: int
    locator: StepGrid
    """In samples."""
    offsets: Integers
    by_matrix: Channel
    by_registers: Channel
    pairs: Integers
    """The registers between which the distance leaks. None if the code keeps them another way."""
    by_result: Channel
    """For the samples after a run, where its matrix is put to use."""

    scheme = "fast"

    @classmethod
    def train(
        cls, modulus: int, traces: Sequence[Floats], secrets: Sequence[int], rate: int
    ) -> Self:
        steps, shortest = steps_to_read(modulus), min(map(len, traces))
        decisions = np.array([DIVSTEPS.decisions(modulus, x, steps) for x in secrets]).clip(0)
        taken = DIVSTEPS.indicators(decisions)
        places = find_places(np.array([folded(it[:shortest], rate) for it in traces]), taken).places
        length = rate * int(min(np.median(np.diff(places)), _LONGEST))
        offsets = best_window(traces, places * rate, taken, length)
        samples = np.array([windows(trace, places * rate, offsets) for trace in traces])

        deltas, features, values, results = np.full(len(traces), DIVSTEPS.first_state), [], [], []
        for run in rows.runs(places):
            states = rows.begin(deltas)
            for age, step in enumerate(run):
                states, known = rows.advance(states, decisions[:, step], age)
                features.append(known)
            deltas = states[:, 0]
            if run.start < modulus.bit_length():
                values.append(rows.registers(states[:, 1], decisions[:, run]))
                results.append(rows.result(states))
        by_matrix = Channel.fit(samples, np.stack(features, axis=1))
        words = np.concatenate(values, axis=2)
        samples, offered = samples[:, : words.shape[2]], distances(words[:, : FEW // 2], rows.PAIRS)
        pairs = rows.PAIRS[:, best_features(samples[: FEW // 2], offered, _FEATURES)]
        by_registers = Channel.fit(samples, distances(words, pairs))
        pairs = pairs if by_registers.entropy < by_matrix.entropy else pairs[:, :0]
        after = _after(traces, places * rate, offsets, rows.runs(places)[: len(results)])
        by_result, grid = Channel.fit(after, np.stack(results, axis=1)), StepGrid(places * rate)
        return cls(modulus, rate, grid, offsets, by_matrix, by_registers, pairs, by_result)

    def read(self, traces: Sequence[Floats], candidates: int) -> Reading:
        places, built = self.locator.locate(min(traces, key=len)), self._building[-1].stop
        if len(places) <= built:
            return NO_STEPS
        likelihoods = self._likelihoods(traces, places)
        weigh = partial(_evidence, likelihoods[0], _ages(self._cycles), built)
        for width in widths(candidates):
            paths = self._search(self._building, likelihoods, width)
            outcome = checked(DIVSTEPS, self.modulus, paths, len(places), weigh)
            if outcome is not UNSURE or paths.lost > _HOPELESS:
                break
        return Reading(outcome, paths.decisions[0])

    def check(self) -> None:
        if self.rate < 1 or self.locator.places.ndim != 1:
            raise ValueError("its arrays do not fit together.")
        self._search(self._building[:2], self._likelihoods([np.zeros(1)], self.locator.places), 1)

    @property
    def _cycles(self) -> Integers:
        return self.locator.places // self.rate

    @property
    def _building(self) -> list[range]:
        """The runs that hold the steps which fix the secret."""
        return [run for run in rows.runs(self._cycles) if run.start < self.modulus.bit_length()]

    def _likelihoods(self, traces: Sequence[Floats], places: Integers) -> list[Likelihood]:
        samples = np.array([windows(trace, places, self.offsets) for trace in traces])
        return [
            self.by_matrix.likelihood(samples),
            self.by_registers.likelihood(samples[:, : self._building[-1].stop]),
            self.by_result.likelihood(_after(traces, places, self.offsets, self._building)),
        ]

    def _search(self, runs: list[range], likelihoods: list[Likelihood], width: int) -> Paths:
        """Only delta passes from run to run, so paths with the same delta share a search."""
        rough, exact, result = likelihoods

        def grow(deltas: States, number: int) -> Branches:
            run = runs[number]
            ways = likeliest(
                rows.begin(np.unique(deltas)),
                lambda states, age: _step(rough, states, run[age], age),
                len(run),
                max(NARROW, width // 2),
                _MARGIN,
            )
            (last, first), scores = ways.states.T[:2], ways.totals
            if self.pairs.size:
                features = distances(rows.registers(first, ways.decisions), self.pairs)
                scores = exact.of(features, slice(run.start, run.stop)).sum(axis=1)
            scores = scores + result.of(rows.result(ways.states), number)
            parents, at = np.nonzero(deltas[:, None] == first)
            packed = ways.decisions @ _DIGITS[: len(run)]
            return Branches(parents, packed[at], last[at], scores[at])

        paths = likeliest(np.array([DIVSTEPS.first_state]), grow, len(runs), width, _MARGIN)
        each = zip(paths.decisions.T, runs, strict=True)
        decisions = np.hstack([it[:, None] // _DIGITS[: len(run)] % 4 for it, run in each])
        return paths._replace(decisions=decisions)


def _after(
    traces: Sequence[Floats], places: Integers, offsets: Integers, runs: list[range]
) -> Floats:
    """(trace, run, sample): those that follow each run's last step."""
    ends = places[[run[-1] for run in runs]] + offsets[-1] + 1
    return np.array([windows(it, ends, np.arange(_AFTER * len(offsets))) for it in traces])


def _ages(places: Integers) -> Integers:
    """For each step, how many come before it in its run."""
    return np.concatenate([np.arange(len(run)) for run in rows.runs(places)])


def _step(likelihood: Likelihood, states: States, step: int, age: int) -> Branches:
    parents, decisions, _ = DIVSTEPS.choices(states[:, 0])
    after, features = rows.advance(states[parents], decisions, age)
    return Branches(parents, decisions, after, likelihood.of(features, step))


def _evidence(
    likelihood: Likelihood, ages: Integers, first: int, deltas: States, later: Integers
) -> Floats:
    """Each step has two possible decisions. To a wrong secret the trace is then a coin, and this
    sum reaches 20 at most once in e^20 times, however wrong the model is."""
    evidence, alive, states = np.zeros(len(deltas)), np.arange(len(deltas)), rows.begin(deltas)
    for step, column in enumerate(later.T, first):
        states = states if ages[step] else rows.begin(states[:, 0])
        _, decisions, after, scores = _step(likelihood, states, step, ages[step])
        taken = 2 * np.arange(len(alive)) + (decisions[1::2] == column[alive])
        ratio = 2 * (expit(scores[taken] - scores[taken ^ 1]) + DOUBT) / (1 + 2 * DOUBT)
        evidence[alive] += np.log(ratio) * (column[alive] != OVER)
        hopeful = evidence[alive] > -EVIDENCE
        if not hopeful.any():
            break
        alive, states = alive[hopeful], after[taken[hopeful]]
    return evidence
