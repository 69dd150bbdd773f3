"""Requests and checked replies over the library's ports, in SimpleSerial 1.1 and 2.1."""

import re
from abc import ABC, abstractmethod
from typing import Any

from leaklab.capture.sources.chipwhisperer.frames import decode, encode
from leaklab.capture.sources.chipwhisperer.retries import CaptureError, Fault
from leaklab.targets.support.errors import LeaklabError, UnsupportedError

REPLY_SECONDS = 0.25
MOST_FRAMES = 256
"""In one answer. A target that sends more is taken never to stop."""

BAD_ARGUMENT, NO_MEMORY, BAD_DELAY, STACK_OVERFLOW = range(0x10, 0x14)


class SerialLink(ABC):
    """Every method raises CaptureError when an answer is missing or damaged."""

    port_class: str
    """In `chipwhisperer.targets`."""
    ack: bytes
    """The frame that says that all went well."""
    _ack_letter: bytes
    _frame_end: bytes

    def __init__(self, port: Any) -> None:
        self._port = port

    @abstractmethod
    def send(self, command: str, data: bytes = b"", subcommand: int = 0) -> None: ...

    @abstractmethod
    def commands(self) -> dict[int, int | None]:
        """Those that the target lists, each with its length if that is fixed. It may list none."""

    @abstractmethod
    def _frame(self, seconds: float) -> tuple[bytes, bytes]:
        """The letter and the data of the next one."""

    def answer(self, seconds: float = REPLY_SECONDS) -> tuple[bytes, int]:
        """The data of all replies before the next acknowledgement, and the status in that."""
        replies = b""
        for _ in range(MOST_FRAMES):
            try:
                letter, data = self._frame(seconds)
            except CaptureError as error:
                if replies and error.cause == Fault.TIME_OUT:
                    raise CaptureError(error.cause, "a reply, but no acknowledgement") from None
                raise
            if letter == self._ack_letter and len(data) == 1:
                return replies, data[0]
            replies += data
        raise CaptureError(Fault.LATE_REPLY, "replies without end")

    def resynchronise(self) -> bytes:
        """End any frame that the target has half received; return what it still had to say."""
        self._port.write(self._frame_end)
        heard = b""
        while len(heard) < 4096 and (more := self._read(64, 0.05)):
            heard += more
        return heard

    def answers(self) -> bool:
        """Whether it acknowledges the request for its version, whatever it says."""
        return self._try("v") is not None

    def _try(self, command: str) -> bytes | None:
        try:
            self.send(command)
            return self.answer()[0]
        except CaptureError:
            return None

    def _start(self, count: int, seconds: float) -> bytes:
        if head := self._read(count, seconds):
            return head
        raise CaptureError(Fault.TIME_OUT, f"no answer within {seconds:.3g} seconds")

    def _read(self, count: int, seconds: float) -> bytes:
        text: str = self._port.read(count, timeout=max(1, round(seconds * 1000)))
        return text.encode("latin-1")


class TextLink(SerialLink):
    """SimpleSerial 1.1: a letter, hexadecimal digits and a newline, with no checksum."""

    port_class = "SimpleSerial"
    ack, _ack_letter, _frame_end = b"z00\n", b"z", b"\n"
    _LONGEST = 2 * 255 + 3
    _VARIABLE_LENGTH = 1
    _unread = b""

    def send(self, command: str, data: bytes = b"", subcommand: int = 0) -> None:
        """The library first drops whatever is still unread."""
        self._unread = b""
        self._port.simpleserial_write(command, data)

    def commands(self) -> dict[int, int | None]:
        listed = self._try("w") or b""
        if len(listed) % 3 or not listed.startswith(b"v"):
            return {}
        entries = zip(listed[::3], listed[1::3], listed[2::3], strict=True)
        return {code: None if flags & self._VARIABLE_LENGTH else n for code, n, flags in entries}

    def _frame(self, seconds: float) -> tuple[bytes, bytes]:
        """The library would read a damaged digit as zero, so lines are parsed here."""
        heard = self._unread or self._start(1, seconds)
        while b"\n" not in heard and len(heard) < self._LONGEST:
            if not (more := self._read(max(1, self._port.in_waiting()), REPLY_SECONDS)):
                break
            heard += more
        line, newline, self._unread = heard.partition(b"\n")
        line += newline
        if not (match := re.fullmatch(rb"([!-~])((?:[0-9A-Fa-f]{2})*)\r?\n", line)):
            raise _damaged(line)
        return match[1], bytes.fromhex(match[2].decode())


class Link(SerialLink):
    """SimpleSerial 2.1."""

    port_class = "SimpleSerial2"
    ack, _ack_letter, _frame_end = encode(b"e\x01\x00"), b"e", b"\0"

    def send(self, command: str, data: bytes = b"", subcommand: int = 0) -> None:
        self._port.send_cmd(command, subcommand, data)

    def commands(self) -> dict[int, int | None]:
        listed = self._try("w") or b""
        return dict.fromkeys(listed) if listed.startswith(b"v") else {}

    def receive(self, length: int = 0, seconds: float = REPLY_SECONDS) -> bytes:
        """A reply of `length` bytes from one of leaklab's own images."""
        data, status = self.answer(seconds)
        if status:
            raise _refusal(status)
        if len(data) != length:
            raise CaptureError(Fault.LATE_REPLY)
        return data

    def ask(self, command: str, data: bytes = b"", subcommand: int = 0, reply: int = 0) -> bytes:
        self.send(command, data, subcommand)
        return self.receive(reply)

    def _frame(self, seconds: float) -> tuple[bytes, bytes]:
        frame = self._start(3, seconds)
        if len(frame) == 3:  # A first byte of 2 says that a length of zero was stuffed.
            frame += self._read(2 if frame[0] == 2 else frame[2] + 2, REPLY_SECONDS)
        body = decode(frame) or b""
        if len(body) < 2 or body[1] != len(body) - 2:
            raise _damaged(frame)
        return body[:1], body[2:]


LINKS: dict[str, type[SerialLink]] = {"1.1": TextLink, "2.1": Link}


def _damaged(frame: bytes) -> CaptureError:
    return CaptureError(Fault.BAD_CRC, f"an answer that is no whole frame: {frame[:40]!r}")


def _refusal(status: int) -> Exception:
    if status in (NO_MEMORY, STACK_OVERFLOW):
        return UnsupportedError("The operands and the stack do not fit the target's RAM.")
    if status == BAD_DELAY:
        return LeaklabError(
            "The Nano cannot record later than its buffer unless the target delays the trigger, "
            "and this one cannot wait so long. Choose an earlier --window."
        )
    # A target refuses our arguments only once it has forgotten their description.
    return CaptureError(Fault.RESTART if status == BAD_ARGUMENT else Fault.BAD_CRC)
