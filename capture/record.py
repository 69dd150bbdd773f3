"""Records traces into a store, from any scope."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.capture.plan import Plan
from leaklab.capture.provenance import CLIPPED, SECRET_NUMBER, Inputs, Provenance
from leaklab.capture.sources.base import CaptureSettings, Trace, TraceSource, clips
from leaklab.capture.sources.instrument import Instrument, open_source
from leaklab.capture.store import Store, StoreWriter
from leaklab.targets.build.firmware import Target
from leaklab.targets.build.platforms import Recordable
from leaklab.targets.models import EARLIER_DEFAULTS, LeakageModel
from leaklab.targets.operations import Argument, Operation
from leaklab.targets.operations.base import SEED, SEED_BYTES
from leaklab.targets.support.errors import LeaklabError
from leaklab.targets.support.progress import Progress, quiet

__all__ = ["CaptureSettings", "Instrument", "Plan", "Target", "record"]

COMMIT_SECONDS = 1.0
COMMIT_SAMPLES = 1 << 24


class Recorded(Store):
    """A store, just after a capture."""

    traces_per_second: float | None = None
    """Of the traces that this capture added, from the first one on."""


def record(
    target: Recordable,
    out: str | Path,
    traces: int,
    *,
    plan: Plan | None = None,
    instrument: Instrument | None = None,
    settings: CaptureSettings | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress = quiet,
) -> Recorded:
    """Fill the store `out` up to `traces` traces, each with its inputs and its verified result.

    By default that is fixed against random secrets, in the simulator. Traces are committed every
    second and when an error ends the capture; `resume` goes on from there.
    """
    if traces < 1:
        raise LeaklabError("The number of traces must be at least 1.")
    plan = plan or Plan.for_capture(target.operation)
    choices = plan, instrument or Instrument(), settings or CaptureSettings()
    progress(0, f"Preparing {target.name}")
    with open_capture(target, out, *choices, resume=resume, overwrite=overwrite) as capture:
        return capture.fill(traces, progress)


class Capture:
    """A source and the store that it fills."""

    def __init__(self, name: str, plan: Plan, source: TraceSource, writer: StoreWriter) -> None:
        self._name, self._plan, self._source, self._writer = name, plan, source, writer
        self._added, self._seconds = 0, 0.0

    def fill(self, traces: int, progress: Progress = quiet) -> Recorded:
        """Go on until the store has so many. The scope stays as it is for the next time."""
        writer, source, last = self._writer, self._source, time.perf_counter()
        label = f"Recording {self._name} ({source.method})"
        progress(min(1, len(writer) / traces), label)
        for batch in _batches(source.traces(self._plan.trials(len(writer), traces))):
            if batch:
                writer.append([trace.samples for trace in batch], self._fields(batch))
            _add(writer.tally, source.take_tally())
            writer.commit()
            before, last = last, time.perf_counter()
            self._added, self._seconds = self._added + len(batch), self._seconds + last - before
            progress(min(1, len(writer) / traces), label)
        store = Recorded(writer.path)
        store.traces_per_second = self._added / self._seconds if self._added else None
        return store

    def _fields(self, batch: list[Trace]) -> dict[str, NDArray[Any]]:
        plan, source, settings = self._plan, self._source, self._source.provenance.settings
        fields = source.fields(batch) if source.fields else _call_fields(plan.operation, batch)
        if plan.kind == "fixed-vs-random":
            fields["classes"] = np.array([not trace.trial.fixed for trace in batch], np.uint8)
        if plan.secrets > 1:
            fields[SECRET_NUMBER] = np.array([trace.trial.secret for trace in batch], np.uint8)
        if settings.keep_clipped and settings.adc_bits:
            flags = [clips(trace.samples, settings.adc_bits) for trace in batch]
            fields[CLIPPED] = np.array(flags, np.uint8)
        return fields


@contextmanager
def open_capture(
    target: Recordable,
    out: str | Path,
    plan: Plan,
    instrument: Instrument,
    settings: CaptureSettings,
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> Iterator[Capture]:
    """The store appears once the source has made one trace."""
    if resume and (begun := provenance_of(out)):
        plan, instrument, settings = _as_begun(begun, plan, instrument, settings)
    with open_source(target, plan, instrument, settings) as source:
        inputs = Inputs(kind=plan.kind, values=tuple(f"{value:x}" for value in plan.values))
        if plan.secrets > 1:
            inputs = inputs.model_copy(update={"secrets": plan.secrets})
        planned: dict[str, Any] = {"seed": plan.seed, "plan": inputs}
        if target.operation.randomness is False:
            planned["randomness"] = False
        provenance = source.provenance.model_copy(update=planned).dump()
        with StoreWriter(out, provenance, resume=resume, overwrite=overwrite) as writer:
            # The provenance vouches for the code. An ELF file also holds paths, which may change.
            for name in sorted(source.attachments.keys() - Store(out).attachments):
                writer.attach(name, source.attachments[name])
            yield Capture(target.name, plan, source, writer)


def provenance_of(out: str | Path) -> Provenance | None:
    """Of a capture that has begun. If there is something else, the writer says what is wrong."""
    try:
        return Store(out).metadata
    except LeaklabError:
        return None


def _as_begun(
    begun: Provenance, plan: Plan, instrument: Instrument, settings: CaptureSettings
) -> tuple[Plan, Instrument, CaptureSettings]:
    """What was chosen for the user stays: the model, the gain and the number of secrets."""
    model = begun.model if isinstance(begun.model, LeakageModel) else None
    earlier = model and model.name in EARLIER_DEFAULTS and instrument.model in (None, model.name)
    if earlier and instrument.scope != "chipwhisperer":
        instrument = replace(instrument, begun=model)
    if settings.gain_db is None and instrument.scope != "sim":
        settings = replace(settings, gain_db=begun.settings.gain_db)
    if begun.plan and begun.plan.secrets == 1:
        plan = replace(plan, several=False)
    return plan, instrument, settings


def _batches(traces: Iterator[Trace]) -> Iterator[list[Trace]]:
    """When the source fails or the user interrupts it, the traces in hand come first."""
    batch: list[Trace] = []
    due, samples = time.monotonic() + COMMIT_SECONDS, 0
    try:
        for trace in traces:
            batch.append(trace)
            samples += len(trace.samples)
            if time.monotonic() >= due or samples >= COMMIT_SAMPLES:
                yield batch
                batch, due, samples = [], time.monotonic() + COMMIT_SECONDS, 0
    except (LeaklabError, KeyboardInterrupt):
        yield batch
        raise
    yield batch


def _call_fields(operation: Operation, batch: list[Trace]) -> dict[str, NDArray[Any]]:
    return {
        "cycles": np.array([trace.run.cycles for trace in batch], np.int64),
        "returned": np.array([trace.run.returned for trace in batch], np.uint32),
        **_numbers(operation, "inputs", [trace.trial.inputs for trace in batch]),
        **_numbers(operation, "outputs", [trace.run.outputs for trace in batch]),
    }


def _numbers(
    operation: Operation, group: str, rows: list[dict[str, int]]
) -> dict[str, NDArray[np.uint8]]:
    """Each argument as rows of little-endian bytes."""
    seed = [Argument(SEED, "input", SEED_BYTES)] * operation.secret_is_seed
    return {
        f"{group}/{argument.name}": np.frombuffer(
            b"".join(row[argument.name].to_bytes(argument.size, "little") for row in rows), np.uint8
        ).reshape(len(rows), -1)
        for argument in (*operation.arguments, *seed)
        if argument.name in rows[0]
    }


def _add(totals: dict[str, Any], counts: Mapping[str, Any]) -> None:
    for key, count in counts.items():
        if isinstance(count, Mapping):
            _add(totals.setdefault(key, {}), count)
        else:
            totals[key] = totals.get(key, 0) + count
