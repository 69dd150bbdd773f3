"""Firmware that is only an image of flash: Intel HEX, or an ELF file that is called by address."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from leaklab.targets.build.cache import as_file
from leaklab.targets.cores.boards import Board, Memory
from leaklab.targets.operations.addresses import address_of
from leaklab.targets.operations.manifest import Implementation
from leaklab.targets.program.elf import Program
from leaklab.targets.program.intel_hex import HEX_SUFFIXES, read_hex
from leaklab.targets.support.errors import LeaklabError


def flatten(pieces: Iterable[tuple[int, bytes]], flash: Memory) -> bytes:
    """Those addressed pieces that lie in flash, from its start, with gaps as erased."""
    image = bytearray()
    for address, data in pieces:
        if flash.start <= address <= flash.end - len(data):
            at = address - flash.start
            image += b"\xff" * (at - len(image))
            image[at : at + len(data)] = data
    return bytes(image)


def image_source(implementation: Implementation, board: Board) -> Path:
    """Assembly for the image, with a label at each address that the manifest calls.

    It is linked first, so its bytes keep their addresses.
    """
    (path,), manifest, flash = implementation.sources, implementation.manifest, board.flash
    program = None if path.suffix.lower() in HEX_SUFFIXES else Program(path)
    image = flatten(program.stored() if program else read_hex(path), flash)
    if not image:
        raise LeaklabError(f"Nothing in {path} lies in the board's flash. Is --board right?")

    def offset(what: str, address: int, size: int) -> int:
        if not 0 <= address - flash.start <= len(image) - size:
            raise LeaklabError(
                f"{what} {address:#010x} is outside {path}, which fills flash from "
                f"{flash.start:#010x} to {flash.start + len(image):#010x}."
            )
        return address - flash.start

    labels = {offset("The entry", address_of(it) or 0, 2): it for it in manifest.functions}
    data = [(it.start, it.data) for it in program.sections if it.writable] if program else []
    for copy in manifest.initialised:
        data.append(
            (copy.ram, image[offset("The data at", copy.flash, copy.bytes) :][: copy.bytes])
        )
    placed = [(it.address, bytes(it.bytes)) for it in manifest.arguments if it.address is not None]
    statics = _statics([*placed, *data], board)
    lines = [*_code(image, labels), ".data", "statics:", f".byte {','.join(map(str, statics))}"]
    return as_file(".s", "\n".join([*lines, ""]).encode())


def _code(image: bytes, labels: dict[int, str]) -> Iterator[str]:
    yield ".text\n.thumb\n.syntax unified\n.reloc ., R_ARM_NONE, statics"
    for first, stop in pairwise(sorted({0, *labels, len(image)})):
        if name := labels.get(first):
            yield f".global {name}\n.type {name}, %function\n.thumb_func\n{name}:"
        yield f".byte {','.join(map(str, image[first:stop]))}"


def _statics(pieces: list[tuple[int, bytes]], board: Board) -> bytearray:
    """RAM below the stack. An image does not say how much it uses, so it gets at least half."""
    ram, statics = board.ram, bytearray(board.ram.size // 2)
    for address, data in pieces:
        if not ram.start <= address <= ram.end - len(data):
            raise LeaklabError(
                f"The {len(data):,} bytes at {address:#010x} are not in the RAM of {board.name}, "
                f"from {ram.start:#010x} to {ram.end:#010x}."
            )
        at = address - ram.start
        statics += bytes(max(0, at - len(statics)))
        statics[at : at + len(data)] = data
    return statics
