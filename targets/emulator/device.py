"""A simulated board that calls one firmware function, and checks what it returns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab.targets.build.firmware import Firmware
from leaklab.targets.emulator import Machine, MachineFault, native
from leaklab.targets.emulator.layout import lay_out
from leaklab.targets.emulator.machine import WINDOW
from leaklab.targets.emulator.runs import Run, describe, failed_main, stopped, wrong_result
from leaklab.targets.emulator.taint import Mark, Tracker
from leaklab.targets.models import LeakageModel
from leaklab.targets.operations import Argument, Values
from leaklab.targets.operations.base import SEED, SEED_BYTES
from leaklab.targets.operations.custom import Custom
from leaklab.targets.operations.harness import Main
from leaklab.targets.program.elf import symbol_values
from leaklab.targets.program.source import SourceMap
from leaklab.targets.support.errors import FirmwareError, LeaklabError

_USUAL_SEED = 0x452821E638D01377BE5466CF34E90C6C  # For runs whose inputs bring none.
_PRINTED, _PRINTED_BYTES = "leaklab_printed", 160  # See firmware/runtime/print.c.
_source_map = lru_cache(maxsize=4)(SourceMap)  # Slow to read, and scenarios share a program.


class Tainted(NamedTuple):
    """For each byte from `address`, its secret bits, and its secret or declassified ones."""

    address: int
    secret: bytes
    open: bytes


class Device:
    """Firmware in memory after its set-up call. Threads may share it, each with its own `Call`."""

    def __init__(self, firmware: Firmware, max_cycles: int | None = None) -> None:
        if max_cycles is not None and max_cycles < 1:
            raise LeaklabError("The cycle limit must be at least 1.")
        self.firmware = firmware
        self.operation = firmware.target.operation
        self.max_cycles = max_cycles or self.operation.cycle_limit
        self.layout = lay_out(firmware)
        self.left_by_setup: list[Tainted] = []
        """Where the set-up function left what it made of randomness, or marked as secret."""
        self.marked_by_setup: list[Mark] = []
        for constructor in firmware.program.constructors:
            self._set_up(constructor, [])
        for setup in firmware.target.symbols[1:]:
            arguments = self.arguments(self.operation.setup_arguments)
            self._set_up(firmware.program.functions[setup], arguments)
        self.vectors: list[Values] = []
        """The inputs of the manifest's known answers, which it has been seen to give."""
        self._try_vectors()
        self._reference = firmware.reference and Device(firmware.reference, max_cycles)

    @property
    def source(self) -> SourceMap:
        return _source_map(self.firmware.program)

    @property
    def random_sources(self) -> list[tuple[int, int]]:
        """The address and size of the generator's state, and of each random peripheral."""
        seed = self.firmware.seed_address
        found = [(it.start, len(it.data)) for it in self.layout.regions if it.random]
        return found if seed is None else [(seed, SEED_BYTES), *found]

    def arguments(self, names: Sequence[str]) -> list[Argument]:
        by_name = {argument.name: argument for argument in self.operation.arguments}
        return [by_name[name] for name in names]

    def run(
        self, inputs: Sequence[Values], *, check: bool = True, gated: bool = False
    ) -> list[Run]:
        """Call the function on each of `inputs`, without leakage."""
        call, runs = Call(self, single=len(inputs) < 4, gated=gated), []
        for first in range(0, len(inputs), call.lanes):
            call.start(inputs[first : first + call.lanes])
            call.complete()
            runs += call.finish(check=check)
        return runs

    def events(self, inputs: Values) -> Iterator[NDArray[Any]]:
        """Every instruction of one call, as `native.EVENT`, a window of cycles at a time."""
        call = Call(self, single=True)
        call.machine.record()
        call.start([inputs])
        while call.advance():
            yield call.machine.events

    def gated_events(self, inputs: Values) -> Iterator[NDArray[Any]]:
        """Those of `events` that run while the trigger is high; all, if the code sets none."""
        triggers = self.firmware.triggers
        high = not triggers
        for events in self.events(inputs):
            (turns,) = np.isin(events["pc"], list(triggers)).nonzero()
            states = [high, *(triggers[pc] for pc in events["pc"][turns].tolist())]
            high = states[-1]
            yield events[np.repeat(states, np.diff(turns, prepend=0, append=len(events)))]

    def pcs_at(
        self, inputs: Values, cycles: NDArray[np.int64], gated: bool = False
    ) -> NDArray[np.int64]:
        """The instruction that runs in each of these cycles of one trace; -1 outside it."""
        pcs, began = np.full(len(cycles), -1, np.int64), 0
        for events in (self.gated_events if gated else self.events)(inputs):
            if len(events) and began <= cycles.max(initial=-1):
                ends = began + np.cumsum(events["cycles"], dtype=np.int64)
                inside = (cycles >= began) & (cycles < ends[-1])
                pcs[inside] = events["pc"][np.searchsorted(ends, cycles[inside], side="right")]
                began = int(ends[-1])
        return pcs

    def stack_bytes(self, inputs: Values) -> int:
        """How deep the stack gets in one call."""
        call = Call(self, single=True)
        call.start([inputs])
        call.complete()
        return self.layout.stack_top - call.machine.lowest_sp

    def compare_with_reference(self, runs: Sequence[Run]) -> None:
        """Raises FirmwareError if the manifest's reference function gives another result."""
        if self._reference and isinstance(self.operation, Custom):
            right = self._reference.run([run.inputs for run in runs], check=False)
            for run, other in zip(runs, right, strict=True):
                if run.result != other.result:
                    wanted = self.operation.results(run.inputs, other.outputs, other.returned)
                    self._compare(self.operation, run, wanted, "the reference")

    def confirm(self, inputs: Values, outputs: Values, returned: int, cycles: int) -> None:
        """`compare_with_reference`, for a call that ran elsewhere."""
        result = self.operation.result(outputs, returned)
        self.compare_with_reference([Run(inputs, outputs, returned, result, cycles, ())])

    def _try_vectors(self) -> None:
        for index, vector in enumerate(self.firmware.target.implementation.manifest.vectors):
            assert isinstance(self.operation, Custom)
            if vector:
                self.vectors.append(self.operation.vector_inputs(vector))
                (run,) = self.run(self.vectors[-1:], check=False)
                self._compare(self.operation, run, vector, f"vectors[{index}]")

    def _compare(self, operation: Custom, run: Run, wanted: Values, authority: str) -> None:
        got = operation.results(run.inputs, run.outputs, run.returned)
        wanted = {k: v % (1 << 32) if v < 0 else v for k, v in wanted.items() if k in got}
        if any(got[name] != value for name, value in wanted.items()):
            target = self.firmware.target
            error = FirmwareError(
                f"{target.name} gives a wrong result: {target.symbols[0]} disagrees with "
                f"{authority}.\n  input:    {describe(operation.public | run.inputs)}\n"
                f"  result:   {describe(got)}\n  expected: {describe(wanted)}"
            )
            error.cycles = run.cycles
            raise error

    def _set_up(self, entry: int, arguments: Sequence[Argument]) -> None:
        """Run a constructor or the set-up function, and keep the static data that it leaves."""
        call = Call(self, single=True)
        call.start_function(entry, arguments, [{}])
        if self.random_sources or self.firmware.marks_secrets:
            self.left_by_setup = list(self._follow_secrets(call))
        else:
            call.complete()
        stack, *others = self.layout.regions
        kept = [
            replace(region, data=call.machine.read(region.start, len(region.data)).tobytes())
            if region.writable
            else region
            for region in others
        ]
        self.layout = replace(self.layout, regions=[stack, *kept])

    def _follow_secrets(self, call: "Call") -> Iterator[Tainted]:
        """Complete the set-up call under taint. Each call gets a new seed and new inputs."""
        tracker = Tracker(call.machine)
        for left in self.left_by_setup:
            tracker.mark_memory(left.address, left.secret, 0, left.open)
        for address, size in self.random_sources:
            tracker.mark_memory(address, b"\xff" * size, 0)
        call.complete()
        self.marked_by_setup += [replace(it, lost=it.lost or it.read_only) for it in tracker.marks]
        inputs = [each for each in self.operation.arguments if each.kind == "input"]
        for address, size in self.random_sources:
            tracker.mark_memory(address, bytes(size), 0)
        for argument in inputs:
            tracker.mark_memory(self.layout.buffers[argument.name], bytes(argument.size), 0)
        for region in self.layout.lasting:
            cells = tracker.memory(region.start, len(region.data))
            if cells["open"].any():
                yield Tainted(region.start, cells["secret"].tobytes(), cells["open"].tobytes())


class Call:
    """A run on many inputs at once: `start`, `advance` to the end, then `finish`.

    `lanes` inputs fill the vectors. Up to `machine.pool` keep them fuller where traces part ways.
    A run is the manifest's `prepare` step, which is not counted, and then all its `calls`.
    """

    def __init__(
        self,
        device: Device,
        *,
        single: bool = False,
        model: LeakageModel | None = None,
        samples_per_cycle: int = 1,
        gated: bool = False,
    ) -> None:
        """If `gated`, windows and samples have only the cycles in which the trigger is high."""
        self._device, self._gated = device, gated and bool(device.firmware.triggers)
        self._limit = min(device.max_cycles, 1 << 31) if self._gated else device.max_cycles
        board = device.firmware.target.board
        self.machine = Machine(
            board.core,
            board.fpu,
            device.layout.regions,
            timing=board.timing,
            single=single,
            model=model,
            samples_per_cycle=samples_per_cycle,
        )
        self.lanes = self.machine.lanes
        self._inputs: Sequence[Values] = []
        self._calls_left = np.zeros(0, int)
        self._repeats = device.firmware.target.implementation.manifest.calls > 1
        self.prepared: Callable[[], None] = lambda: None
        """Called after the `prepare` step."""
        self.passed: Callable[[Sequence[Argument]], None] = lambda arguments: None
        """Called whenever a function has been given these arguments."""

    def start(self, inputs: Sequence[Values]) -> None:
        device, machine = self._device, self.machine
        manifest = device.firmware.target.implementation.manifest
        if manifest.prepare:
            entry = device.firmware.program.functions[manifest.prepare]
            self.start_function(entry, device.arguments(manifest.prepare_arguments), inputs)
        else:
            self.start_function(*self._function, inputs)
        if sources := device.random_sources:
            seeds = b"".join(
                values.get(SEED, _USUAL_SEED).to_bytes(SEED_BYTES) for values in inputs
            )
            rows = np.frombuffer(seeds, np.uint8).reshape(-1, SEED_BYTES)
            machine.seed[:] = np.bitwise_xor(*np.split(rows.view("<u4").T, 2))
            if sources[0][0] == device.firmware.seed_address:
                machine.write(sources[0][0], rows)
        if manifest.prepare:
            self.complete()
            self.prepared()
            self.start_function(*self._function, inputs, keep=True)
        self._calls_left += manifest.calls - 1
        if self._gated:
            machine.gate(self._limit)

    def start_function(
        self,
        entry: int,
        arguments: Sequence[Argument],
        inputs: Sequence[Values],
        keep: bool = False,
    ) -> None:
        """With `keep`, on the memory that the last function left."""
        device, layout, machine = self._device, self._device.layout, self.machine
        self._inputs, self._calls_left = inputs, np.zeros(len(inputs), int)
        machine.start(
            entry, self._sp(arguments), lanes=len(inputs), stack_limit=layout.stack_limit, keep=keep
        )
        for argument in () if keep else device.operation.arguments:
            known = argument.name in inputs[0] or argument.name in device.operation.public
            if argument.kind == "input" and known:
                machine.write(layout.buffers[argument.name], self._contents(argument))
        self._pass(arguments, slice(None))

    def run(self, cycles: int = WINDOW) -> None:
        """As `Machine.run`. A lane that returns goes straight on with its next call."""
        machine = self.machine
        machine.run(cycles)
        while self._repeats and self._calls_left.any():
            again = (machine.pc == native.FINISHED) & (self._calls_left > 0)
            if not again.any():
                break
            self._calls_left -= again
            machine.pc[again], machine.registers[native.LR, again] = (
                self._function[0],
                native.FINISHED | 1,
            )
            self._pass(self._function[1], again)
            machine.resume()

    def advance(self, cycles: int = WINDOW) -> bool:
        """Run one more window of cycles. False when every lane had already finished."""
        machine, furthest = self.machine, self.machine.furthest
        if furthest is None:
            return False
        if furthest >= self._limit:
            lane = int(machine.finished.argmin())
            cause = (
                f"an endless loop (no return within {self._limit:,} cycles, "
                "a limit that --max-cycles changes)"
            )
            raise self._explain(MachineFault(cause, lane, int(machine.pc[lane])))
        try:
            self.run(min(cycles, self._limit))
        except MachineFault as fault:
            raise self._explain(fault) from None
        return True

    def complete(self) -> None:
        """`advance` to the end."""
        while self.advance():
            pass

    def finish(self, *, check: bool = True) -> list[Run]:
        """The runs. With `check`, a wrong result raises FirmwareError."""
        operation, machine = self._device.operation, self.machine
        written: list[Values] = [{} for _ in self._inputs]
        for argument in filter(attrgetter("is_written"), operation.arguments):
            data = machine.read(self._device.layout.buffers[argument.name], argument.size)
            for outputs, contents in zip(
                written, data.view(f"V{argument.size}")[:, 0].tolist(), strict=True
            ):
                outputs[argument.name] = argument.decode(contents)
        columns = (machine.registers[0], machine.cycles, machine.hashes, machine.hidden_cycles)
        lanes = zip(self._inputs, written, *(column.tolist() for column in columns), strict=True)
        runs = []
        for inputs, outputs, returned, cycles, hashes, hidden in lanes:
            result = operation.result(outputs, returned)
            runs.append(Run(inputs, outputs, returned, result, cycles, tuple(hashes), hidden))
            if check and not operation.is_right(inputs, result):
                name = self._device.firmware.target.name
                if isinstance(operation, Main):
                    raise failed_main(name, runs[-1], self._printed(len(runs) - 1))
                raise wrong_result(name, operation, runs[-1])
        if check:
            self._device.compare_with_reference(runs)
        return runs

    @property
    def _function(self) -> tuple[int, list[Argument]]:
        firmware = self._device.firmware
        arguments = [each for each in self._device.operation.arguments if each.passed]
        return firmware.program.functions[firmware.target.symbols[0]], arguments

    def _sp(self, arguments: Sequence[Argument]) -> int:
        return self._device.layout.stack_top - (max(0, len(arguments) - 4) + 1) // 2 * 8

    def _pass(self, arguments: Sequence[Argument], lanes: slice | NDArray[np.bool_]) -> None:
        """As the Arm procedure call standard does: four in registers, then the stack."""
        machine, sp = self.machine, self._sp(arguments)
        words = np.empty((len(self._inputs), len(arguments)), "<u4")
        for position, argument in enumerate(arguments):
            if argument.kind == "value":
                words[:, position] = self._contents(argument).view("<u4")[:, 0]
            else:
                words[:, position] = self._device.layout.buffers[argument.name]
        machine.registers[: min(4, len(arguments)), lanes] = words[lanes, :4].T
        machine.registers[native.SP, lanes] = sp
        if len(arguments) > 4:
            stacked = machine.read(sp, 4 * (len(arguments) - 4))
            stacked.view("<u4")[lanes] = words[lanes, 4:]
            machine.write(sp, stacked)
        self.passed(arguments)

    def _printed(self, lane: int) -> list[str]:
        """A line for an error, if the firmware printed anything."""
        address = symbol_values(self._device.firmware.program.path).get(_PRINTED)
        data = self.machine.read(address, _PRINTED_BYTES)[lane].tobytes() if address else b""
        text = data.partition(b"\0")[0].decode(errors="replace")
        return [f"  last printed: {text!r}"] if text else []

    def _contents(self, argument: Argument) -> NDArray[np.uint8]:
        public = self._device.operation.public
        sources = self._inputs if argument.name in self._inputs[0] else [public]
        data = b"".join(argument.encode(values[argument.name]) for values in sources)
        return np.frombuffer(data, np.uint8).reshape(len(sources), -1)

    def _explain(self, fault: MachineFault) -> FirmwareError:
        device, back = self._device, int(self.machine.registers[native.LR, fault.lane])
        inputs, printed = self._inputs[fault.lane], self._printed(fault.lane)
        return stopped(device.firmware, device.layout, device.source, fault, inputs, back, printed)
