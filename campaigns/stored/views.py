"""Stores that compute their traces from another store's, batch by batch, as they are read."""

from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.signal.clock import Line
from leaklab.analysis.signal.filters import Filter
from leaklab.campaigns.stored.scan import Window
from leaklab.capture.provenance import Provenance
from leaklab.capture.store import Store
from leaklab.targets.support.errors import LeaklabError
from leaklab.targets.support.progress import Share, quiet


class View(Store):
    """The traces of `parent`. Subclasses change `lengths`, and `_read` a rectangle."""

    def __init__(self, parent: Store) -> None:
        self.parent, self.path, self.tally = parent, parent.path, parent.tally
        self._count, self._fields = len(parent), [*parent.fields]
        self.shortest, self.longest = parent.shortest, parent.longest
        self.provenance, self.attachments = deepcopy(parent.provenance), [*parent.attachments]

    @property
    def metadata(self) -> Provenance:  # type: ignore[override]
        return Provenance.parse(self.provenance)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.parent.dtype

    @cached_property
    def recorded(self) -> Store:
        """The same traces before anything changed their values, which can hide their faults."""
        return recorded(self.parent)

    def trace(self, index: int) -> NDArray[Any]:
        if not 0 <= index < len(self):
            raise LeaklabError(f"{self.path} has {len(self)} traces, so no trace {index}")
        return np.ravel(self._read(index, index + 1, (0, int(self.lengths(index, index + 1)[0]))))

    def lengths(self, start: int = 0, stop: int | None = None) -> NDArray[np.int64]:
        return self.parent.lengths(start, stop)

    def field(self, name: str, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        return self.parent.field(name, start, stop)

    def attachment(self, name: str) -> bytes:
        return self.parent.attachment(name)

    def verify(self) -> None:
        self.parent.verify()

    def read(
        self, start: int = 0, stop: int | None = None, window: Window | None = None
    ) -> NDArray[Any]:
        (start, stop), (first, last) = self._clip(start, stop), window or (0, self.shortest)
        available = self.shortest
        if last > available:
            available = int(self.lengths(start, stop).min(initial=self.longest))
        if not 0 <= first <= last <= available:
            raise LeaklabError(f"samples {first}:{last} lie outside traces of {available} samples")
        if start == stop or first == last:
            return np.empty((stop - start, last - first), self.dtype)
        return self._read(start, stop, (first, last))

    def _read(self, start: int, stop: int, window: Window) -> NDArray[Any]:
        return self.parent.read(start, stop, window)


def recorded(store: Store) -> Store:
    return store.recorded if isinstance(store, View) else store


def rows_of(store: Store, source: Store | None = None) -> NDArray[np.intp]:
    """The number of each trace in a store that it was made from, by default the first."""
    if store is source or not isinstance(store, View):
        return np.arange(len(store))
    rows = rows_of(store.parent, source)
    return rows[store.rows] if isinstance(store, Selected) else rows


def first_of(store: Store, traces: int | None) -> Store:
    """So many traces at most, or all."""
    return Selected(store, np.arange(traces)) if traces and 0 < traces < len(store) else store


class Selected(View):
    """`rows` rise, and there is at least one."""

    def __init__(self, parent: Store, rows: NDArray[np.intp]) -> None:
        super().__init__(parent)
        self.rows, self._count = rows, len(rows)
        if parent.shortest < parent.longest:
            lengths = self.lengths()
            self.shortest, self.longest = int(lengths.min()), int(lengths.max())

    @cached_property
    def recorded(self) -> Store:
        before = recorded(self.parent)
        return self if before is self.parent else Selected(before, self.rows)

    def lengths(self, start: int = 0, stop: int | None = None) -> NDArray[np.int64]:
        return self._gather(self.parent.lengths, start, stop, 1)

    def field(self, name: str, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        size = self.parent.field(name, 0, 1).size
        return self._gather(lambda a, b: self.parent.field(name, a, b), start, stop, size)

    def _read(self, start: int, stop: int, window: Window) -> NDArray[Any]:
        size = self.parent.longest if window[1] <= self.parent.shortest else 1 << 62
        return self._gather(lambda a, b: self.parent.read(a, b, window), start, stop, size)

    def _gather(self, read: Any, start: int, stop: int | None, size: int) -> NDArray[Any]:
        """Rows of `size` values that lie within one batch are read at once, with those between."""
        rows = self.rows[start:stop]
        if not len(rows):
            return np.asarray(read(0, 0))
        runs = np.split(rows, np.flatnonzero(np.diff(rows // self.batch_size(4 * size))) + 1)
        return np.concatenate([read(int(it[0]), int(it[-1]) + 1)[it - it[0]] for it in runs])


class Cropped(View):
    """Every trace has sample `first`. Those that end before `last` keep their own ends."""

    def __init__(self, parent: Store, first: int, last: int) -> None:
        super().__init__(parent)
        self._first, self._last = first, last
        self.shortest, self.longest = (
            min(it, last) - first for it in (self.shortest, self.longest)
        )

    @cached_property
    def recorded(self) -> Store:
        before = recorded(self.parent)
        return self if before is self.parent else before

    def lengths(self, start: int = 0, stop: int | None = None) -> NDArray[np.int64]:
        return np.asarray(self.parent.lengths(start, stop).clip(max=self._last) - self._first)

    def _read(self, start: int, stop: int, window: Window) -> NDArray[Any]:
        return self.parent.read(start, stop, (self._first + window[0], self._first + window[1]))


class _Computed(View):
    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(self.parent.dtype, np.float32)


class Filtered(_Computed):
    def __init__(self, parent: Store, filter: Filter) -> None:
        super().__init__(parent)
        self._filter = filter
        self.shortest, self.longest = filter.length(self.shortest), filter.length(self.longest)

    def lengths(self, start: int = 0, stop: int | None = None) -> NDArray[np.int64]:
        return np.asarray(self._filter.length(self.parent.lengths(start, stop)))

    def _read(self, start: int, stop: int, window: Window) -> NDArray[Any]:
        parent, (first, last) = self.parent, self._filter.needs(*window)
        ends = np.minimum(parent.lengths(start, stop), last).tolist()
        step = self.batch_size(8 * (last - first)) if len(set(ends)) == 1 else 1
        samples = np.empty((stop - start, window[1] - window[0]), self.dtype)
        for at in range(0, len(ends), step):
            given = parent.read(start + at, min(start + at + step, stop), (max(0, first), ends[at]))
            samples[at : at + step] = self._filter.apply(given, *window)
        return samples


class Clocked(_Computed):
    """Each trace at `rate` samples in each cycle of its own clock.

    Making it follows every trace's clock once. Traces of one length are cut to one length again,
    so that drift does not look like a difference in their running time.
    """

    def __init__(self, parent: Store, line: Line, rate: int, progress: Share = quiet) -> None:
        super().__init__(parent)
        self._line, self._rate = line, rate
        firsts = [line.follow(parent.trace(row))[0].edges[0] for row in range(len(self))[:16]]
        turn = np.angle(np.exp(2j * np.pi * np.array(firsts) / line.period).mean()) / (2 * np.pi)
        self._start = (turn % 1 - 1) * line.period
        self._lengths, self.unclear = np.zeros(len(self), np.int64), np.zeros(len(self), np.bool_)
        for row in range(len(self)):
            clock, clear = line.follow(parent.trace(row))
            self._lengths[row] = rate * (len(clock.starting_near(self._start).edges) - 1)
            self.unclear[row] = not clear
            progress((row + 1) / len(self))
        if parent.shortest == parent.longest:
            self._lengths[:] = self._lengths.min()
        self.shortest, self.longest = int(self._lengths.min()), int(self._lengths.max())

    def lengths(self, start: int = 0, stop: int | None = None) -> NDArray[np.int64]:
        return self._lengths[start:stop]

    def _read(self, start: int, stop: int, window: Window) -> NDArray[Any]:
        samples = np.empty((stop - start, window[1] - window[0]), self.dtype)
        for row, trace in enumerate(map(self.parent.trace, range(start, stop))):
            clock = self._line.follow(trace)[0].starting_near(self._start)
            samples[row] = clock.resampled(trace, self._rate).ravel()[slice(*window)]
        return samples


class Multiplied(_Computed):
    """Sample k is the product of the parent's two samples `pairs[k]`, each less its mean."""

    def __init__(self, parent: Store, pairs: NDArray[np.intp]) -> None:
        super().__init__(parent)
        self._span = int(pairs.min()), int(pairs.max()) + 1
        self._pairs = pairs - self._span[0]
        self.shortest = self.longest = len(pairs)

    def lengths(self, start: int = 0, stop: int | None = None) -> NDArray[np.int64]:
        return np.full(len(range(len(self))[start:stop]), self.shortest)

    @cached_property
    def _mean(self) -> NDArray[np.float64]:
        sums = (it.samples.sum(axis=0, dtype=np.float64) for it in self.parent.batches(self._span))
        return np.asarray(sum(sums) / len(self))

    def _read(self, start: int, stop: int, window: Window) -> NDArray[Any]:
        left, right = self._pairs[slice(*window)].T
        step, parts = self.batch_size(self._span[1] - self._span[0]), []
        for at in range(start, stop, step):
            with np.errstate(all="ignore"):
                given = self.parent.read(at, min(at + step, stop), self._span)
                centred = (given - self._mean).astype(self.dtype)
                parts.append(centred.take(left, axis=1) * centred.take(right, axis=1))
        return np.concatenate(parts)
