"""How a step's values show in its samples: a linear model with Gaussian noise, as in the
stochastic attack of Schindler, Lemke and Paar.

A hypothesis gives features, such as the Hamming weights of the values that it implies. The fit
decides which of them leak and where, so a feature that the code never computes does no harm.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from leaklab.analysis.profiling.beam import Floats
from leaklab.analysis.profiling.schemes import Integers
from leaklab.analysis.profiling.steps import standard, windows

FEW = 200
"""Traces that suffice to choose a window or features by."""

_CACHED = 1 << 15  # Words that are worked on together.
_RIDGE = 1e-4  # Features may be constant, or sums of others.
_SHRINKAGE = 1e-3  # Keeps the noise from vanishing in any direction.


def weights(words: NDArray[np.uint32]) -> NDArray[np.uint8]:
    """The Hamming weight of each."""
    words = words - (words >> 1 & 0x55555555)
    words = (words & 0x33333333) + (words >> 2 & 0x33333333)
    return ((words + (words >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24).astype(np.uint8)


def distances(values: NDArray[np.uint32], pairs: Integers) -> Floats:
    """Between `pairs` of `values` on the first axis, as features on the last."""
    parts = np.array_split(pairs, 1 + pairs.shape[1] * values[0].size // _CACHED, axis=1)
    found = np.concatenate([weights(values[a] ^ values[b]) for a, b in parts if len(a)])
    return np.moveaxis(found.astype(np.float32), 0, -1)


class Likelihood(NamedTuple):
    """What some traces show, in coordinates in which the noise is white."""

    observed: Floats
    """(step, coordinate)"""
    response: Floats
    """(feature, coordinate)"""

    def of(self, features: Floats, step: int | slice) -> Floats:
        """The log-likelihood of each row of features, up to a constant for the step."""
        error = features @ self.response - self.observed[step]
        return np.asarray(np.einsum("...c,...c->...", error, error) / -2)


@dataclass(frozen=True)
class Channel:
    """window = baseline + features @ response + noise."""

    baseline: Floats
    """(step, point), or one row for all steps."""
    response: Floats
    covariance: Floats

    @classmethod
    def fit(cls, samples: Floats, features: Floats) -> Self:
        """Both are (example, step, column). All steps share the response and the noise."""
        means = samples.mean(axis=0), features.mean(axis=0)
        y, x = (
            (each - mean).reshape(len(each) * len(mean), mean.shape[1])
            for each, mean in zip((samples, features), means, strict=True)
        )
        gram = (x.T @ x).astype(np.float64)
        gram += np.diag(_RIDGE * gram.diagonal() + 1)
        response = np.linalg.solve(gram, x.T @ y).astype(np.float32)
        y -= x @ response
        covariance = (y.T @ y).astype(np.float64) / max(1, len(y) - len(means[0]) - x.shape[1])
        covariance += np.diag(_SHRINKAGE * covariance.diagonal() + 1e-12)
        return cls(means[0] - means[1] @ response, response, covariance)

    def likelihood(self, samples: Floats) -> Likelihood:
        """`samples` is (trace, step, point), of one and the same computation."""
        channel = self if len(samples) == 1 else replace(self, covariance=self._of_mean(samples))
        projection, response = channel.whitening
        observed = (samples.mean(axis=0) - self.baseline[: samples.shape[1]]) @ projection
        return Likelihood(observed, response)

    def density(self, samples: Floats, features: Floats, step: int) -> float:
        """The log-likelihood of one window, up to a constant that all channels share."""
        error = samples - self.baseline[step] - features @ self.response
        return (
            float(error @ linalg.solve(self.covariance, error, assume_a="pos")) / -2 - self.entropy
        )

    @property
    def entropy(self) -> float:
        """Of the noise, up to a constant. The features that explain most leave least."""
        return float(np.linalg.slogdet(self.covariance)[1] / 2)

    @cached_property
    def whitening(self) -> tuple[Floats, Floats]:
        """The projection of a window on the coordinates of a `Likelihood`, and the response."""
        factor = linalg.cholesky(self.covariance, lower=True)
        response = linalg.solve_triangular(factor, self.response.T, lower=True)
        basis = linalg.qr(response, mode="economic")[0]  # The other directions tell nothing.
        projection = linalg.solve_triangular(factor.T, basis)
        return projection.astype(np.float32), (response.T @ basis).astype(np.float32)

    def _of_mean(self, samples: Floats) -> Floats:
        """Averaging lessens the bench's noise, which shows in how the traces differ. The leakage
        of values that no feature describes is the same in all of them, and stays."""
        count, steps, points = samples.shape
        if (count - 1) * steps < 2 * points:
            return self.covariance
        scatter = (samples - samples.mean(axis=0)).reshape(-1, points).astype(np.float64)
        bench = scatter.T @ scatter / ((count - 1) * steps)
        shares, directions = linalg.eigh(bench, self.covariance)
        shares = shares.clip(0, 1)
        back = self.covariance @ directions
        return np.asarray(back * (1 - shares + shares / count) @ back.T)


def best_window(
    traces: Sequence[Floats], places: Integers, values: NDArray[Any], length: int
) -> Integers:
    """The `length` offsets in a row that say most of each step's `values`, (trace, step, value)."""
    around = np.arange(-length, length)
    samples = np.array([windows(trace, places, around) for trace in traces[:FEW]])
    y, x = (standard(each).reshape(-1, each.shape[2]) for each in (samples, values[:FEW]))
    told = np.convolve(np.square(x.T @ y).sum(axis=0), np.ones(length), "valid")
    return around[told.argmax() :][:length]


def best_features(samples: Floats, features: Floats, count: int) -> Integers:
    """So many features, each the one that explains most of what the earlier ones leave."""
    y, x = (standard(each).reshape(-1, each.shape[2]) for each in (samples, features))
    gram, shared = (x.T @ each / len(x) for each in (x, y))
    chosen = []
    for _ in range(count):
        chosen.append(best := np.argmax(np.square(shared).sum(axis=1) / (gram.diagonal() + 0.02)))
        column = gram[:, best] / (gram[best, best] + _RIDGE)
        gram, shared = gram - np.outer(column, gram[best]), shared - np.outer(column, shared[best])
    return np.unique(chosen)
