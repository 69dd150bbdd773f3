"""Recovers a core's clock from the samples of a scope that was not locked to it.

A clock shows as a spectral line, in the samples or in the power of their slope. Loops in the code
make lines too, but those come and go, and a clock's never fades. Its phase is then followed along
the trace, which takes out drift and jitter.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft, ndimage, signal

from leaklab.analysis.signal.matching import Floats, mismatch

RATES = 2.35, 128
"""The samples per cycle that are searched."""
FEWEST_CYCLES = 128

_PROBE, _PROBE_CYCLES = 1 << 18, 1 << 14  # Samples that are enough to find a line, and to judge it.
_SLOPES = 0, 1, 4, 16
_LINES = 4  # That are tried, in the spectrum of each slope.
_NEAR, _SAME = 0.05, 0.003  # How far a clock may be from a given rate, and from itself.
_BLOCK = 4  # Cycles.
_WIDTHS = np.array([2, 4, 8, 32, 128, 512])  # In blocks, over which the phase may be averaged.
_SPANS = 12  # The trace holds so many of those widths.
_DRIFT = 128  # Blocks over which the frequency of a drifting clock is averaged.
_STEADY = 0.22  # A weak clock's amplitude varies by less than this share; that of noise by 0.52.
_COHERENT = 0.45, 0.8  # The mean cosine between a block and its neighbours: possible, and clear.
_KEPT = 0.6  # One value a cycle keeps this share of the variance, unless the cycles are loops.
_CONVINCING = 0.5  # Clear clocks have a merit of 1 to 10.
_LEVEL_WEIGHT = 4  # Against the slope, whose size has twice the frequency of an even pulse.
_PHASES = 12  # Parts of a cycle in which the samples are compared.


@dataclass(frozen=True)
class Clock:
    """The places in a trace at which its cycles begin. The last one only ends a cycle."""

    edges: Floats

    @property
    def period(self) -> float:
        """The mean number of samples in a cycle."""
        return float(self.edges[-1] - self.edges[0]) / (len(self.edges) - 1)

    def starting_near(self, place: float) -> "Clock":
        """With a cycle more or less, so that traces with the same trigger count cycles alike."""
        first = self.edges[0]
        edges = np.concatenate([[first - self.period], self.edges])
        return Clock(edges[np.argmin(abs(edges[:3] - place)) :])

    def resampled(self, trace: ArrayLike, rate: int) -> NDArray[np.float32]:
        """As (cycle, sample), as if a locked scope had taken `rate` samples in each cycle."""
        samples = _finite(trace)
        if (width := round(self.period / rate)) > 1:  # Every sample counts against the noise.
            samples = ndimage.uniform_filter1d(samples, width)
        places = (
            self.edges[:-1, None] + np.diff(self.edges)[:, None] * (np.arange(rate) + 0.5) / rate
        )
        places += (width > 1 and width % 2 == 0) / 2
        if width > 3:
            return np.interp(places, np.arange(len(samples)), samples).astype(np.float32)
        values = ndimage.map_coordinates(samples, [places.ravel()], order=3, mode="nearest")
        return np.asarray(values.reshape(-1, rate), np.float32)


@dataclass(frozen=True)
class Line:
    """A spectral line, and how to follow it."""

    period: float
    slope: int
    """0 if the line is in the samples, and else the lag of the slope in whose size it is."""
    width: int = 2
    """Blocks over which its phase is averaged."""
    drifts: bool = False
    convincing: bool = False
    """If not, it may be a clock that is hard to follow, or a loop of the code."""

    def follow(self, trace: ArrayLike) -> tuple[Clock, bool]:
        """The cycles that the trace touches, from crest to crest, and if the line stayed clear."""
        return self._clock(_feature(_finite(trace), self.slope))

    def _clock(self, feature: Floats) -> tuple[Clock, bool]:
        size, blocks = _baseband(feature, self.period)
        drift = _drift(blocks) if self.drifts else np.zeros(len(blocks), np.float32)
        _, coherence, smooth = _fit(blocks * np.exp(-1j * drift), self.width)
        clear = coherence > _COHERENT[1]
        lead = np.pad((np.unwrap(np.angle(smooth)) + drift) / (2 * np.pi), (1, 3), "edge")
        middles = np.arange(-1, len(blocks) + 3) * size + (size - 1) / 2
        phase, middles = (
            np.maximum.accumulate(middles / self.period + lead),
            middles + self.slope / 2,
        )
        first, last = np.interp([-0.5, len(feature) + self.slope - 0.5], middles, phase)
        return Clock(
            np.interp(np.arange(np.floor(first), np.ceil(last) + 1), phase, middles)
        ), clear


def find_lines(trace: ArrayLike, about: float | None = None) -> list[Line]:
    """The lines that could be the clock, likeliest first. `about` is its rough period, if known."""
    samples = _finite(trace)
    start = max(len(samples) - _PROBE, 0) // 2
    samples = samples[start : start + _PROBE]
    low, high = (about * (1 - _NEAR), about * (1 + _NEAR)) if about else RATES
    high = min(high, len(samples) / FEWEST_CYCLES)
    if high <= low or not np.ptp(samples):
        return []
    found = []
    for slope in _SLOPES:
        if 3 * slope > high:
            break
        feature = _feature(samples, slope)
        for period, step in _peaks(feature, max(low, 3 * slope if slope > 1 else 0), high):
            part = feature[: int(_PROBE_CYCLES * period)]
            if line := _tuned(part, Line(period, slope), step):
                clock, clear = line._clock(part)
                merit, kept = _merit(samples[: len(part) + slope], clock)
                line = replace(line, convincing=merit > _CONVINCING and (clear or kept > _KEPT))
                found.append((merit, clock.period, line))
    # At 2.5 samples a cycle, every other cycle explains as much. The shorter period is the clock.
    found.sort(key=lambda it: (not it[2].convincing, -it[0] / it[1] ** 0.2))
    return [
        line
        for rank, (_, period, line) in enumerate(found)
        if all(abs(period / other - 1) > _SAME for _, other, _ in found[:rank])
    ]


def _finite(trace: ArrayLike) -> NDArray[np.float32]:
    """Samples that are not finite count as the mean."""
    samples = np.asarray(trace)
    finite = np.isfinite(samples)
    if not finite.all():
        samples = np.where(finite, samples, samples[finite].mean() if finite.any() else 0)
    return samples.astype(np.float32, copy=False)


def _feature(samples: Floats, slope: int) -> Floats:
    if slope:
        level = ndimage.uniform_filter1d(samples, slope) if slope > 1 else samples
        samples = np.abs(level[slope:] - level[:-slope])
    return np.asarray(samples - samples.mean())


def _peaks(feature: Floats, low: float, high: float) -> Iterator[tuple[float, float]]:
    """The periods that stand highest in the spectrum, each with the spectrum's step."""
    size = min(1 << int(np.log2(len(feature) / 2)), 1 << 13)
    rows = feature[: len(feature) // size * size].reshape(-1, size)
    power = np.square(abs(fft.rfft(rows * np.hanning(size).astype(np.float32)))).mean(axis=0)
    floor = ndimage.median_filter(power[::8], size // 64 + 1, mode="mirror").repeat(8)[: len(power)]
    peaks = signal.find_peaks(power, 2 * floor)[0]
    peaks = peaks[(peaks + 1 >= size / high) & (peaks - 1 <= size / low) & (peaks > 1)]
    chosen: list[int] = []
    for peak in peaks[np.argsort(-power[peaks] / np.sqrt(floor[peaks] + 1e-30))].tolist():
        if all(abs(peak / other - 1) > 2 * _SAME for other in chosen):
            chosen.append(peak)
            yield size / peak, 1 / size
        if len(chosen) == _LINES:
            return


def _baseband(feature: Floats, period: float) -> tuple[int, NDArray[np.complex64]]:
    """The samples in a block, and the line's complex amplitude in each block."""
    size = round(_BLOCK * period)
    rows = feature[: len(feature) // size * size].reshape(-1, size)
    wave = np.exp(-2j * np.pi * np.arange(size) / period)
    wave -= wave.mean()  # So that slow changes of level stay out.
    real, imaginary = (rows @ np.stack([wave.real, wave.imag], 1).astype(np.float32)).T
    turns = np.exp(-2j * np.pi * (np.arange(len(rows)) * (size / period) % 1).astype(np.float32))
    return size, (real + 1j * imaginary) * turns


def _averaged(blocks: NDArray[Any], width: int) -> NDArray[Any]:
    """Under a triangle of twice that many blocks."""
    for origin in (0, -1):
        blocks = ndimage.uniform_filter1d(blocks, width, mode="constant", origin=origin)
    return blocks


def _drift(blocks: NDArray[Any]) -> Floats:
    """The phase that the line's frequency adds up to, where that changes slowly."""
    turns = _averaged(blocks[2:] * blocks[:-2].conj(), _DRIFT)
    return np.asarray(np.pad(np.unwrap(np.angle(turns)) / 2, 1, "edge").cumsum())


def _fit(blocks: NDArray[Any], width: int) -> tuple[float, float, NDArray[Any]]:
    """How well their neighbours predict the blocks, their coherence, and their averages.

    A line whose amplitude is steady counts as wholly coherent, however weak it is.
    """
    smooth = _averaged(blocks, width)
    others, amplitude = smooth - blocks / width, abs(smooth)
    agreement = (blocks * others.conj()).real / (abs(others) + 1e-30)
    coherence = (agreement / (abs(blocks) + 1e-30)).mean()
    steady = amplitude.std() < _STEADY * amplitude.mean()
    return float(agreement.mean()), 1 if steady else float(coherence), smooth


def _tuned(feature: Floats, line: Line, step: float) -> Line | None:
    """The line at its exact period, followed in the way that predicts it best, unless it fades."""
    size, blocks = _baseband(feature, line.period)
    shifts = fft.fftfreq(2 * fft.next_fast_len(len(blocks)))
    shift = shifts[(abs(fft.fft(blocks, len(shifts))) * (abs(shifts) <= step * size)).argmax()]
    blocks = blocks * np.exp(-2j * np.pi * shift * np.arange(len(blocks))).astype(np.complex64)
    period, ways = 1 / (1 / line.period + shift / size), []
    for drifts in (False, True)[: 1 + (len(blocks) > 4 * _DRIFT)]:
        steadied = blocks * np.exp(-1j * _drift(blocks).astype(np.float32)) if drifts else blocks
        for width in _WIDTHS[: 4 if drifts else None]:
            if width * _SPANS <= len(blocks):
                agreement, coherence, _ = _fit(steadied, width)
                if coherence > _COHERENT[0]:
                    ways.append(
                        (
                            agreement * (1 - drifts / 100),
                            Line(period, line.slope, int(width), drifts),
                        )
                    )
    return max(ways, key=lambda way: way[0])[1] if ways else None


def _merit(samples: Floats, clock: Clock) -> tuple[float, float]:
    """A clock's merit, and the share of the variance that the means of its cycles keep.

    The merit grows with what the phase explains of the samples and of their slope, and with how
    well the cycles repeat. A harmonic explains less, and its alias less as a plain wave.
    """
    places = np.arange(len(samples))
    phase = np.interp(places, clock.edges, np.arange(len(clock.edges)))
    parts = (phase * _PHASES).astype(np.intp) % _PHASES
    sizes = np.bincount(parts, minlength=_PHASES).clip(1)
    wave, explained = np.exp(2j * np.pi * np.arange(_PHASES) / _PHASES), 0.0
    for slope, weight in (0, _LEVEL_WEIGHT), (max(int(clock.period / 4), 1), 1):
        values = _feature(samples, slope).take(places, mode="clip")
        sums = np.bincount(parts, values, _PHASES)
        power = (sums**2 / sizes).sum() + 2 * abs(sums @ wave) ** 2 / len(values)
        explained += weight * power / (values @ values + 1e-30)
    means = clock.resampled(samples, 1).ravel()
    return float(explained / (mismatch(means) + 0.05)), float(means.var() / samples.var())
