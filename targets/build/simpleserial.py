"""A SimpleSerial target: its manifest, its board, and the image to flash if there is one."""

import hashlib
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leaklab.targets.build.flash_image import flatten
from leaklab.targets.build.image import bootable_boards, hardware_of
from leaklab.targets.cores.boards import DEFAULT_BOARD, Board, load_board
from leaklab.targets.operations.simpleserial import PLATFORM, Exchange, SimpleSerialManifest
from leaklab.targets.program.elf import ELF_MAGIC, read_binary, stored_sections
from leaklab.targets.program.intel_hex import HEX_SUFFIXES, read_hex
from leaklab.targets.support.documents import read_document
from leaklab.targets.support.errors import LeaklabError, Note

Pieces = list[tuple[int, bytes]]


@dataclass(frozen=True)
class SimpleSerialTarget:
    """It stands where a `Target` does for code that leaklab builds."""

    name: str
    manifest: SimpleSerialManifest
    operation: Exchange
    board: Board
    assumed: bool
    """Neither the user nor an image told the board."""
    flash: bytes | None = None
    """What to program, from the start of flash. Without it, the target is left as it is."""
    elf: Path | None = None

    @staticmethod
    def load(
        path: Path,
        *,
        image: str | Path | None = None,
        board: str | Path | None = None,
        randomness: bool = True,
        **build: Any,
    ) -> "SimpleSerialTarget":
        """Whatever is wrong with the image shows here, before anything is erased."""
        for option in (option for option, value in build.items() if value is not None):
            flag = "opt" if option == "level" else option
            raise LeaklabError(f"{path.stem} is built already, so --{flag} does not apply.")
        manifest = read_document(path, SimpleSerialManifest)
        if image is None and manifest.image:
            image = path.parent / manifest.image.replace("\\", "/")
        if board is None and manifest.board:
            is_file = manifest.board.lower().endswith(".toml")
            board = path.parent / manifest.board.replace("\\", "/") if is_file else manifest.board
        chosen, flash, elf = load_board(str(board or DEFAULT_BOARD)), None, None
        if image is not None:
            file = Path(image)
            elf = None if file.suffix.lower() in HEX_SUFFIXES else file
            pieces = _read(file) if elf else [*read_hex(file)]
            chosen = _board_for(file, [it for it in pieces if it[1]], chosen if board else None)
            flash = flatten(pieces, chosen.flash)
            flash += b"\xff" * (-len(flash) % 4)  # The ROM loaders write whole words.
        operation = manifest.bind(hardware_of(chosen).clock_hz, randomness)
        if not randomness and operation.randomness is None:
            raise LeaklabError(f"{path.stem} takes no randomness that could be switched off.")
        assumed = not (board or flash)
        return SimpleSerialTarget(path.stem, manifest, operation, chosen, assumed, flash, elf)

    def provenance(self) -> dict[str, Any]:
        """Without an image, nothing is known of the code."""
        made = {"name": self.name, "summary": self.manifest.summary, "platform": PLATFORM}
        made |= {"operation": "custom", "board": self.board.name, "core": self.board.core}
        if self.flash:
            made["firmware_sha256"] = hashlib.sha256(self.flash).hexdigest()
        return made


def _read(elf: Path) -> Pieces:
    if not read_binary(elf).startswith(ELF_MAGIC):
        raise LeaklabError(f"The image {elf} is neither an ELF file nor named *.hex.")
    return [*stored_sections(elf)]


def _board_for(image: Path, pieces: Pieces, named: Board | None) -> Board:
    """The named one, or else the one with the least RAM among those that the image fits."""
    if not pieces:
        raise LeaklabError(f"The image {image} has nothing to flash. Is it linked?")
    boards = sorted(map(load_board, bootable_boards()), key=lambda board: board.ram.size)
    fitting = next((board for board in boards if not _misfit(pieces, board)), None)
    board = named or fitting or load_board(DEFAULT_BOARD)
    if reason := _misfit(pieces, board):
        advice = f"Try --board {fitting.name}." if fitting else "It fits no built-in board."
        raise LeaklabError(f"The image {image} is not for {board.name}: {reason}. {advice}")
    if not named:
        message = f"By its addresses, {image.name} is taken to be for --board {board.name}."
        warnings.warn(message, Note, stacklevel=1)
    return board


def _misfit(pieces: Pieces, board: Board) -> str | None:
    flash, ram = board.flash, board.ram
    for address, data in pieces:
        if not flash.start <= address <= flash.end - len(data):
            return (
                f"it has data from {address:#010x} to {address + len(data):#010x}, and flash "
                f"runs from {flash.start:#010x} to {flash.end:#010x}"
            )
    image = flatten(pieces, flash)
    stack, entry = (int.from_bytes(image[at : at + 4], "little") for at in (0, 4))
    if not (entry & 1 and flash.start <= entry < flash.start + len(image)):
        return f"it has no vector table at {flash.start:#010x}, so it would not start"
    if stack >> 28 == ram.start >> 28 and not ram.start < stack <= ram.end:
        return f"its stack starts at {stack:#010x}, and RAM ends at {ram.end:#010x}"
    return None
