"""The sliding correlation of a pattern with traces."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

_FLAT = 1e-4  # Of a trace's variance. A stretch with less matches nothing.
_EXCERPT, _PROBES, _PROBE = 1 << 14, 11, 48  # Samples in which so many probes so long are sought.
_RANK = 4  # The match that a probe is judged by. The best is the probe itself.


class Matcher:
    """Correlates patterns with one trace, or with each row of an array. Single precision stays."""

    def __init__(self, traces: Floats, least: float = 0) -> None:
        """A stretch counts as having a variance of `least` or more."""
        from scipy import fft  # Slow to import.

        self._centred = traces - traces.mean(axis=-1, keepdims=True)
        self._size = fft.next_fast_len(traces.shape[-1], real=True)
        self._spectrum = fft.rfft(self._centred, self._size)
        self._least = least
        self._norms: dict[int, Floats] = {}

    def correlation(self, pattern: Floats) -> Floats:
        """Pearson's r with the stretch that starts at each sample, as far as the pattern fits."""
        from scipy import fft

        norms, shape = self._norm(len(pattern)), pattern - pattern.mean()
        shape = (shape / (np.linalg.norm(shape) or 1)).astype(self._centred.dtype)
        products = fft.irfft(self._spectrum * fft.rfft(shape, self._size).conj(), self._size)
        return np.asarray(products[..., : norms.shape[-1]] / norms)

    def _norm(self, width: int) -> Floats:
        if width not in self._norms:
            padded = np.insert(self._centred, 0, 0, axis=-1).astype(np.float64)
            sums, squares = padded.cumsum(axis=-1), np.square(padded).cumsum(axis=-1)
            floor = width * (self._least or _FLAT * squares[..., -1:] / padded.shape[-1]) + 1e-30
            sums, squares = (it[..., width:] - it[..., :-width] for it in (sums, squares))
            spread = np.maximum(squares - sums**2 / width, floor)
            self._norms = {width: np.sqrt(spread).astype(self._centred.dtype)}
        return self._norms[width]


def mismatch(trace: Floats) -> float:
    """How unlike its closest repeats a short stretch usually is, as 1 less their correlation."""
    start = max(len(trace) - _EXCERPT, 0) // 3
    excerpt = trace[start : start + _EXCERPT]
    matcher, starts = Matcher(excerpt), np.linspace(0, len(excerpt) - _PROBE, _PROBES, dtype=int)
    matches = np.array([matcher.correlation(excerpt[at : at + _PROBE]) for at in starts])
    return 1 - float(np.median(np.partition(matches, -_RANK)[:, -_RANK]))
