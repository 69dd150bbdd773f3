"""Runs the calls of a store's traces again in the simulator, to set the two side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from random import Random
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.calibration.observations import Observation
from leaklab.analysis.calibration.tracking import OPENING, Floats
from leaklab.capture.store import Store
from leaklab.capture.store.firmware import stored_inputs
from leaklab.targets.emulator.device import Call, Device
from leaklab.targets.emulator.machine import WINDOW
from leaklab.targets.models import MAX_PHASES, Cause, Element, LeakageModel, Weighed
from leaklab.targets.operations import Values
from leaklab.targets.support.errors import LeaklabError

MAX_CYCLES, MAX_SET_CYCLES = 400_000, 500_000
"""Of all traces together; the rest is not used."""
LEAST_CYCLES = OPENING // 8
"""Of one trace."""
LEAST_SET = 16
"""Traces."""

CAUSES: tuple[Cause, ...] = get_args(Cause)
TERMS: dict[str, dict[str, Any]] = {
    **{f"weight.{name}": {"weight": {name: 1}} for name in get_args(Weighed) if name != "ram"},
    **{f"distance.{name}": {"distance": {name: 1}} for name in get_args(Element)},
    "overwrite": {"overwrite": 1},
}

_BLANK = LeakageModel(overwrite=1, adc_bits=15).model_copy(update={"overwrite": 0})
_SET_SLACK = 2048  # Cycles of a call that may come before the traces of a set.


@dataclass(frozen=True)
class Replay:
    """Calls that take one path, over the cycles that their traces may hold."""

    device: Device
    inputs: Sequence[Values]
    cycles: slice
    length: int
    """Of the call, from the first of those cycles."""
    traces: Floats
    """(trace, cycle, phase)."""

    def part(self, traces: slice) -> "Replay":
        return replace(self, inputs=self.inputs[traces], traces=self.traces[traces])

    def observe(self) -> Observation:
        """A term's feature is the output of a model that has this term alone."""
        first = self.part(slice(1))
        causes = [first._run(_BLANK.model_copy(update={"echo": {it: (1,)}}))[0] for it in CAUSES]
        terms = (_BLANK.model_copy(update=term) for term in TERMS.values())
        data = np.stack([self._run(term).astype(np.uint8) for term in terms], axis=1)
        events = islice(self.device.events(self.inputs[0]), self.cycles.stop // WINDOW + 1)
        places = np.concatenate([np.repeat(each["pc"], each["cycles"]) for each in events])
        return Observation(
            np.array(causes, np.float32), data, places[self.cycles], self.traces, self.length
        )

    def simulate(self, model: LeakageModel) -> Floats:
        """As `traces`, without noise, and magnified meanwhile so that rounding adds none."""
        (exact, zoom), phases = model.magnified(), self.traces.shape[2]
        codes = self._run(exact, phases)
        return codes.reshape(len(codes), -1, phases) / np.float32(zoom)

    def _run(self, model: LeakageModel, rate: int = 1) -> NDArray[np.int16]:
        call = Call(self.device, single=len(self.inputs) == 1, model=model, samples_per_cycle=rate)
        batches, stop = [], int(self.cycles.stop)
        for first in range(0, len(self.inputs), call.lanes):
            call.start(inputs := self.inputs[first : first + call.lanes])
            parts = []
            for done in range(0, stop, WINDOW):
                call.advance(min(WINDOW, stop - done))
                parts.append(call.machine.samples(0, range(len(inputs))).copy())
            batches.append(np.hstack(parts)[:, self.cycles.start * rate :])
        return np.vstack(batches)


def replays(store: Store, device: Device, values: Sequence[int], rate: int) -> list[Replay]:
    """One set, if the traces are many, short and alike. Otherwise each trace stands alone.

    `values` are the secrets of the first traces, unless the store holds the inputs.
    """
    if not len(store) or len(values) > len(store):
        raise LeaklabError(f"{store.path} holds {len(store)} traces, for {len(values)} values.")
    return list(_as_set(store, device, values, rate) or _each(store, device, values, rate))


def _as_set(store: Store, device: Device, values: Sequence[int], rate: int) -> list[Replay]:
    cycles, first = store.shortest // rate, store.metadata.settings.first_cycle
    count = min(len(values) or len(store), MAX_SET_CYCLES // max(cycles, 1))
    if count < LEAST_SET or not LEAST_CYCLES <= cycles <= WINDOW:
        return []
    inputs = [_inputs(store, index, device, values) for index in range(count)]
    if len({tuple(it.values()) for it in inputs}) < LEAST_SET // 2:
        return []
    runs = device.run(inputs)
    if len({(run.signature[0], run.signature[2], run.cycles) for run in runs}) > 1:
        return []
    traces = np.array([_by_cycle(it, rate, i) for i, it in enumerate(store.read(0, count))])
    waves = traces.mean(axis=2) - traces.mean(axis=(1, 2))[:, None]
    if waves.mean(axis=0).var() < 3 * waves.var() / count:  # They start at different samples.
        return []
    length = _held(runs[0].cycles - first, 0)
    span = slice(first, first + min(length, cycles + _SET_SLACK))
    return [Replay(device, inputs, span, length, traces)]


def _each(store: Store, device: Device, values: Sequence[int], rate: int) -> Iterator[Replay]:
    first, left = store.metadata.settings.first_cycle, MAX_CYCLES
    for index in range(len(values) or len(store)):
        inputs = _inputs(store, index, device, values)
        trace = _by_cycle(store.trace(index), rate, index)
        length = device.run([inputs])[0].cycles - first
        cycles = _held(min(length, len(trace) * 11 // 10, left), index)
        yield Replay(device, [inputs], slice(first, first + cycles), length, trace[None])
        left -= cycles
        if left < OPENING:
            return


def _held(cycles: int, index: int) -> int:
    if cycles < LEAST_CYCLES:
        raise LeaklabError(f"Trace {index} holds under {LEAST_CYCLES} cycles of its call.")
    return cycles


def _inputs(store: Store, index: int, device: Device, values: Sequence[int]) -> Values:
    operation = device.operation
    if values:
        return operation.given(values[index], Random(0))
    inputs = stored_inputs(store, index, operation)
    needed = [it.name for it in operation.arguments if it.kind != "output"]
    if missing := [it for it in needed if it not in inputs and it not in operation.public]:
        raise LeaklabError(
            f"{store.path} holds no field for {', '.join(missing)}. Name each argument as its "
            f"field ({', '.join(store.fields) or 'there are none'}), or give each trace's secret "
            "with --value."
        )
    return inputs


def _by_cycle(samples: NDArray[Any], rate: int, index: int) -> Floats:
    """(cycle, phase). Samples are averaged where a model cannot have a phase for each."""
    phases = max(it for it in range(1, MAX_PHASES + 1) if rate % it == 0)
    whole = samples[: len(samples) // rate * rate].astype(np.float32)
    if not (len(whole) and np.isfinite(whole).all() and whole.std() > 0):
        raise LeaklabError(f"Trace {index} is flat, or holds values that are not finite.")
    return np.asarray(whole.reshape(-1, phases, rate // phases).mean(axis=2))
