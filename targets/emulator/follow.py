"""Follows the secret through one call, as its inputs lead it or as it is forced."""

from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.targets.emulator import native
from leaklab.targets.emulator.device import Call, Device
from leaklab.targets.emulator.machine import WINDOW, MachineFault
from leaklab.targets.emulator.runs import HEAP_IS_FULL, Run
from leaklab.targets.emulator.taint import Force, Mark, Point, Site, Span, Tracker, Use
from leaklab.targets.operations import Argument, Values

RANDOM_SOURCE = "the random source"
SETUP_RANDOMNESS = "the randomness of setup"
SETUP_MARKS = "the memory marked in setup"
"""The names of the secrets that are not arguments."""

MAX_VISITS = 20_000
"""How often a force is applied at most. That is twice through the longest argument, by bytes."""


class End(Enum):
    """How a run ended. One that is not forced always returns."""

    RETURNED = auto()
    HALTED = auto()
    """In a trap, or in a loop that has no way out."""
    HELD = auto()
    """Cut short in a loop that only the force kept going."""
    REJOINED = auto()
    """Cut short long after it was last forced, in code that other runs have been through."""
    FAILED = auto()
    """In a fault, or at the limit of cycles."""


@dataclass(frozen=True)
class Declassification:
    point: Point
    size: int
    """In bytes; the largest, if it was reached with several."""
    secret_bits: int
    """How many of its bits were secret, at most."""


@dataclass(frozen=True, eq=False)
class Trail:
    """What taint saw in one run. In a forced one, the results and cycles of `run` mean nothing."""

    run: Run
    sites: list[Site]
    """What a secret steered."""
    public_sites: list[Site]
    """What declassified values steered, and where they were declassified."""
    secrets: list[str]
    """The name of each `Site.input`."""
    released: int | None
    """A hash of what the run declassified, if anything."""
    used: set[str]
    """The secrets that it read."""
    reached: set[str]
    """Those that reached a result, a site or a declassification, or stay outside the stack."""
    left_in_registers: set[str]
    """Those that did none of this, but are in a register at the end."""
    coverage: NDArray[np.int64] = field(repr=False)
    """See `Tracker.coverage`."""
    tested: dict[int, int] = field(repr=False)
    """See `Tracker.tested`."""
    handling: frozenset[int] = field(repr=False)
    """The instructions that passed a secret along, other than a random source of masks."""
    marks: list[tuple[str, Mark]]
    """The secrets that the firmware marked itself, with their names."""
    steered_before: list[Site]
    """The branches of the `prepare` step that a secret decided."""
    sent: set[str]
    """The secrets that it wrote to a stand-in for a peripheral."""
    stack_bytes: int
    gave_up_spans: bool
    """See `Tracker.gave_up_spans`."""
    forced: tuple[Force, ...] = ()
    forced_at: int = 0
    """The `Site.time` at which the last force was first applied."""
    end: End = End.RETURNED
    failure: str = ""
    """Why it FAILED."""

    @property
    def unvaried(self) -> set[str]:
        """The secrets that it read and that are the same whichever secret a run is given."""
        constant = {name for name, mark in self.marks if mark.constant}
        return self.used & {*constant, SETUP_RANDOMNESS}

    @property
    def declassified(self) -> list[Declassification]:
        sites = (site for site in self.public_sites if site.use == Use.DECLASSIFICATION)
        return [Declassification(site.point, site.size, site.bits) for site in sites]


def follow(device: Device, inputs: Values, spans: Sequence[Span] = ()) -> Trail:
    """Run with every input tainted that is not public. Faults raise FirmwareError."""
    following = _Following(device, inputs, spans=spans)
    following.call.complete()
    return following.trail()


def follow_forced(
    device: Device,
    inputs: Values,
    forces: Sequence[Force],
    limit: int,
    patience: int,
    known: Set[int] = frozenset(),
    spans: Sequence[Span] = (),
) -> Trail:
    """As `follow`, for at most `limit` cycles, and with faults told in `Trail.end`.

    If the last force is applied always, it may keep a loop going for `patience` cycles. The run
    also ends once it has gone so long unforced, if it has run only `known` instructions.
    """
    following = _Following(device, inputs, forces, spans)
    end, failure = following.run_forced(limit, patience, known)
    count, time = following.tracker.forces[-1][["count", "time"]].tolist()
    if not count:
        end, failure = End.FAILED, "it could not be forced"
    return following.trail(forced=tuple(forces), forced_at=time, end=end, failure=failure)


def follow_public(
    device: Device, inputs: Values, public: Values, limit: int
) -> tuple[Trail, list[tuple[int, int, int, int, int]]]:
    """With other `public` values, which are followed as declassified ones are, for at most `limit`
    cycles. A fault is told in `Trail.failure`. Also gives `Tracker.compared`.
    """
    following, failure = _Following(device, inputs | public, opened=public.keys()), ""
    following.tracker.watch_comparisons()
    machine = following.call.machine
    try:
        while not machine.finished[0] and machine.cycles[0] < limit:
            following.call.run()
    except MachineFault as fault:
        failure = f"it stops with {fault.cause}, in {device.source.frames(fault.pc)[0]}"
    return following.trail(failure=failure), following.tracker.compared


def forced_events(
    device: Device, inputs: Values, forces: Sequence[Force], limit: int, spans: Sequence[Span]
) -> Iterator[NDArray[Any]]:
    """As `Device.events`, up to a fault or to `limit` cycles."""
    call = _Following(device, inputs, forces, spans).call
    machine = call.machine
    machine.record()
    with suppress(MachineFault):
        while not machine.finished[0] and machine.cycles[0] < limit:
            call.run()
            yield machine.events
        return
    yield machine.events


class _Following:
    """A call that has started, with its secrets marked."""

    def __init__(
        self,
        device: Device,
        inputs: Values,
        forces: Sequence[Force] = (),
        spans: Sequence[Span] = (),
        opened: Set[str] = frozenset(),
    ) -> None:
        self._opened = opened
        self.device, self.call = device, Call(device, single=True)
        self.tracker, self.secrets = Tracker(self.call.machine), list[str]()
        self._mark_buffers()
        varied = (1 << len(self.secrets)) - 1
        for left in device.left_by_setup:
            self.tracker.mark_memory(left.address, left.secret, len(self.secrets), left.open)
        if device.marked_by_setup or any(any(left.secret) for left in device.left_by_setup):
            self.secrets.append(SETUP_MARKS if device.marked_by_setup else SETUP_RANDOMNESS)
        self._masks = 0
        for address, size in device.random_sources:
            self.tracker.mark_memory(address, b"\xff" * size, len(self.secrets))
            self._masks = 1 << len(self.secrets)
        self.secrets += [RANDOM_SOURCE] * bool(self._masks)
        if device.operation.secret_is_seed:
            varied, self._masks = self._masks, 0
        self.tracker.expect_marks(len(self.secrets), varied)
        self._steered_before: list[Site] = []
        self.call.prepared, self.call.passed = self._prepared, self._mark_values
        self.call.start([inputs])
        for force in forces:
            self.tracker.force(force)
        for span in spans:
            self.tracker.widen(span)

    def run_forced(self, limit: int, patience: int, known: Set[int]) -> tuple[End, str]:
        machine, source, force = self.call.machine, self.device.source, self.tracker.forces[-1]
        machine.record()
        visits = first = quiet = 0
        while (cycles := int(machine.cycles[0])) < limit:
            try:
                self.call.run()
            except MachineFault as fault:
                place = source.frames(fault.pc)[0]
                if place.function == HEAP_IS_FULL:
                    return End.FAILED, "it fills the heap"
                if fault.is_trap:
                    return End.HALTED, ""
                return End.FAILED, f"it stops with {fault.cause}, in {place}"
            if machine.finished[0]:
                return End.RETURNED, ""
            if force["count"] > visits:
                first, visits, quiet = first if visits else cycles, int(force["count"]), 0
                if visits > MAX_VISITS or cycles - first > patience:
                    return End.HELD, ""
            elif visits:
                quiet += 1  # Windows since it was last forced. Looking at each would be slow.
                looks = quiet.bit_count() == 1 or machine.cycles[0] >= limit
                if looks and _is_endless(machine.events, self.tracker.coverage()):
                    return End.HALTED, ""
                if (
                    quiet == patience // WINDOW + 1
                    and instructions(self.tracker.coverage()) <= known
                ):
                    return End.REJOINED, ""
        place = source.frames(int(machine.pc[0]))[0]
        return End.FAILED, f"it is still in {place} after {limit:,} cycles"

    def trail(self, **forcing: Any) -> Trail:
        tracker, layout = self.tracker, self.device.layout
        marks = [(self._name_of(mark), mark) for mark in tracker.marks]
        self.secrets += [name for name, _ in marks]
        for address, size in self.device.random_sources:  # Its own state is no result.
            tracker.mark_memory(address, bytes(size), 0)
        sites, held = tracker.sites(), tracker.registers["inputs"]
        kept = (tracker.stored(region.start, len(region.data)) for region in layout.lasting)
        reached = reduce(or_, kept, tracker.reached)
        if self.device.firmware.target.implementation.manifest.has_return_value:
            reached |= int(held[0])
        return Trail(
            run=self.call.finish(check=False)[0],
            sites=[site for site in sites if site.secret],
            public_sites=[site for site in sites if not site.secret],
            secrets=self.secrets,
            released=tracker.released,
            used=self._names(tracker.used | reached),
            reached=self._names(reached),
            left_in_registers=self._names(int(np.bitwise_or.reduce(held)) & ~reached),
            coverage=tracker.coverage(),
            tested=tracker.tested(),
            handling=tracker.handling((1 << len(self.secrets)) - 1 & ~self._masks),
            marks=[*((SETUP_MARKS, mark) for mark in self.device.marked_by_setup), *marks],
            steered_before=self._steered_before,
            sent=self._names(tracker.sent),
            stack_bytes=layout.stack_top - self.call.machine.lowest_sp,
            gave_up_spans=tracker.gave_up_spans,
            **forcing,
        )

    def _prepared(self) -> None:
        jumps = (it for it in self.tracker.sites() if it.use in (Use.BRANCH, Use.TARGET))
        self._steered_before = [site for site in jumps if site.secret]
        self.tracker.forget_run()

    def _mark_buffers(self) -> None:
        """And give each secret argument its number."""
        operation = self.device.operation
        for argument in operation.arguments:
            if argument.kind == "input" and argument.name in self._opened:
                address, size = self.device.layout.buffers[argument.name], argument.size
                self.tracker.mark_memory(address, bytes(size), 0, b"\xff" * size)
            if argument.kind == "output" or argument.name in operation.public:
                continue
            if argument.kind == "input":
                address, bits = self.device.layout.buffers[argument.name], self._bits(argument)
                self.tracker.mark_memory(address, argument.encode(bits), len(self.secrets))
            self.secrets.append(argument.name)

    def _mark_values(self, arguments: Sequence[Argument]) -> None:
        """Pointers and public values replace whatever an earlier call left in their places."""
        sp = int(self.call.machine.registers[native.SP, 0])
        for position, argument in enumerate(arguments):
            number = bits = 0
            if argument.kind == "value" and argument.name in self.secrets:
                number, bits = self.secrets.index(argument.name), self._bits(argument)
            public = 0xFFFFFFFF * (argument.kind == "value" and argument.name in self._opened)
            if position < 4:
                self.tracker.mark_register(position, bits, number, public)
            else:
                address = sp + 4 * (position - 4)
                self.tracker.mark_memory(
                    address, bits.to_bytes(4, "little"), number, public.to_bytes(4)
                )

    def _bits(self, argument: Argument) -> int:
        return ((1 << 8 * argument.size) - 1) & ~self.device.operation.known_bits(argument.name)

    def _name_of(self, mark: Mark) -> str:
        """With the callers, since one helper may mark every secret."""
        pc, calls = mark.point
        frames = (frame for at in (pc, *reversed(calls)) for frame in self.device.source.frames(at))
        places = (f"{Path(it.file).name}:{it.line}" if it.file else it.function for it in frames)
        place = " from ".join(places)
        return f"the memory marked at {place}" + f" ({pc:#x})" * (
            not self.device.source.line(pc)[1]
        )

    def _names(self, inputs: int) -> set[str]:
        return {name for number, name in enumerate(self.secrets) if inputs >> number & 1}


def instructions(coverage: NDArray[np.int64]) -> set[int]:
    """The addresses of those that ran."""
    return set(coverage[coverage[:, 1] & native.RAN != 0, 0].tolist())


def _is_endless(events: NDArray[Any], coverage: NDArray[np.int64]) -> bool:
    """Whether the outermost call in `events` goes round a loop that has no way out.

    A loop with a way out has a condition that has gone only one way since it came round.
    """
    marks = events["marks"]
    steps = (marks & native.CALLED != 0).astype(int) - (marks & native.RETURNED != 0)
    depths = np.cumsum(steps) - steps
    own = events[depths == depths.min()]
    (rounds,) = np.nonzero(own["pc"] == own["pc"][-1])
    loop = own[rounds[0] : -1]
    conditions = coverage[coverage[:, 1] & (native.HELD | native.FAILED) != 0, 0]
    decided = loop[np.isin(loop["pc"], conditions)]
    ways = np.unique(decided["pc"].astype(np.int64) << 16 | decided["marks"])
    return len(loop) > 0 and len(ways) == 2 * len(np.unique(decided["pc"]))
