"""Cores, each described by one TOML file in this folder, and the boards that carry them."""

from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import Field

from leaklab.targets.models import Latch, Stray
from leaklab.targets.support.documents import Document, read_document
from leaklab.targets.support.errors import choice

FOLDER = Path(__file__).parent


class CycleCosts(Document):
    """Those of a jump come after its first cycle. With `prefetch` they are only what is usual."""

    prefetch: bool = False
    """The three-stage pipeline, whose fetch unit decides what jumps and transfers cost."""
    pipelined_writeback: bool = False
    """With `prefetch`: a transfer that updates its base register can overlap a load too."""
    branch: int = Field(default=1, ge=0, le=8)
    call: int = Field(default=1, ge=0, le=8)
    table_branch: int = Field(default=0, ge=0, le=8)
    load_pc: int = Field(default=3, ge=0, le=8)
    straddle: int = Field(default=1, ge=0, le=8)
    """More, for a jump to a 32-bit instruction that straddles two words."""
    system: int = Field(default=0, ge=0, le=8)
    """More, for a barrier or a move to or from a special register."""
    multiply: int = Field(default=1, ge=1, le=32)
    accumulate: int = Field(default=0, ge=0, le=8)
    """More, for a multiplication that adds."""
    early_termination: bool = False
    """A long multiplication takes as long as its operands need."""
    late_results: bool = False
    """Loads, products and shifted operands take one cycle, and stall a next that needs them."""
    dual_issue: bool = False
    """A 16-bit IT, NOP or branch can share a cycle with the 16-bit instruction before it."""
    float_accumulate: int = Field(default=3, ge=1, le=32)
    """All the cycles of a floating-point multiplication that adds."""
    float_divide: int = Field(default=14, ge=1, le=32)
    """All the cycles of a floating-point division or square root."""


class MemoryTiming(Document):
    """What a board's memories add, on a core with `prefetch`."""

    flash_wait_states: int = Field(default=0, ge=0, le=5)
    """For each line that is fetched or read."""
    flash_line: Literal[8, 16, 32] = 8
    """The bytes that are read at once."""
    flash_turnaround: bool = False
    """Fetches and data share the flash, and passing it from one to the other takes a cycle."""
    ram_latency: int = Field(default=0, ge=0, le=5)
    """More, for a read that does not overlap the read before it."""


class Core(Document):
    features: tuple[Literal["thumb2", "dsp", "unaligned", "armv8"], ...] = ()
    """What it has beyond ARMv6-M. The board says whether there is an FPU."""
    latches: tuple[Latch, ...]
    """Its hidden state: the buses that hold their value until they are next driven."""
    strays: tuple[Stray, ...] = ()
    """What passes through its operand latches, though nothing computes on it."""
    timing: CycleCosts

    @property
    def fpu(self) -> str:
        """What compilers call the FPU that it can have."""
        return "fpv5-sp-d16" if "armv8" in self.features else "fpv4-sp-d16"


@cache
def load_core(name: str) -> Core:
    """The core that compilers call `name`."""
    known = sorted(path.stem for path in FOLDER.glob("*.toml"))
    return read_document(FOLDER / f"{choice(name, 'core', known)}.toml", Core)
