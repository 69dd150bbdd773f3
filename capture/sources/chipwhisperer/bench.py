"""A scope and its target together: programming, reset and recovery."""

import io
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, TypeVar

from leaklab.capture.sources.chipwhisperer.client import Client
from leaklab.capture.sources.chipwhisperer.device import BAUD, SerialTarget
from leaklab.capture.sources.chipwhisperer.library import library
from leaklab.capture.sources.chipwhisperer.link import Link, SerialLink
from leaklab.capture.sources.chipwhisperer.scopes import drive
from leaklab.capture.sources.chipwhisperer.simpleserial import SimpleSerialClient
from leaklab.targets.build.image import Image, hardware_of
from leaklab.targets.build.simpleserial import SimpleSerialTarget
from leaklab.targets.program.intel_hex import format_hex
from leaklab.targets.support.errors import LeaklabError, choice

HOLD_SECONDS, BOOT_SECONDS = 0.05, 0.25

L = TypeVar("L", bound=SerialLink)


class Bench:
    """`raw` is what `chipwhisperer.scope()` returns, or a virtual scope."""

    def __init__(self, raw: Any, image: Image | SimpleSerialTarget) -> None:
        self.image = image
        self.board = image.target.board if isinstance(image, Image) else image.board
        self.scope = drive(raw)
        self.scope.start(hardware_of(self.board).clock_hz)
        self.device: Client
        if isinstance(image, Image):
            self.device = SerialTarget(self._connect(Link, BAUD), image)
        else:
            self.device = SimpleSerialClient(self._connect, image, getattr(raw, "announce", None))

    @property
    def link(self) -> SerialLink:
        return self.device.link

    def configure(self, samples_per_cycle: int, gain_db: float | None) -> float | None:
        """As `Scope.configure`."""
        gain_db = self.scope.configure(samples_per_cycle, gain_db)
        self._tune()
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

    def _connect(self, kind: type[L], baud: int) -> L:
        """The library first waits for silence, which some firmware keeps only in reset."""
        cw, raw = library(), self.scope.raw
        self.scope.hold_reset(True)
        self._port, self._baud = cw.target(raw, getattr(cw.targets, kind.port_class)), baud
        self.scope.hold_reset(False)
        self._tune()
        return kind(self._port)

    def _tune(self) -> None:
        """The target's baud rate follows the clock that it really gets."""
        self._port.baud = round(self._baud * self.scope.clock_hz / hardware_of(self.board).clock_hz)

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
