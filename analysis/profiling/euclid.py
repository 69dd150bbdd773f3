"""Reads the quotients of Euclid's algorithm from one trace, as the EUCLEAK attack did.

The time between two steps tells whether a new division has begun. The shift leaves the flow as it
is, and is read from the limbs of the cofactors; `quotients` says how.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode
from typing import Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from leaklab.analysis.profiling.beam import Branches, Floats, States, likeliest
from leaklab.analysis.profiling.channel import Channel
from leaklab.analysis.profiling.opening import folded
from leaklab.analysis.profiling.quotients import Cofactors, steps
from leaklab.analysis.profiling.reading import NO_STEPS, Found, Reading
from leaklab.analysis.profiling.schemes import OVER, Integers
from leaklab.analysis.profiling.search import RIVAL
from leaklab.analysis.profiling.steps import Landmark, find_landmark, windows
from leaklab.analysis.spa.failure import Failure

_MARGIN = 30.0  # A path that falls so far behind is dropped.
_BRANCHING = 20  # About so many steps can follow a path, and each is a candidate.
_SMOOTHING = 16  # Cycles.
_MOST_POINTS = 1200


@dataclass(frozen=True)
class Euclid:
    modulus: int
    rate: int
    locator: Landmark
    """In cycles."""
    offsets: Integers
    channel: Channel
    timing: Floats
    """By the cycles since the last step: the log-odds that a step starts a division."""

    scheme = "eea"

    @classmethod
    def train(
        cls, modulus: int, traces: Sequence[Floats], secrets: Sequence[int], rate: int
    ) -> Self:
        taken = [list(steps(modulus, secret)) for secret in secrets]
        most = max(map(len, taken))
        decisions = np.array([each + [OVER] * (most - len(each)) for each in taken])
        unshifted = np.where(decisions == OVER, OVER, decisions < 2)
        locator = find_landmark([folded(trace, rate) for trace in traces], unshifted)
        cofactors, features = Cofactors(modulus), []
        states = cofactors.start.repeat(len(traces), axis=0)
        for column in decisions.clip(0).T:
            states, known = cofactors.advance(states, column)
            features.append(known)
        places = [locator.locate_in(trace, rate) for trace in traces]
        used = [k for k, each in enumerate(taken) if len(places[k]) == len(each) > 1]
        if not used:
            raise ValueError("The algorithm's steps were not found in the training traces.")
        known = np.stack(features, axis=1)[used][decisions[used] != OVER][:, None]
        gaps = np.concatenate([np.diff(places[k]) // rate for k in used])

        def around(offsets: Integers) -> Floats:
            return np.concatenate([windows(traces[k], places[k], offsets) for k in used])[:, None]

        reach = int(np.median(gaps))
        offsets = _steady(around(rate * np.arange(-reach, reach))[:, 0], known[:, 0], rate)
        starts = np.concatenate([taken[k][1:] for k in used]) % 2
        counts = np.ones((2 * reach, 2)) / 2
        np.add.at(counts, (gaps.clip(0, len(counts) - 1), starts), 1)
        timing = np.log(counts[:, 1] / counts[:, 0])
        timing[counts.sum(axis=1) > 1] -= np.log(starts.mean() / (1 - starts.mean()))
        return cls(modulus, rate, locator, offsets, Channel.fit(around(offsets), known), timing)

    def read(self, traces: Sequence[Floats], candidates: int) -> Reading:
        located = [(trace, self.locator.locate_in(trace, self.rate)) for trace in traces]
        count = mode(len(places) for _, places in located)
        if count < 2:
            return NO_STEPS
        located = [each for each in located if len(each[1]) == count]
        likelihood = self.channel.likelihood(
            np.array([windows(*it, self.offsets) for it in located])
        )
        gaps = np.diff(located[0][1], prepend=located[0][1][0]) // self.rate
        starting, cofactors = self.timing.take(gaps, mode="clip"), Cofactors(self.modulus)

        def step_by(states: States, decisions: Integers, step: int) -> tuple[States, Floats]:
            after, features = cofactors.advance(states, decisions)
            return after, likelihood.of(features, step) + starting[step] * (decisions % 2)

        def grow(states: States, step: int) -> Branches:
            parents, decisions, prior = cofactors.choices(states)
            after, scores = step_by(states[parents], decisions, step)
            return Branches(parents, decisions, after, scores + prior)

        def score(secret: int, last: int) -> float:
            """Of a secret whose steps end at `last`."""
            taken, state, total = list(steps(self.modulus, secret)), cofactors.start, 0.0
            for step, decision in enumerate(taken, last - len(taken)):
                state, scores = step_by(state, np.array([decision]), max(step, 0))
                total += float(scores[0]) * (step > 0)
            return total

        width = -(-candidates // _BRANCHING)
        paths = likeliest(cofactors.start, grow, count, width, _MARGIN, cofactors.any_finished)
        best, last = paths.decisions[0], paths.decisions.shape[1]
        for rank in np.flatnonzero(cofactors.finished(paths.states))[:1].tolist():
            # The negative has the same quotients but for the first two, and so ends as well.
            secret = cofactors.secret(paths.states[rank])
            lead = score(secret, last) - score(self.modulus - secret, last)
            return Reading(Found(secret, rank, lead) if lead >= RIVAL else Failure("tied"), best)
        return Reading(Failure("quotients"), best)

    def check(self) -> None:
        if not 1 <= self.rate <= len(self.offsets) or self.timing.ndim != 1:
            raise ValueError("its arrays do not fit together.")
        cofactors, first = Cofactors(self.modulus), np.ones(1, np.intp)
        self.locator.locate(probe := np.sin(np.arange(256.0))), self.timing[0]
        likelihood = self.channel.likelihood(windows(probe, first, self.offsets)[None])
        likelihood.of(cofactors.advance(cofactors.start, first)[1], 0)


def _steady(cycles: Floats, features: Floats, rate: int) -> Integers:
    """The samples around the landmark in which every step runs the same code.

    `cycles` is (step, cycle), with the landmark in the middle. Outside that stretch, the features
    leave far more of the variance unexplained.
    """
    left = Channel.fit(cycles[:, None], features[:, None]).covariance.diagonal()
    left, middle = np.log(uniform_filter1d(left, _SMOOTHING)), len(left) // 2
    limit = (left[middle : middle + 2 * _SMOOTHING].max() + np.quantile(left, 0.9)) / 2
    edges = np.r_[-1, np.flatnonzero(left > limit), len(left)] - middle
    reach = _MOST_POINTS // rate
    start, stop = edges[edges < 0].max() + 1, edges[edges > 0].min()
    start, stop = (int(it * min(1, reach / (stop - start))) for it in (start, stop))
    return np.arange(start * rate, stop * rate)
