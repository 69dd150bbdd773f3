"""Finds what is wrong with a store's traces, and so could hide a leak from a t-test."""

from collections.abc import Iterator
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.signal.cleaning import BLOCK
from leaklab.analysis.signal.faults import Levels, jitter, strays
from leaklab.analysis.signal.step import out_of_step
from leaklab.analysis.statistics.control import Cleaned, Instrument
from leaklab.analysis.statistics.tvla import MAX_BLUNTING, MIN_TRACES
from leaklab.analysis.statistics.wording import named
from leaklab.campaigns.checks.instruments import simulated_instrument
from leaklab.campaigns.stored.classes import Classes
from leaklab.capture.store import Batch, Store
from leaklab.targets.support.progress import Share, quiet

_FEWEST_SAMPLES = 16  # A shorter trace may be flat by chance.
_WILD = 10  # Times the span of the median trace.
_EXCERPT_TRACES, _EXCERPT_BLOCKS = 256, 16
_READ_SAMPLES = 1 << 16  # Of each trace of the excerpt, at once.
_JITTER = 32, 4096  # The traces and samples in which it is looked for.
_STEP_WINDOWS = 3  # Of a long trace, in which it is checked to be in step with the others.
_FINGERPRINT = 1024  # Samples that tell two traces apart.
_BEYOND_CHANCE = 1000  # Times the repeats that independent samples would give.


class Screening:
    """Traces that repeat an earlier one are dropped from its copy of the classes' `labels`."""

    def __init__(self, store: Store, split: Classes, order: int = 2) -> None:
        self._store, self._split, self._order = store, split, order
        self.labels = split.labels.copy()
        self.progress: Share = quiet
        self._low, self._high = np.full(len(store), inf), np.full(len(store), -inf)
        self._fingerprints = np.zeros(len(store), np.int64)
        self._repeats = np.zeros(len(store), np.bool_)
        compared = min(store.shortest, _READ_SAMPLES)
        self._compared = slice(0, compared, 1 + compared // _FINGERPRINT)
        # The simulator has known rails and nothing but steady noise, unless it had effects.
        about = store.metadata
        self._model = about.model if about.origin == "simulated" and not about.effects else None

    @property
    def instrument(self) -> Instrument:
        if self._model:
            return simulated_instrument(self._model)
        if not self._could_pass:
            return Instrument()
        return Instrument(self._levels.rails(), cleaned=self._cleaned, disturbance=self._strays)

    def update(self, batch: Batch, first_sample: int) -> None:
        if self._model:
            return
        low, high = self._low[batch.rows], self._high[batch.rows]
        np.minimum(low, batch.samples.min(axis=1), out=low)
        np.maximum(high, batch.samples.max(axis=1), out=high)
        if first_sample == 0:
            rows = np.ascontiguousarray(batch.samples[:, self._compared])
            self._fingerprints[batch.rows] = [hash(row.tobytes()) for row in rows]

    def drop_repeats(self) -> bool:
        """Whether there were any, once all traces are in. They make chance look like a leak."""
        used = np.flatnonzero(self.labels >= 0)
        repeats = np.delete(used, np.unique(self._fingerprints[used], return_index=True)[1])
        if self._model or not len(repeats):
            return False
        by_chance = len(used) ** 2 / 2 * self._levels.coincidence(self._compared)
        if len(repeats) <= _BEYOND_CHANCE * by_chance:
            return False
        self._repeats[repeats], self.labels[repeats] = True, -1
        return True

    def gaps(self) -> Iterator[str]:
        """Why the traces can earn no pass, apart from what the positive control shows."""
        if self._model:
            return
        if self._store.shortest >= _FEWEST_SAMPLES:
            yield from self._odd_spans()
        if self._repeats.any():
            yield (
                f"The traces repeat: the test left out {named('trace', self._repeats)} as equal to "
                "an earlier one. A scope that misses its trigger does that. Remove them, make sure "
                "that the others have the right class, and test again."
            )
        if not self._could_pass:
            return
        if (stuck := self._levels.stuck()).any():
            yield (
                f"Many traces hold one and the same value at {named('sample', stuck)}, as clipping "
                "or lost data would leave. Remove those traces, or capture them again."
            )
        traces, samples = _JITTER
        first = max(0, self._store.shortest - samples) // 2
        middle = self._read(self._excerpt[:traces], first, first + samples)
        if (factor := jitter(middle)) > MAX_BLUNTING:
            yield (
                f"The traces are not aligned, which makes their noise {factor:.1f} times as large. "
                "Pass --align static."
            )
        elif (sample := self._out_of_step()) is not None:
            yield (
                f"Near sample {sample:,} the traces are out of step, which spreads a leak thin. "
                "Pass --prepare clock if the scope was not locked to the core's clock, or --align "
                "elastic for random delays. A strong hum looks the same: filter it out."
            )

    def _out_of_step(self) -> int | None:
        last = max(0, self._store.shortest - _READ_SAMPLES)
        for first in np.linspace(0, last, _STEP_WINDOWS if last else 1, dtype=int).tolist():
            rows = self._read(self._excerpt, first, first + _READ_SAMPLES)
            if (sample := out_of_step(rows, MAX_BLUNTING)) is not None:
                return int(first + sample)
        return None

    def spread(self) -> NDArray[np.float64]:
        """Each sample's standard deviation in an excerpt."""
        starts = range(0, self._store.shortest, _READ_SAMPLES)
        pieces = (self._read(self._excerpt or [0], it, it + _READ_SAMPLES) for it in starts)
        with np.errstate(all="ignore"):
            return np.concatenate([piece.std(axis=0, dtype=np.float64) for piece in pieces])

    @property
    def _could_pass(self) -> bool:
        return min(np.count_nonzero(self.labels == label) for label in (0, 1)) >= MIN_TRACES

    @cached_property
    def _excerpt(self) -> list[int]:
        """Distinct traces from all over the store, at random since faults may be periodic."""
        used, distinct = np.flatnonzero(self.labels >= 0), {}
        for index in np.random.default_rng(0).permutation(used)[:_EXCERPT_TRACES].tolist():
            distinct[self._read([index], 0, _READ_SAMPLES)[0, self._compared].tobytes()] = index
        return list(distinct.values())

    @cached_property
    def _levels(self) -> Levels:
        starts = range(0, self._store.shortest, _READ_SAMPLES)
        return Levels(self._read(self._excerpt, it, it + _READ_SAMPLES) for it in starts)

    def _read(self, traces: list[int], first: int, last: int) -> NDArray[Any]:
        window = first, min(last, self._store.shortest)
        return np.concatenate([self._store.read(index, index + 1, window) for index in traces])

    def _cleaned(self, samples: range, whole: bool) -> Cleaned:
        used, split = np.flatnonzero(self.labels >= 0), self._split
        cleaned = Cleaned(len(samples), self._order, split.secrets)
        blocks = np.array_split(used, max(1, len(used) // BLOCK))
        blocks = blocks if whole else blocks[:: -(-len(blocks) // _EXCERPT_BLOCKS)]
        window = samples.start, samples.stop
        for done, block in enumerate(blocks, 1):
            runs = np.split(block, np.flatnonzero(np.diff(block) > 1) + 1)
            rows = [self._store.read(int(run[0]), int(run[-1]) + 1, window) for run in runs]
            cleaned.update(np.concatenate(rows), self.labels[block] == 0, split.secret_of(block))
            if whole:
                self.progress(done / len(blocks))
        return cleaned

    def _strays(self, sample: int) -> str:
        batches, used = self._store.batches((sample, sample + 1)), self.labels >= 0
        values = np.concatenate([batch.samples[:, 0] for batch in batches])
        return f"At sample {sample}, {strays(values[used], np.flatnonzero(used))}."

    def faults(self) -> dict[str, NDArray[np.bool_]]:
        """Which traces are `empty`, `repeated` and `wild`, once the repeats are dropped."""
        empty, wild = np.zeros((2, len(self.labels)), np.bool_)
        if not self._model:
            if self._store.shortest >= _FEWEST_SAMPLES:
                empty, wild = self._flat_and_tall(shifted_too=True)
            empty |= np.isnan(self._low)
        return {"empty": empty, "repeated": self._repeats & ~empty, "wild": wild & ~empty}

    def _flat_and_tall(self, shifted_too: bool) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """A t-test takes offsets out by itself, so it does not mind traces that are shifted."""
        with np.errstate(all="ignore"):
            spans, used = self._high - self._low, (self.labels >= 0) | self._repeats
            flat, tall = used & (spans == 0), np.zeros(len(spans), np.bool_)
            if flat.any() and not self._repeats.any():
                flat &= self._levels.coincidence(self._compared) < 1e-9
            if (sound := spans > 0).any():
                limit, middles = _WILD * np.median(spans[sound]), self._low + spans / 2
                shifted = np.abs(middles - np.median(middles[sound])) > limit
                tall = used & ((spans > limit) | (shifted & shifted_too))
        return flat, tall

    def _odd_spans(self) -> Iterator[str]:
        flat, tall = self._flat_and_tall(shifted_too=False)
        yield from _odd(flat, "flat, like rows that were never recorded")
        yield from _odd(tall, f"over {_WILD} times as tall as most")


def _odd(found: NDArray[np.bool_], kind: str) -> Iterator[str]:
    if found.any():
        yield (
            f"{found.sum():,} of {len(found):,} traces are {kind} (the first is trace "
            f"{found.argmax():,}). They could hide a leak: remove them and test again, "
            "as --prepare drop=bad does."
        )
