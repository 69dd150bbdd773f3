"""The target board: flash, a ROM loader, and the emulator booted from the reset vector."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.capture.sources.virtual.chip import Chip, Wires
from leaklab.capture.sources.virtual.loaders import Flash, SambaLoader, Stm32Loader
from leaklab.capture.sources.virtual.sam4s import Sam4s
from leaklab.capture.sources.virtual.stm32 import Stm32F0, Stm32F3, Stm32F4
from leaklab.targets.build.image import hardware_of
from leaklab.targets.cores.boards import Board
from leaklab.targets.emulator import Machine, MachineFault, Region
from leaklab.targets.emulator.machine import WINDOW
from leaklab.targets.models import LeakageModel
from leaklab.targets.support.errors import LeaklabError, suggestion

CHIPS: dict[str, type[Stm32F3] | type[Sam4s]] = {
    "stm32f0": Stm32F0,
    "stm32f3": Stm32F3,
    "stm32f4": Stm32F4,
    "sam4s": Sam4s,
}
CYCLES_PER_POLL = 50_000
CYCLES_TO_BOOT = 1_000_000
PEDESTAL = 1 << 14
"""Keeps the emulator's own ADC from clipping. Noise, gain and clipping are the scope's affair."""

Probe = Callable[[int, NDArray[np.float32]], None]
"""Is shown each stretch of leakage, (cycle, phase), with the number of its first cycle."""


class VirtualTarget:
    """It comes blank. Its time passes only while the host polls the line or waits for a capture."""

    def __init__(self, board: Board, wires: Wires, model: LeakageModel) -> None:
        chip = hardware_of(board).chip or ""
        if chip not in CHIPS:
            raise LeaklabError(
                f"The virtual bench needs hardware.chip in the description of {board.name}. "
                f"{suggestion(chip, CHIPS)}"
            )
        self.flash = Flash(board.flash.start, board.flash.size)
        self.probe: Probe | None = None
        self.last_heard = b""
        self.trouble = ""
        """What last stopped the firmware, in words."""
        self.tag = b""
        """Makes `last_heard` unique, where requests carry no tag of their own."""
        self.chip: Chip | None = None
        """The peripherals while the image runs; None in reset, in the loader or when hung."""
        self._board = board
        self._wires = wires
        self._kind = CHIPS[chip]
        # Magnified, because rounding to whole codes before the noise would mix shares into a leak.
        self._zoom = np.float32(PEDESTAL / 2**model.adc_bits)
        taps = tuple(float(tap * self._zoom) for tap in model.filter)
        exact = {"noise": 0, "offset": PEDESTAL, "adc_bits": 15, "filter": taps}
        self._model = model.model_copy(update=exact)
        self._machine: Machine | None = None
        self._elapsed = 0
        self._events: list[NDArray[Any]] | None = None
        self._loader: Stm32Loader | SambaLoader | None = None
        self._in_reset = self._pdic = self._boots_from_flash = False

    def preload(self, image: bytes) -> None:
        """As if someone had flashed it earlier."""
        self.flash.erase()
        self.flash.program(self.flash.start, image)
        self._boots_from_flash = True

    def follow(self, call: Callable[[], object]) -> NDArray[np.uint32]:
        """The instruction's address in each cycle for which `call` keeps the trigger high."""
        machine, chip = self._machine, self.chip
        assert machine and chip, "the image must be running"
        machine.record()
        first, chip.rises, chip.high_cycles = int(machine.cycles[0]), [], 0
        events: list[NDArray[Any]] = []
        self._events = events
        try:
            call()
        finally:
            self._events = None
        ran = np.concatenate(events)
        pcs: NDArray[np.uint32] = np.repeat(ran["pc"], ran["cycles"])
        return pcs[min(chip.rises, default=first) - first :][: chip.high_cycles]

    def set_reset(self, held: bool) -> None:
        if held:
            self.hang()
        elif self._in_reset:
            self.restart()
        self._in_reset = held

    def set_pdic(self, high: bool) -> None:
        """The pin is BOOT0 on an STM32 and ERASE on a SAM4S."""
        self._pdic = high
        if high and self._kind is Sam4s:
            self.hang()
            self.flash.erase()
            self._boots_from_flash = False

    def hang(self) -> None:
        if isinstance(self._loader, SambaLoader):
            self._boots_from_flash = self._loader.boot_from_flash
        self.chip = self._loader = None

    def restart(self) -> None:
        self.hang()
        if issubclass(self._kind, Stm32F3) and self._pdic:
            self._loader = Stm32Loader(self._wires, self.flash, self._kind.chip_id)
        elif self._kind is Sam4s and not self._boots_from_flash:
            self._loader = SambaLoader(self._wires, self.flash)
        else:
            self._boot()

    def hear(self, data: bytes) -> None:
        self.last_heard = self.tag + data
        if listener := self._loader or self.chip:
            listener.hear(data)
        if self.chip:
            self.chip.idle = False

    def speak(self) -> bytes:
        speaker = self._loader or self.chip
        self.run(CYCLES_PER_POLL)
        if speaker is None:
            return b""
        data, speaker.sent = bytes(speaker.sent), bytearray()
        return data

    def run(self, cycles: int) -> bool:
        """Run for up to so many cycles. False once there is nothing left to do."""
        machine, end = self._machine, self._elapsed + cycles
        while machine and self.chip and not self.chip.idle:
            if self._elapsed >= end:
                return True
            try:
                machine.run(WINDOW)
            except MachineFault as fault:
                self.trouble = f"made {fault}"
                self.hang()  # as the image's fault handler would
                break
            if self._events is not None:
                self._events.append(machine.events)
            if self.probe:
                codes = machine.samples(0, [0])[0].astype(np.float32)
                codes = codes.reshape(-1, machine.samples_per_cycle)
                self.probe(self._elapsed, (codes - PEDESTAL) / self._zoom)
            self._elapsed += int(machine.window_cycles[0])
            if self.chip.idle and self.chip.awaited:
                self.trouble = f"waited in vain for the register at {self.chip.awaited:#010x}"
            if machine.finished[0]:
                self.hang()
        return False

    def _boot(self) -> None:
        """RAM comes up full of junk, as on silicon, so start-up code has to initialise it."""
        board, flash = self._board, bytes(self.flash.content)
        stack, entry = struct.unpack_from("<II", flash)
        if not (entry & 1 and self.flash.holds(entry, 2)):
            return
        regions = [
            Region(board.flash.start, flash, executable=True),
            Region(board.ram.start, b"\xa5" * board.ram.size, writable=True),
        ]
        model, phases = self._model, self._model.samples_per_cycle
        self._machine = machine = Machine(
            board.core,
            board.fpu,
            regions,
            timing=board.timing,
            single=True,
            model=model,
            samples_per_cycle=phases,
        )
        self.chip = self._kind(self._wires, lambda: machine.clock, machine.pause)
        machine.connect(self.chip)
        machine.start(entry, stack)
        self._elapsed = 0
        self.run(CYCLES_TO_BOOT)
