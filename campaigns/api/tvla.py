"""Judges stored traces for leaks by time and power, and writes the same report as an audit."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from leaklab.campaigns.api.values import Steps, several
from leaklab.campaigns.api.views import Destination, Report
from leaklab.campaigns.audit.driver import drive
from leaklab.campaigns.results import Gate, Result, Verdict
from leaklab.campaigns.results.gates import BY_NAME
from leaklab.campaigns.stored import preparation
from leaklab.campaigns.stored.alignment import Method, align_store
from leaklab.campaigns.stored.classes import Classes, find_classes
from leaklab.campaigns.stored.intermediates import AES_SBOX
from leaklab.campaigns.stored.scan import checked_window
from leaklab.campaigns.stored.tvla import StoreSubject
from leaklab.campaigns.stored.views import rows_of
from leaklab.capture.store import Store, StoreWriter
from leaklab.capture.traces import open_traces
from leaklab.targets.support.errors import LeaklabError
from leaklab.targets.support.progress import Progress, Share, part, quiet


def tvla(
    store: Store | str | Path | ArrayLike,
    classes: str | Path | ArrayLike | None = None,
    *,
    align: Method | None = None,
    prepare: Steps = None,
    require: str | Iterable[str] | None = None,
    out: str | Path | None = None,
    progress: Progress = quiet,
) -> Report:
    """TVLA on a store, a trace file or an array (traces, samples), and `time` on the durations.

    `classes` is a field, a file, or an array (traces,) of two values, the lower one being the fixed
    class. By default the store's fields tell. `align` also tests an aligned copy, and reports on
    that unless it hides a leak of the original. The default gate is `power`, and `time` too where
    the store tells it. Each step of `prepare` stands beside the verdict as an assumption.

    >>> rng = np.random.default_rng(0)
    >>> traces, classes = rng.normal(size=(1000, 50)), rng.integers(0, 2, 1000)
    >>> tvla(traces, classes).status
    0
    >>> traces[classes == 0, 20] += 1
    >>> int(tvla(traces, classes).results[0].t(order=1).argmax())
    20
    """
    destination = Destination.open(require or [Gate.POWER], None, out)
    if beyond := {Gate.FLOW, Gate.ADDRESS} & set(destination.required):
        raise LeaklabError(f"traces alone cannot answer {min(beyond)}; `leaklab audit` does")
    with ExitStack() as stack:
        if isinstance(store, str | Path):
            store = stack.enter_context(open_traces(store))
        elif not isinstance(store, Store):
            store = _stored(store, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        checked_window(store, None)
        source, preparing = store, part(progress, 0, 1, "Preparing") if prepare else quiet
        store = preparation.prepare(source, several(prepare), classes, preparing)
        split = _classes(store, source, classes)
        timed = "cycles" in store.fields  # Even if it is damaged.
        destination.prepare()
        testing = part(progress, 0, 3 if align else 1, "Testing")
        result = _driven(StoreSubject(store, split, None, destination.required), testing)
        if align:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix=".aligned", dir=out))
            copy = align_store(store, scratch, align, progress=part(progress, 1, 3, "Aligning"))
            subject = StoreSubject(store, split, copy, destination.required)
            result = _aligned(result, subject, progress)
    if not require and (timed or result.checks[Gate.TIME].evidence):
        destination = replace(destination, required=(Gate.TIME, Gate.POWER))
    return destination.report([result])


def _classes(store: Store, source: Store, choice: str | Path | ArrayLike | None) -> Classes:
    """A file or an array has a class for each trace from before any were dropped."""
    field = isinstance(choice, str) and choice.partition(":")[0] in (*store.fields, AES_SBOX)
    if choice is None or field:
        return find_classes(store, choice)
    split = find_classes(source, choice)
    return replace(split, labels=split.labels[rows_of(store, source)])


def _driven(subject: StoreSubject, progress: Share) -> Result:
    return subject.with_growth(drive(subject, progress=progress))


def _stored(traces: ArrayLike, folder: Path) -> Store:
    rows = [np.asarray(row) for row in traces]  # type: ignore[union-attr]
    if any(row.ndim != 1 for row in rows):
        raise LeaklabError("The traces must be an array (traces, samples), or a list of traces.")
    with StoreWriter(folder / "traces", {"origin": "imported"}) as writer:
        writer.append(rows)
    return Store(folder / "traces")


def _aligned(plain: Result, subject: StoreSubject, progress: Progress) -> Result:
    aligned = _driven(subject, part(progress, 2, 3, "Testing"))
    for gate in (*Gate.POWER.parts, *BY_NAME):
        if plain.verdict(gate) is Verdict.LEAK and aligned.verdict(gate) is not Verdict.LEAK:
            plain.notes.append("Alignment hid a leak, so the traces are tested as they are.")
            return plain
    return aligned
