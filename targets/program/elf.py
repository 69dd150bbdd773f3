"""Reads a linked Arm ELF file: its memory image and its functions."""

import bisect
import hashlib
import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from leaklab.targets.program.archive import ARCHIVE, THIN
from leaklab.targets.program.instructions import Instruction, decode
from leaklab.targets.program.labels import Label, find_functions
from leaklab.targets.program.names import is_mangled, readable
from leaklab.targets.support.errors import LeaklabError

ELF_MAGIC = b"\x7fELF"
MAX_FILE_BYTES = 256 << 20
MAX_IMAGE_BYTES = 16 << 20

_MAYBE_CALL = re.compile(rb"(?=.[\xf0-\xf7].[\xd0-\xff])", re.DOTALL)


@dataclass(frozen=True)
class ElfSection:
    """A stretch of memory as it is when the program starts."""

    start: int
    data: bytes
    writable: bool
    executable: bool

    @property
    def end(self) -> int:
        return self.start + len(self.data)


class Program:
    """A linked program. Addresses of functions are without the Thumb bit."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_elf(path) as elf:
            self.sections = _sections(elf, path)
            found = find_functions(_code_symbols(elf), self._call_targets)
            self.constructors = _constructors(elf)
            """The functions that start-up code would call first, in order."""
        self._symbols = sorted(found)
        self._named: dict[str, list[Label]] = {}
        for label in self._symbols:
            for name in {
                label.name,
                readable(label.name) if is_mangled(label.name) else label.name,
            }:
                self._named.setdefault(name, []).append(label)
        self.functions = {name: self.definitions(name)[-1].start for name in self._named}
        """By symbol, and by demangled name."""
        digest = hashlib.sha256()
        for section in self.sections:
            digest.update(section.start.to_bytes(4, "little") + section.data)
        self.sha256 = digest.hexdigest()
        """Of the memory image alone, so that it does not depend on where the sources lie."""

    def function_at(self, address: int) -> str | None:
        index = bisect.bisect_right(self._symbols, address, key=lambda symbol: symbol.start) - 1
        if index < 0:
            return None
        start, size, name, *_ = self._symbols[index]
        inside = address < start + size or (size == 0 and self.is_code(address))
        return readable(name) if inside else None

    def definitions(self, name: str) -> list[Label]:
        """The functions of this name. A global one hides static ones, and C hides C++."""
        found = self._named.get(name, [])
        best = max(((each.is_global, each.name == name) for each in found), default=None)
        return [each for each in found if (each.is_global, each.name == name) == best]

    def labels_at(self, address: int) -> list[Label]:
        return [each for each in self._symbols if each.start == address]

    def is_code(self, address: int) -> bool:
        return any(s.executable and s.start <= address < s.end for s in self.sections)

    def _call_targets(self) -> Iterator[int]:
        for section in (each for each in self.sections if each.executable):
            for match in _MAYBE_CALL.finditer(section.data):
                at = section.start + match.start()
                if at % 2 == 0 and (text := self.instruction(at).text).startswith("bl #"):
                    yield int(text.removeprefix("bl #"), 0)

    def read(self, address: int, size: int) -> bytes:
        """Up to `size` bytes of the image; none where nothing is mapped."""
        for section in self.sections:
            if section.start <= address < section.end:
                return section.data[address - section.start :][:size]
        return b""

    def instruction(self, address: int) -> Instruction:
        return decode(self.read(address, 4), address)

    def stored(self) -> Iterator[tuple[int, bytes]]:
        return stored_sections(self.path)

    @property
    def flash_bytes(self) -> int:
        """Code and constants."""
        return sum(len(section.data) for section in self.sections if not section.writable)

    def producer(self) -> str:
        """The compiler that the file names, or "unknown"."""
        with open_elf(self.path) as elf:
            comment = elf.get_section_by_name(".comment")
            names = comment.data().decode(errors="replace").split("\0") if comment else []
        return "; ".join(filter(None, names)) or "unknown"


def stored_sections(path: Path) -> Iterator[tuple[int, bytes]]:
    """What a programmer writes: each section with content, and its load address."""
    with open_elf(path) as elf:
        for segment, section in product(elf.iter_segments("PT_LOAD"), _allocated(elf)):
            within = section["sh_offset"] - segment["p_offset"]
            if section["sh_type"] != "SHT_NOBITS" and 0 <= within < segment["p_filesz"]:
                yield segment["p_paddr"] + within, section.data()


def is_executable(path: Path) -> bool:
    """True for a linked ELF file; False for an object file or an archive, which need linking."""
    if (data := read_binary(path)).startswith((ARCHIVE, THIN)):
        return False
    with open_elf(path, data) as elf:
        return bool(elf["e_type"] != "ET_REL")


def global_symbols(elf: ELFFile) -> Iterator[str]:
    """Those that it defines for other files, weak ones too."""
    for symbol in _symbol_table(elf):
        if symbol["st_info"]["bind"] != "STB_LOCAL" and symbol["st_shndx"] != "SHN_UNDEF":
            yield symbol.name


def symbol_values(path: Path) -> dict[str, int]:
    """Of all that a linked file defines. A global symbol hides a local one of its name."""
    with open_elf(path) as elf:  # Local symbols come first.
        return {s.name: s["st_value"] for s in _symbol_table(elf) if s["st_shndx"] != "SHN_UNDEF"}


def read_binary(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise LeaklabError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
        return path.read_bytes()
    except OSError as error:
        raise LeaklabError(f"Cannot read {path}: {error.strerror}.") from None


@contextmanager
def open_elf(path: Path | str, data: bytes | None = None) -> Iterator[ELFFile]:
    """Open a 32-bit little-endian Arm ELF file, or `data` under that name.

    Damage found inside the block is named as such.
    """
    data = read_binary(Path(path)) if data is None else data
    if not data.startswith(ELF_MAGIC):
        raise LeaklabError(f"{path} is not an ELF file, a C or assembly source, or a manifest.")
    try:
        elf = ELFFile(io.BytesIO(data))
        if elf["e_machine"] != "EM_ARM" or not elf.little_endian:
            raise LeaklabError(
                f"{path} is not an ELF file for 32-bit little-endian Arm: it is for "
                f"{elf.get_machine_arch()}, {'little' if elf.little_endian else 'big'}-endian."
            )
        yield elf
    except LeaklabError:
        raise
    except Exception as error:  # The parser raises whatever a damaged field leads it to.
        raise LeaklabError(f"The ELF file {path} is damaged or cut short: {error}") from None


def _symbol_table(elf: ELFFile) -> list[Any]:
    table = elf.get_section_by_name(".symtab")
    return list(table.iter_symbols()) if isinstance(table, SymbolTableSection) else []


def _allocated(elf: ELFFile) -> list[Any]:
    return [s for s in elf.iter_sections() if s["sh_flags"] & SH_FLAGS.SHF_ALLOC and s["sh_size"]]


def _sections(elf: ELFFile, path: Path) -> list[ElfSection]:
    loaded = _allocated(elf)
    if sum(s["sh_size"] for s in loaded) > MAX_IMAGE_BYTES:
        raise LeaklabError(f"{path} maps more than the limit of {MAX_IMAGE_BYTES >> 20} MiB.")
    if any(s["sh_addr"] + s["sh_size"] > 0xFFFF0000 for s in loaded):
        raise LeaklabError(f"{path} has a section at the very top of the address space.")
    sections = []
    for s in loaded:
        writable = s["sh_flags"] & SH_FLAGS.SHF_WRITE or s["sh_type"] == "SHT_NOBITS"
        executable = s["sh_flags"] & SH_FLAGS.SHF_EXECINSTR
        sections.append(ElfSection(s["sh_addr"], s.data(), bool(writable), bool(executable)))
    return sorted(sections, key=lambda section: section.start)


def _constructors(elf: ELFFile) -> list[int]:
    kinds = ("SHT_PREINIT_ARRAY", "SHT_INIT_ARRAY")
    table = b"".join(section.data() for kind in kinds for section in elf.iter_sections(kind))
    return [address & ~1 for (address,) in struct.iter_unpack("<I", table) if address & 1]


def _code_symbols(elf: ELFFile) -> Iterator[Label]:
    if not (symbols := _symbol_table(elf)):
        raise LeaklabError("The ELF file has no symbols. Give one that is not stripped.")
    code = {i for i, s in enumerate(elf.iter_sections()) if s["sh_flags"] & SH_FLAGS.SHF_EXECINSTR}
    for symbol in symbols:
        kind, value = symbol["st_info"]["type"], symbol["st_value"]
        if symbol["st_shndx"] not in code or kind not in ("STT_FUNC", "STT_NOTYPE"):
            continue
        if kind == "STT_FUNC" and value % 2 == 0:
            raise LeaklabError(
                f"The function {symbol.name} is A32 code, and a Cortex-M runs Thumb only. "
                "Build and link with -mthumb -mcpu=cortex-m4, or your core."
            )
        # lld makes a hidden symbol local, and leaves it marked as hidden.
        local = symbol["st_info"]["bind"] == "STB_LOCAL"
        is_global = not local or symbol["st_other"]["visibility"] != "STV_DEFAULT"
        yield Label(value & ~1, symbol["st_size"], symbol.name, is_global, kind == "STT_FUNC")
