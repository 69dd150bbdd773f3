"""Correlation power analysis: r for every guess, and when the best one means something."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from leaklab.analysis.statistics import native
from leaklab.analysis.statistics.accumulator import Arrays, pack, unpack
from leaklab.analysis.statistics.moments import Moments
from leaklab.analysis.statistics.welch import FALSE_ALARM_RATE

_KERNEL_TYPES = (np.dtype(np.int16), np.dtype(np.float32), np.dtype(np.float64))
_BLOCK, _TILE = 8192, 32  # The traces and samples that the kernel keeps in the cache.
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
_LARGEST_R = 0.9999  # Beyond it, rounding would decide between guesses.
_LEAD = 2  # Standard errors by which the best guess must beat the next.
_FIT = 0.8  # The share of a perfect leak's contrast that will do, where guesses are alike.


class ByteSums:
    """The sum of the traces for each value of each of some known bytes.

    A model that depends on one byte then costs an addition for each sample and byte, however
    many guesses it has.
    """

    def __init__(self, samples: int, parts: int = 16) -> None:
        self._traces = Moments(samples, 1)
        self._counts = np.zeros((parts, 256), np.int64)
        self._origin = np.zeros(samples)  # Taken off each trace, so that an offset costs no digits.
        self._sums = np.zeros((parts, 256, samples))

    @property
    def count(self) -> int:
        return self._traces.count

    def update(self, traces: ArrayLike, values: ArrayLike) -> None:
        """Add (traces, samples) with bytes of shape (traces, parts)."""
        x, known, parts = np.asarray(traces), np.asarray(values), len(self._counts)
        if known.shape != (len(x), parts) or known.dtype != np.uint8:
            raise ValueError(f"expected {parts} bytes for each trace, not {known.shape}")
        self._traces.update(x)
        if not len(x):
            return
        if self.count == len(x):
            self._origin = x[0].astype(np.float64)
        dtype = next((it for it in _KERNEL_TYPES if np.can_cast(x.dtype, it)), np.float64)
        for start in range(0, len(x) if parts else 0, _BLOCK):
            rows = slice(start, start + _BLOCK)
            self._add(np.require(x[rows], dtype, ["C", "A"]), known[rows])

    def _add(self, traces: NDArray[Any], values: NDArray[np.uint8]) -> None:
        counts = np.array([np.bincount(column, minlength=256) for column in values.T])
        members = np.argsort(values.T, axis=1, kind="stable").astype(np.uint16, order="C")
        ends, scratch = counts.cumsum(dtype=np.uint32), np.zeros((len(traces) + 1, _TILE), "f4")
        aligned = scratch.ctypes.data + -scratch.ctypes.data % 64
        state = self._sums.ctypes.data, len(ends), len(self._origin), self._origin.ctypes.data
        batch = traces.ctypes.data, len(traces), _KERNEL_TYPES.index(traces.dtype)
        native.call("sum_cells", *state, *batch, members.ctypes.data, ends.ctypes.data, aligned)
        self._counts += counts

    def merge(self, other: Self) -> None:
        if not self.count:
            self._origin = other._origin
        self._sums += other._sums + other._counts[..., None] * (other._origin - self._origin)
        self._counts += other._counts
        self._traces.merge(other._traces)

    def to_arrays(self) -> Arrays:
        state = {"counts": self._counts, "origin": self._origin, "sums": self._sums}
        return pack([self._traces]) | state

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        new = cls(0)
        (new._traces,) = unpack(Moments, arrays)
        new._counts = arrays["counts"].copy()
        new._origin, new._sums = (
            np.array(arrays[it], "f8", order="C") for it in ("origin", "sums")
        )
        if new._sums.shape != (len(new._counts), 256, new._traces.samples) or (
            new._origin.shape != new._sums.shape[2:]
        ):
            raise ValueError("these arrays are no sums of traces by byte value")
        return new

    def r(self, part: int, table: NDArray[Any]) -> NDArray[np.float32]:
        """Pearson's r as (guesses, samples), where `table[value, guess]` is the prediction.

        It is 0 where either side is constant, or a sample is not finite.
        """
        centred = self._centred(part, table)
        spread = np.sqrt(self._counts[part] @ centred**2)
        return self._project(part, centred / np.where(spread > 1e-9, spread, np.inf))

    def explained(self, part: int) -> NDArray[np.float32]:
        """The share of each sample's variance that is linear in the bits of the byte itself."""
        bits = self._centred(part, _BITS)
        sizes, axes = np.linalg.eigh(bits.T * self._counts[part] @ bits)
        basis = bits @ axes[:, sizes > 1e-6] / np.sqrt(sizes[sizes > 1e-6])
        return np.asarray((self._project(part, basis) ** 2).sum(axis=0))

    def _centred(self, part: int, table: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(table - self._counts[part] @ table.astype(np.float64) / self.count)

    def _project(self, part: int, units: NDArray[np.float64]) -> NDArray[np.float32]:
        seen: Any = slice(None) if self._counts[part].all() else self._counts[part] > 0
        with np.errstate(all="ignore"):
            scale = (self.count * self._traces.central(2)) ** -0.5
            sums = self._sums[part, seen].astype(np.float32)
            sums *= scale.astype(np.float32)
        sums[:, ~(np.isfinite(scale) & np.isfinite(sums.sum(axis=0)))] = 0
        return np.asarray(units[seen].T.astype(np.float32) @ sums)


@dataclass
class Peaks:
    """For each guess of one part of a key: its r of largest magnitude, and where that is."""

    traces: int
    r: NDArray[np.float64]
    sample: NDArray[np.int64]
    spread: NDArray[np.float64]  # The root mean square of the other guesses' r at that sample.
    ghosts: int  # The number of samples that were left out.

    @classmethod
    def of(
        cls, r: NDArray[Any], traces: int, first: int = 0, explained: NDArray[Any] | None = None
    ) -> Self:
        """`r` is (guesses, samples), and `explained` is as in `ByteSums`.

        Where the known byte leaks by itself, every guess correlates a little, and the largest of
        these ghost peaks can beat the key. Such samples are left out unless a guess stands out.
        """
        size, squares = np.abs(r), np.einsum("ij,ij->j", r, r).astype(np.float64)

        def spread(peak: NDArray[Any], at: NDArray[Any]) -> NDArray[np.float64]:
            return np.asarray(np.sqrt(np.maximum(squares[at] - peak**2, 0) / (len(r) - 1)))

        ghosts = np.zeros(0, np.int64)
        if explained is not None:
            at = np.flatnonzero(traces * explained > special.chdtri(8, FALSE_ALARM_RATE))
            top = size[:, at].max(axis=0)
            ghosts = at[(explained[at] > top**2) & ~_stands_out(top, spread(top, at), len(r))]
            size[:, ghosts] = 0
        guesses, at = np.arange(len(r)), size.argmax(axis=1)
        best = np.copysign(np.minimum(size[guesses, at], 1), r[guesses, at], dtype=np.float64)
        return cls(traces, best, first + at, spread(best, at), len(ghosts))

    def extend(self, other: Self) -> None:
        """Take in other samples of the same traces."""
        better = np.abs(other.r) > np.abs(self.r)
        self.r[better], self.sample[better] = other.r[better], other.sample[better]
        self.spread[better] = other.spread[better]
        self.ghosts += other.ghosts

    @property
    def best(self) -> int:
        return int(np.abs(self.r).argmax())

    @property
    def runner_up(self) -> float:
        return float(np.sort(np.abs(self.r))[-2])

    @property
    def scores(self) -> NDArray[np.float64]:
        """Log-likelihoods, for a leak that is linear in the prediction, with normal noise."""
        return np.asarray(-self.traces / 2 * np.log1p(-((_LARGEST_R * self.r) ** 2)))

    def doubt(self, threshold: float, likeness: NDArray[Any] | None = None) -> str | None:
        """Why the best guess is not significant, if it is not.

        Some models predict much the same under all guesses. `likeness` is then the `spread` that
        each guess would have if the traces were its very predictions.
        """
        top, spread = np.abs(self.r[self.best]), self.spread[self.best]
        if top <= threshold:
            return "within noise"
        first, second = np.arctanh(np.minimum([top, self.runner_up], _LARGEST_R))
        if (first - second) * np.sqrt(self.traces - 3) < _LEAD:
            return "too close to the next guess"
        fits = likeness is not None and top * likeness[self.best] > _FIT * spread
        return None if fits or _stands_out(top, spread, len(self.r)) else "may be a ghost peak"


def likeness(predictions: NDArray[Any]) -> NDArray[np.float64]:
    """For `Peaks.doubt`, from predictions of shape (traces, guesses)."""
    centred = predictions - predictions.mean(axis=0)
    norms = np.linalg.norm(centred, axis=0)
    units = centred / np.where(norms > 0, norms, np.inf)
    squares = ((units @ units.T @ units) * units).sum(axis=0)
    return np.asarray(np.sqrt(np.maximum(squares - 1, 0) / (len(squares) - 1)))


def _stands_out(top: Any, spread: Any, guesses: int) -> Any:
    """Whether `top` is too large to be one more of the other guesses' correlations.

    Those are taken for chance correlations, over as many observations as give them that spread.
    """
    freedom = np.maximum(1 / np.maximum(spread, 1e-6) ** 2 - 1, 1e-3)
    chance = special.betainc(freedom / 2, 0.5, 1 - np.minimum(top, _LARGEST_R, dtype=float) ** 2)
    return chance * guesses < FALSE_ALARM_RATE
