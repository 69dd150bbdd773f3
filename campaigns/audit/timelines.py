"""Replays firmware for the report: what runs in each cycle, and where two witnesses part."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab.campaigns.audit.differences import Events, with_stacks
from leaklab.campaigns.checks.listing import MAX_CYCLES, Path
from leaklab.campaigns.results import Finding
from leaklab.campaigns.results.view import Parting, Witness
from leaklab.targets.emulator.device import Call, Device
from leaklab.targets.emulator.machine import WINDOW
from leaklab.targets.models import LeakageModel
from leaklab.targets.operations import Values

_ALL_PATHS = 1 << 22  # Cycles, after which no further run is replayed.
_SEARCHED = (WINDOW, 16 * WINDOW, 256 * WINDOW)  # Cycles. Most runs part early.
_SEARCHED_IN_ALL = 1 << 25
_BEFORE, _AFTER = 24, 56  # Cycles shown around a parting.


def paths(runs: Mapping[str, Events], stacks: dict[tuple[int, ...], int]) -> Iterator[Path]:
    """Of the first run, and of the others while they are short. Numbers the call `stacks`."""
    spent = 0
    for label, run in runs.items():
        pieces, cycles = [], 0
        for events, points in with_stacks(run, stacks):
            columns = events["pc"], (points >> 32).astype(np.uint32)
            pcs, numbers = (np.repeat(it, events["cycles"]) for it in columns)
            pieces.append((pcs, numbers))
            if (cycles := cycles + len(pcs)) >= MAX_CYCLES:
                break
        yield Path(label, pieces, cycles < MAX_CYCLES)
        if (spent := spent + cycles) + cycles > _ALL_PATHS:
            return


class _Start(NamedTuple):
    """The first cycles of a run."""

    events: NDArray[Any]
    samples: NDArray[np.int16]
    """(cycle, sample)."""


def partings(
    device: Device, model: LeakageModel, findings: Iterable[Finding]
) -> dict[str, Parting]:
    """For each finding with two inputs: the first visit to its instruction in which they differ."""
    noiseless, spent = model.model_copy(update={"noise": 0.0}), 0
    call = cache(lambda: Call(device, single=True, model=noiseless))

    @cache
    def start(inputs: tuple[tuple[str, str], ...], cycles: int) -> _Start:
        nonlocal spent
        run = _start(call(), {name: int(value, 16) for name, value in inputs}, cycles)
        spent += max(len(run.samples), 16 * WINDOW)  # So that there are few runs, too.
        return run

    found: dict[str, Parting] = {}
    for each in (it for it in findings if len(it.inputs) == 2):
        for cycles in _SEARCHED:
            if not each.id or each.id in found or spent > _SEARCHED_IN_ALL:
                break
            a, b = (start(tuple(it.items()), cycles) for it in each.inputs)
            if parting := _parting(a, b, int(each.address, 16), cycles):
                found[each.id] = parting
    return found


def _start(call: Call, inputs: Values, cycles: int) -> _Start:
    machine, events, samples = call.machine, list[NDArray[Any]](), list[NDArray[np.int16]]()
    machine.record()
    call.start([inputs])
    while len(events) * WINDOW < cycles and call.advance():
        events.append(machine.events)
        samples.append(machine.samples(0, [0])[0].reshape(-1, machine.samples_per_cycle).copy())
    return _Start(np.concatenate(events), np.concatenate(samples))


def _parting(a: _Start, b: _Start, pc: int, searched: int) -> Parting | None:
    i, j = (np.flatnonzero(it.events["pc"][:-1] == pc) for it in (a, b))
    i, j = i[: len(j)], j[: len(i)]
    differs = a.events["pc"][i + 1] != b.events["pc"][j + 1]
    for column in ("address", "cycles", "marks"):
        differs |= a.events[column][i] != b.events[column][j]
    if not differs.any():
        return None
    visit = int(differs.argmax())
    witnesses = _witness(a, i[visit]), _witness(b, j[visit])
    if max(it.cycle for it in witnesses) + _AFTER > searched:
        return None
    return Parting(visit=visit + 1, witnesses=witnesses)


def _witness(run: _Start, step: int) -> Witness:
    ends = np.cumsum(run.events["cycles"][: step + _AFTER], dtype=np.int64)
    cycle = int(ends[step - 1]) if step else 0
    shown = np.arange(max(0, cycle - _BEFORE), min(cycle + _AFTER, len(run.samples), ends[-1]))
    return Witness(
        cycle=cycle,
        before=min(cycle, _BEFORE),
        samples=run.samples[shown].ravel().tolist(),
        pcs=run.events["pc"][ends.searchsorted(shown, side="right")].tolist(),
        access=int(run.events["address"][step]),
    )
