"""Least squares for the two kinds of term, on samples that are already paired with cycles."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import lsq_linear

from leaklab.analysis.calibration.tracking import Floats, Indices

FLOOR = 0.25
"""No data term is weaker than this share of the one that explains most."""

MAX_PHASE = 8
_RIDGE = 2e-3  # Per cycle. It settles the echoes of causes that always come together.
_DATA_RIDGE = 1e-2  # It holds down the terms that hardly vary, such as addresses.
_LEAST_REPEATS = 200
_ROWS = 16384


@dataclass(frozen=True)
class Echoes:
    weights: Floats
    """(cause, lag)."""
    lags: range
    mean: float

    def predict(self, causes: Floats) -> Floats:
        mixed = self.weights.T.astype(np.float32) @ causes
        total = np.full(causes.shape[1], self.mean)
        for row, lag in zip(mixed, self.lags, strict=True):
            total += _delayed(row, lag)
        return total


@dataclass(frozen=True)
class DataTerms:
    weights: Floats
    """For each bit, all of one sign."""
    floored: NDArray[np.bool_]
    """Which weights the floor set, and not the traces."""
    filter: Floats
    noise: float
    phase: int
    """Cycles by which the data's effect trails the given pairing."""


def fit_echoes(causes: Floats, samples: Floats, lags: range) -> Echoes:
    """Ridge regression of `samples` on each row of `causes`, delayed by each of `lags`."""
    means = causes.mean(axis=1, keepdims=True)
    gram, cross = _products(causes - means, samples - samples.mean(), lags)
    flat = np.linalg.solve(gram + _RIDGE * len(samples) * np.eye(len(gram)), cross)
    weights = flat.reshape(len(causes), len(lags))
    return Echoes(weights, lags, float(samples.mean() - (weights * means).sum()))


def fit_data(data: Floats, samples: Floats, contexts: Indices, taps: int) -> DataTerms:
    """Weights, one filter and the noise, from how cycles of the same context differ.

    Whatever depends on the code alone then cancels, and can pass neither for data nor for noise.
    """
    repeats = len(samples) - (int(contexts.max()) + 1)
    if repeats < _LEAST_REPEATS:
        raise ValueError("The code repeats too little to tell data from noise. Give more traces.")
    rows = np.array([within(contexts, row) for row in (samples, *data)])
    steps = np.diff(rows)  # Slow drift, which real noise has, would pass for data.
    gram, cross = _products(steps[1:], steps[0], range(-MAX_PHASE, MAX_PHASE + taps))
    columns = np.arange(len(cross)).reshape(len(data), -1)

    def attempt(phase: int, sign: int, floor: float = 0) -> tuple[float, Floats, Floats]:
        chosen = columns[:, MAX_PHASE + phase :][:, :taps].ravel()
        return _alternate(gram[np.ix_(chosen, chosen)], sign * cross[chosen], taps, floor)

    choices = [(phase, sign) for phase in range(-MAX_PHASE, MAX_PHASE + 1) for sign in (-1, 1)]
    phase, sign = max(choices, key=lambda choice: attempt(*choice)[0])
    _, free, shape = attempt(phase, sign)
    if not free.any():
        raise ValueError("Nothing in the traces varies with the data.")
    # The noise is what the free fit leaves: the floor's own error would raise it, and hide leaks.
    left = rows[0] - _delayed(filtered(sign * free @ rows[1:], shape), phase)
    least = FLOOR * free[(free * steps[1:].std(axis=1)).argmax()]
    _, weights, shape = attempt(phase, sign, least)
    floored = np.isclose(weights, least, rtol=1e-3)
    return DataTerms(sign * weights, floored, shape, float(np.sqrt(left @ left / repeats)), phase)


def within(contexts: Indices, values: Floats) -> Floats:
    """Each value less the mean of its context."""
    means = np.bincount(contexts, values) / np.bincount(contexts).clip(1)
    return np.asarray(values - means[contexts])


def filtered(levels: Floats, taps: Floats) -> Floats:
    return np.convolve(levels, taps)[: len(levels)]


def _alternate(
    gram: Floats, cross: Floats, taps: int, least: float
) -> tuple[float, Floats, Floats]:
    """The explained sum of squares, weights of at least `least`, and a filter that peaks at 1."""
    terms = len(cross) // taps
    gram = gram + (_DATA_RIDGE * gram.diagonal().mean() + 1e-9) * np.eye(len(gram))
    shape = 0.8 ** np.arange(taps)
    for turn in range(12):
        spread = np.kron(np.eye(terms), shape[:, None])
        weights = _bounded(spread.T @ gram @ spread, spread.T @ cross, least)
        if turn == 11 or not weights.any():
            break
        spread = np.kron(weights[:, None], np.eye(taps))
        shape = np.linalg.solve(spread.T @ gram @ spread, spread.T @ cross)
        shape /= shape[np.abs(shape).argmax()]
    flat = np.kron(weights, shape)
    return float(2 * flat @ cross - flat @ gram @ flat), weights, shape


def _bounded(gram: Floats, cross: Floats, least: float) -> Floats:
    root = np.linalg.cholesky(gram)
    found: Floats = lsq_linear(root.T, np.linalg.solve(root, cross), (least, np.inf), "bvls").x
    return found


def _products(features: Floats, samples: Floats, lags: range) -> tuple[Floats, Floats]:
    """The normal equations for the delayed features, in the order (feature, lag)."""
    size = len(features) * len(lags)
    gram, cross = np.zeros((size, size)), np.zeros(size)
    for rows, design in _designs(features, lags):
        gram += design @ design.T
        cross += design @ samples[rows]
    return gram, cross


def _designs(features: Floats, lags: range) -> Iterator[tuple[slice, Floats]]:
    margin, cycles = max(map(abs, lags)), features.shape[1]
    padded = np.pad(features.astype(np.float64), ((0, 0), (margin, margin)))
    for first in range(0, cycles, _ROWS):
        stop = min(first + _ROWS, cycles)
        parts = [padded[:, margin + first - lag : margin + stop - lag] for lag in lags]
        yield slice(first, stop), np.stack(parts, axis=1).reshape(-1, stop - first)


def _delayed(row: Floats, lag: int) -> Floats:
    margin = abs(lag)
    return np.pad(row, margin)[margin - lag :][: len(row)]
