"""Traces of a user's own SimpleSerial firmware, on a ChipWhisperer or the virtual bench."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.capture.plan import Trial
from leaklab.capture.provenance import Provenance
from leaklab.capture.sources.base import CaptureSettings, Trace, TraceSource
from leaklab.capture.sources.chipwhisperer.bench import Bench
from leaklab.capture.sources.chipwhisperer.library import usb_errors
from leaklab.capture.sources.chipwhisperer.recorder import Recorder
from leaklab.capture.sources.chipwhisperer.simpleserial import SimpleSerialClient
from leaklab.capture.store.lines import ELF, PATH, packed_path
from leaklab.targets.build.simpleserial import SimpleSerialTarget
from leaklab.targets.models import LeakageModel
from leaklab.targets.operations import Values
from leaklab.targets.program.elf import Program, read_binary
from leaklab.targets.support.errors import LeaklabError, Note


def simpleserial_source(
    raw: Any,
    target: SimpleSerialTarget,
    inputs: Sequence[Values],
    settings: CaptureSettings,
    model: LeakageModel | None,
) -> TraceSource:
    """`raw` is an open scope, and `model` is that of the virtual bench if it is one."""
    with usb_errors(), _explained(raw) if model else nullcontext():
        bench = Bench(raw, target)
        is_timed = bench.scope.trigger_cycles() is not None
        needs_length = not (is_timed or settings.stop_cycle)
        path, attachments = _rehearsed(target, inputs, needs_length, model.delay if model else 0)
        if needs_length:
            settings = replace(settings, stop_cycle=_length(target, path, settings.first_cycle))
        recorder = Recorder(bench, settings, inputs[0])
        recorder.prepare(inputs)
        recorder.record(0, inputs[0])

    def traces(trials: Iterable[Trial]) -> Iterator[Trace]:
        with usb_errors():
            yield from recorder.records(trials)

    client, made = bench.device, target.provenance()
    assert isinstance(client, SimpleSerialClient)
    commands = [each.model_dump(exclude_defaults=True) for each in client.commands]
    made["simpleserial"] = client.line._asdict() | {"commands": commands}
    if model:
        made["model"] = model
    origin = "virtual" if model else "measured"
    provenance = Provenance.model_validate(
        made | {"origin": origin, "settings": recorder.describe()}
    )
    method = f"{client.line}, {recorder.method}"
    fields = partial(_fields, target, is_timed)
    return TraceSource(method, provenance, attachments, traces, recorder.take_tally, fields)


@contextmanager
def _explained(virtual: Any) -> Iterator[None]:
    """Unlike a real target, a virtual one can say why it fell silent."""
    try:
        yield
    except LeaklabError as error:
        if not (trouble := virtual.target.trouble):
            raise
        raise type(error)(
            f"{error}\nOn the virtual bench, the firmware {trouble}. "
            "It may need a part of the chip that is not modelled."
        ) from None


def _rehearsed(
    target: SimpleSerialTarget, inputs: Sequence[Values], needs_length: bool, delay: int
) -> tuple[NDArray[np.uint32] | None, dict[str, bytes]]:
    """The path under the trigger, where that is of use, and what gives peaks their lines."""
    from leaklab.capture.sources.virtual.rehearsal import rehearse

    path, attachments = None, {}
    try:
        if target.elf or (target.flash and needs_length):
            path = rehearse(target, inputs)
        if target.elf and path is not None:
            Program(target.elf)
            attachments = {ELF: read_binary(target.elf), PATH: packed_path(path, delay)}
    except LeaklabError as error:
        if target.elf:
            message = f"Peaks will get no source lines from {target.elf.name}. {error}"
            warnings.warn(message, Note, stacklevel=1)
    return path, attachments


def _length(target: SimpleSerialTarget, path: NDArray[np.uint32] | None, first: int) -> int:
    """Where to stop, on a scope that cannot time the trigger."""
    cycles = target.manifest.cycles if path is None else len(path)
    if cycles is None or cycles <= first:
        raise LeaklabError(
            f"The Nano cannot time the trigger, so say how much of {target.name} to record: "
            f"give --window {first}:STOP, or `cycles` in the manifest."
        )
    origin = "as its manifest says" if path is None else "which a call takes in the emulator"
    message = f"The Nano cannot time the trigger. Traces end after {cycles:,} cycles, {origin}."
    warnings.warn(message, Note, stacklevel=1)
    return cycles


def _fields(
    target: SimpleSerialTarget, is_timed: bool, batch: list[Trace]
) -> dict[str, NDArray[Any]]:
    """Each argument under its own name, as the bytes that crossed the line."""
    operation, runs = target.operation, [trace.run for trace in batch]
    rows = [operation.public | run.inputs | run.outputs for run in runs]
    fields: dict[str, NDArray[Any]] = {
        each.name: np.array([list(each.encode(row[each.name])) for row in rows], np.uint8)
        for each in operation.arguments
    }
    if is_timed:
        fields["cycles"] = np.array([run.cycles for run in runs], np.int64)
    if target.manifest.returns:
        fields["returned"] = np.array([run.returned for run in runs], np.uint32)
    return fields
