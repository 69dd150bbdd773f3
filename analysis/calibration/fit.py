"""From modelled runs and their measured traces to a model, by aligning and fitting in turns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.calibration.observations import Observation, Paired
from leaklab.analysis.calibration.terms import DATA_LAGS, DataTerms, Responses, fit_data, fit_echoes
from leaklab.analysis.calibration.tracking import (
    OPENING,
    SET_TRACES,
    SLIP_COST,
    Floats,
    Indices,
    locate,
    track,
    track_set,
)

_MARGIN = 32  # A run may start so many cycles before its trace.
_BOOTSTRAP = 8 * OPENING
_ROUGH = 48 * OPENING  # The cycles of single traces on which aligning and fitting take turns.
_SHIFTS = range(-12, 13)  # By which a pairing that only follows the code can miss the data.
_PEAKS = 20  # One cycle in so many counts as a peak.
_PLAIN = np.ones(1)
_COST = attrgetter("cost")


@dataclass(frozen=True)
class Fit:
    """A sample is the sum of the echoes, the data terms and the level of its phase."""

    echoes: Responses
    data: DataTerms
    levels: Floats
    noise: float

    def predict(self, run: Observation) -> Floats:
        """(trace, cycle, phase)."""
        data = np.array([self.data.predict(it) for it in run.data])
        return np.asarray(data + self.echoes.predict(run.causes) + self.levels)


class _Attempt(NamedTuple):
    cost: float
    pairing: Indices
    echoes: Responses
    predicted: Floats
    variance: float


def fit(
    runs: Sequence[Observation], echo: int, lead: int, taps: int, required: NDArray[np.bool_]
) -> Fit:
    """Fit echoes of `echo` cycles that start up to `lead` early, and a filter of `taps` samples.

    The pairing puts the data's strongest effect in its own cycle. See `fit_data` for `required`.
    """
    spans = [range(-early, echo - early) for early in range(-DATA_LAGS.start, lead + 1, 2)]
    if runs[0].is_set:
        heads = [run.part(slice(SET_TRACES)) for run in runs]
        pairings = [track_set(run.data.sum(axis=1)[..., None], run.measured) for run in heads]
    else:
        before = np.cumsum([0, *(len(run.places) for run in runs)])
        heads = [run.part(cycles=slice(_ROUGH)) for run in runs[: int(before.searchsorted(_ROUGH))]]
        rough = _bootstrap(runs[0].part(cycles=slice(_BOOTSTRAP)), range(echo))
        pairings = [pair(rough.predict(run.causes)[None], run) for run in heads]
    shift = _data_lag(Paired(heads, pairings))
    paired = Paired(heads, [pairing + shift for pairing in pairings])
    data = None
    for chosen in (heads, runs):
        data = fit_data(paired, taps, required, data)
        found = _complete(paired, data, spans[-1:])
        pairings = [pair(found.predict(run.part(slice(SET_TRACES))), run) for run in chosen]
        paired = Paired(chosen, [pairing + _peak(data) for pairing in pairings])
    data = fit_data(paired, taps, required, data)
    noise = paired.noise(data.predict(paired.data))
    if runs[0].is_set:
        data = replace(data, taps=data.taps * _shortfall(paired, data, noise))
    return _complete(paired, data, spans, noise)


def pair(predicted: Floats, run: Observation) -> Indices:
    """For each cycle of (trace, cycle, phase), that of the run's traces. It may lie outside them.

    A set follows the data, and a single trace its waveform. Neither needs the traces' gain.
    """
    if run.is_set:
        return track_set(predicted, run.measured)
    ours, theirs = predicted[0].mean(axis=1), run.measured[0].mean(axis=1)
    return follow(ours, theirs, _start(ours[None], theirs, run.length))


def follow(ours: Floats, theirs: Floats, start: int) -> Indices:
    """`track`, with the gain, the offset and the error that a first stretch shows."""
    near = theirs[max(start, 0) :][: min(len(ours), _ROUGH)]
    ours = (ours - ours[: len(near)].mean()) * near.std() / (ours[: len(near)].std() or 1)
    ours += near.mean()
    first = theirs.take(track(ours[:OPENING], theirs, start, near.var() / 4), mode="clip")
    return track(ours, theirs, start, max(np.var(first - ours[:OPENING]), near.var() / 100))


def _complete(paired: Paired, data: DataTerms, spans: list[range], noise: float = 0) -> Fit:
    """Add the echoes that explain what the data terms leave."""
    runs, pairings = paired.runs, paired.pairings
    causes = np.hstack([run.causes for run in runs])
    used = np.concatenate([run.holds(it) for run, it in zip(runs, pairings, strict=True)])
    left = np.vstack(
        [
            run.measured.mean(axis=0).take(pairing, 0, mode="clip")
            - data.predict(run.data.mean(axis=0, dtype=np.float32))
            for run, pairing in zip(runs, pairings, strict=True)
        ]
    )
    echoes = fit_echoes(causes, left, used, data.filter, spans)
    levels = (left - echoes.predict(causes))[used].mean(axis=0)
    return Fit(echoes, data, levels, noise)


def _shortfall(paired: Paired, data: DataTerms, noise: float) -> float:
    """How many times larger the strongest leaks of the traces are than those of the fit.

    A leak can come a cycle sooner in one place than in another. Least squares then puts half of it
    in each cycle, but the traces that a test needs follow from the peak.
    """
    ours = data.predict(paired.data)
    ours += np.random.default_rng(0).normal(0, noise, ours.shape)
    explained = paired.explained(paired.within(np.hstack([paired.samples, ours])))
    peaks = np.sort(explained.reshape(len(explained), 2, -1).max(axis=2), axis=0)
    measured, fitted = peaks[-max(1, len(peaks) // _PEAKS) :].mean(axis=0)
    return float(np.clip(np.sqrt(measured / fitted), 1, 4))


def _data_lag(paired: Paired) -> int:
    """The cycles by which the data's effect trails a pairing."""
    samples, data = paired.within(paired.samples), paired.data.sum(axis=0)
    # Steps from cycle to cycle, because rare operands and drift correlate at every lag.
    steps = np.diff(samples, axis=0) * paired.weights(samples)[1:, None] ** 2
    return max(_SHIFTS, key=lambda lag: float(np.abs(np.diff(np.roll(data, lag)) @ steps).max()))


def _peak(data: DataTerms) -> int:
    """The cycle in which the measured terms act most, before the filter."""
    taps = np.abs(data.taps[data.measured]).reshape(-1, len(data.lags), data.phases)
    return data.lags[int(taps.sum(axis=(0, 2)).argmax())]


def _bootstrap(run: Observation, lags: range) -> Responses:
    """Echoes from nothing: fit the opening, track twice as far with that fit, and so on."""
    opening, measured = run.causes[:, :OPENING], run.measured[0].mean(axis=1)
    shifted = np.vstack([np.roll(run.causes, lag, axis=1) for lag in range(3)])
    loudest = _start(shifted, measured, run.length)

    def attempt(pairing: Indices) -> _Attempt:
        samples = measured.take(pairing, mode="clip")
        causes = run.causes[:, : len(pairing)]
        echoes = fit_echoes(causes, samples[:, None], run.holds(pairing), _PLAIN, [lags])
        predicted = echoes.predict(run.causes)[:, 0]
        error = samples - predicted[: len(pairing)]
        slips = np.count_nonzero(np.diff(pairing) != 1)
        cost = np.log(error.var() + 1e-30) + SLIP_COST * slips / len(pairing)
        return _Attempt(cost, pairing, echoes, predicted + error.mean(), float(error.var()))

    def tracked(last: _Attempt, cycles: int) -> _Attempt:
        return attempt(track(last.predicted[:cycles], measured, last.pairing[0], last.variance))

    starts = range(loudest - len(lags), loudest + 3, 2)  # It lies within the echo.
    best = min((attempt(it + np.arange(opening.shape[1])) for it in starts), key=_COST)
    for doublings in range((len(run.places) // OPENING).bit_length() + 1):
        cycles = min(OPENING << doublings, len(run.places))
        # New code may follow the fit so far, or its timing may simply be right.
        ahead = best.pairing[-1] + 1 + np.arange(cycles - len(best.pairing))
        straight = attempt(np.r_[best.pairing, ahead])
        best = min(straight, tracked(straight, cycles), tracked(best, cycles), key=_COST)
    return best.echoes


def _start(features: Floats, measured: Floats, cycles: int) -> int:
    """Where a run of about `cycles` starts. A trace that is shorter than its run starts with it."""
    latest = max(0, len(measured) - cycles * 9 // 10) + _MARGIN
    padded = np.pad(measured, (_MARGIN, 0), constant_values=measured.mean())
    return locate(features[:, : 6 * OPENING], padded, _MARGIN + latest + 1) - _MARGIN
