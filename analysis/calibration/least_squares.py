"""Regression of samples on features that act over several cycles, and over the phases of each."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.linalg import convolution_matrix

from leaklab.analysis.calibration.tracking import Floats, Indices

_ROWS = 4096


@dataclass(frozen=True)
class Equations:
    """The normal equations. A response has one value for each phase of each of the `lags`."""

    gram: Floats
    """(feature, lag, feature, lag)."""
    cross: Floats
    """(feature, lag, phase)."""
    lags: range
    variance: float
    """Of the samples."""
    freedom: int
    """The cycles, less one for each context."""

    @classmethod
    def of(
        cls, features: Floats, samples: Floats, contexts: Indices, weights: Floats, lags: range
    ) -> Self:
        """From (feature, cycle) and (cycle, phase). Each context has a constant of its own.

        A cycle of weight zero has no samples, but its features act on the others.
        """
        size, margin = len(features) * len(lags), max(map(abs, lags))
        padded = np.pad(features.astype(np.float32), ((0, 0), (margin, margin)))
        repeated = np.bincount(contexts.clip(0), weights > 0) > 1  # A constant explains one cycle.
        used, numbers = (weights > 0) & repeated[contexts], np.cumsum(repeated)[contexts] - 1
        totals, roots = np.bincount(numbers[used], weights[used]), np.sqrt(weights, dtype="f4")
        products = np.zeros((size + samples.shape[1],) * 2)
        sums = np.zeros((len(totals), len(products)), np.float32)
        windows = sliding_window_view(padded, features.shape[1], axis=1)
        lagged = windows[:, margin - lags[-1] : margin - lags[0] + 1][:, ::-1].transpose(2, 0, 1)
        for first in range(0, len(used), _ROWS):
            if len(rows := first + np.flatnonzero(used[first : first + _ROWS])):
                design = np.hstack([lagged[rows].reshape(-1, size), samples[rows]], dtype="f4")
                design *= roots[rows, None]
                products += design.T @ design
                present, own = np.unique(numbers[rows], return_inverse=True)
                members = sparse.csc_array((roots[rows], own, np.arange(len(rows) + 1)))
                sums[present] += members @ design
        sums /= np.sqrt(totals)[:, None]
        products -= sums.T @ sums
        shape, freedom = (len(features), len(lags)), int(used.sum()) - len(totals)
        gram, cross = products[:size, :size], products[:size, size:]
        variance = float(products.diagonal()[size:].mean() / max(freedom, 1))
        return cls(gram.reshape(shape * 2), cross.reshape(*shape, -1), lags, variance, freedom)

    @property
    def phases(self) -> int:
        return int(self.cross.shape[2])

    def for_taps(self, filter: Floats, lags: range) -> tuple[Floats, Floats]:
        """Those for each feature's own taps over `lags`, which then go through `filter`."""
        spread = self._convolution(filter, lags.start, len(lags) * self.phases)
        half = np.tensordot(self.gram, spread, (3, 0))
        gram = np.tensordot(spread, half, ((0, 1), (1, 3))).swapaxes(0, 1)
        cross = np.einsum("lpj,flp->fj", spread, self.cross).ravel()
        return gram.reshape(len(cross), -1), cross

    def best_filter(self, taps: Floats, lags: range, length: int) -> Floats:
        """Given the (feature, tap) over `lags`."""
        spread = np.array([self._convolution(row, lags.start, length) for row in taps])
        gram = np.tensordot(spread, np.tensordot(self.gram, spread), ((0, 1, 2), (0, 1, 2)))
        cross = np.einsum("flpj,flp->j", spread, self.cross)
        return np.asarray(np.linalg.lstsq(gram, cross, rcond=None)[0])

    def _convolution(self, kernel: Floats, first: int, length: int) -> Floats:
        """(lag, phase, tap): the response to each of so many taps, from the cycle `first` on."""
        size, before = len(self.lags) * self.phases, (first - self.lags.start) * self.phases
        matrix = np.pad(convolution_matrix(kernel, length), ((before, size), (0, 0)))
        return np.asarray(matrix[:size].reshape(len(self.lags), self.phases, length))


def stepwise(gram: Floats, cross: Floats, least: float) -> Floats:
    """Positive weights, of which each lowers the squared error by `least`. The others are zero."""
    chosen: list[int] = []
    for _ in range(len(cross)):
        inverse = np.linalg.inv(gram[np.ix_(chosen, chosen)])
        weights = inverse @ cross[chosen]
        losses = weights * np.abs(weights) / inverse.diagonal()
        found = np.zeros(len(cross))
        found[chosen] = weights.clip(0)
        if chosen and losses.min() < 0.9 * least:
            del chosen[int(losses.argmin())]
            continue
        known = gram[:, chosen]
        room = gram.diagonal() - (known @ inverse * known).sum(axis=1)
        room[chosen] = np.inf
        gains = (cross - known @ weights).clip(0) ** 2 / room
        if gains.max() <= least:
            break
        chosen.append(int(gains.argmax()))
    return found


def respond(features: Floats, taps: Floats, lags: range, filter: Floats) -> Floats:
    """(cycle, phase), from (feature, cycle) and their (feature, tap) over `lags`."""
    cycles, margin = features.shape[1], max(map(abs, lags))
    mixed = (features.T @ taps.astype(np.float32)).reshape(cycles, len(lags), -1)
    levels = np.zeros((cycles + 2 * margin, mixed.shape[2]))
    for at, lag in enumerate(lags):
        levels[margin + lag :][:cycles] += mixed[:, at]
    filtered = np.convolve(levels.ravel(), filter)[: levels.size].reshape(levels.shape)
    return filtered[margin:][:cycles]
