"""From an address to its instruction, function and source line, through inlining."""

import bisect
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from elftools.dwarf.ranges import BaseAddressEntry

from leaklab.targets.program.elf import Program, open_elf
from leaklab.targets.program.names import is_mangled, readable

_Row = tuple[int, int, str | None, int]
"""From an address up to another: the file and the line."""

_PAGE = 64  # Bytes of code.
_ASSEMBLY = 0x8001  # DW_LANG_Mips_Assembler, which every assembler gives.


@dataclass(frozen=True)
class Frame:
    """A place in the source. Without debug information, `file` and `line` are None."""

    function: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.function} at {self.file}:{self.line}" if self.file else self.function


@dataclass(frozen=True)
class _Inlined:
    ranges: list[tuple[int, int]]
    callee: str
    file: str | None
    line: int | None


class SourceMap:
    """The linker leaves the records of discarded code behind, at address 0 or outside the code."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._lines: list[_Row] = []
        self._inlined: list[_Inlined] = []  # A caller comes before what is inlined into it.
        self._near = defaultdict[int, list[_Inlined]](list)  # Those of them in each _PAGE.
        self._units: list[tuple[int, int, int]] = []  # Code from, code to, and its unit's offset.
        self._at_zero: list[tuple[float, list[_Row]]] = []  # With lines since the declaration.
        with open_elf(program.path) as elf:
            if elf.get_section_by_name(".debug_info"):
                dwarf = elf.get_dwarf_info()
                for unit in dwarf.iter_CUs():
                    self._read_unit(dwarf, unit)
        self._lines += self._first_function()
        self._lines.sort(key=lambda row: row[0])
        for call in self._inlined:
            spans = (it for it in call.ranges if program.is_code(it[0]) and it[1] - it[0] < 1 << 24)
            for page in {n for low, high in spans for n in range(low // _PAGE, high // _PAGE + 1)}:
                self._near[page].append(call)

    def frames(self, address: int) -> list[Frame]:
        """The innermost function first, then each call that it was inlined at."""
        function = self.program.function_at(address) or f"{address:#010x}"
        frames = []
        for call in self._near.get(address // _PAGE, ()):
            if any(low <= address < high for low, high in call.ranges):
                frames.append(Frame(function, call.file, call.line))
                function = call.callee
        return [Frame(function, *self.line(address)), *reversed(frames)]

    def instruction(self, address: int) -> str:
        return self.program.instruction(address).text

    def line(self, address: int) -> tuple[str | None, int | None]:
        """The file and line of the innermost frame."""
        index = bisect.bisect_right(self._lines, address, key=lambda row: row[0]) - 1
        if index < 0 or address >= self._lines[index][1]:
            return None, None
        return self._lines[index][2:]

    def unit(self, address: int) -> int | None:
        """A number for the translation unit that the instruction was compiled in."""
        return next((unit for low, high, unit in self._units if low <= address < high), None)

    def _read_unit(self, dwarf: Any, unit: Any) -> None:
        table = dwarf.line_program_for_CU(unit)
        if table is None:
            return
        top = unit.get_top_DIE()
        files, sequence = _file_names(table, top), list[Any]()
        at_zero = self._add_functions(dwarf, top, files)
        declared = [_inherited(die, "DW_AT_decl_line") or 0 for die in at_zero]
        for state in (entry.state for entry in table.get_entries() if entry.state):
            sequence.append(state)
            if not state.end_sequence:
                continue
            start, line, rows = sequence[0].address, sequence[0].line, list(_rows(sequence, files))
            if start and self.program.is_code(start):
                self._lines += rows
                self._units.append((start, sequence[-1].address, unit.cu_offset))
            elif rows and not start and (declared or _value(top, "DW_AT_language") == _ASSEMBLY):
                below = min((line - each for each in declared if each <= line), default=math.inf)
                self._at_zero.append((below, rows))
            sequence = []

    def _first_function(self) -> list[_Row]:
        """Where code starts at address 0, its rows among those of all that was discarded.

        They end before any other rows. Of those, they start the soonest after the function's
        declaration, or in assembly they end where another function starts or the code ends.
        """
        if not (labels := self.program.labels_at(0)):
            return []
        least, last = max(each.size for each in labels), self.program.sections[0].end
        most = min([last, *(row[0] for row in self._lines)])

        def misfit(candidate: tuple[float, list[_Row]]) -> tuple[float, bool, int]:
            end = candidate[1][-1][1]
            padded = any(at == last or self.program.labels_at(at) for at in (end, end + 2))
            return candidate[0], not padded, -end

        fitting = [each for each in self._at_zero if least <= each[1][-1][1] <= most]
        return min(fitting, key=misfit)[1] if fitting else []

    def _add_functions(self, dwarf: Any, die: Any, files: dict[int, str]) -> list[Any]:
        """Keeps the inlined calls under `die`. Returns the functions there that lie at 0."""
        found = []
        if die.tag in ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine"):
            if not (ranges := list(_ranges(dwarf, die))):
                return []
            if die.tag == "DW_TAG_inlined_subroutine":
                file, line = _value(die, "DW_AT_call_file"), _value(die, "DW_AT_call_line")
                self._inlined.append(_Inlined(ranges, _name(die), files.get(file), line))
            elif ranges[0][0] == 0 and self._is_first(die, ranges[0][1]):
                found.append(die)
            elif ranges[0][0] <= 1 or not self.program.is_code(ranges[0][0]):
                return []
        for child in die.iter_children():
            found += self._add_functions(dwarf, child, files)
        return found

    def _is_first(self, die: Any, size: int) -> bool:
        labels = self.program.labels_at(0)
        return any(readable(each.name) == _name(die) and each.size == size for each in labels)


def _rows(states: list[Any], files: dict[int, str]) -> Iterator[_Row]:
    place = None
    for state, after in pairwise(states):
        if state.line:  # Line 0 marks code that the compiler merged: it stays with the last line.
            place = (files.get(state.file), state.line)
        if place and state.address < after.address:
            yield state.address, after.address, *place


def _value(die: Any, attribute: str) -> Any:
    found = die.attributes.get(attribute)
    return found.value if found else None


def _inherited(die: Any, attribute: str) -> Any:
    """A copy of a function, or its definition, may leave an attribute to its declaration."""
    for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
        if attribute not in die.attributes and link in die.attributes:
            return _inherited(die.get_DIE_from_attribute(link), attribute)
    return _value(die, attribute)


def _name(die: Any) -> str:
    symbol = os.fsdecode(_inherited(die, "DW_AT_linkage_name") or b"")
    return (
        readable(symbol)
        if is_mangled(symbol)
        else os.fsdecode(_inherited(die, "DW_AT_name") or b"?")
    )


def _file_names(table: Any, top: Any) -> dict[int, str]:
    """Paths by their index in the line table. Before DWARF 5, both lists count from 1."""
    root = _value(top, "DW_AT_comp_dir") or b""
    first = 0 if table["version"] >= 5 else 1
    folders = [root] * first + list(table["include_directory"])
    return {
        index: os.fsdecode(os.path.normpath(os.path.join(root, folders[file.dir_index], file.name)))  # noqa: PTH118
        for index, file in enumerate(table["file_entry"] or [], first)
    }


def _ranges(dwarf: Any, die: Any) -> Iterator[tuple[int, int]]:
    if (high := die.attributes.get("DW_AT_high_pc")) is not None:
        low = _value(die, "DW_AT_low_pc")
        yield low, high.value if high.form.startswith("DW_FORM_addr") else low + high.value
    elif (offset := _value(die, "DW_AT_ranges")) is not None:
        base = _value(die.cu.get_top_DIE(), "DW_AT_low_pc") or 0
        for entry in dwarf.range_lists().get_range_list_at_offset(offset, cu=die.cu):
            if isinstance(entry, BaseAddressEntry):
                base = entry.base_address
            else:
                shift = 0 if entry.is_absolute else base
                yield entry.begin_offset + shift, entry.end_offset + shift
