"""The two kinds of term, fitted to samples that are already paired with cycles."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from leaklab.analysis.calibration.least_squares import Equations, respond, stepwise
from leaklab.analysis.calibration.observations import Paired
from leaklab.analysis.calibration.tracking import Floats

DATA_LAGS = range(-2, 3)
"""The cycles in which a data term can act, before the filter."""
FLOORS = 1 / 16, 1 / 4
"""The least and the most that an assumed term gets, beside the term that explains most."""

_KEPT = 1e-3  # The share of the data's variance that a tap must explain,
_ASSUMED = 2e-3  # and the share that an assumed term may make up.
_SIGNIFICANT = 25  # In variances of the noise.
_RIDGE = 2e-2  # Per cycle. It settles the echoes of causes that always come together.
_DATA_RIDGE = 3e-2  # It holds down the terms that hardly vary, such as addresses.
_LEAST_REPEATS = 200
_DRIFT = 33  # Cycles.


@dataclass(frozen=True)
class Responses:
    """What each feature adds to the phases of the cycles around it, and then a filter."""

    taps: Floats
    """(feature, lag and phase)."""
    lags: range
    filter: Floats

    @property
    def phases(self) -> int:
        return int(self.taps.shape[1]) // len(self.lags)

    def predict(self, features: Floats) -> Floats:
        """(cycle, phase)."""
        return respond(features, self.taps, self.lags, self.filter)


@dataclass(frozen=True)
class DataTerms(Responses):
    """All taps have one sign."""

    measured: NDArray[np.bool_]
    """The terms that the traces determine."""


def fit_echoes(
    causes: Floats, samples: Floats, used: NDArray[np.bool_], filter: Floats, spans: list[range]
) -> Responses:
    """Ridge regression on the cycles that are `used`, over whichever span of lags fits best."""
    tail = -(-(len(filter) - 1) // samples.shape[1])
    lags = range(min(it.start for it in spans), max(it.stop for it in spans) + tail)
    centred = causes - causes.mean(axis=1, keepdims=True)
    samples = samples - samples[used].mean(axis=0)
    equations = Equations.of(centred, samples, np.zeros(len(used), int), used * 1.0, lags)

    def attempt(span: range) -> tuple[float, Responses]:
        gram, cross = equations.for_taps(filter, span)
        flat = np.linalg.solve(gram + _RIDGE * used.sum() * np.eye(len(gram)), cross)
        return float(flat @ cross), Responses(flat.reshape(len(causes), -1), span, filter)

    return max(map(attempt, spans), key=lambda it: it[0])[1]


def fit_data(
    paired: Paired, taps: int, required: NDArray[np.bool_], earlier: DataTerms | None = None
) -> DataTerms:
    """Each term's response and one filter of `taps`, from how cycles of the same context differ.

    Whatever depends on the code alone then cancels. A `required` term that the traces do not show
    is assumed to be as large as they allow. Cycles count by how little an `earlier` fit leaves.
    """
    data, samples = paired.data, paired.within(paired.samples)
    weights = paired.weights(samples - earlier.predict(data) if earlier else samples)
    phases = samples.shape[1]
    lags = range(DATA_LAGS.start, DATA_LAGS.stop + -(-(taps - 1) // phases))
    equations = Equations.of(  # Slow drift, which real noise has, would pass for data.
        data - uniform_filter1d(data, _DRIFT),
        samples - uniform_filter1d(samples, _DRIFT, axis=0),
        paired.contexts,
        weights,
        lags,
    )
    if equations.freedom < _LEAST_REPEATS:
        raise ValueError("The code repeats too little to tell data from noise. Give more traces.")
    sign, filter = _strongest(equations, taps)
    least = _SIGNIFICANT * equations.variance
    for turn in range(6):
        gram, cross = equations.for_taps(filter, DATA_LAGS)
        gram += (_DATA_RIDGE * gram.diagonal().mean() + 1e-9) * np.eye(len(gram))
        flat = stepwise(gram, sign * cross, least)
        if not (explained := float(sign * flat @ cross)) > 0:
            raise ValueError("Nothing in the traces varies with the data.")
        left = equations.variance - explained / phases / equations.freedom
        least = max(_SIGNIFICANT * left, _KEPT * explained)
        if turn < 5:
            best = equations.best_filter(sign * flat.reshape(len(data), -1), DATA_LAGS, taps)
            filter = _from_peak(best, taps)

    free = flat.reshape(len(data), -1)
    main = free[(sign * flat * cross).reshape(free.shape).sum(axis=1).argmax()]
    own = -DATA_LAGS.start * phases + main.argmax() % phases
    allowed = np.sqrt(_ASSUMED * explained / gram.diagonal().reshape(free.shape)[:, own])
    floors = allowed.clip(*(share * main.sum() for share in FLOORS))
    measured = free.sum(axis=1) > FLOORS[0] * main.sum()
    found = np.zeros(free.shape)
    found[:, own] = floors * (required & ~measured)
    kept = np.flatnonzero(free * measured[:, None])
    left_over = sign * cross - gram @ found.ravel()
    found.flat[kept] = np.linalg.solve(gram[np.ix_(kept, kept)], left_over[kept]).clip(0)
    short = measured & (found.sum(axis=1) < FLOORS[0] * main.sum())
    found[short, own] += FLOORS[0] * main.sum() - found[short].sum(axis=1)
    return DataTerms(sign * found, DATA_LAGS, filter, measured & ~short)


def _strongest(equations: Equations, taps: int) -> tuple[float, Floats]:
    """The sign of the term that explains most, and its response from the peak on."""
    size = equations.gram.shape[0] * len(equations.lags)
    gram = equations.gram.reshape(size, size)
    ridge = (_DATA_RIDGE * gram.diagonal().mean() + 1e-9) * np.eye(size)
    responses = np.linalg.solve(gram + ridge, equations.cross.reshape(size, -1))
    responses = responses.reshape(equations.cross.shape)
    best = responses[(responses * equations.cross).sum(axis=(1, 2)).argmax()].ravel()
    return float(np.sign(max(best, key=abs))), _from_peak(best, taps)


def _from_peak(response: Floats, taps: int) -> Floats:
    """A filter only decays, so that a leak is strongest where it begins."""
    tail = np.pad(response, (0, taps))[np.abs(response).argmax() :][:taps]
    if not tail[0]:
        raise ValueError("Nothing in the traces varies with the data.")
    return np.asarray(tail / tail[0])
