"""Reads from an excerpt of traces what no file says: rails, stuck samples, noise and jitter."""

from collections.abc import Iterable
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.signal.align import find_shifts
from leaklab.analysis.signal.cleaning import MAD_TO_DEVIATION, RUN, pieces
from leaklab.analysis.statistics.wording import named

_PILED = 0.15  # The share of a sample's values, on one extreme, that makes it a likely rail.
_STUCK, _MANY_LEVELS = 0.4, 24  # Noise over so many levels never has that share on one of them.
_FEW_LEVELS = 9  # Such as the weights of a byte, which end somewhere without being clipped.
_TOP_CODES = {2.0**bits - 1 for bits in range(7, 33)}
_BOTTOM_CODES = {-(2.0**bits) for bits in range(7, 33)} | {-code for code in _TOP_CODES}
_HEAVIEST = 32  # The Hamming weight of a word.
_FAR = 6  # Standard deviations, which normal noise reaches once in 500 million values.
_JITTER_SAMPLES = 64  # Shorter traces match each other somewhere by chance.


class Levels:
    """Which values each sample takes, in some hundred distinct traces that come in windows."""

    def __init__(self, windows: Iterable[NDArray[Any]]) -> None:
        parts = (_describe(piece) for window in windows for piece in pieces(window))
        columns = np.concatenate(list(parts), axis=1)
        self._low, self._at_low, self._high, self._at_high = columns[:4]
        self._levels, self._at_mode, self._coincidence, self._whole = columns[4:]
        self._constant = self._levels == 1

    @cached_property
    def noise_free(self) -> bool:
        """Whether they are discrete, and constant at several levels, as a simulation's are."""
        inner = self._low[self._constant & self._inner]
        return bool(len(np.unique(inner)) >= 3 and self._at_mode.min() > 0.02) or self._weights

    def rails(self) -> tuple[float, float]:
        """The extremes on which values pile up, and infinities for those on which none do."""
        bottom, top = float(self._low.min()), float(self._high.max())
        codes = _BOTTOM_CODES if self.noise_free else _BOTTOM_CODES | {0.0}
        at_bottom = self._is_rail(self._low == bottom, self._at_low, bottom in codes)
        at_top = self._is_rail(self._high == top, self._at_high, top in _TOP_CODES)
        return bottom if at_bottom and not self._weights else -inf, top if at_top else inf

    def stuck(self) -> NDArray[np.bool_]:
        """The samples that hold one value in many traces, and are noisy in the others."""
        found = (self._at_mode >= _STUCK) & (self._levels >= _MANY_LEVELS)
        return np.asarray(found & (not self.noise_free))

    def coincidence(self, samples: slice) -> float:
        """The chance that two traces agree in those samples, if these are independent."""
        return 1.0 if self.noise_free else float(self._coincidence[samples].prod())

    @property
    def _inner(self) -> NDArray[np.bool_]:
        return np.asarray((self._low > self._low.min()) & (self._high < self._high.max()))

    @property
    def _weights(self) -> bool:
        return bool(self._whole.all() and self._low.min() == 0 and self._high.max() <= _HEAVIEST)

    def _is_rail(self, on_it: NDArray[np.bool_], shares: NDArray[Any], is_code: bool) -> bool:
        """Of an extreme, given the samples that reach it and how often each reaches its own."""
        if shares[on_it].max() < _PILED:
            return False
        if is_code or self.noise_free:
            return is_code
        others = self._at_mode[~on_it & ~self._constant]
        if not len(others):
            return bool(self._levels[on_it].max() > _FEW_LEVELS)
        # With little noise, any sample keeps to one level. Then only total silence stands out.
        silent = self._constant[on_it].any() and not self._constant[~on_it].any()
        return bool(silent or shares[on_it].max() > 2 * np.median(others))


def _describe(traces: NDArray[Any]) -> NDArray[np.float64]:
    """Rows in the order in which `Levels` names them, with a column for each sample."""
    values = np.sort(np.nan_to_num(traces.T.astype(np.float64, order="C")), axis=1)
    count, places = len(traces), np.arange(len(traces), dtype=np.int32)
    new = np.ones(values.shape, np.bool_)
    new[:, 1:] = values[:, 1:] != values[:, :-1]
    equal_before = places - np.maximum.accumulate(new * places, axis=1)
    low, high = values[:, :1], values[:, -1:]
    return np.array(
        [
            *(low[:, 0], (values == low).mean(axis=1), high[:, 0], (values == high).mean(axis=1)),
            new.sum(axis=1),
            (equal_before.max(axis=1) + 1) / count,
            (2 * equal_before.sum(axis=1) + 1) / (count * (count - 1) + 1),
            (values == np.rint(values)).all(axis=1),
        ]
    )


def bounded(samples: NDArray[Any]) -> NDArray[np.float64]:
    """With 0 for NaN, and small enough to be squared."""
    return np.asarray(np.nan_to_num(samples.astype(np.float64)).clip(-1e30, 1e30))


def strays(values: NDArray[Any], numbers: NDArray[np.intp]) -> str:
    """Says what swells the variance of one sample, given its value in each of these traces."""
    column = bounded(values)
    steps = np.abs(np.diff(column))
    noise = MAD_TO_DEVIATION * np.median(steps) / 2**0.5 or steps.min(where=steps > 0, initial=inf)
    runs = column[: len(column) // RUN * RUN].reshape(-1, RUN)
    levels = np.median(runs, axis=1)
    if levels.std() > noise / 2 and (steps > _FAR * noise).mean() < 0.1:
        first, last = sorted(
            numbers[RUN * it + RUN // 2] for it in (levels.argmin(), levels.argmax())
        )
        return (
            f"the level drifts or steps by {np.ptp(levels) / noise:.1f} times the noise, "
            f"from trace {first} to trace {last}"
        )
    far = np.zeros(numbers[-1] + 1, np.bool_)
    far[numbers] = np.abs(column - np.median(column)) > _FAR * noise
    if far.any():
        return f"there are outliers in {named('trace', far)}"
    return "the traces differ in offset, gain or noise"


def jitter(traces: NDArray[Any]) -> float:
    """How many times smaller the noise of the median trace would be after a static alignment."""
    rows, reach = bounded(traces), traces.shape[1] // 8
    pattern = rows[len(rows) // 2, reach:-reach]
    if traces.shape[1] < _JITTER_SAMPLES or not np.ptp(pattern):
        return 1.0
    starts = reach + find_shifts(rows, pattern, reach).shift
    aligned = np.take_along_axis(rows, starts[:, None] + np.arange(len(pattern)), axis=1)
    before, after = (
        float(np.median((it - np.median(it, axis=0)).std(axis=1)))
        for it in (rows[:, reach:-reach], aligned)
    )
    return before / after if after else inf if before else 1.0
