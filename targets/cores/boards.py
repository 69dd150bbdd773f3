"""Boards: a core and a memory map, each described by one file in firmware/boards."""

from pathlib import Path

from pydantic import Field

from leaklab import firmware
from leaklab.targets.cores import MemoryTiming, load_core
from leaklab.targets.support.documents import Document, read_document
from leaklab.targets.support.errors import LeaklabError, suggestion

DEFAULT_BOARD = "stm32f3"
FOLDER = Path(firmware.__file__).parent / "boards"


class Memory(Document):
    start: int = Field(ge=0, lt=0xE0000000, multiple_of=8)
    size: int = Field(gt=0, le=16 << 20, multiple_of=8)

    @property
    def end(self) -> int:
        return self.start + self.size


class Hardware(Document):
    """What it takes to boot a real board and flash it from a ChipWhisperer."""

    bring_up: Path
    """A C file that implements board.h, relative to the description."""
    clock_hz: int = Field(default=7_370_000, ge=5_000_000, le=100_000_000)
    programmer: str
    """The name of a class in `chipwhisperer.programmers`."""
    kit: str = "pro"
    """The scope of its virtual bench, unless told otherwise."""
    chip: str | None = None
    """The model of its peripherals on the virtual bench, if one fits."""


class Board(Document):
    format: int = 1
    name: str = ""
    summary: str = ""
    core: str
    fpu: bool = False
    flash: Memory
    ram: Memory
    timing: MemoryTiming = MemoryTiming()
    model: str = "generic"
    """The leakage model that simulation uses unless told otherwise."""
    hardware: Hardware | None = None


def board_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def load_board(name: str = DEFAULT_BOARD) -> Board:
    """A built-in board in either case (`m0` is short for `cortex-m0`), or a board file."""
    path = Path(name)
    if path.suffix.lower() != ".toml":
        known = board_names()
        stem = next((s for s in (name.lower(), f"cortex-{name.lower()}") if s in known), None)
        if stem is None:
            raise LeaklabError(f"There is no board {name!r}. {suggestion(name, known)}")
        path = FOLDER / f"{stem}.toml"
    board = read_document(path, Board)
    if not load_core(board.core).timing.prefetch and board.timing != MemoryTiming():
        raise LeaklabError(
            f"{path} has a [timing] table, but the memory of a {board.core} cannot be given one. "
            "That takes a cortex-m3 or a cortex-m4."
        )
    hardware = board.hardware and board.hardware.model_copy(
        update={"bring_up": path.resolve().parent / board.hardware.bring_up}
    )
    return board.model_copy(update={"name": path.stem, "hardware": hardware})
