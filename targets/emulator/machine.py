"""A Cortex-M core, or many in lockstep, with a memory map. It knows nothing of files or calls."""

import weakref
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from leaklab.targets.cores import Core, MemoryTiming, load_core
from leaklab.targets.emulator import native
from leaklab.targets.models import MAX_ECHO, MAX_SAMPLES_PER_CYCLE, LeakageModel
from leaklab.targets.support.errors import FirmwareError, LeaklabError

WINDOW = 16384
"""The most cycles that one `run` may take when it gives samples or events."""

_TRAP = "a trap: a failed assertion, a breakpoint, a supervisor call or an undefined instruction"
_FAULTS = (
    "",
    "a read of the unmapped address {:#010x}",
    "a write to the unmapped address {:#010x}",
    "a write to the read-only address {:#010x}",
    "an unaligned access to {:#010x}",
    "a jump to {:#010x}, where there is no code",
    "a jump to {:#010x}, an address without the Thumb bit",
    "an unknown instruction: build for the board's core, and leave out code for a coprocessor",
    "an instruction that this board's core does not have: build for it, or choose another --board",
    "double-precision arithmetic, which these cores do not have: build with -mfpu=fpv4-sp-d16 or "
    "-mfloat-abi=soft, so that it is done in software",
    "an instruction for TrustZone or a stack limit, which is not emulated: build without -mcmse, "
    "or audit the function behind the secure entry",
    _TRAP,
    "a stack overflow, down to {:#010x}",
)


class MachineFault(FirmwareError):
    """The firmware did something that stops a core."""

    def __init__(self, cause: str, lane: int, pc: int) -> None:
        super().__init__(f"{cause} at {pc:#010x}")
        self.cause, self.lane, self.pc = cause, lane, pc

    @property
    def is_trap(self) -> bool:
        """Whether the firmware stopped itself."""
        return self.cause == _TRAP


@dataclass(frozen=True)
class Region:
    """Memory from a word-aligned `start`, with its contents at reset."""

    start: int
    data: bytes
    writable: bool = False
    executable: bool = False
    stand_in: bool = False
    """For a device's registers: it ignores writes."""
    random: bool = False
    """Each read gives new bits, from the `Machine.seed`."""

    @property
    def access(self) -> int:
        flags = (native.WRITABLE, native.EXECUTABLE, native.STAND_IN, native.RANDOM)
        return sum(compress(flags, (self.writable, self.executable, self.stand_in, self.random)))


class Peripherals(Protocol):
    """Serves accesses from 0x40000000 to 0x5fffffff and from 0xe0000000 up.

    Raising LookupError says that nothing is at the address, which is a fault.
    """

    def read(self, address: int, size: int) -> int: ...
    def write(self, address: int, size: int, value: int) -> None: ...


class Machine:
    """Call `start`, set registers and memory, then `run` until `finished`. For one thread.

    It runs up to `pool` traces, `lanes` of them at a time. To the caller each is a lane of its own.
    """

    def __init__(
        self,
        core: str,
        fpu: bool,
        regions: Iterable[Region],
        *,
        timing: MemoryTiming | None = None,
        single: bool = False,
        model: LeakageModel | None = None,
        samples_per_cycle: int = 1,
    ) -> None:
        """A `single` machine has one lane. Without a `model` there are no samples."""
        self._library = native.library("single" if single else native.chosen_vectors())
        self.handle = self._library.machine_new()
        if not self.handle:
            raise MemoryError
        weakref.finalize(self, self._library.machine_free, self.handle).atexit = False
        self._control = self.handle.contents
        self._control.core = native.describe(load_core(core), fpu, timing or MemoryTiming())
        self.lanes: int = self._library.lanes
        self.pool: int = self._library.pool
        states = self._library.machine_states(self.handle)
        self._rows: NDArray[np.uint32] = np.ctypeslib.as_array(states, (self.pool, native.ROWS)).T
        self._raised: BaseException | None = None
        self._events: NDArray[Any] | None = None
        self._used = self._window = 0
        self._before = np.zeros(self.pool, np.int64)
        self._control.before = self._before.ctypes.data
        self.samples_per_cycle = samples_per_cycle
        if model:
            self._attach(model, load_core(core))
        self.regions = list(regions)
        for region in self.regions:
            size, access = len(region.data), region.access
            if not self._library.machine_map(self.handle, region.start, size, access, region.data):
                raise LeaklabError("The firmware has too many or too large regions of memory.")

    def start(
        self, pc: int, sp: int, *, lanes: int = 1, stack_limit: int = 0, keep: bool = False
    ) -> None:
        """Reset registers and, unless `keep`, memory. The first `lanes` lanes will call `pc`."""
        if not 1 <= lanes <= self.pool:
            raise ValueError(f"this machine runs up to {self.pool} traces, not {lanes}")
        seed = self.seed.copy()
        self._library.machine_start(self.handle, pc, sp, lanes, keep)
        self._control.stack_limit, self._control.gated = stack_limit, 0
        self._used, self._window = lanes, 0
        if keep:
            self.seed[:] = seed

    def run(self, cycles: int = WINDOW) -> None:
        """Run each lane for `cycles` more, or to its end or a `pause`. Raises MachineFault.

        With a model, lanes that take different paths may run ahead. That changes no sample.
        """
        if cycles > (WINDOW if self._control.levels or self._control.events else 1 << 30):
            raise ValueError(f"a window of {cycles} cycles is too long")
        self._window = cycles
        self._library.machine_run(self.handle, cycles)
        self._raise_fault()

    def resume(self) -> None:
        """Go on within the last `run`, with the lanes whose `pc` has been set since."""
        self._library.machine_resume(self.handle)
        self._raise_fault()

    def gate(self, limit: int) -> None:
        """After `start`: a `run` counts and samples only cycles in which the trigger is high.

        A lane stops once it has spent `limit` others.
        """
        self._control.gated = min(limit, 1 << 31)
        self._rows[native.CLOSED] = 0xFFFFFFFF

    def _raise_fault(self) -> None:
        if self._raised:
            raised, self._raised = self._raised, None
            raise raised
        if self._control.fault:
            cause = _FAULTS[self._control.fault].format(self._control.fault_detail)
            raise MachineFault(cause, self._control.fault_lane, self._control.fault_pc)

    @property
    def registers(self) -> NDArray[np.uint32]:
        """A live view, (register, lane): r0 to r15, the APSR, then s0 to s31. See also `pc`."""
        return self._rows[: native.S0 + 32, : self._used]

    @property
    def seed(self) -> NDArray[np.uint32]:
        """A live view, (2, lane), of the state behind random regions."""
        return self._rows[native.RANDOM_COUNT : native.RANDOM_KEY + 1, : self._used]

    @property
    def pc(self) -> NDArray[np.uint32]:
        """Where each lane will go on."""
        return self._rows[native.NEXT_PC, : self._used]

    @property
    def finished(self) -> NDArray[np.bool_]:
        """Which lanes have returned, with all their cycles inside the windows run so far."""
        spent = self._rows[native.CYCLES, : self._used] <= self._window
        return np.logical_and(self.pc == native.FINISHED, spent)

    @property
    def window_cycles(self) -> NDArray[np.int64]:
        """Each lane's cycles within the last `run`."""
        return np.minimum(self._rows[native.CYCLES, : self._used].astype(np.int64), self._window)

    @property
    def cycles(self) -> NDArray[np.int64]:
        """Each lane's cycles since `start`."""
        spent = self._rows[native.CYCLES, : self._used].astype(np.int64)
        return np.asarray(self._before[: self._used] + spent + self.hidden_cycles, np.int64)

    @property
    def furthest(self) -> int | None:
        """The most `cycles` of a lane that has not `finished`, if there is one."""
        cycles: int = self._library.machine_furthest(self.handle)
        return None if cycles < 0 else cycles

    @property
    def hidden_cycles(self) -> NDArray[np.uint32]:
        """Those of them that `gate` kept out of its trace."""
        return self._rows[native.HIDDEN, : self._used]

    @property
    def hashes(self) -> NDArray[np.uint32]:
        """(lane, 4): of the branches, addresses, variable latencies and IT outcomes so far."""
        return self._rows[native.PATH_HASH : native.PATH_HASH + 4, : self._used].T.copy()

    @property
    def lowest_sp(self) -> int:
        return int(self._control.lowest_sp)

    def read(self, address: int, size: int) -> NDArray[np.uint8]:
        """(lane, byte) of writable memory."""
        data = np.empty((self._used, size), np.uint8)
        self._copy(False, address, data)
        return data

    def write(self, address: int, data: NDArray[np.uint8]) -> None:
        """Put a (lane, byte) array, or the same bytes for every lane, into writable memory."""
        rows = np.broadcast_to(data, (self._used, data.shape[-1]))
        self._copy(True, address, np.ascontiguousarray(rows, np.uint8))

    def samples(self, seed: int, traces: Sequence[int]) -> NDArray[np.int16]:
        """ADC codes of the last `run`, (lane, sample). Lane i gets the noise of trace `traces[i]`.

        Each row is valid for its lane's `window_cycles`, times the samples per cycle. The array
        is reused by the next call.
        """
        if not self._control.levels or len(traces) != self._used:
            raise ValueError("samples need a model, and a trace number for each lane")
        numbers = array("Q", traces).tobytes()
        cycles = self._library.machine_digitise(
            self.handle, self._chain, seed, numbers, *self._room
        )
        return self._codes[: self._used, : cycles * self.samples_per_cycle]

    def attach_probes(self, heard: Sequence[bool]) -> None:
        """After `start`: log the changes of those of `native.ELEMENTS`, for `probes.probe`."""
        if self._used > self.lanes:
            raise ValueError(f"probes listen to at most {self.lanes} traces, not {self._used}")
        if not self._library.probes_attach(self.handle, _mask(heard)):
            raise MemoryError

    def detach_probes(self) -> None:
        self._library.probes_detach(self.handle)

    def read_probes(self, first: int, pcs: NDArray[np.uint32], bits: NDArray[np.uint8]) -> bool:
        """Add the log from cycle `first` of the last `run` to (cycle,) and (cycle, element, set or
        toggled, lane). False if the lanes ran different instructions."""
        if bits.shape != (len(pcs), len(native.ELEMENTS), 2, self.lanes):
            raise ValueError(f"an array of shape {bits.shape} cannot take the log")
        arrays = pcs.ctypes.data, bits.ctypes.data
        return bool(self._library.probes_read(self.handle, first, len(pcs), *arrays))

    # What follows is for a single lane.

    def record(self) -> None:
        """From now on, keep the `events` of each run."""
        self._events = np.zeros(2 * WINDOW, native.EVENT)
        self._control.events = self._events.ctypes.data

    @property
    def events(self) -> NDArray[Any]:
        """The instructions of the last `run`, as `native.EVENT`."""
        assert self._events is not None, "call record() first"
        return self._events[: self._control.events_used].copy()

    def connect(self, peripherals: Peripherals) -> None:
        def serve(write: bool, address: int, size: int, value: Any) -> bool:
            try:
                if write:
                    peripherals.write(address, size, value[0])
                else:
                    value[0] = peripherals.read(address, size)
            except LookupError:
                return False
            except BaseException as error:  # It cannot unwind through C, so `run` raises it.
                self._raised = error
                self.pause()
            return True

        self._control.peripherals = self._hook = native.PeripheralHook(serve)

    @property
    def clock(self) -> int:
        """Cycles since `start`, exact also while a peripheral is being accessed."""
        return int(self._before[0] + self._library.machine_clock(self.handle))

    def pause(self) -> None:
        """Called by a peripheral: end this `run` after the current instruction."""
        self._control.paused = True

    def _attach(self, model: LeakageModel, core: Core) -> None:
        if not 1 <= self.samples_per_cycle <= MAX_SAMPLES_PER_CYCLE:
            raise LeaklabError(f"Samples per cycle must be from 1 to {MAX_SAMPLES_PER_CYCLE}.")
        self._control.weights, self._chain = native.quantise(
            model, core, self.samples_per_cycle, self.lanes
        )
        heard = (any(it.weight) or any(it.distance) for it in self._control.weights.terms)
        self._control.heard = _mask(heard)
        cycles = WINDOW + WINDOW // native.OVERRUN_SHARE + native.SLACK + model.lead + 2 * MAX_ECHO
        self._control.stride = native.HISTORY + cycles * model.samples_per_cycle
        self._levels = np.zeros((self.pool, self._control.stride), np.int16)
        self._control.levels = self._levels.ctypes.data
        # Spare columns take the last block of codes, and keep rows from sharing cache sets.
        self._codes = np.zeros((self.pool, WINDOW * self.samples_per_cycle + 96), np.int16)
        self._room = self._codes.ctypes.data, self._codes.shape[1]

    def _copy(self, write: bool, address: int, data: NDArray[np.uint8]) -> None:
        size = data.shape[1]
        if not self._library.machine_copy(self.handle, write, address, size, data.ctypes.data):
            raise ValueError(f"no writable memory holds {size} bytes at {address:#010x}")


def _mask(heard: Iterable[bool]) -> int:
    """One bit for each of `native.ELEMENTS`."""
    return sum(on << i for i, on in enumerate(heard))
