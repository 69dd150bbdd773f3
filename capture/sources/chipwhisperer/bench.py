"""A scope and its target together: programming, reset and recovery."""

import io
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from leaklab.capture.sources.chipwhisperer.client import Client
from leaklab.capture.sources.chipwhisperer.device import SerialTarget
from leaklab.capture.sources.chipwhisperer.library import library
from leaklab.capture.sources.chipwhisperer.link import Link
from leaklab.capture.sources.chipwhisperer.scopes import drive
from leaklab.targets.build.image import Image, hardware_of
from leaklab.targets.program.intel_hex import format_hex
from leaklab.targets.support.errors import LeaklabError, choice

HOLD_SECONDS, BOOT_SECONDS = 0.05, 0.25


class Bench:
    """`raw` is what `chipwhisperer.scope()` returns, or a virtual scope."""

    def __init__(self, raw: Any, image: Image) -> None:
        cw = library()
        self.image = image
        self.board = image.target.board
        self.scope = drive(raw)
        self.scope.start(hardware_of(self.board).clock_hz)
        self._port = cw.target(raw, cw.targets.SimpleSerial2)
        self.device: Client = SerialTarget(Link(self._port), image)
        self.link = self.device.link
        self._cycles_per_bit = hardware_of(self.board).clock_hz / self._port.baud

    def configure(self, samples_per_cycle: int, gain_db: float | None) -> float | None:
        """As `Scope.configure`. The target's baud rate follows the clock that it really gets."""
        gain_db = self.scope.configure(samples_per_cycle, gain_db)
        self._port.baud = round(self.scope.clock_hz / self._cycles_per_bit)
        return gain_db

    def reset(self) -> None:
        self.scope.hold_reset(True)
        time.sleep(HOLD_SECONDS)
        self.scope.hold_reset(False)
        time.sleep(BOOT_SECONDS)
        self.link.resynchronise()

    def boot(self) -> None:
        """Leave the target running the firmware, and answering."""
        self.device.boot(self.reset, self._program)

    def _program(self, flash: bytes) -> None:
        cw = library()
        known = [known for known in vars(cw.programmers) if known.endswith("Programmer")]
        name = choice(hardware_of(self.board).programmer, "programmer", known)
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
            path = Path(folder) / "image.hex"
            path.write_text(format_hex(self.board.flash.start, flash))
            try:
                cw.program_target(self.scope.raw, getattr(cw.programmers, name), str(path))
            except Exception as error:  # A silent loader surfaces as almost any exception.
                raise LeaklabError(
                    f"Cannot program the target as the board {self.board.name}: "
                    f"{str(error).partition('(')[0].strip().rstrip('.')}. "
                    "Check --board, the 20-pin cable and the target's power."
                ) from None
