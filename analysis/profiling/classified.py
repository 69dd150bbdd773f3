"""Reads each step's decision on its own, with one classifier. Traces have one sample per cycle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from leaklab.analysis.profiling.beam import Floats
from leaklab.analysis.profiling.classifiers import (
    Classifier,
    Forest,
    Method,
    fit_classifier,
    points_of_interest,
)
from leaklab.analysis.profiling.reading import NO_STEPS, Reading
from leaklab.analysis.profiling.schemes import OVER, SCHEMES, Integers
from leaklab.analysis.profiling.search import DOUBT, find_secret
from leaklab.analysis.profiling.steps import (
    Landmark,
    StepGrid,
    find_grid,
    find_landmark,
    find_places,
    steps_to_read,
    windows,
)

POINTS = 120

_LEAST_REACH, _MOST_REACH = 24, 2048  # How far from a step's place its points may lie.
_SELECTING = 1 << 23  # Samples from which the points are chosen.


@dataclass(frozen=True)
class Classified:
    scheme: str
    modulus: int
    locator: StepGrid | Landmark
    offsets: Integers
    """The points of interest, from each step's place."""
    baseline: Floats
    """(step, point): what the samples show whatever the decision."""
    scale: Floats
    prior: Floats
    classifier: Classifier

    @classmethod
    def train(
        cls,
        scheme: str,
        modulus: int,
        traces: Sequence[Floats],
        secrets: Sequence[int],
        method: Method = "lda",
        *,
        points: int = POINTS,
        seed: int = 0,
    ) -> Self:
        """Find the steps, choose points of interest, and fit one classifier to all steps."""
        rules, steps = SCHEMES[scheme], steps_to_read(modulus)
        decisions = np.array(
            [rules.decisions(modulus, x, 2 * modulus.bit_length()) for x in secrets]
        )
        locator: StepGrid | Landmark
        if rules.group is None:
            locator = find_landmark(traces, decisions)
        else:
            common = np.array([trace[: min(map(len, traces))] for trace in traces], np.float32)
            if rules.group:
                locator = find_grid(common, decisions[:, :steps], rules.group)
            else:
                locator = find_places(common, rules.indicators(decisions[:, :steps]))
        examples = _Examples(locator, traces, decisions, steps, len(rules.moves))
        reach = int(np.clip(examples.step_length(), _LEAST_REACH, _MOST_REACH))
        around = np.arange(-reach, reach + 1)
        samples, labels, _ = examples.at(around, max(2, _SELECTING // (steps * len(around))))
        offsets = around[points_of_interest(samples, labels, points)]
        samples, labels, baseline = examples.at(offsets)
        scale = samples.std(axis=0) + np.float32(1e-20)
        prior = np.bincount(labels, minlength=len(rules.moves)) / len(labels)
        classifier = fit_classifier(method, samples / scale, labels, len(rules.moves), seed)
        return cls(scheme, modulus, locator, offsets, baseline, scale, prior, classifier)

    def probabilities(self, trace: Floats) -> Floats:
        """(step, decision), for the steps that the trace holds."""
        places = self.locator.locate(trace)[: len(self.baseline)]
        if not len(places):
            return np.zeros((0, len(self.prior)))
        points = (windows(trace, places, self.offsets) - self.baseline[: len(places)]) / self.scale
        return self.classifier.probabilities(points.astype(np.float32))

    def read(self, traces: Sequence[Floats], candidates: int) -> Reading:
        """Of several traces, each adds what it says beyond the prior."""
        each = [it for it in map(self.probabilities, traces) if len(it)]
        if not each:
            return NO_STEPS
        steps, prior = min(map(len, each)), np.log(self.prior + DOUBT)
        together = softmax(prior + sum(np.log(it[:steps] + DOUBT) - prior for it in each), axis=1)
        odds, bits = together if each[1:] else each[0], self.modulus.bit_length()
        if steps <= bits:
            return Reading(NO_STEPS.outcome, odds.argmax(axis=1))
        outcome = find_secret(SCHEMES[self.scheme], self.modulus, odds, self.prior, candidates)
        return Reading(outcome, odds.argmax(axis=1))

    def check(self) -> None:
        classes, points = len(SCHEMES[self.scheme].moves), len(self.offsets)
        trace, model = np.sin(np.arange(256.0)), self.classifier
        trace.take(self.locator.locate(trace), mode="clip")
        probe = (trace.take(self.offsets, mode="clip") - self.baseline[:1]) / self.scale
        if isinstance(model, Forest):
            probe[0, model.feature], model.shares[model.children], model.threshold[model.children]
            model.feature[model.children], model.children[model.children]
        shapes = probe.shape, model.probabilities(probe).shape, self.prior.shape
        if shapes != ((1, points), (1, classes), (classes,)) or self.baseline.ndim != 2:
            raise ValueError("its arrays do not fit together.")


class _Examples:
    """The training steps. A trace in which the locator miscounts them is left out."""

    def __init__(
        self,
        locator: StepGrid | Landmark,
        traces: Sequence[Floats],
        decisions: Integers,
        steps: int,
        classes: int,
    ) -> None:
        self._on_grid, self._classes = isinstance(locator, StepGrid), classes
        self._rows = [
            (trace, np.resize(places, steps), row[:steps])
            for trace, row in zip(traces, decisions, strict=True)
            if len(places := locator.locate(trace))
            == (steps if self._on_grid else np.count_nonzero(row != OVER))
        ]
        if not self._rows:
            raise ValueError("The algorithm's steps were not found in the training traces.")

    def step_length(self) -> float:
        return float(np.median(np.diff(self._rows[0][1])))

    def at(self, offsets: Integers, most: int | None = None) -> tuple[Floats, Integers, Floats]:
        """Each step's samples less the baseline, its decision, and that baseline."""
        rows = self._rows[:most]
        samples = np.array([windows(trace, places, offsets) for trace, places, _ in rows], "f4")
        labels = np.array([row for _, _, row in rows])
        active = labels != OVER
        baseline = np.tile(samples[active].mean(axis=0), (labels.shape[1], 1))
        if self._on_grid:
            baseline += self._by_step(samples - baseline, labels)
        return (samples - baseline)[active], labels[active], baseline

    def _by_step(self, samples: Floats, labels: Integers) -> Floats:
        """Each step's mean without the decisions' effects, since some steps favour one."""
        members = np.eye(self._classes + 1, dtype=np.float32)[labels][..., :-1]
        counts = members.sum(axis=0)  # (step, decision)
        sums = np.einsum("ts,tsp->sp", members.sum(axis=2), samples)
        share = counts / counts.sum(axis=1, keepdims=True).clip(1)
        flat = members.reshape(-1, self._classes).T @ samples.reshape(-1, samples.shape[2])
        gram = np.diag(counts.sum(axis=0)) - counts.T @ share
        effects = np.linalg.lstsq(gram, flat - share.T @ sums, rcond=1e-4)[0]
        return np.asarray((sums - counts @ effects) / counts.sum(axis=1, keepdims=True).clip(1))
