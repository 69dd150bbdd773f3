"""Simulated power traces, on all cores. Results never depend on the number of threads."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from leaklab.capture.plan import Trial
from leaklab.capture.sources.base import Trace
from leaklab.targets.emulator.device import Call, Device
from leaklab.targets.emulator.runs import Run
from leaklab.targets.models import LeakageModel
from leaklab.targets.support.parallel import core_count, parallel_map

LANES, POOL = 64, 256
_WHOLE_SAMPLES = 1 << 25  # Of whole traces, in one batch.
_TRIED = 16  # Runs that show whether traces part ways.

Trials = Sequence[Trial]
Consumer = Callable[[Trials, int, NDArray[np.int16]], None]
"""Takes a batch, the number of a window of cycles, and its samples, (trace, sample).

Samples past the end of a trace are arbitrary, and the array is valid during the call only.
"""


def batched(trials: Iterable[Trial], size: int = LANES) -> Iterator[Trials]:
    remaining = iter(trials)
    while batch := list(islice(remaining, size)):
        yield batch


def batch_size(runs: Iterable[Run]) -> int:
    """For code with these runs. A pool pays for its memory only where traces part ways."""
    return POOL if len({run.signature[0] for run in runs}) > 1 else LANES


class Simulator:
    """Every run's result is checked: wrong or faulting code raises FirmwareError."""

    def __init__(
        self,
        device: Device,
        model: LeakageModel,
        seed: int = 0,
        *,
        samples_per_cycle: int | None = None,
        threads: int | None = None,
        gated: bool = False,
    ) -> None:
        """If `gated`, a trace has only the cycles in which the firmware's trigger is high."""
        self.device, self.model, self.seed, self.gated = device, model, seed, gated
        self.samples_per_cycle = samples_per_cycle or model.samples_per_cycle
        self.threads = threads or core_count()

    def traces(self, trials: Iterable[Trial], cycles: int | None = None) -> Iterator[Trace]:
        """In order, whole or up to `cycles`. The seed and a trace's number decide its noise."""
        remaining = iter(trials)
        pieces: dict[int, list[NDArray[np.int16]]] = {}

        def batches() -> Iterator[Trials]:
            if first := [*islice(remaining, LANES + 1)]:
                tried = first[: 1 if len(first) <= LANES else _TRIED]
                runs = self.device.run([trial.inputs for trial in tried])
                fitting = _WHOLE_SAMPLES // (runs[0].cycles * self.samples_per_cycle)
                yield from batched(chain(first, remaining), min(batch_size(runs), max(1, fitting)))

        def keep(batch: Trials, window: int, samples: NDArray[np.int16]) -> None:
            pieces.setdefault(id(batch), []).append(samples.copy())

        for batch, runs in self.stream(batches(), keep):
            samples = np.concatenate(pieces.pop(id(batch)), axis=1)
            for trial, run, row in zip(batch, runs, samples, strict=True):
                length = min(run.traced, cycles or run.traced) * self.samples_per_cycle
                yield Trace(trial, run, row[:length])

    def stream(
        self, batches: Iterable[Trials], consume: Consumer, windows: range | None = None
    ) -> Iterator[tuple[Trials, list[Run]]]:
        """Run batches of up to POOL trials, and yield each one's runs, in order.

        `consume` gets each window, or those in `windows`, maybe from another thread. For any one
        window it gets the batches one at a time and in order, so it can add them to shared sums.
        """
        turns, local, stop = _Turns(), threading.local(), threading.Event()

        def simulate(queued: tuple[int, Trials]) -> tuple[Trials, list[Run]]:
            ticket, batch = queued
            try:
                if not hasattr(local, "call"):
                    rate = self.samples_per_cycle
                    local.call = Call(
                        self.device, model=self.model, samples_per_cycle=rate, gated=self.gated
                    )
                call, numbers, window = local.call, [trial.index for trial in batch], 0
                call.start([trial.inputs for trial in batch])
                while call.advance():
                    wanted = windows is None or window in windows
                    samples = call.machine.samples(self.seed, numbers) if wanted else None
                    turns.wait(ticket, window)
                    if stop.is_set():
                        raise CancelledError
                    if samples is not None:
                        consume(batch, window, samples)
                    window += 1
                    turns.reach(ticket, window)
            finally:
                turns.leave(ticket)
            return batch, call.finish()

        return parallel_map(simulate, turns.queue(batches), self.threads, stop=stop)


class _Turns:
    """Lets a batch into a window once every earlier batch is past it."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._reached: dict[int, int] = {}

    def queue(self, batches: Iterable[Trials]) -> Iterator[tuple[int, Trials]]:
        for ticket, batch in enumerate(batches):
            self.reach(ticket, 0)
            yield ticket, batch

    def wait(self, ticket: int, window: int) -> None:
        def clear() -> bool:
            return all(at > window for other, at in self._reached.items() if other < ticket)

        with self._changed:
            self._changed.wait_for(clear)

    def reach(self, ticket: int, window: int) -> None:
        with self._changed:
            self._reached[ticket] = window
            self._changed.notify_all()

    def leave(self, ticket: int) -> None:
        with self._changed:
            del self._reached[ticket]
            self._changed.notify_all()
