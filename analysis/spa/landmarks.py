"""Find the routines that a trace repeats, with no model of the code or of the leakage."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, signal

Samples = NDArray[np.float32]
Times = NDArray[np.int64]

_CYCLES_PER_WORD = (5, 7, 10, 14, 20)  # Lengths to try, for a loop over the operand's words.
_SHORTEST = 24
_FEWEST = 6


class _Style(NamedTuple):
    """How a landmark is grown. No one way suits all code, so the seeds take turns."""

    likeness: float  # A match correlates at about this share of what the best ones reach.
    spacing: float  # Matches are this share of the landmark's length apart.
    tolerance: float  # Matches agree where they vary by less than this share of the signal.


_STYLES = (
    _Style(0.83, 0.8, 0.3),
    _Style(0.72, 0.8, 0.13),
    _Style(0.83, 0.55, 0.13),
    _Style(0.72, 0.8, 0.3),
    _Style(0.78, 0.55, 0.2),
    _Style(0.88, 0.8, 0.2),
)


@dataclass(frozen=True)
class Landmark:
    """A stretch of code, by its length and the cycles at which it starts."""

    length: int
    starts: Times


def windows(trace: Samples, starts: Times, length: int) -> Samples:
    """The samples from each start on, one row each. Beyond its ends the trace repeats them."""
    if len(starts) and starts.min() >= 0 and starts.max() + length <= len(trace):
        return np.asarray(sliding_window_view(trace, length)[starts])
    return trace.take(starts[:, None] + np.arange(length), mode="clip")


class _Matcher:
    """Correlates templates with one trace."""

    def __init__(self, trace: Samples) -> None:
        self.trace = trace
        self._size = fft.next_fast_len(len(trace), real=True)
        self._spectrum = fft.rfft(trace, self._size)
        self._energy = np.concatenate([[0], np.cumsum(np.square(trace), dtype=np.float64)])

    def find(self, template: Samples, style: _Style) -> Times:
        """Where the template starts: the correlation's peaks, if they are nearly the highest."""
        length = len(template)
        kernel = np.conj(fft.rfft(template - template.mean(), self._size))
        energy = (self._energy[length:] - self._energy[:-length]).astype(np.float32)
        score = fft.irfft(self._spectrum * kernel, self._size)[: len(energy)]
        score /= np.sqrt(energy + 1e-3)
        peaks, _ = signal.find_peaks(score, height=score.max() / 2, distance=style.spacing * length)
        if len(peaks) < _FEWEST:
            return np.empty(0, np.int64)
        likeness = score[peaks] / np.sort(score[peaks])[-_FEWEST]
        return np.asarray(peaks[likeness > _valley(likeness, style.likeness)], np.int64)


def _valley(likeness: Samples, about: float) -> float:
    """A threshold near `about` that few matches are close to."""
    options = about + np.linspace(-0.08, 0.08, 17)
    crowd = np.exp(-np.square((likeness - options[:, None]) / 0.03)).sum(axis=1)
    return float(options[np.argmin(crowd + 3 * abs(options - about))])


class Finder:
    """Grows landmarks from random windows of a standardised trace."""

    def __init__(self, trace: Samples, words: int, rng: np.random.Generator) -> None:
        self._whole, self._words, self._rng = _Matcher(trace), words, rng
        self._ways = zip(cycle(_CYCLES_PER_WORD), cycle(_STYLES))

    def grow(self, seeds: int) -> Iterator[Landmark]:
        """The distinct landmarks from so many more seeds, all in one excerpt for speed."""
        excerpt = _Matcher(self._window(self._whole.trace, 4096 * self._words))
        seen: set[bytes] = set()
        for cycles, style in islice(self._ways, seeds):
            seed = self._window(excerpt.trace, max(_SHORTEST, cycles * self._words))
            template = _grow(excerpt, seed, style)
            if template is None:
                continue
            rhythm = np.diff(excerpt.find(template, style))[1:-1].tobytes()
            if rhythm not in seen and len(starts := self._whole.find(template, style)):
                yield Landmark(len(template), starts)
            seen.add(rhythm)

    def pieces(self, start: int, stop: int, count: int) -> Iterator[Landmark]:
        """Landmarks from random parts of a stretch that repeats, none of them grown."""
        trace, period = self._whole.trace, stop - start
        for _, style in islice(self._ways, count):
            length = max(_SHORTEST, int(period * self._rng.uniform(0.35, 0.95)))
            starts = np.array([start + self._rng.integers(period) - length // 2])
            for _ in range(2):
                if len(starts):
                    starts = self._whole.find(windows(trace, starts, length).mean(axis=0), style)
            if len(starts):
                yield Landmark(length, starts)

    def _window(self, trace: Samples, length: int) -> Samples:
        start = self._rng.integers(max(len(trace) - length, 0) + 1)
        return trace[start : start + length]


def _grow(matcher: _Matcher, template: Samples, style: _Style) -> Samples | None:
    """Average a window over its matches, and fit its ends to the span on which they agree."""
    for _ in range(3):
        starts, margin = matcher.find(template, style), len(template) // 2
        if len(starts) < _FEWEST:
            return None
        rows = windows(matcher.trace, starts - margin, len(template) + 2 * margin)
        variance = rows.var(axis=0, ddof=1)
        noise = np.quantile(variance, 0.25)
        span = _best_span(noise + style.tolerance * (1 - noise) - variance)
        template = rows[:, span].mean(axis=0)
        if len(template) < _SHORTEST:
            return None
    return template


def _best_span(gain: Samples) -> slice:
    """The stretch with the largest sum."""
    total = np.concatenate([[0], np.cumsum(gain)])
    stop = int(np.argmax(total - np.minimum.accumulate(total)))
    return slice(int(np.argmin(total[: stop + 1])), stop)
