"""The simulator beside Unicorn and Rainbow, alone and within a whole audit."""

import itertools
import time
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median_low

import numpy as np

from leaklab.campaigns.audit.driver import drive
from leaklab.campaigns.audit.firmware import FirmwareSubject
from leaklab.campaigns.audit.settings import Settings
from leaklab.campaigns.report import write_report
from leaklab.campaigns.results import Report
from leaklab.campaigns.runner.bench.rates import (
    PEER,
    Comparison,
    Effort,
    Step,
    in_turns,
    rate,
    speeds,
    vectors,
)
from leaklab.campaigns.runner.bench.simulators import Peer, Rainbow, Unicorn
from leaklab.campaigns.runner.bench.statistics import scalib_ttest
from leaklab.capture.plan import Plan
from leaklab.capture.sources.simulator import POOL, batch_size, batched
from leaklab.targets.build.cache import scratch
from leaklab.targets.build.firmware import Target, build
from leaklab.targets.emulator.device import Call, Device
from leaklab.targets.models import load_model
from leaklab.targets.operations import Values
from leaklab.targets.support.errors import LeaklabError
from leaklab.targets.support.parallel import core_count

_AUDIT_ROUNDS = 5
_PEER_SHARE = 25  # The peer's audit takes one trace for so many of leaklab's.
_MODULUS = None  # The default, of 256 bits.
_RAINBOW_MODULUS = "1fffffffffffffff"  # A trace of 256 bits would take it 10 seconds.


def simulation(name: str, implementation: str, effort: Effort) -> Iterator[Comparison]:
    """Traces of random secrets, with their results checked."""
    firmware = build(Target.load(implementation, modulus=_MODULUS))
    device, plan = Device(firmware), Plan(firmware.target.operation, kind="random")
    model = load_model(firmware.target.board.model)
    inputs = [trial.inputs for trial in plan.trials(0, POOL)]
    del inputs[batch_size(device.run(inputs[:8])) :]
    unicorn = Unicorn(firmware)
    instructions = _instructions(device, inputs[:8])

    def ours(width: str) -> Step:
        with vectors(width):
            call = Call(device, model=model)

        def step() -> float:
            call.start(inputs)
            while call.advance():
                call.machine.samples(0, range(len(inputs)))
            call.finish()
            return len(inputs) * instructions

        return step

    steps = {width: ours(width) for width in effort.widths}
    steps[PEER] = _tracing(unicorn, inputs[:8], instructions)
    if rainbow := _rainbow(implementation):
        steps["rainbow"] = rainbow
    found = speeds(steps, effort.seconds)
    peers = {"unicorn": found.pop(PEER), "rainbow": found.pop("rainbow", None)}
    work = f"{implementation}, 256 bits, model {model.name}"
    for peer, theirs in peers.items():
        if theirs:
            yield Comparison(name, peer, work, "instructions", found | {PEER: theirs})


def audit(effort: Effort) -> Iterator[Comparison]:
    """A whole audit of `fast` with its report, against Unicorn feeding SCALib on fewer traces."""
    firmware, fewer = build(Target.load("fast")), max(8, effort.traces // _PEER_SHARE)
    plan, peer = Plan(firmware.target.operation), Unicorn(firmware)

    def ours(width: str, threads: int = 1, traces: int = effort.traces) -> float:
        with vectors(width):
            result = drive(FirmwareSubject(firmware, Settings(traces)), threads)
        if result.error:
            raise LeaklabError(result.error)
        with scratch() as folder:
            write_report(Report(results=[result]), folder)
        return traces

    def theirs() -> float:
        batches = (
            (
                np.array([peer.trace(trial.inputs).copy() for trial in batch]),
                np.array([trial.fixed for trial in batch], np.uint16),
            )
            for batch in batched(plan.trials(0, fewer), 1000)
        )
        scalib_ttest(batches, 2)
        return fewer

    first = effort.widths[0]
    ours(first, traces=8)  # Loads fonts and libraries, as the peers' imports did for them.
    measures = {width: partial(rate, partial(ours, width)) for width in effort.widths}
    measures[PEER] = partial(rate, theirs)
    if core_count() > 1:  # One core never waits, so its speed is the same by the wall clock.
        measures["two"] = partial(rate, partial(ours, first, 2), clock=time.perf_counter)
    found = in_turns(measures, _AUDIT_ROUNDS)
    gains = [two / one for two, one in zip(found.pop("two", ()), found[first], strict=False)]
    more = {"two_cores": median_low(gains) if gains else None}
    work = f"fast, {effort.traces:,} traces; the peer on {fewer:,}"
    yield Comparison("audit", "unicorn+scalib", work, "traces", found, more)


def _instructions(device: Device, inputs: Sequence[Values]) -> float:
    """In a call, on average."""
    return sum(len(events) for values in inputs for events in device.events(values)) / len(inputs)


def _tracing(peer: Peer, inputs: Sequence[Values], instructions: float) -> Step:
    turns = itertools.cycle(inputs)
    peer.trace(inputs[0])  # It translates the code on first use.

    def step() -> float:
        peer.trace(next(turns))
        return instructions

    return step


def _rainbow(implementation: str) -> Step | None:
    firmware = build(Target.load(implementation, modulus=_RAINBOW_MODULUS))
    try:
        peer = Rainbow(firmware)
    except ImportError:
        return None
    inputs = [it.inputs for it in Plan(firmware.target.operation, kind="random").trials(0, 1)]
    return _tracing(peer, inputs, _instructions(Device(firmware), inputs))
