"""Drives a user's own SimpleSerial firmware, as its manifest says."""

from collections.abc import Callable, Iterator
from itertools import product
from random import Random
from typing import NamedTuple

from leaklab.capture.sources.chipwhisperer.client import Client, Reply
from leaklab.capture.sources.chipwhisperer.link import LINKS, SerialLink
from leaklab.capture.sources.chipwhisperer.retries import CaptureError, Fault
from leaklab.targets.build.simpleserial import SimpleSerialTarget
from leaklab.targets.emulator.runs import describe
from leaklab.targets.operations import Values
from leaklab.targets.operations.simpleserial import Command, Exchange, Version, command_name
from leaklab.targets.support.errors import FirmwareError, LeaklabError


class Line(NamedTuple):
    version: Version
    baud: int

    def __str__(self) -> str:
        return f"SimpleSerial {self.version} at {self.baud:,} baud"


USUAL_LINES = (
    Line("1.1", 38_400),
    Line("2.1", 230_400),
    Line("2.1", 38_400),
    Line("1.1", 230_400),
    Line("1.1", 115_200),
    Line("2.1", 115_200),
)
_STATUSES = {1: "unknown command", 2: "bad CRC", 4: "wrong length", 5: "frame cut short"}


class SimpleSerialClient(Client):
    """`connect` opens the scope's port at a baud rate.

    These requests carry no tag. A virtual bench has it through `announce`, to draw its noise.
    """

    operation: Exchange
    lead_cycles = 0
    counts_cycles = False

    def __init__(
        self,
        connect: Callable[[type[SerialLink], int], SerialLink],
        target: SimpleSerialTarget,
        announce: Callable[[int], None] | None = None,
    ) -> None:
        self.operation = target.operation
        self._connect, self._target, self._manifest = connect, target, target.manifest
        self._announce = announce
        self._values: Values = {}
        self._outputs: Values = {}
        self._use(self._wanted_lines()[0])

    def boot(self, reset: Callable[[], None], program: Callable[[bytes], None]) -> None:
        """Also tries the manifest on the target, so that a mistake in it is named at once."""
        if self._target.flash:
            program(self._target.flash)
        self._find_line(reset)
        self._check_commands()
        for inputs, wanted in self._trials():
            try:
                self._try(inputs, wanted)
            except CaptureError:
                reset()
                self._try_or_explain(inputs, wanted)

    def is_randomised(self, inputs: Values) -> bool:
        return self._manifest.randomised

    def set_up(self, seconds: float) -> None:
        """Every call sends all of its commands, so a reset leaves nothing to make up for."""

    def load(self, inputs: Values) -> None:
        self._values, self._outputs = self.operation.public | inputs, {}
        for command in self.commands[: self._measured]:
            self._ask(command)

    def start(self, tag: int, delay: int = 0) -> None:
        if delay:
            raise LeaklabError(
                "The Nano has no offset, so it records only as much as its buffer holds from the "
                "trigger on. Choose an earlier --window, or let the firmware trigger later."
            )
        if self._announce:
            self._announce(tag)
        self._send(self.commands[self._measured])

    def finish(self, tag: int, seconds: float) -> Reply:
        status = self._receive(self.commands[self._measured], self._manifest.returns)
        for command in self.commands[self._measured + 1 :]:
            self._ask(command)
        reply = Reply(status, self._outputs, None)
        self._check(reply, self.operation.known_results(self._values))
        return reply

    def call(self, inputs: Values) -> Reply:
        """All commands, with no scope involved."""
        self.load(inputs)
        self.start(0)
        return self.finish(0, self._manifest.timeout)

    def _use(self, line: Line) -> None:
        self.line, self.link = line, self._connect(LINKS[line.version], line.baud)
        self.commands, self._measured = self._manifest.script(line.version)

    def _wanted_lines(self) -> list[Line]:
        versions, baud = self._manifest.versions, self._manifest.baud
        if baud:
            return [Line(*both) for both in product(versions, [baud])]
        return [line for line in USUAL_LINES if line.version in versions]

    def _find_line(self, reset: Callable[[], None]) -> None:
        """The first gets a second chance, and the rest are tried only to explain a failure."""
        wanted = self._wanted_lines()
        for line in [*wanted, wanted[0], *(it for it in USUAL_LINES if it not in wanted)]:
            self._use(line)
            reset()
            if not self.link.answers():
                continue
            if line in wanted:
                return
            raise LeaklabError(
                f"The target speaks {line}, and {self._target.name} asks for {wanted[0]}. "
                f'Write version = "{line.version}" and baud = {line.baud} in the manifest.'
            )
        rates = ", ".join(
            f"{baud:,}" for baud in sorted({it.baud for it in (*wanted, *USUAL_LINES)})
        )
        state = "was flashed, but answers" if self._target.flash else "answers"
        blank = "" if self._target.flash else " Nothing was flashed: to do that, give --image FILE."
        raise LeaklabError(
            f"The target {state} in neither SimpleSerial 1.1 nor 2.1, at {rates} baud.{blank} "
            f"Check the manifest's baud, that the firmware is built for the board "
            f"{self._target.board.name} (--board) with SS_VER_1_1 or SS_VER_2_1, and that it takes "
            "its clock from the scope (on a CW308, jumper J3 at HS2/OUT)."
        )

    def _check_commands(self) -> None:
        """In version 1.1, a request with another letter or length would get no answer at all."""
        if not (known := self.link.commands()):
            self.link.resynchronise()
            return
        for command in self.commands:
            if command.command not in known:
                mapped = self.line.version == "2.1" and 1 in known
                hint = " The library sends 'p' and 'k' as command 1, with subcommands 1 and 2."
                raise LeaklabError(
                    f"The target speaks {self.line}, but has no {command}. It has "
                    f"{', '.join(map(command_name, known))}.{hint * mapped} "
                    "Check the manifest's commands, or flash other firmware with --image FILE."
                )
            taken, size = known[command.command], self._size(command.sends)
            if taken not in (None, size):
                raise LeaklabError(
                    f"The target's {command} takes {taken} bytes, and {self._target.name} "
                    f"sends {size}. Check the sizes of the manifest's arguments."
                )

    def _trials(self) -> Iterator[tuple[Values, Values]]:
        """Inputs, and the results that the manifest gives for them."""
        operation, rng = self.operation, Random(0)
        yield operation.inputs(operation.random_secret(rng), rng), {}
        for vector in self._manifest.vectors:
            yield operation.vector_inputs(vector), vector

    def _try(self, inputs: Values, wanted: Values) -> None:
        self._check(self.call(inputs), wanted)

    def _try_or_explain(self, inputs: Values, wanted: Values) -> None:
        name = self._target.name
        try:
            self._try(inputs, wanted)
        except CaptureError as error:
            if error.cause == Fault.WRONG_RESULT:
                raise FirmwareError(f"{name} gives a wrong result.\n{error.seen}") from None
            advice = " Raise its timeout if the call is slow." * (error.cause == Fault.TIME_OUT)
            raise LeaklabError(
                f"The target speaks {self.line}, but {error.seen}. "
                f"Check the commands and arguments of {name}.{advice}"
            ) from None

    def _check(self, reply: Reply, wanted: Values) -> None:
        got = self.operation.results(self._values, reply.outputs, reply.returned)
        wanted = {name: value for name, value in wanted.items() if name in got}
        if wanted.items() - got.items():
            rows = {"input:   ": self._values, "result:  ": got, "expected:": wanted}
            seen = "\n".join(f"  {title} {describe(values)}" for title, values in rows.items())
            raise CaptureError(Fault.WRONG_RESULT, seen)

    def _ask(self, command: Command) -> None:
        self._send(command)
        self._receive(command)

    def _send(self, command: Command) -> None:
        named = self.operation.named
        data = b"".join(named[name].encode(self._values[name]) for name in command.sends)
        self.link.send(chr(command.command), data, command.subcommand)

    def _receive(self, command: Command, any_status: bool = False) -> int:
        """Keep what it replies, and return its status."""
        try:
            data, status = self.link.answer(self._manifest.timeout)
        except CaptureError as error:
            raise CaptureError(error.cause, f"{command} gets {error.seen}") from None
        if status and not any_status:
            meaning = _STATUSES.get(status) if self.line.version == "2.1" else None
            meaning = meaning or "if that is a result, write returns = true"
            raise CaptureError(Fault.BAD_CRC, f"{command} gets the status {status} ({meaning})")
        if len(data) != (size := self._size(command.replies)):
            seen = f"{command} gets a reply of {len(data)} bytes in place of {size}"
            raise CaptureError(Fault.BAD_CRC, seen)
        for argument in map(self.operation.named.__getitem__, command.replies):
            self._outputs[argument.name] = argument.decode(data[: argument.size])
            data = data[argument.size :]
        return status

    def _size(self, names: list[str]) -> int:
        return sum(self.operation.named[name].size for name in names)
