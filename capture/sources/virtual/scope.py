"""A ChipWhisperer in software, with the attributes, limits and traps of the kit that it models.

Where the real library lets an impossible setting through and the hardware then misbehaves, this
raises ValueError. An attribute that the kit lacks raises AttributeError.
"""

import zlib
from collections.abc import Mapping
from itertools import zip_longest
from random import Random
from types import SimpleNamespace
from typing import Any

import numpy as np
from chipwhisperer.capture.api.cwcommon import ChipWhispererCommonInterface
from chipwhisperer.hardware.naeusb.programmer_stm32fserial import STM32FSerial
from chipwhisperer.hardware.naeusb.serial import USART
from numpy.typing import NDArray
from usb1 import USBErrorNoDevice  # type: ignore[import-untyped]

from leaklab.capture.sources.chipwhisperer.kits import Kit
from leaklab.capture.sources.chipwhisperer.retries import Fault
from leaklab.capture.sources.virtual.adc import REFERENCE_GAIN_DB, Recording, digitise
from leaklab.capture.sources.virtual.chip import Wires
from leaklab.capture.sources.virtual.controls import Group, controls, generated_hz
from leaklab.capture.sources.virtual.faults import Defect, FaultyLine, Schedule
from leaklab.capture.sources.virtual.target import VirtualTarget
from leaklab.capture.sources.virtual.usb import UsbSerial
from leaklab.targets.cores.boards import Board
from leaklab.targets.models import LeakageModel
from leaklab.targets.support.errors import LeaklabError

SLICE_CYCLES = 1 << 18
CRYSTAL_HZ = 7_372_800
SAMPLE_TYPES = {8: np.uint8, 10: np.int16, 12: np.uint16}


class VirtualScope(ChipWhispererCommonInterface):  # type: ignore[misc]
    """The noise of a capture is fixed by `seed` and by the request that started the call."""

    def __init__(
        self,
        kit: Kit,
        board: Board,
        model: LeakageModel,
        *,
        seed: int = 0,
        faults: Schedule = (),
        defects: Mapping[Fault | Defect, float] | None = None,
    ) -> None:
        self._kit, self._seed, self._model = kit, seed, model
        self._faults, self._defects = iter(faults), defects or {}
        self._phases, self._bad_phase = Random(seed), Defect.CLOCK_PHASE in self._defects
        if self._bad_phase and kit.name != "nano":
            raise LeaklabError(f"Only a Nano has the fault {Defect.CLOCK_PHASE}. Add --kit nano.")
        self._clock_hz = self._asked_hz = 0.0
        self._unplugged = False
        self._controls = controls(kit)
        self._values = {path: first for path, (first, _) in self._controls.items()}
        self._values["clock.reset_adc"] = lambda: None
        self._wires = Wires()
        self._timeout = 2.0
        self._first_sample = 0
        self._recording: Recording | None = None
        self._codes: NDArray[Any] | None = None

        self.target = VirtualTarget(board, self._wires, model)
        self._line = FaultyLine(self.target)
        self._usb = UsbSerial(self._line, self._wires, kit.serial_buffer)
        self._usart = USART(self._usb)
        self.scopetype = SimpleNamespace(serialstm32f=STM32FSerial(cwserial=self._usart))
        self.errors = SimpleNamespace(clear=lambda: self._flag(False))
        for name in {path.partition(".")[0] for path in self._controls}:
            setattr(self, name, Group(name, self._get, self._put))

    def _getCWType(self) -> str:
        return self._kit.library_name

    def _getNAEUSB(self) -> UsbSerial:
        return self._usb

    def _get_usart(self) -> Any:
        return self._usart

    def announce(self, tag: int) -> None:
        """No real scope has this. It is told of each measured request that carries no tag."""
        self.target.tag = tag.to_bytes(4)

    def dis(self) -> None:
        self.target.hang()
        self._get("adc.samples")

    def default_setup(self, **options: bool) -> None:
        if self._kit.name != "nano":
            self._put("clock.clkgen_freq", 7.37e6)
        elif options:
            raise TypeError("the Nano's default_setup takes no arguments")
        else:
            self._put("io.clkout", 7.5e6)

    def reset_clock_phase(self) -> None:
        """A Nano's. The gap in its clock crashes the target."""
        self._get("io.clkout")
        self._bad_phase = self._phases.random() < self._defects.get(Defect.CLOCK_PHASE, 0)
        self.target.hang()

    def arm(self) -> None:
        samples, rate = self._get("adc.samples"), self._samples_per_cycle()
        segments = self._values.get("adc.segments", 1)
        room = self._kit.segment_buffer if segments > 1 else self._kit.buffer
        if samples * segments > room and not self._streaming():
            raise ValueError(f"{samples} samples overrun the buffer of the {self._kit.name}")
        if rate * self._clock_hz > self._kit.top_rate + 1:
            raise ValueError(f"the {self._kit.name} cannot sample so fast")
        if self._recording:
            raise ValueError("the scope is still armed")
        self._line.pending = next(self._faults, None) or self._line.pending
        self._unplugged = self._struck(Defect.UNPLUGGED)
        start = self._values.get("adc.offset", 0) - self._kit.latency
        offset, self._first_sample = divmod(start, rate)
        cycles = -(-(self._first_sample + samples) // rate)
        shape = segments, cycles, self._model.samples_per_cycle
        self._recording = self.target.probe = Recording(self.target, offset, shape)

    def capture(self, poll_done: bool = False) -> bool:
        """True on failure. Then the Nano keeps its last trace, and the others hold noise."""
        recording, self._recording = self._recording, None
        if recording is None:
            raise ValueError("the scope is not armed")
        self._get("adc.samples")
        seconds = self._values.get("adc.timeout", self._timeout)
        for _ in range(1 + int(seconds * self._wires.clock_hz) // SLICE_CYCLES):
            if not self.target.run(SLICE_CYCLES):
                break
        self.target.probe = None
        self._usb.neglect()

        sample_hz = self._samples_per_cycle() * self._clock_hz
        if "adc.trig_count" in self._values:
            seconds = recording.high_cycles / self._wires.clock_hz
            self._values["adc.trig_count"] = round(seconds * sample_hz)
        missed = self._struck(Fault.MISSED_TRIGGER) or not recording.requests
        if missed and self._kit.name == "nano":
            return True
        if missed:
            recording.leakage[:] = 0
        self._codes = self._sample(recording)
        if len(recording.requests) < len(recording.leakage):
            self._flag("slow FIFO underflow, ")
        too_fast = self._streaming() and not self._kit.streams(sample_hz)
        if self._struck(Fault.OVERFLOW) or too_fast:
            return self._overflow(self._codes) or missed
        return missed

    def get_last_trace(self, as_int: bool = False) -> NDArray[Any] | None:
        if as_int or self._codes is None:
            return self._codes
        return np.asarray(self._codes / (1 << self._kit.bits) - 0.5)

    def _sample(self, recording: Recording) -> NDArray[Any]:
        rate, bits = self._samples_per_cycle(), self._kit.bits
        gain_db = self._values.get("gain.db", REFERENCE_GAIN_DB)
        gain_db += 60 * (self._struck(Fault.CLIPPING) or self._bad_phase)
        segments = []
        for leakage, request in zip_longest(recording.leakage, recording.requests, fillvalue=b""):
            rng = np.random.default_rng([self._seed, zlib.crc32(request)])
            codes = digitise(np.asarray(leakage), self._model, rate, rng, gain_db, bits)
            segments.append(codes[self._first_sample :][: self._values["adc.samples"]])
        codes = np.concatenate(segments)
        if codes.min() == 0 or codes.max() == (1 << bits) - 1:
            self._flag("ADC clipped, ")
        return codes.astype(SAMPLE_TYPES[bits])

    def _overflow(self, codes: NDArray[Any]) -> bool:
        """Spoil the trace. A Husky only raises a flag; on the others the capture fails."""
        codes[len(codes) // 2 :] = 1 << self._kit.bits - 1
        self._flag("slow FIFO overflow, ")
        return "adc.errors" not in self._values

    def _flag(self, errors: str | bool) -> None:
        """Flags stay up until they are cleared."""
        if "adc.errors" in self._values:
            self._values["adc.errors"] = errors and f"{self._values['adc.errors'] or ''}{errors}"

    def _struck(self, fault: Fault | Defect) -> bool:
        struck = self._line.pending == fault
        if struck:
            self._line.pending = None
        return struck

    def _streaming(self) -> bool:
        return bool(self._values.get("adc.stream_mode"))

    def _samples_per_cycle(self) -> int:
        if "adc.clk_freq" in self._values:
            return round(float(self._values["adc.clk_freq"]) / self._clock_hz)
        return int(self._values.get("clock.adc_mul") or self._values["clock.adc_src"][-1])

    def _get(self, path: str) -> Any:
        if self._unplugged:
            raise USBErrorNoDevice
        if path not in self._values:
            raise AttributeError(f"the {self._kit.name} has no {path}")
        if self._recording and self._streaming():
            raise ValueError(f"{path} was touched between arm and capture, while streaming")
        return self._values[path]

    def _put(self, path: str, value: Any) -> None:
        self._get(path)
        if value not in self._controls[path][1]:
            raise ValueError(f"{path} of the {self._kit.name} cannot be set to {value!r}")
        self._values[path] = value
        if path in ("clock.clkgen_freq", "io.clkout"):
            self._asked_hz = value
        if path in ("clock.clkgen_freq", "io.clkout", "clock.adc_mul"):
            self._set_clock()
        elif path == "io.nrst":
            self.target.set_reset(value in ("low", 0))
        elif path == "io.pdic":
            self.target.set_pdic(value in ("high", 1))

    def _set_clock(self) -> None:
        self._clock_hz = self._asked_hz
        if "clock.clkgen_freq" in self._values:
            self._clock_hz = generated_hz(self._kit, self._asked_hz, self._samples_per_cycle())
            self._values["clock.clkgen_freq"] = self._clock_hz
        self._wires.clock_hz = CRYSTAL_HZ if Defect.CRYSTAL in self._defects else self._clock_hz
