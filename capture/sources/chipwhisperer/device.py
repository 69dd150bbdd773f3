"""The commands of a running image. docs/protocol.md describes them."""

import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from leaklab.capture.sources.chipwhisperer.client import Client, Reply
from leaklab.capture.sources.chipwhisperer.link import Link
from leaklab.capture.sources.chipwhisperer.retries import CaptureError, Fault
from leaklab.targets.build.image import IDENTITY_BYTES, Image
from leaklab.targets.operations import Argument, Values
from leaklab.targets.operations.manifest import Implementation
from leaklab.targets.support.errors import LeaklabError

BAUD = 230_400
LOAD_BYTES = 240
FETCH_BYTES = 64
CYCLES_UNKNOWN = 0xFFFFFFFF


@dataclass(frozen=True)
class Identity:
    protocol: int
    external_clock: bool
    build: bytes


class SerialTarget(Client):
    """The client of leaklab's own images."""

    link: Link
    counts_cycles = True

    def __init__(self, link: Link, image: Image) -> None:
        self.link = link
        self.operation = image.target.operation
        self.lead_cycles = image.lead_cycles
        self._image = image

    def boot(self, reset: Callable[[], None], program: Callable[[bytes], None]) -> None:
        """The target is flashed only if it holds something else."""
        identity = self._identity_after(reset)
        if identity is None or identity.build != self._image.identity:
            program(self._image.flash)
            identity = self._identity_after(reset) or self._identity_after(reset)
        if identity is None:
            raise LeaklabError(
                f"The target was programmed but does not answer. Check that it is the board "
                f"{self._image.target.board.name} (--board) and that it takes its clock from "
                "the scope (on a CW308, jumper J3 at HS2/OUT)."
            )
        if identity.build != self._image.identity:
            raise LeaklabError("The target answers, but not with the image that was just flashed.")
        if not identity.external_clock:
            raise LeaklabError(
                "The target runs from its own oscillator, so samples would drift against its "
                "cycles. Connect the scope's clock (on a CW308, jumper J3 at HS2/OUT)."
            )

    def is_randomised(self, inputs: Values) -> bool:
        return bool(inputs.get("random")) and _is_masked(self._image.target.implementation)

    def identify(self) -> Identity:
        return Identity(
            *struct.unpack(f"B?{IDENTITY_BYTES}s", self.link.ask("i", reply=2 + IDENTITY_BYTES))
        )

    def set_up(self, seconds: float) -> None:
        """Due after every reset, whether or not the implementation has a set-up function."""
        self.load({})
        wanted = self.operation.setup_arguments
        names = [argument.name for argument in self.operation.arguments]
        self.link.send("s", bytes(names.index(name) for name in wanted if name in names))
        self.link.receive(seconds=seconds)

    def load(self, inputs: Values) -> None:
        """Send the operands and confirm that they arrived. All other buffers are zero."""
        values, arguments = self.operation.public | inputs, self.operation.arguments
        self.link.ask("d", b"".join(_description(argument, values) for argument in arguments))
        contents = [argument.encode(values.get(argument.name, 0)) for argument in arguments]
        for index, argument in enumerate(arguments):
            if argument.kind == "input":
                for offset, count in _pieces(argument.size, LOAD_BYTES):
                    piece = contents[index][offset : offset + count]
                    self.link.ask("l", struct.pack("<H", offset) + piece, index)
        # The target sums all twelve arguments; those beyond ours are zero words.
        everything = b"".join(contents) + bytes(4 * (12 - len(arguments)))
        if self.link.ask("c", reply=4) != struct.pack("<I", zlib.crc32(everything)):
            raise CaptureError(Fault.WRONG_INPUT)

    def start(self, tag: int, delay: int = 0) -> None:
        self.link.send("x", struct.pack("<II", tag, delay))

    def finish(self, tag: int, seconds: float) -> Reply:
        self.link.receive(seconds=seconds)
        answered, returned, cycles = struct.unpack("<III", self.link.ask("o", reply=12))
        if answered != tag:
            raise CaptureError(Fault.LATE_REPLY)
        outputs = {
            argument.name: argument.decode(self._fetch(index, argument.size))
            for index, argument in enumerate(self.operation.arguments)
            if argument.is_written
        }
        counted = None if cycles == CYCLES_UNKNOWN else cycles + self._image.return_cycles
        return Reply(returned, outputs, counted)

    def pulse(self, seconds: float) -> int:
        self.link.send("t")
        return int.from_bytes(self.link.receive(4, seconds), "little") + self._image.return_cycles

    def _identity_after(self, reset: Callable[[], None]) -> Identity | None:
        reset()
        try:
            return self.identify()
        except CaptureError:
            return None

    def _fetch(self, index: int, size: int) -> bytes:
        return b"".join(
            self.link.ask("f", struct.pack("<HB", offset, count), index, reply=count)
            for offset, count in _pieces(size, FETCH_BYTES)
        )


def _is_masked(implementation: Implementation) -> bool:
    return implementation.manifest.shared or any(map(_is_masked, implementation.parts.values()))


def _description(argument: Argument, values: Values) -> bytes:
    if argument.kind == "value":
        return struct.pack("<BI", 0, values.get(argument.name, 0))
    return struct.pack("<BI", 1, argument.size)


def _pieces(size: int, most: int) -> Iterator[tuple[int, int]]:
    return ((offset, min(most, size - offset)) for offset in range(0, size, most))
