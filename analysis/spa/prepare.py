"""Bring a trace to one value for each cycle, and find the stretches that could hold a GCD."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise, repeat

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft, signal

from leaklab.analysis.signal.clock import Line, find_lines
from leaklab.analysis.spa.events import Times
from leaklab.analysis.spa.failure import Failure
from leaklab.analysis.spa.paths import Follower, Path, Samples, standardised

_PROBE = 1 << 17  # Samples that are enough to judge the levels by.
_OUTLIERS = 1e-4, 1 - 1e-4  # Samples are clipped to these quantiles.
_CLOCKS = 2  # Lines that are tried as the clock.
_RATE = 4  # Samples that are taken from each cycle of a recovered clock.
_SMOOTH = 0.9  # Neighbours correlate more only if there are several samples in a cycle.
_AT_FIRST = 3  # Paths through each part, before any gets the rest.
_CYCLES_PER_WORD = range(3, 1500)  # That a GCD can take, for each bit and word of its operands.
_LEISURELY = 600  # Up to so many, the whole trace is tried before its parts.
_BLOCK, _FFT = 2048, 128  # Cycles in a block, and in each of the spectra that it averages.
_BLOCKS_COMPARED = 4  # On each side of a cut.
_CHANGE = 0.45  # Root mean square change of the log spectrum that means other code.


@dataclass(frozen=True)
class Cycles:
    """One value for each cycle, and the sample at which each begins."""

    values: Samples
    edges: NDArray[np.float64] | range
    period: float

    def __getitem__(self, part: slice) -> "Cycles":
        return Cycles(self.values[part], self.edges[part], self.period)

    def samples(self, times: Times) -> Times:
        return np.array([self.edges[time] for time in times], np.int64)


def per_cycle(trace: ArrayLike, samples_per_cycle: int | None = None) -> Iterator[Cycles]:
    """The ways to read a trace as cycles, likeliest first. A flat or tiny trace has none.

    `samples_per_cycle` says that sampling was locked to the clock. Without it, the clock is
    recovered. Infinite samples count as clipped, and NaN as missing.
    """
    samples = np.asarray(trace)
    if samples.ndim != 1:
        raise ValueError(f"a trace has one dimension, not {samples.ndim}")
    if samples_per_cycle is not None and samples_per_cycle < 1:
        raise ValueError(f"samples per cycle must be at least 1, not {samples_per_cycle}")
    probe = samples[:: len(samples) // _PROBE | 1].astype(np.float64)
    probe = probe[np.isfinite(probe)]
    if len(samples) < _BLOCK * (samples_per_cycle or 1) or not len(probe) or not np.ptp(probe):
        return
    low, high = np.quantile(probe, _OUTLIERS)
    samples = ((samples.clip(low, high) - probe.mean()) / (high - low or 1)).astype(np.float32)
    samples[np.isnan(samples)] = 0
    if samples_per_cycle:
        yield _locked(samples, samples_per_cycle)
        return
    lines = find_lines(samples)[:_CLOCKS]
    yield from (_recovered(samples, line) for line in lines if line.convincing)
    yield _locked(samples, 1)
    yield from (_recovered(samples, line) for line in lines if not line.convincing)
    yield _locked(samples, 2)  # Too few to recover a clock from.


class Search:
    """Paths through the parts of a trace that could be a GCD of so many bits, likeliest first."""

    def __init__(self, trace: ArrayLike, samples_per_cycle: int | None, bits: int) -> None:
        self._ways, self._bits = per_cycle(trace, samples_per_cycle), bits
        self._given, self._follower = samples_per_cycle, Follower()
        self._first: Cycles | None = None
        self._fitted = self._followed = False

    def __iter__(self) -> Iterator[tuple[Cycles, Path]]:
        later = []
        for cycles in self._ways:
            self._first = self._first or cycles
            for part in self._parts(cycles):
                paths = zip(repeat(part), self._follower.paths(part.values))
                for found in islice(paths, _AT_FIRST):
                    self._followed = True
                    yield found
                later.append(paths)
        yield from chain.from_iterable(later)

    def failure(self) -> Failure:
        """For when no path held steps."""
        if self._first is None:
            return Failure("short", self._given)
        level = standardised(self._first.values[:_PROBE])
        if (
            not self._given
            and self._first.period == 1
            and (level[1:] * level[:-1]).mean() > _SMOOTH
        ):
            return Failure("clock")
        cause = "steps" if self._followed else "routine" if self._fitted else "short"
        return Failure(cause, self._first.period)

    def _parts(self, cycles: Cycles) -> Iterator[Cycles]:
        """The whole, and its regions if it is too long or too varied to be followed."""
        unit, length = self._bits**2 // 32, len(cycles.values)

        def plausible(parts: list[slice]) -> Iterator[Cycles]:
            for part in parts:
                self._fitted |= part.stop - part.start >= _CYCLES_PER_WORD.start * unit
                if (part.stop - part.start) // unit in _CYCLES_PER_WORD and self._follower.work > 0:
                    yield cycles[part]

        whole = slice(0, length)
        if length <= _LEISURELY * unit:
            yield from plausible([whole])
        if length > _LEISURELY * unit or not self._followed:
            parts = [part for part in _regions(cycles.values, self._bits) if part != whole]
            yield from plausible(parts + [whole] * (length > _LEISURELY * unit))


def _regions(cycles: Samples, bits: int) -> list[slice]:
    """The stretches between changes of spectrum, with margins: each runs one kind of code."""
    block = max(bits // 256, 1) * _BLOCK  # Several steps long.
    blocks = cycles[: len(cycles) // block * block].reshape(-1, block // _FFT, _FFT)
    span = _BLOCKS_COMPARED
    if len(blocks) <= 2 * span:
        return [slice(0, len(cycles))]
    power = np.square(abs(fft.rfft(blocks * np.hanning(_FFT).astype(np.float32)))).mean(axis=1)
    spectra = np.log(power[:, 2:] + 1e-12)
    total = np.cumsum(np.pad(spectra, ((1, 0), (0, 0))), axis=0, dtype=np.float64)
    step = (total[2 * span :] - 2 * total[span:-span] + total[: -2 * span]) / span
    change = np.pad(np.sqrt(np.square(step).mean(axis=1)), span)
    cuts = signal.find_peaks(change, height=_CHANGE, distance=span)[0] * block
    return [
        slice(max(start - 2 * block, 0), min(stop + 2 * block, len(cycles)))
        for start, stop in pairwise([0, *cuts.tolist(), len(cycles)])
    ]


def _recovered(samples: Samples, line: Line) -> Cycles:
    clock = line.follow(samples)[0]
    values = _locked(clock.resampled(samples, _RATE).ravel(), _RATE).values
    return Cycles(values, clock.edges[: len(values)].clip(0), clock.period)


def _locked(samples: Samples, rate: int) -> Cycles:
    """Each cycle's principal component, with cycles cut where that keeps the most."""
    if rate == 1:
        return Cycles(samples, range(len(samples)), 1)

    def rows(part: Samples) -> Samples:
        return part[: len(part) // rate * rate].reshape(-1, rate)

    phases = range(0, rate, -(-rate // 16))
    spreads = [np.linalg.eigh(np.cov(rows(samples[at : at + _PROBE]).T)) for at in phases]
    best = int(np.argmax([values[-1] for values, _ in spreads]))
    values = rows(samples[phases[best] :]) @ spreads[best][1][:, -1].astype(np.float32)
    return Cycles(values, range(phases[best], len(samples), rate), rate)
