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
    return np.asarray(np.stack([WEIGHTS[inputs], WEIGHTS[aes_sbox()[inputs]]], -1), np.float32)


def correlations(traces: Floats, values: Floats) -> Floats:
    """(value, sample), from (trace, sample) and (trace, value)."""
    return np.asarray(_standardised(values).T @ _standardised(traces) / len(traces))


def discriminants(traces: Floats, values: Floats, noise: float) -> Floats:
    """(sample, value): weights whose sum of the samples rises with each value, by ridge regression.

    The traces were simulated without the bench's `noise`.
    """
    centred = traces - traces.mean(axis=0, dtype=float)
    covariance = centred.T @ centred / len(traces) + noise**2 * np.eye(traces.shape[1])
    ridge = np.diag(_RIDGE * np.diag(covariance) + 1e-20)
    effects = centred.T @ _standardised(values) / len(traces)
    return np.asarray(np.linalg.solve(covariance + ridge, effects))


@dataclass(frozen=True)
class SboxReadings:
    """The samples in which the model has each of the `aes_values` leak most.

    Each is evidence by itself. In one sum of them, a leak that only the model has would add noise
    to the real ones.
    """

    samples: Floats
    """(trace, byte, value, point), with the sign that makes them rise with the value."""
    weights: Floats
    """(byte, value, point): the share of each one's variance that the model puts down to it."""

    @classmethod
    def of(cls, training: Floats, inputs: Bytes, attacked: Floats) -> Self:
        """Both sets have the same samples. `inputs` are those of the S-boxes in the training."""
        r = correlations(training, aes_values(inputs).reshape(len(inputs), -1))
        r = r.reshape(inputs.shape[1], 2, -1)
        points = np.argsort(-np.abs(r))[:, :, :POINTS]
        best = np.take_along_axis(r, points, axis=2)
        return cls(attacked[:, points] * np.sign(best), best**2)

    def key_scores(self, plaintexts: Bytes, traces: slice) -> Floats:
        """(byte, guess), from those traces alone: log-likelihoods under any positive gain."""
        guesses = np.arange(256, dtype=np.uint8)
        predicted = _standardised(aes_values(guesses)[plaintexts[traces, :, None] ^ guesses])
        samples = _standardised(self.samples[traces])
        r = predicted.transpose(1, 3, 2, 0) @ samples.transpose(1, 2, 0, 3) / len(samples)
        evidence = -len(samples) / 2 * np.log1p(-(r.clip(0, 0.999) ** 2))
        return np.asarray(np.einsum("bvgp,bvp->bg", evidence, self.weights))


def _standardised(values: Floats) -> Floats:
    centred = values - values.mean(axis=0)
    return np.asarray(centred / (centred.std(axis=0) + 1e-20))


def _without_ripple(wave: Floats, rate: int) -> Floats:
    """The clock's ripple is alike in all code, and would match anywhere."""
    phases = np.arange(len(wave)) % rate
    return np.asarray(wave - (np.bincount(phases, wave) / np.bincount(phases))[phases])
