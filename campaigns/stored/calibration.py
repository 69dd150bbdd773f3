"""Fits a leakage model to measured traces of known firmware, and scores one on traces held back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
from scipy.linalg import circulant

from leaklab.analysis.calibration.fit import Fit, fit, pair
from leaklab.analysis.calibration.observations import Observation, Paired
from leaklab.analysis.calibration.score import Score, score
from leaklab.analysis.calibration.tracking import OPENING, Floats
from leaklab.campaigns.stored.replay import CAUSES, LEAST_CYCLES, TERMS, Replay, replays
from leaklab.capture.store import Store
from leaklab.capture.traces import rate_of
from leaklab.targets.build.firmware import Firmware
from leaklab.targets.emulator.device import Device
from leaklab.targets.models import MAX_ECHO, MAX_TAPS, Bus, LeakageModel, Work
from leaklab.targets.support.errors import LeaklabError
from leaklab.targets.support.progress import Progress, quiet

TAPS = 4
LEAST_GAIN = 0.2
"""By which a model must correlate better with the traces than with the same ones backwards."""
LEAST_DATA_CORRELATION = 0.1

# Every element has its distance. The weights of the inner ones count only where they show.
_REQUIRED = np.array([not it.startswith("weight.") or it[7:] in get_args(Bus) for it in TERMS])
_LEAD = 4  # The most cycles by which a fitted echo starts early.
_LEAST_SEEN = 50  # Cycles of a cause that it takes to fit its echo.
_SHOWN = 400  # Samples that are kept for a plot.


@dataclass(frozen=True)
class Calibration(Score):
    model: LeakageModel
    fitted_cycles: int
    """Zero for a model that was only checked."""
    modelled_cycles: int
    measured_cycles: int
    """These two are for the same stretch of the first trace that was tested."""
    assumed: list[str]
    """The terms that no traces determined."""
    gain: float
    """The model's ADC codes for one unit of the traces."""
    simulated: Floats
    measured: Floats
    """These two are the first samples tested, aligned and in the model's codes."""

    @property
    def fits(self) -> bool:
        beats_chance = self.correlation - self.control >= LEAST_GAIN
        return beats_chance and self.data_correlation >= LEAST_DATA_CORRELATION

    def summary(self) -> dict[str, Any]:
        facts = {k: v for k, v in vars(self).items() if k not in ("model", "simulated", "measured")}
        model = self.model
        rest = {"noise": model.noise, "samples_per_cycle": model.samples_per_cycle}
        return facts | rest | {"fits": self.fits}


def calibrate(
    store: Store,
    firmware: Firmware,
    values: Sequence[int] = (),
    *,
    samples_per_cycle: int | None = None,
    taps: int = TAPS,
    progress: Progress = quiet,
) -> Calibration:
    """Fit to the first half of the cycles in `store`, and test on the second.

    `values` are the secrets of its first traces, unless it holds the inputs. The filter lasts
    `taps` cycles, as far as a model allows.
    """
    if not 1 <= taps <= MAX_TAPS:
        raise LeaklabError(f"The filter has from 1 to {MAX_TAPS} taps, not {taps}.")
    progress(0, "Running the firmware")
    calls = replays(store, Device(firmware), values, rate_of(store, samples_per_cycle) or 1)
    runs = [call.observe() for call in calls]
    if (cycles := sum(run.data[:, 0].size for run in runs)) < 4 * OPENING:
        raise LeaklabError(f"Calibration needs {4 * OPENING:,} cycles, not {cycles:,}.")
    if runs[0].is_set:
        half = len(runs[0].measured) // 2
        training, skipped = [runs[0].part(slice(half))], [0]
        calls, runs = [calls[0].part(slice(half, None))], [runs[0].part(slice(half, None))]
        fitted = half * min(len(runs[0].places), runs[0].measured.shape[1])
    else:
        lengths = np.array([len(run.places) for run in runs])
        heads = (cycles // 2 - (lengths.cumsum() - lengths)).clip(0, lengths)
        heads[1:][heads[1:] < LEAST_CYCLES] = 0
        skipped, fitted = heads.tolist(), int(heads.sum())
        training = [run.part(cycles=slice(n)) for run, n in zip(runs, skipped, strict=True) if n]

    progress(0.2, "Aligning and fitting")
    length = min(MAX_TAPS, taps * runs[0].measured.shape[2])
    try:
        found = fit(training, MAX_ECHO, _LEAD, length, _REQUIRED)
    except ValueError as error:
        raise LeaklabError(f"No model fits. {error} {_ADVICE}") from None
    subject = firmware.target.implementation.manifest.summary or firmware.target.name
    model, gain = _as_model(found, training, f"Fitted to traces of {subject}")

    progress(0.8, "Testing on the second half")
    result = replace(_test(model, calls, runs, skipped, gain), fitted_cycles=fitted)
    if not result.fits:
        raise LeaklabError(
            f"No model fits. The best correlates with the second half at {result.correlation:.2f}, "
            f"by chance at {result.control:.2f}, and in the data's share at "
            f"{result.data_correlation:.2f}. {_ADVICE}"
        )
    if store.metadata.origin in ("simulated", "virtual"):
        return replace(result, model=model.model_copy(update={"measured": ()}))
    return result


_ADVICE = "Are the firmware, its inputs and the samples per cycle those of the traces?"


def check(
    store: Store,
    firmware: Firmware,
    model: LeakageModel,
    values: Sequence[int] = (),
    *,
    samples_per_cycle: int | None = None,
    progress: Progress = quiet,
) -> Calibration:
    """Score `model` on `store`, and change nothing in it. The traces may be in any unit."""
    progress(0, "Running the firmware")
    rate = rate_of(store, samples_per_cycle) or model.samples_per_cycle
    calls = replays(store, Device(firmware), values, rate)
    runs = [call.observe() for call in calls]
    progress(0.5, f"Checking {model.name}")
    return _test(model, calls, runs, [0] * len(runs))


def _test(
    model: LeakageModel,
    calls: Sequence[Replay],
    runs: Sequence[Observation],
    skipped: Sequence[int],
    gain: float | None = None,
) -> Calibration:
    """On all but the `skipped` first cycles. Without a `gain`, the waveforms' sizes give it."""
    tested, pairings, predicted = [], [], []
    for call, whole, first in zip(calls, runs, skipped, strict=True):
        if first < len(whole.places):
            simulated = call.simulate(model)
            run = _in_phase(whole, simulated)
            if run.holds(pairing := pair(simulated, run)[first:]).any():
                tested.append(run.part(cycles=slice(first, None)))
                pairings.append(pairing)
                predicted.append(simulated[:, first:])
    paired = Paired(tested, pairings)
    if not tested or paired.counts.sum() < OPENING:
        raise LeaklabError("The traces end too early to match the firmware.")
    ours, theirs = (it[paired.contexts >= 0] for it in (paired.join(predicted), paired.samples))
    gain = gain or float(ours.std(axis=0).mean() / theirs.std(axis=0).mean()) or 1
    shift = ours.mean() - gain * theirs.mean()
    scaled = [replace(run, measured=gain * run.measured + shift) for run in tested]
    held = pairings[0][tested[0].holds(pairings[0])]
    return Calibration(
        **vars(score(Paired(scaled, pairings), predicted, model.noise)),
        model=model,
        fitted_cycles=0,
        modelled_cycles=len(held),
        measured_cycles=int(held[-1] - held[0] + 1),
        assumed=model.assumed,
        gain=gain,
        simulated=ours.ravel()[:_SHOWN],
        measured=gain * theirs.ravel()[:_SHOWN] + shift,
    )


def _in_phase(run: Observation, simulated: Floats) -> Observation:
    """With its traces cut, so that their cycles begin at the phase at which the model's do."""
    ours, theirs = (it.mean(axis=(0, 1), dtype=float) for it in (simulated, run.measured))
    ours -= ours.mean()
    if not (late := max(range(len(ours)), key=lambda it: ours @ np.roll(theirs, -it))):
        return run
    samples = run.measured.reshape(len(run.measured), -1)[:, late : late - len(ours)]
    return replace(run, measured=samples.reshape(len(samples), -1, len(ours)))


def _as_model(found: Fit, runs: Sequence[Observation], summary: str) -> tuple[LeakageModel, float]:
    """The model, centred in its ADC's range, and its codes for one unit of the traces."""
    data, echoes, phases = found.data, found.echoes, len(found.levels)
    lead, waveform = -echoes.lags.start, found.predict(runs[0].part(slice(1)))
    # Rounding to whole codes must add little to the noise.
    gain = 2.0 ** np.round(np.log2(16 / waveform.std()))
    gain *= 2.0 ** np.clip(np.ceil(-np.log2(gain * found.noise + 1e-9)), 0, 5)
    words = 16 * np.abs(np.convolve(data.taps.sum(axis=0), data.filter)).sum() / phases
    bits = np.clip(np.ceil(np.log2(2 * gain * (6 * waveform.std() + words))), 10, 15)

    counts = dict(zip(CAUSES, np.hstack([run.causes for run in runs]).sum(axis=1), strict=True))
    seen = [cause for cause in CAUSES if counts[cause] >= _LEAST_SEEN]
    echo = dict(zip(CAUSES, gain * echoes.taps, strict=True))
    # Every cycle has one activity, so these echoes can carry the ripple of the clock.
    wrapped = np.bincount(np.arange(len(data.filter)) % phases, data.filter, phases)
    ripple = np.linalg.lstsq(circulant(wrapped), found.levels - found.levels.mean(), rcond=None)[0]
    clock = np.pad(gain * ripple, (lead * phases, (MAX_ECHO - lead - 1) * phases))
    echo |= {it: echo[it if it in seen else "computing"] + clock for it in get_args(Work)}

    keys: dict[str, Any] = {"weight": {}, "distance": {}, "lags": {}}
    for name, taps in zip(TERMS, gain * data.taps, strict=True):
        if size := float(f"{taps.sum():.3g}"):
            kind, _, element = name.partition(".")
            (keys[kind] if element else keys)[element or kind] = size
            shares = np.pad(
                np.abs(taps / taps.sum()), ((lead + data.lags.start) * phases, 0)
            ).round(3)
            if (lags := np.trim_zeros(shares.tolist(), "b"))[lead * phases :] != [1]:
                keys["lags"][name] = lags
    sizes = gain * data.taps.sum(axis=1)
    model = LeakageModel(
        summary=summary,
        samples_per_cycle=phases,
        lead=lead,
        measured=(
            *(name for name, shown in zip(TERMS, data.measured, strict=True) if shown),
            *(f"echo.{cause}" for cause in seen),
        ),
        fetch=(0, float(f"{min(sizes[_REQUIRED], key=abs):.3g}"), 0),
        echo={cause: taps.round(2).tolist() for cause, taps in echo.items()},
        filter=data.filter.round(3).tolist(),
        noise=round(gain * found.noise, 3),
        offset=round(2 ** (bits - 1) - gain * (waveform.mean() - found.levels.mean())),
        adc_bits=int(bits),
        **keys,
    )
    return model, float(gain)
