"""Learns a leak from simulated traces, and reads it from traces of another bench.

A model is wrong about a leak's size far more often than about its place and its sign. So nothing
here depends on the gain or the offset of either set.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.aes import WEIGHTS, Bytes, aes_sbox
from leaklab.analysis.signal.align import warp_places
from leaklab.analysis.signal.matching import Floats

Indices = NDArray[np.intp]

POINTS = 8
"""Samples that are read for each value of AES."""

_SLIP = 16  # Cycles by which the emulator may be off within the stretch.
_STIFFNESS = 2.0
_RIDGE = 1.0  # Of each sample's variance. The model's fine structure is not to be trusted.


@dataclass(frozen=True)
class Pairing:
    """Sample `simulated[i]` of one mean trace is sample `measured[i]` of the other."""

    simulated: Indices
    measured: Indices
    waves: tuple[Floats, Floats]
    """Both at those samples, standardised and without the clock's ripple."""

    @classmethod
    def of(cls, simulated: Floats, measured: Floats, rate: int = 1) -> Self:
        """Either mean trace may begin or end within the other. `rate` is in samples per cycle."""
        ours, theirs = _without_ripple(simulated, rate), _without_ripple(measured, rate)
        lag = int(np.correlate(theirs, ours, "full").argmax()) - (len(ours) - 1)
        held = np.arange(max(0, -lag), min(len(ours), len(theirs) - lag))
        places = held + lag
        if simulated[held].std() > 0:
            near = measured[None, places[0] : places[-1] + 1]
            warped = warp_places(near, simulated[held], _SLIP * rate, _STIFFNESS)[0]
            places = places[0] + warped.clip(0, len(held) - 1)
        return cls(held, places, (_standardised(ours[held]), _standardised(theirs[places])))

    @property
    def correlation(self) -> float:
        return float(np.mean(self.waves[0] * self.waves[1]))

    @property
    def offset(self) -> int:
        """The usual number of samples by which the measured trace is later."""
        return int(np.median(self.measured - self.simulated))


def aes_values(inputs: Bytes) -> Floats:
    """(..., 2): the Hamming weights of an S-box's inputs and of its outputs."""
    return np.stack([WEIGHTS[inputs], WEIGHTS[aes_sbox()[inputs]]], axis=-1).astype(np.float32)


def correlations(traces: Floats, values: Floats) -> Floats:
    """(value, sample), from (trace, sample) and (trace, value)."""
    return np.asarray(_standardised(values).T @ _standardised(traces) / len(traces))


def discriminants(traces: Floats, values: Floats, noise: float = 0) -> Floats:
    """(sample, value): weights whose sum of the samples rises with each value, by ridge regression.

    `noise` is that of the bench, if the traces were simulated without it.
    """
    centred = traces - traces.mean(axis=0, dtype=float)
    covariance = centred.T @ centred / len(traces) + noise**2 * np.eye(traces.shape[1])
    ridge = np.diag(_RIDGE * np.diag(covariance) + 1e-20)
    return np.linalg.solve(covariance + ridge, centred.T @ _standardised(values) / len(traces))


def read_aes(training: Floats, inputs: Bytes, attacked: Floats) -> Floats:
    """Estimates of the `aes_values` of each attacked trace, as (trace, byte, 2), in any unit.

    Both sets have the same samples. `inputs` are those of the S-boxes in the training traces.
    """
    values = aes_values(inputs).reshape(len(inputs), -1)
    best = np.argsort(-np.abs(correlations(training, values)), axis=1)[:, :POINTS]
    estimates = [
        attacked[:, points] @ discriminants(training[:, points], value[:, None])
        for points, value in zip(best, values.T, strict=True)
    ]
    return np.hstack(estimates).reshape(len(attacked), -1, 2)


def key_scores(estimates: Floats, plaintexts: Bytes) -> Floats:
    """(byte, guess): log-likelihoods, if each estimate is its value times any positive gain."""
    box = aes_values(np.arange(256, dtype=np.uint8))
    predicted = box[plaintexts[:, :, None] ^ np.arange(256, dtype=np.uint8)]
    r = (_standardised(predicted) * _standardised(estimates)[:, :, None]).mean(axis=0)
    return np.asarray(-len(estimates) / 2 * np.log1p(-(r.clip(0, 0.999) ** 2)).sum(axis=2))


def _standardised(values: Floats) -> Floats:
    centred = values - values.mean(axis=0)
    return np.asarray(centred / (centred.std(axis=0) + 1e-20))


def _without_ripple(wave: Floats, rate: int) -> Floats:
    """The clock's ripple is alike in all code, and would match anywhere."""
    phases = np.arange(len(wave)) % rate
    return np.asarray(wave - (np.bincount(phases, wave) / np.bincount(phases))[phases])
