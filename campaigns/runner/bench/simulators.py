"""Other simulators, set up to run the firmware that leaklab builds."""

import ctypes
import platform
from abc import ABC, abstractmethod
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import unicorn
from numpy.typing import NDArray
from unicorn import arm_const

from leaklab.capture.sources.host.compiler import HostCompiler
from leaklab.targets.build.cache import scratch
from leaklab.targets.build.firmware import Firmware
from leaklab.targets.operations import Values
from leaklab.targets.support.errors import FirmwareError

_PAGE = 4096
_MAX_SAMPLES = 1 << 22
_REGISTERS = (*(f"r{n}" for n in range(9)), "sb", "sl", "fp", "ip", "sp", "lr")


class Peer(ABC):
    """A simulator on top of Unicorn. It runs functions of up to four arguments."""

    def __init__(self, firmware: Firmware, engine: Any) -> None:
        self._engine, self._operation = engine, firmware.target.operation
        board = firmware.target.board
        for memory in (board.flash, board.ram):
            engine.mem_map(memory.start, -(-memory.size // _PAGE) * _PAGE)
        for section in firmware.program.sections:
            engine.mem_write(section.start, section.data)
        self._exit, self._stack = board.flash.end - 4, board.ram.end
        self._addresses = {}
        for argument in self._operation.arguments:
            self._stack -= -(-argument.size // 8) * 8
            self._addresses[argument.name] = self._stack
        self._entry, *self._setup = (firmware.program.functions[s] for s in firmware.target.symbols)

    @abstractmethod
    def trace(self, inputs: Values) -> NDArray[np.int16]:
        """The leakage of one call, valid until the next. The call's result is checked."""

    def _set_up(self) -> None:
        for entry in self._setup:
            self._call(entry, self._operation.setup_arguments, self._operation.public)

    def _run(self, inputs: Values) -> None:
        operation = self._operation
        returned = self._call(self._entry, tuple(self._addresses), operation.public | inputs)
        outputs = {
            a.name: a.decode(bytes(self._engine.mem_read(self._addresses[a.name], a.size)))
            for a in operation.arguments
            if a.kind == "output"
        }
        if not operation.is_right(inputs, operation.result(outputs, returned)):
            raise FirmwareError(f"{type(self).__name__} computed a wrong result.")

    def _call(self, entry: int, names: tuple[str, ...], values: Values) -> int:
        engine, arguments = self._engine, {a.name: a for a in self._operation.arguments}
        for register, name in enumerate(names, arm_const.UC_ARM_REG_R0):
            kind, address = arguments[name].kind, self._addresses[name]
            if kind == "input":
                engine.mem_write(address, arguments[name].encode(values[name]))
            engine.reg_write(register, values[name] if kind == "value" else address)
        engine.reg_write(arm_const.UC_ARM_REG_SP, self._stack)
        engine.reg_write(arm_const.UC_ARM_REG_LR, self._exit | 1)
        engine.emu_start(entry | 1, self._exit)
        return int(engine.reg_read(arm_const.UC_ARM_REG_R0))


class _Recorder(ctypes.Structure):
    _fields_ = (
        ("samples", ctypes.c_void_p),
        ("capacity", ctypes.c_size_t),
        ("count", ctypes.c_size_t),
        ("written", ctypes.c_void_p),
        ("start", ctypes.c_uint32),
        ("pending", ctypes.c_uint32),
    )


class Unicorn(Peer):
    """Unicorn with the hook of hooks.c, which gives one sample for each instruction."""

    def __init__(self, firmware: Firmware) -> None:
        engine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        engine.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
        super().__init__(firmware, engine)
        self._samples = np.zeros(_MAX_SAMPLES, np.int16)
        self._written = _written_registers(firmware)
        start = firmware.target.board.flash.start
        self._recorder = _Recorder(
            self._samples.ctypes.data, _MAX_SAMPLES, 0, self._written.ctypes.data, start
        )
        if error := _hooks().hook_written(engine._uch, ctypes.byref(self._recorder)):
            raise unicorn.UcError(error)
        self._set_up()

    def trace(self, inputs: Values) -> NDArray[np.int16]:
        self._recorder.count = 0
        self._run(inputs)
        return self._samples[: self._recorder.count]


class Rainbow(Peer):
    """Ledger's Rainbow, tracing the weight of written registers. ImportError where it is absent."""

    def __init__(self, firmware: Firmware) -> None:
        from rainbow import HammingWeight, TraceConfig
        from rainbow.generics import rainbow_cortexm

        tracing = TraceConfig(register=HammingWeight(), ignored_registers={"itstate"})
        self._rainbow = rainbow_cortexm(trace_config=tracing)
        super().__init__(firmware, self._rainbow.emu)
        self._rainbow.setup()
        self._set_up()

    def trace(self, inputs: Values) -> NDArray[np.int16]:
        self._rainbow.reset_trace()
        self._run(inputs)
        return np.array([event.get("register", 0) for event in self._rainbow.trace], np.int16)


def _written_registers(firmware: Firmware) -> NDArray[np.uint16]:
    """For each halfword of flash, a bit for each register that an instruction there writes."""
    flash = firmware.target.board.flash
    masks = np.zeros(flash.size // 2, np.uint16)
    for section in (s for s in firmware.program.sections if s.executable):
        for address in range(section.start, section.end, 2):
            written = firmware.program.instruction(address).written
            mask = sum(1 << bit for bit, name in enumerate(_REGISTERS) if name in written)
            masks[(address - flash.start) // 2] = mask
    return masks


@cache
def _hooks() -> ctypes.CDLL:
    package, compiler = Path(unicorn.__file__).parent, HostCompiler.find(level="3")
    library = next(path for path in (package / "lib").glob("libunicorn.*") if path.suffix != ".a")
    flags = ["-fPIC", f"-I{package / 'include'}"]
    flags += ["-mpopcnt"] if platform.machine() == "x86_64" else []
    with scratch() as folder:
        code = compiler.compile(Path(__file__).with_name("hooks.c"), folder / "hooks.o", flags)
        return ctypes.CDLL(str(compiler.link([code, library], folder / "hooks.so", ["-shared"])))
