"""Records traces into a store, from any scope."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.capture.plan import Plan
from leaklab.capture.provenance import Inputs
from leaklab.capture.sources.base import CaptureSettings, Trace
from leaklab.capture.sources.instrument import Instrument, open_source
from leaklab.capture.store import Store, StoreWriter
from leaklab.targets.build.firmware import Target
from leaklab.targets.build.platforms import AnyTarget
from leaklab.targets.models import EARLIER_DEFAULTS, LeakageModel
from leaklab.targets.operations import Argument, Operation
from leaklab.targets.operations.base import SEED, SEED_BYTES
from leaklab.targets.support.errors import LeaklabError
from leaklab.targets.support.progress import Progress, quiet

__all__ = ["CaptureSettings", "Instrument", "Plan", "Target", "record"]

COMMIT_SECONDS = 1.0
COMMIT_SAMPLES = 1 << 24


def record(
    target: AnyTarget,
    out: str | Path,
    traces: int,
    *,
    plan: Plan | None = None,
    instrument: Instrument | None = None,
    settings: CaptureSettings | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress = quiet,
) -> Store:
    """Fill the store `out` up to `traces` traces, each with its inputs and its verified result.

    By default that is fixed against random secrets, in the simulator. Traces are committed every
    second and when an error ends the capture; `resume` goes on from there.
    """
    if traces < 1:
        raise LeaklabError("The number of traces must be at least 1.")
    plan = plan or Plan(target.operation)
    instrument, settings = instrument or Instrument(), settings or CaptureSettings()
    if resume:
        instrument = _as_begun(instrument, out)
    progress(0, f"Preparing {target.name}")
    with open_source(target, plan, instrument, settings) as source:
        inputs = Inputs(kind=plan.kind, values=tuple(f"{value:x}" for value in plan.values))
        planned: dict[str, Any] = {"seed": plan.seed, "plan": inputs}
        if target.operation.randomness is False:
            planned["randomness"] = False
        provenance = source.provenance.model_copy(update=planned).dump()
        with StoreWriter(out, provenance, resume=resume, overwrite=overwrite) as writer:
            # The provenance vouches for the code. An ELF file also holds paths, which may change.
            for name in sorted(source.attachments.keys() - Store(out).attachments):
                writer.attach(name, source.attachments[name])
            label = f"Recording {target.name} ({source.method})"
            progress(min(1, len(writer) / traces), label)
            for batch in _batches(source.traces(plan.trials(len(writer), traces))):
                if batch:
                    writer.append([trace.samples for trace in batch], _fields(plan, batch))
                _add(writer.tally, source.take_tally())
                writer.commit()
                progress(min(1, len(writer) / traces), label)
    return Store(out)


def _as_begun(instrument: Instrument, out: str | Path) -> Instrument:
    """With the store's model, if that was the board's default when the capture began."""
    with suppress(LeaklabError):  # The writer says what is wrong with the store.
        model = Store(out).metadata.model
        simulates = instrument.scope != "chipwhisperer"
        if not (simulates and isinstance(model, LeakageModel) and model.name in EARLIER_DEFAULTS):
            return instrument
        if instrument.model in (None, model.name):
            return replace(instrument, begun=model)
    return instrument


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


def _fields(plan: Plan, batch: list[Trace]) -> dict[str, NDArray[Any]]:
    fields: dict[str, NDArray[Any]] = {
        "cycles": np.array([trace.run.cycles for trace in batch], np.int64),
        "returned": np.array([trace.run.returned for trace in batch], np.uint32),
        **_numbers(plan.operation, "inputs", [trace.trial.inputs for trace in batch]),
        **_numbers(plan.operation, "outputs", [trace.run.outputs for trace in batch]),
    }
    if plan.kind == "fixed-vs-random":
        fields["classes"] = np.array([not trace.trial.fixed for trace in batch], np.uint8)
    return fields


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
