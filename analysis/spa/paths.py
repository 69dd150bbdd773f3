"""Follow a trace through the code that it repeats, with no model of the code or of the leakage."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, ndimage

from leaklab.analysis.signal.matching import mismatch
from leaklab.analysis.statistics.markov import Markov

Samples = NDArray[np.float32]

_LEVEL = 256  # Cycles over which the level is taken off, and with it drift and hum.
_NO_REPEATS = 0.42  # White noise has a mismatch of 0.52.
_PATH_WORK = 42_000_000, 10  # To search a path for steps: once, and for each cycle.
_NOISE = 0.02, 0.6  # The least and the most that a model allows for.


class _Way(NamedTuple):
    """How a model is learnt. No one way suits all code, and each makes other mistakes."""

    whitening: int  # Earlier cycles from which each is predicted. That undoes a narrow bandwidth.
    noise: float  # A multiple of `mismatch`, which the best matches make too small.
    novelty: float  # As for `Markov`. With more, like pieces of code are confused less often.


_WAYS = (
    _Way(0, 3.5, 36),
    _Way(2, 3.5, 24),
    _Way(0, 2.2, 16),
    _Way(1, 4, 60),
    _Way(4, 2.2, 40),
    _Way(0, 6, 26),
    _Way(1, 1.5, 28),
    _Way(2, 6, 44),
)


class Path(NamedTuple):
    """The state of each cycle of `trace`, as `Markov` gives it."""

    trace: Samples
    states: NDArray[np.int32]


class Follower:
    """Gives paths until it has spent its `work`, which bounds the time that a failure takes."""

    def __init__(self, work: int = 400_000_000) -> None:
        self.work, self._most = work, work // 2

    def paths(self, cycles: Samples) -> Iterator[Path]:
        """One path for each way of learning. The first pass learns, and the second reads."""
        for way in _WAYS:
            if (allowed := min(self.work, self._most)) <= 0:
                return
            trace = standardised(cycles, way.whitening)
            if (least := mismatch(trace)) > _NO_REPEATS:
                continue
            model = Markov(np.clip(way.noise * least, *_NOISE), way.novelty, allowed)
            states = model.decode(trace)
            states = model.decode(trace) if states[-1] else states
            self.work -= allowed - model.work + _PATH_WORK[0] + _PATH_WORK[1] * len(cycles)
            if not states[-1]:
                return
            yield Path(trace, states)


def standardised(cycles: Samples, whitening: int = 0) -> Samples:
    """Without slow drift, with unit variance, and less what so many earlier cycles predict."""
    level = cycles - ndimage.uniform_filter1d(cycles, _LEVEL)
    if whitening and level.any():
        lags = np.array([level[k:] @ level[: len(level) - k] for k in range(whitening + 1)], float)
        taps = np.append(1, -linalg.solve_toeplitz(lags[:-1], lags[1:]))
        level = np.convolve(level, taps.astype(np.float32))[: len(level)]
    return np.asarray(level / (level.std() or 1), np.float32)
