"""Faults to inject, and the serial line that suffers most of them."""

import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from random import Random

from leaklab.capture.sources.chipwhisperer.frames import decode, encode
from leaklab.capture.sources.chipwhisperer.retries import Fault
from leaklab.capture.sources.virtual.target import VirtualTarget
from leaklab.targets.support.errors import LeaklabError, choice

DEFAULT_RATE = 0.1
_TEXT = re.compile(rb"[!-~]?(?:[0-9A-Fa-f]{2})*\n")
"""A frame of SimpleSerial 1.1."""


class Defect(StrEnum):
    """What no retry mends."""

    UNPLUGGED = "unplugged"
    CRYSTAL = "crystal"
    """The target has a clock of its own, as on a CW308 with J3 on the crystal."""
    CLOCK_PHASE = "clock-phase"
    """A Nano's clocks start in a phase at which it clips."""


Schedule = Iterable[Fault | Defect | None]
"""What goes wrong each time that the scope is armed. Nothing does once it runs out."""

_LASTING = (Defect.CRYSTAL, Defect.CLOCK_PHASE)


def random_faults(specifications: Iterable[str], seed: int) -> Schedule:
    """An endless schedule from texts such as `hang` or `hang:0.02`, the share of captures hit."""
    rates = [(cause, rate) for cause, rate in map(_parse, specifications) if cause not in _LASTING]

    def draw(rng: Random) -> Iterator[Fault | Defect | None]:
        while True:
            struck = [cause for cause, rate in rates if rng.random() < rate]
            yield rng.choice(struck) if struck else None

    return draw(Random(seed))


def lasting_defects(specifications: Iterable[str]) -> dict[Fault | Defect, float]:
    """Those that are there from the start. A phase's rate is that of clipping again."""
    return {cause: rate for cause, rate in map(_parse, specifications) if cause in _LASTING}


def _parse(text: str) -> tuple[Fault | Defect, float]:
    name, colon, number = text.strip().lower().partition(":")
    known: list[Fault | Defect] = [*Fault, *Defect]
    fault = choice(name, "fault", known)
    try:
        rate = float(number) if colon else DEFAULT_RATE
    except ValueError:
        rate = -1
    if not 0 <= rate <= 1:
        raise LeaklabError(f"The rate in {text!r} must be a number from 0 to 1.")
    return fault, rate


class FaultyLine:
    """Carries bytes to and from the target. A `pending` fault strikes at its next chance."""

    def __init__(self, target: VirtualTarget) -> None:
        self.pending: Fault | Defect | None = None
        self._target = target
        self._request = self._reply = b""
        self._holding = False
        self._spoiling: Fault | Defect | None = None

    def hear(self, data: bytes) -> None:
        self._holding = False
        if self.pending is None:
            self._target.hear(data)
            return
        self._request += data
        if self._request.endswith(b"\0") or _TEXT.fullmatch(self._request):
            frame, self._request = self._request, b""
            self._target.hear(self._strike(frame))

    def speak(self) -> bytes:
        self._reply += self._target.speak()
        text = _TEXT.match(self._reply) if self._spoiling else None
        if self._spoiling and (end := text.end() if text else self._reply.find(0) + 1):
            frame, rest = self._reply[:end], self._reply[end:]
            self._reply = _flip(frame, 2, self._spoiling == Fault.WRONG_RESULT) + rest
            self._spoiling = None
        if self._holding or self._spoiling:
            return b""
        reply, self._reply = self._reply, b""
        return reply

    def _strike(self, frame: bytes) -> bytes:
        """The frame that the target gets in place of this one."""
        # Our own images take three requests for what a user's firmware does in the measured one.
        letter, is_users = (decode(frame) or b"")[:1], bool(self._target.tag)
        loads, calls, fetches = (is_users or letter == it for it in (b"l", b"x", b"f"))
        match self.pending:
            case Fault.TIME_OUT if calls:
                frame = b""
            case Fault.LATE_REPLY if calls:
                self._holding = True  # until the host has given up and writes again
            case Fault.HANG if calls:
                self._target.hang()
            case Fault.RESTART if calls:
                self._target.restart()
            case Fault.WRONG_INPUT if loads:
                frame = _flip(frame, 5, mend_crc=True)
            case Fault.BAD_CRC | Fault.WRONG_RESULT if fetches:
                self._spoiling = self.pending
            case _:
                return frame
        self.pending = None
        return frame


def _flip(frame: bytes, at: int, mend_crc: bool) -> bytes:
    """Flip one bit in byte `at` of the body. With the CRC mended, framing cannot notice."""
    if _TEXT.fullmatch(frame):  # It has no CRC, so only a digit that is none can be noticed.
        at = min(at, len(frame) - 2)
        digit = (b"1" if frame[at] == ord("0") else b"0") if mend_crc else b"?"
        return frame[:at] + digit + frame[at + 1 :]
    if not mend_crc:
        return frame[: at + 1] + bytes([frame[at + 1] ^ 1 or 2]) + frame[at + 2 :]
    body = bytearray(decode(frame) or b"")
    body[min(at, len(body) - 1)] ^= 1
    return encode(bytes(body))
