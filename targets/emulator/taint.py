"""Taint tracking in a single-lane machine."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab.targets.emulator import native
from leaklab.targets.emulator.machine import Machine
from leaklab.targets.support.errors import LeaklabError

_TAINT, _CELL = np.dtype(native.Taint), np.dtype(native.Cell)
MAX_TABLE = 1024
"""The most entries of a jump table."""

Point = tuple[int, tuple[int, ...]]
"""An instruction, and the call instructions that led to it, the outermost first."""


class Use(IntEnum):
    """What a value decides. SKIPPED_ACCESS to PREDICATE are instructions of an IT block."""

    BRANCH = 0
    TARGET = 1
    ADDRESS = 2
    LATENCY = 3
    SKIPPED_ACCESS = 4
    SKIPPED_CYCLES = 5
    PREDICATE = 6
    DECLASSIFICATION = 7

    @property
    def is_condition(self) -> bool:
        """Whether its values are 1 and 0, for a condition that holds and one that fails."""
        return self in (Use.BRANCH, Use.SKIPPED_ACCESS, Use.SKIPPED_CYCLES, Use.PREDICATE)


class Forcing(IntEnum):
    """What a `Force` sets: a condition, the address of a load, or a declassified word."""

    CONDITION = 0
    ADDRESS = 1
    DECLASSIFIED = 2


@dataclass(frozen=True)
class Force:
    """Where taint decides it, set something at `point` to `value`, whatever the inputs say."""

    point: Point
    value: int
    kind: Forcing = Forcing.CONDITION
    always: bool = False
    """At every visit, and not only at the first."""
    after: int = 0
    """Visits before this `Site.time` are left alone."""


class Span(NamedTuple):
    """Secrets lead the store at `point` to addresses from `low` to `high`."""

    point: Point
    low: int = 0
    high: int = 0xFFFFFFFF


@dataclass(frozen=True)
class Site:
    """An instruction that a tainted value steered, in one run and under one call stack."""

    use: Use
    point: Point
    secret: bool
    """If not, the value was declassified."""
    bits: int
    """The most tainted bits of its address or operands. A condition is one bit."""
    size: int
    """The bytes that it loads or declassifies."""
    time: int
    """The number of instructions before its last visit."""
    low: int
    high: int
    count: int
    hash: int
    varied: bool
    last: int
    values: tuple[int, ...]
    """The first few outcomes, addresses or latencies. The fields from `low` on cover all."""
    table: tuple[int, int, int] = field(repr=False)
    origin: int
    nodes: NDArray[Any] = field(repr=False, compare=False)

    @property
    def is_store(self) -> bool:
        return self.use == Use.ADDRESS and not self.size

    @property
    def input(self) -> int:
        """The number of the secret input that `path` starts from."""
        return int(self.nodes["tag"][self.origin])

    @property
    def source(self) -> Point:
        """For a declassified value, where it was declassified."""
        return _point(self.nodes, _chain(self.nodes, self.origin)[0])

    @property
    def path(self) -> list[Point]:
        """The instructions that passed the value along, in order."""
        return [_point(self.nodes, node) for node in _chain(self.nodes, self.origin)[1:]]

    @property
    def entries(self) -> list[int]:
        """For a load from a table, every address that it can read; none if they are not known."""
        first, mask, limit = self.table
        offsets = [0]
        while 0 < (offset := (offsets[-1] - mask) & mask) <= limit and len(offsets) <= MAX_TABLE:
            offsets.append(offset)
        listed = mask and len(offsets) <= MAX_TABLE
        return [(first + offset) % (1 << 32) for offset in offsets] if listed else []

    def differs_from(self, other: "Site") -> bool:
        """Whether the two runs provably did different things here."""
        common = min(len(self.values), len(other.values))
        if self.values[:common] != other.values[:common]:
            return True
        return self.count == other.count and self.hash != other.hash


@dataclass(frozen=True)
class Mark:
    """A place at which the firmware marks memory as secret."""

    point: Point
    constant: bool
    """Some of its bytes came from no input that is varied."""
    lost: bool
    """Some lie outside any memory."""
    read_only: bool
    output: bool
    """Other secrets always took its place, so nothing has to read it."""
    readers: list[Point]
    """The instructions that took it from there."""


class Tracker:
    """Make it, mark the secrets, run the machine, then read `sites`.

    Inputs have numbers below 64, and a set of them is a bit mask. It is valid until the machine
    gets another.
    """

    def __init__(self, machine: Machine) -> None:
        if machine.lanes != 1:
            raise ValueError("taint needs a machine with a single lane")
        self._machine, self._library = machine, native.library("single")
        state = self._library.taint_start(machine.handle)
        if not state:
            raise MemoryError
        self._state = np.frombuffer(state.contents, _TAINT)[0]
        self._old_nodes = 0

    def expect_marks(self, first: int, varied: int) -> None:
        """The firmware's own `marks` are the inputs from `first` on."""
        self._state["first_mark"], self._state["varied"] = first, varied

    @property
    def marks(self) -> list[Mark]:
        state, found = self._state, []
        nodes, marks = state["nodes"][: state["node_count"] + 1], state["marks"]
        for node, *flags, visits, outputs, _, _ in marks[: state["mark_count"]].tolist():
            (steps,) = np.nonzero((nodes["link"] == node) & (nodes["tag"] == nodes["tag"][node]))
            constant, lost, read_only = map(bool, flags)
            readers = [_point(nodes, step) for step in steps.tolist()]
            point = _point(nodes, node)
            found.append(Mark(point, constant, lost, read_only, outputs == visits, readers))
        return found

    def forget_run(self) -> None:
        """Keep only the taint in memory and the declassifications, for a call that follows."""
        state = self._state
        sites = state["sites"][: state["site_count"]]
        uses = (state["nodes"]["tag"][sites["node"]] - native.TAG_SITE) // 2
        sites["count"][uses != Use.DECLASSIFICATION] = 0
        state["used"] = state["reached"] = state["r"] = 0
        self._old_nodes = int(state["node_count"])
        for _, marks in self._coverage():
            marks[:] = 0

    def mark_memory(self, address: int, bits: bytes, number: int, public: bytes = b"") -> None:
        """Say that `bits` hold the secret input `number`, and that the `public` bits vary."""
        cells, secret = self._cells(address, len(bits)), np.frombuffer(bits, np.uint8)
        cells["secret"] = cells["open"] = secret
        cells["inputs"] = (secret != 0) * np.uint64(1 << number)
        cells["origin"] = np.where(secret, self._node(number), self._node(native.TAG_DECLASSIFIED))
        if any(public):
            cells["open"] |= np.frombuffer(public, np.uint8)
            self._state["mixed"] = True

    def mark_register(self, index: int, bits: int, number: int, public: int = 0) -> None:
        origin = self._node(number if bits else native.TAG_DECLASSIFIED)
        self._state["r"][index] = (bits, bits | public, origin, bool(bits) << number)
        self._state["mixed"] |= bool(public)

    def force(self, force: Force) -> None:
        """It waits until the force before it has been applied. There is room for MAX_FORCES."""
        limit = 0xFFFFFFFF if force.always else 1
        entry = (force.kind, *self._place(force.point), force.value, limit, 0, force.after)
        self._state["forces"][self._state["force_count"]] = entry
        self._state["force_count"] += 1

    def widen(self, span: Span) -> None:
        """Let a store taint all of `span` that it could write. There is room for MAX_SPANS."""
        self._state["spans"][self._state["span_count"]] = (*self._place(span.point), *span[1:])
        self._state["span_count"] += 1

    def watch_comparisons(self) -> None:
        """From now on, keep `compared`."""
        self._state["comparing"] = True

    @property
    def compared(self) -> list[tuple[int, int, int, int, int]]:
        """(pc, caller, sets flags, a, b), where open values that are not secret were compared."""
        return list(self._state["compared"][: self._state["compared_count"]].tolist())

    @property
    def forces(self) -> NDArray[Any]:
        """For each force, the `count` of times that it was applied, and the `time` of the first."""
        forces: NDArray[Any] = self._state["forces"][: self._state["force_count"]]
        return forces

    @property
    def registers(self) -> NDArray[Any]:
        """The `secret` bits of each of `Machine.registers`, the `open` ones, and their `inputs`.

        The open bits are the secret ones and the declassified ones.
        """
        return np.array(self._state["r"][: native.S0 + 32])

    def memory(self, address: int, size: int) -> NDArray[Any]:
        """The same for each byte of writable memory."""
        return self._cells(address, size).copy()

    def stored(self, address: int, size: int) -> int:
        """The inputs that the run has put into this memory, and that are still there."""
        cells = self._cells(address, size)
        cells = cells[cells["secret"] != 0]
        written = self._state["nodes"]["link"][cells["origin"]] != 0
        written &= cells["origin"] > self._old_nodes
        return int(np.bitwise_or.reduce(cells["inputs"][written]))

    @property
    def released(self) -> int | None:
        """A hash of the declassified values; None if nothing secret was declassified."""
        return int(self._state["release_hash"]) if self._state["releases"] else None

    @property
    def used(self) -> int:
        """The inputs that some instruction has touched."""
        return int(self._state["used"])

    @property
    def reached(self) -> int:
        """The inputs that steered a site, or were declassified."""
        return int(self._state["reached"])

    @property
    def sent(self) -> int:
        """The inputs that were written to a stand-in for a peripheral."""
        return int(self._state["sent"])

    def handling(self, inputs: int) -> frozenset[int]:
        """The instructions that passed one of these inputs along."""
        nodes = self._state["nodes"][self._old_nodes + 1 : self._state["node_count"] + 1]
        numbers = [number for number in range(inputs.bit_length()) if inputs >> number & 1]
        return frozenset(
            nodes["pc"][np.isin(nodes["tag"], numbers) & (nodes["link"] != 0)].tolist()
        )

    def coverage(self) -> NDArray[np.int64]:
        """(instruction, 2): each address that the run came to, and RAN, HELD and FAILED for it."""
        found = [np.zeros((0, 2), np.int64)]
        for start, marks in self._coverage():
            (at,) = marks.nonzero()
            found.append(np.column_stack([start + 2 * at, marks[at] & 0xFF]))
        return np.concatenate(found)

    def tested(self) -> dict[int, int]:
        """For each condition that the run came to, a digest of the values that it tested."""
        return {
            start + 2 * at: int(marks[at] >> 8)
            for start, marks in self._coverage()
            for at in np.flatnonzero(marks & (native.HELD | native.FAILED)).tolist()
        }

    @property
    def gave_up_spans(self) -> bool:
        """Whether stores at secret addresses had too much memory to pass their taint to."""
        return bool(self._state["scattered"] > native.MAX_SCATTERED)

    def sites(self) -> list[Site]:
        """In the order in which the run first reached them."""
        state = self._state
        if state["overflowed"]:
            limit = len(state["sites"])
            raise LeaklabError(f"The secret steers more than the limit of {limit:,} places.")
        nodes, sites = state["nodes"][: state["node_count"] + 1].copy(), []
        listed = state["sites"][: state["site_count"]]
        for row in listed[listed["count"] > 0].tolist():
            site = dict(zip(state["sites"].dtype.names, row, strict=True))
            node = site.pop("node")
            use, secret = divmod(int(nodes["tag"][node]) - native.TAG_SITE, 2)
            site["values"] = tuple(site["values"][: site["count"]].tolist())
            site["varied"] = bool(site["varied"])
            sites.append(Site(Use(use), _point(nodes, node), bool(secret), **site, nodes=nodes))
        return sites

    def _coverage(self) -> Iterator[tuple[int, NDArray[np.uint32]]]:
        """The start of each region of code, and a live view by halfword."""
        for index, region in enumerate(self._machine.regions):
            if region.executable:
                pointer = self._library.taint_coverage(self._machine.handle, index)
                yield region.start, np.ctypeslib.as_array(pointer, (len(region.data) // 2 + 1,))

    def _place(self, point: Point) -> tuple[int, int]:
        (pc, calls), stack = point, 0
        for call in calls:
            stack = self._node(native.TAG_CALL, call, stack)
        return pc, stack

    def _node(self, tag: int, pc: int = 0, stack: int = 0) -> int:
        return int(self._library.taint_node(self._machine.handle, tag, pc, stack))

    def _cells(self, address: int, size: int) -> NDArray[Any]:
        """A live view."""
        pointer = self._library.taint_cells(self._machine.handle, address, size)
        if not pointer:
            raise ValueError(f"no writable memory holds {size} bytes at {address:#010x}")
        cells = ctypes.cast(pointer, ctypes.POINTER(native.Cell * size)).contents
        return np.frombuffer(cells, _CELL)


def _chain(nodes: NDArray[Any], node: int) -> list[int]:
    """The nodes that lead to `node`, then itself."""
    chain = []
    while node:
        chain.append(node)
        node = int(nodes["link"][node])
    return chain[::-1]


def _point(nodes: NDArray[Any], node: int) -> Point:
    calls = _chain(nodes, int(nodes["stack"][node]))
    return int(nodes["pc"][node]), tuple(nodes["pc"][calls].tolist())
