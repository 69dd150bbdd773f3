"""From modelled runs and their measured traces to a model, by aligning and fitting in turns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.calibration.terms import (
    MAX_PHASE,
    DataTerms,
    Echoes,
    filtered,
    fit_data,
    fit_echoes,
    within,
)
from leaklab.analysis.calibration.tracking import Floats, Indices, locate, track

OPENING = 1024
"""Cycles at the start of a run by which it is found in its trace."""

_MARGIN = 32  # A run may start so many cycles before its trace.


@dataclass(frozen=True)
class Observation:
    """One run, cycle by cycle, and a trace that holds it at one sample per cycle."""

    causes: Floats
    """(cause, cycle): what depends on the path through the code alone."""
    data: Floats
    """(term, cycle): counts of bits."""
    places: NDArray[np.uint32]
    """The instruction in each cycle."""
    measured: Floats

    def head(self, cycles: int) -> "Observation":
        causes, data = self.causes[:, :cycles], self.data[:, :cycles]
        return Observation(causes, data, self.places[:cycles], self.measured)


@dataclass(frozen=True)
class Fit:
    """The sample of a cycle is `data.filter` applied to echoes and data terms, plus a constant."""

    echoes: Echoes
    data: DataTerms
    variance: float
    """Of the error on the cycles that it was fitted to."""

    def predict(self, run: Observation) -> Floats:
        levels = self.echoes.predict(run.causes) - self.echoes.mean + self.data.weights @ run.data
        return filtered(levels, self.data.filter) + self.echoes.mean


def fit(runs: Sequence[Observation], echo: int, taps: int) -> Fit:
    """Fit echoes of `echo` cycles and a filter of `taps` to every cycle of `runs`."""
    rough, variance = _bootstrap(runs[0], range(echo))
    pairings = [pair(rough.predict(run.causes), run.measured, variance) for run in runs]
    for _ in range(2):
        data = fit_data(*_joined(runs, pairings)[1:], taps)
        pairings = [
            (pairing + data.phase).clip(0, len(run.measured) - 1)
            for run, pairing in zip(runs, pairings, strict=True)
        ]
        found = _complete(data, *_joined(runs, pairings)[:3], echo)
        pairings = [pair(found.predict(run), run.measured, found.variance) for run in runs]
    return _complete(data, *_joined(runs, pairings)[:3], echo)


def pair(predicted: Floats, measured: Floats, variance: float) -> Indices:
    """The sample of each predicted cycle. Cycles past the end of the trace are left out."""
    start = _start(predicted[None, :OPENING], measured, len(predicted))
    return track(predicted, measured, start, variance)


def data_agreement(
    terms: DataTerms, runs: Sequence[Observation], pairings: Sequence[Indices], first: int
) -> tuple[float, float]:
    """The correlation and the slope of the samples on the data terms alone, from cycle `first` on.

    The code's own waveform is most of a trace, so a model can follow it and still miss the data.
    """
    _, data, samples, contexts = _joined(runs, pairings)
    ours, theirs = (
        within(contexts[first:], values[first:])
        for values in (filtered(terms.weights @ data, terms.filter), samples)
    )
    slope = ours @ theirs / max(float(ours @ ours), 1e-30)
    return float(slope * ours.std() / max(float(theirs.std()), 1e-30)), float(slope)


def _bootstrap(run: Observation, lags: range) -> tuple[Echoes, float]:
    """A model from nothing: fit the opening, track twice as far with that fit, and so on."""
    opening = run.causes[:, :OPENING]
    shifted = np.vstack([np.roll(opening, lag, axis=1) for lag in range(3)])
    loudest = _start(shifted, run.measured, len(run.places))

    def straight(start: int) -> Indices:
        return (start + np.arange(opening.shape[1])).clip(0, len(run.measured) - 1)

    def error(start: int) -> float:
        samples = run.measured[straight(start)]
        return float(np.var(samples - fit_echoes(opening, samples, lags).predict(opening)))

    start = min(range(loudest - len(lags), loudest + 3), key=error)  # It lies within the echo.
    pairing = straight(start)
    for doublings in range((len(run.places) // OPENING).bit_length() + 2):
        causes, samples = run.causes[:, : len(pairing)], run.measured[pairing]
        echoes = fit_echoes(causes, samples, lags)
        variance = float(np.var(samples - echoes.predict(causes)))
        predicted = echoes.predict(run.causes[:, : OPENING << doublings])
        pairing = track(predicted, run.measured, start, variance)
    return echoes, variance


def _start(opening: Floats, measured: Floats, cycles: int) -> int:
    """Where a run of about `cycles` starts. A trace that is shorter than its run starts with it."""
    latest = max(0, len(measured) - cycles * 9 // 10) + _MARGIN
    padded = np.pad(measured, (_MARGIN, OPENING), constant_values=measured.mean())
    return locate(opening, padded[: _MARGIN + latest + opening.shape[1]]) - _MARGIN


def _complete(terms: DataTerms, causes: Floats, data: Floats, samples: Floats, echo: int) -> Fit:
    """Add the echoes that explain what the data terms leave."""
    left = samples - filtered(terms.weights @ data, terms.filter)
    shaped = np.array([filtered(row, terms.filter) for row in causes])
    echoes = fit_echoes(shaped, left, range(echo))
    return Fit(echoes, terms, float(np.var(left - echoes.predict(shaped))))


def _joined(
    runs: Sequence[Observation], pairings: Sequence[Indices]
) -> tuple[Floats, Floats, Floats, Indices]:
    """Causes, data, samples and contexts of all paired cycles, end to end."""
    heads = [run.head(len(pairing)) for run, pairing in zip(runs, pairings, strict=True)]
    samples = [run.measured[pairing] for run, pairing in zip(runs, pairings, strict=True)]
    places = np.concatenate([run.places for run in heads])
    slips = np.concatenate([np.diff(pairing, prepend=pairing[0] - 1) for pairing in pairings])
    return (
        np.hstack([run.causes for run in heads]),
        np.hstack([run.data for run in heads]),
        np.concatenate(samples),
        _contexts(4 * places.astype(np.uint64) + slips.astype(np.uint64)),
    )


def _contexts(codes: NDArray[np.uint64]) -> Indices:
    """Numbers the cycles so that those with the same codes around them get the same number."""
    digest = np.zeros_like(codes)
    for lag in range(-MAX_PHASE, 2 * MAX_PHASE):
        digest = digest * np.uint64(0x9E3779B97F4A7C15) + np.roll(codes, lag)
    return np.unique(digest, return_inverse=True)[1]
