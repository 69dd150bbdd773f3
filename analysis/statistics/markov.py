"""A hidden Markov model that is learnt from the trace that it decodes. Its kernel is markov.c."""

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.statistics import native

_STATES, _EDGES, _TOKENS = 1 << 14, 8, 1 << 18  # As in markov.c.
_RARE = 3  # A state with fewer visits in one pass is forgotten.


class Markov:
    """One state for each sample of each stretch that repeats, in traces of unit variance.

    `noise` is the variance between repeats. A stretch gets states of its own if that explains it
    better by `novelty`, in nats.
    """

    def __init__(self, noise: float, novelty: float, work: int) -> None:
        """`work` limits the steps of the search in all passes. A clean sample takes about ten."""
        self._costs = np.array([noise, 0.4 * novelty, 0.6 * novelty], np.float32)
        self._count = np.array([1, work], np.int64)
        self._facts = np.zeros((3, _STATES), np.float32)  # Visits, mean, squared deviations.
        self._traffic = np.zeros((_STATES, _EDGES), np.float32)
        self._targets = np.zeros((_STATES, _EDGES), np.int32)

    @property
    def work(self) -> int:
        """What is left of it."""
        return int(self._count[1])

    def decode(self, trace: NDArray[np.float32]) -> NDArray[np.int32]:
        """Each sample's state. It is 0 from where the model ran out of room or of work.

        The model learns from this pass, and forgets what it did not need in it.
        """
        trace, path = np.ascontiguousarray(trace, np.float32), np.zeros(len(trace), np.int32)
        traffic, targets = self._traffic.copy(), self._targets.copy()
        arrays = (
            *(path, self._count, self._facts, self._traffic, self._targets, self._costs),
            np.zeros((4 + _EDGES, _STATES), np.float32),
            np.zeros(_STATES, np.int32),
            np.empty((_TOKENS, 3), np.int32),
        )
        native.call(
            "decode_markov", trace.ctypes.data, len(trace), *(a.ctypes.data for a in arrays)
        )
        self._traffic -= np.where(targets == self._targets, traffic, 0)
        self._keep(trace, path)
        return path

    def _keep(self, trace: NDArray[np.float32], path: NDArray[np.int32]) -> None:
        """Keep the common states, as this pass shows them, and the edges between those."""
        index, values = path.astype(np.intp), trace.astype(np.float64)
        visits, sums, squares = (np.bincount(index, it) for it in (None, values, values * values))
        kept = np.flatnonzero(visits[1:] >= _RARE) + 1
        rows, numbers = slice(1, len(kept) + 1), np.zeros(_STATES, np.int32)
        numbers[kept] = np.arange(1, len(kept) + 1)
        targets = numbers[self._targets[kept]]
        traffic = np.where((targets > 0) & (self._traffic[kept] > 1), self._traffic[kept], 0)
        order = np.argsort(-traffic, axis=1, kind="stable")
        self._facts[:], self._traffic[:], self._count[0] = 0, 0, rows.stop
        means = sums[kept] / visits[kept]
        self._facts[:, rows] = visits[kept], means, (squares[kept] - means * sums[kept]).clip(0)
        self._traffic[rows] = np.take_along_axis(traffic, order, 1)
        self._targets[rows] = np.take_along_axis(targets, order, 1)
