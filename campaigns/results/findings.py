"""Places in the code under test, and what was found there."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_
from typing import Self

from pydantic import BaseModel


class Place(BaseModel):
    """`file` and `line` are None for code without debug information."""

    function: str
    file: str | None = None
    line: int | None = None


class Step(Place):
    instruction: str = ""
    source: str | None = None
    """The text of the line."""


class Other(Step):
    """The second instruction of a finding that takes two."""

    address: str = ""
    sample: int | None = None


class Gone(Step):
    """A finding of the baseline that is no longer found. Its line is the one that it had then."""

    id: str | None = None


class Finding(Step):
    message: str
    address: str = ""
    signal: str | None = None
    """In a hardware design. `function` then repeats it, and the line is its declaration."""
    stack: list[Place] = []
    """From the instruction's own function outwards, through inlining and calls."""
    inputs: list[dict[str, str]] = []
    """The secret inputs of two runs that differ here."""
    witness: bool | None = None
    """False when only taint found it, and there are no such inputs. None for power."""
    secret: str | None = None
    path: list[Step] = []
    """The lines that carried the input `secret` here."""
    t: float | None = None
    order: int | None = None
    sample: int | None = None
    bus: str | None = None
    """Under `power`, in simulated firmware: the elements whose contents make the peak."""
    element: str | None = None
    """Under `masking`: the register, latch, bus or memory cell."""
    other: Other | None = None
    """The instruction that left the old value there. Where one value leaks, it is this one.

    Under `pairs`, it is the one behind the earlier sample.
    """
    remedy: str | None = None
    scenario: str | None = None
    """The first in which it was found, if there are several."""
    instructions: list[str] = []
    """Each guilty instruction that the line holds or calls, by its kind and its callee."""
    id: str | None = None
    """Stays the same when lines move."""
    accepted: str | None = None
    """The reason that the manifest gives for accepting it."""
    known: bool | None = None
    """Whether the baseline has it; None without a baseline."""

    @property
    def excused(self) -> bool:
        return bool(self.accepted or self.known)

    @property
    def where(self) -> object:
        """Its line; without one, its address. With `other`, both of those and the element."""
        own = (self.file, self.line, self.signal, self.order) if self.file else self.address
        if other := self.other:
            return own, self.element, (other.file, other.line) if other.file else other.address
        return own

    def with_instructions(self, sets: Iterable[Counter[str]]) -> Self:
        """A copy that has the instructions of all these."""
        return self.model_copy(update={"instructions": sorted(reduce(or_, sets).elements())})


def one_per_line(findings: Iterable[Finding]) -> list[Finding]:
    """The first finding on each source line, with the instructions of them all.

    A line that several callers reach has each instruction once.
    """
    first: dict[object, Finding] = {}
    by_caller: dict[object, dict[str, Counter[str]]] = {}
    for found in findings:
        first.setdefault(found.where, found)
        frames = [(it.function, it.file, it.line) for it in found.stack]
        own = (found.function, found.file, found.line)
        caller = repr(frames[frames.index(own) :] if own in frames else frames)
        callers = by_caller.setdefault(found.where, {})
        callers.setdefault(caller, Counter()).update(found.instructions)
    return [found.with_instructions(by_caller[where].values()) for where, found in first.items()]


def in_hex(values: Mapping[str, int]) -> dict[str, str]:
    return {name: f"{value:x}" for name, value in values.items()}
