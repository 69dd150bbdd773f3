"""What a real bench does to a trace: an unlocked ADC, bandwidth, jitter, hum and interrupts."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from leaklab.capture.plan import Plan, Trial
from leaklab.capture.sources.base import CaptureSettings, Trace
from leaklab.capture.sources.simulator import Simulator
from leaklab.targets.emulator.device import Device
from leaklab.targets.models import LeakageModel, with_noise
from leaklab.targets.support.errors import LeaklabError, choice

Floats = NDArray[np.floating[Any]]

_RATE = 4  # Samples in a cycle of the waveform that an unlocked ADC reads, unless others are asked.
_DRIFT_CYCLES = 50_000  # In which a drifting clock goes from slow to fast and back.
_MOST_SAMPLES = 1 << 28
_ARGUMENTS: dict[str, tuple[str, list[tuple[float, float]], tuple[float, ...]]] = {
    "adc": ("SAMPLES in a cycle, from 1 to 200", [(1, 200)], ()),
    "drift": ("a SHARE of the clock's frequency, up to 0.2", [(0, 0.2)], ()),
    "jitter": ("a SHARE of a cycle, up to 0.3", [(0, 0.3)], ()),
    "bandwidth": ("a MULTIPLE of the clock's frequency, from 0.001 to 100", [(0.001, 100)], ()),
    "trigger": ("CYCLES, up to 1,000,000", [(0, 1e6)], ()),
    "hum": ("CODES[:CYCLES in a period, 2 or more]", [(0, 1e5), (2, 1e12)], (147_456,)),
    "interrupt": ("CYCLES between two, 10 or more[:CYCLES in one]", [(10, 1e9), (1, 1e5)], (60,)),
}
"""For each effect: what it takes, the limits of those numbers, and the default of a second."""


@dataclass(frozen=True)
class Effects:
    """Each is absent, or holds its numbers. docs/bench-effects.md says what they mean."""

    adc: tuple[float, ...] = ()
    drift: tuple[float, ...] = ()
    jitter: tuple[float, ...] = ()
    bandwidth: tuple[float, ...] = ()
    trigger: tuple[float, ...] = ()
    hum: tuple[float, ...] = ()
    interrupt: tuple[float, ...] = ()

    @classmethod
    def parse(cls, texts: Iterable[str]) -> Self:
        """From texts such as `adc=4.24` and `hum=20:1000`. A later one replaces an earlier."""
        found = {}
        for text in texts:
            name, _, argument = text.partition("=")
            wanted, limits, default = _ARGUMENTS[name := choice(name.strip(), "effect", _ARGUMENTS)]
            try:
                numbers = (*map(float, argument.split(":")),)
                numbers += default * (len(numbers) == 1)
                fits = all(a <= it <= b for it, (a, b) in zip(numbers, limits, strict=True))
            except ValueError:
                fits = False
            if not fits:
                raise LeaklabError(f"The effect {name} takes {wanted}, not {argument!r}.")
            found[name] = numbers if numbers[0] else ()
        return cls(**found)

    @property
    def texts(self) -> tuple[str, ...]:
        """As `parse` reads them, with every default spelt out."""
        given = ((it.name, getattr(self, it.name)) for it in fields(self))
        return tuple(f"{n}={':'.join(f'{x:.12g}' for x in it)}" for n, it in given if it)

    @property
    def unlocked(self) -> bool:
        """Whether the ADC has a clock of its own."""
        return bool(self.adc or self.drift or self.jitter)


def blurring_of(effects: Iterable[str]) -> list[str]:
    """Those that move an event in time, or spread it."""
    return [text for text in effects if not text.startswith("hum=")]


class AffectedSimulator:
    """The simulator's traces through a bench's effects. The seed and its number decide a trace.

    An interrupt's handler and the time before the call are made of cycles of the plan's first run.
    The ADC's noise comes last.
    """

    def __init__(
        self,
        device: Device,
        model: LeakageModel,
        effects: Effects,
        settings: CaptureSettings,
        plan: Plan,
        threads: int | None = None,
    ) -> None:
        rate = settings.samples_per_cycle or model.samples_per_cycle
        if effects.unlocked and rate == 1:
            if settings.samples_per_cycle:
                raise LeaklabError("An unlocked ADC needs a waveform of several samples a cycle.")
            rate = _RATE
        self.rate, self._model, self._effects, self._settings = rate, model, effects, settings
        self._simulator = Simulator(
            device, with_noise(model, 0), plan.seed, samples_per_cycle=rate, threads=threads
        )
        cycles = next(self._simulator.traces(plan.trials(0, 1))).samples.reshape(-1, rate)
        self._idle = cycles.mean(axis=0, dtype=np.float32)
        length = round(effects.interrupt[1]) if effects.interrupt else 0
        self._handler = cycles[np.random.default_rng(0).integers(len(cycles), size=length)]

    def traces(self, trials: Iterable[Trial]) -> Iterator[Trace]:
        for trial, run, samples in self._simulator.traces(trials, self._settings.stop_cycle):
            rng = np.random.default_rng([self._simulator.seed % 2**64, trial.index])
            first = self._settings.window(run.cycles).start
            cycles = self._triggered(samples.reshape(-1, self.rate).astype(np.float32), first, rng)
            waveform = self._filtered(self._interrupted(cycles, rng).ravel())
            yield Trace(trial, run, self._digitised(*self._sampled(waveform, rng), rng))

    def _triggered(self, cycles: Floats, first: int, rng: np.random.Generator) -> Floats:
        for most in map(round, self._effects.trigger):
            first = min(first + int(rng.integers(-most, most + 1)), len(cycles) - 1)
        return np.vstack([np.tile(self._idle, (max(-first, 0), 1)), cycles[max(first, 0) :]])

    def _interrupted(self, cycles: Floats, rng: np.random.Generator) -> Floats:
        if not self._effects.interrupt:
            return cycles
        between = round(self._effects.interrupt[0])
        times = np.arange(rng.integers(between), len(cycles), between)
        _check_size(len(times) * self._handler.size)
        handlers = np.tile(self._handler, (len(times), 1))
        return np.insert(cycles, np.repeat(times, len(self._handler)), handlers, axis=0)

    def _filtered(self, waveform: Floats) -> Floats:
        from scipy.signal import lfilter  # Slow to import.

        for bandwidth in self._effects.bandwidth:
            pole, level = math.exp(-2 * math.pi * bandwidth / self.rate), self._idle.mean()
            waveform = level + lfilter([1 - pole], [1, -pole], waveform - level)
        return waveform

    def _sampled(self, waveform: Floats, rng: np.random.Generator) -> tuple[Floats, float]:
        """What the ADC reads, and its samples in a nominal cycle."""
        from scipy.signal import resample_poly

        effects, cycles = self._effects, len(waveform) // self.rate
        if not effects.unlocked:
            return waveform, self.rate
        periods = np.ones(cycles)
        for drift in effects.drift:
            periods += drift * np.sin(
                2 * np.pi * (np.arange(cycles) / _DRIFT_CYCLES + rng.random())
            )
        for jitter in effects.jitter:
            periods = (periods + jitter * rng.standard_normal(cycles)).clip(0.1)
        (rate,), finer = effects.adc or (self.rate,), -(-32 // self.rate)
        edges = np.append(0, periods.cumsum()) * rate
        _check_size(edges[-1])
        times = np.arange(rng.random(), max(edges[-1], 1))
        places = np.interp(times, edges, np.arange(cycles + 1) * self.rate * finer)
        level = waveform.mean()
        smooth = resample_poly((waveform - level).astype(np.float32), finer, 1)
        return level + np.interp(places, np.arange(len(smooth)), smooth), rate

    def _digitised(self, volts: Floats, rate: float, rng: np.random.Generator) -> NDArray[np.int16]:
        volts = volts + self._model.noise * rng.standard_normal(len(volts), np.float32)
        if self._effects.hum:
            codes, period = self._effects.hum
            turns = np.arange(len(volts)) / (rate * period) + rng.random()
            volts += codes * np.sin(2 * np.pi * turns)
        return np.asarray(volts.round().clip(0, 2**self._model.adc_bits - 1), np.int16)


def _check_size(samples: float) -> None:
    if samples > _MOST_SAMPLES:
        raise LeaklabError(f"With these effects a trace would pass {_MOST_SAMPLES:,} samples.")
