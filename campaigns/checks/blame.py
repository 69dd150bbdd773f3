"""From an instruction to a finding on a source line."""

import os
import re
import stat
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from leaklab.campaigns.results import Finding, Place, Step
from leaklab.targets.build.firmware import RUNTIME
from leaklab.targets.emulator.taint import Point
from leaklab.targets.operations.manifest import CXX_SUFFIXES, SOURCE_SUFFIXES
from leaklab.targets.program.source import Frame, SourceMap
from leaklab.targets.support.text import decode_text

_MAX_SOURCE_BYTES = 16 << 20
_NO_CODE = re.compile(r"(?:[{};\s]|/\*(?:(?!\*/).)*(?:\*/|$))*(?://.*)?")
_PATH_END = 16  # Instructions shown from each end of a path.
_SUFFIXES = (*SOURCE_SUFFIXES, *CXX_SUFFIXES, ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".rs")
# Where the sources of leaklab's runtime lie, and those of the compilers' and languages' libraries.
_SUPPLIED = re.compile(
    rf"^{re.escape(RUNTIME.as_posix())}/|/(libgcc|newlib|picolibc|compiler[-_](rt|builtins)[^/]*)/"
    r"|/lib/(gcc|clang)/|/ziglang/|/include/c\+\+/|/libstdc\+\+-v3/|/libcxx/"
    r"|^/rustc/|^/rust/deps/|/lib/rustlib/|/library/(core|alloc|std)/src/"
)


def finding(
    source: SourceMap,
    pc: int,
    message: str,
    calls: Sequence[int] = (),
    peak: bool = False,
    **details: Any,
) -> Finding:
    """The finding at `pc`. Within a compiler's run-time routine, it blames the line that called.

    `calls` are the call instructions that led there, the outermost first.
    """
    blamed, frames = blamed_frames(source, pc, calls, peak)
    label = source.program.instruction(pc).kind
    if blamed != frames[0]:
        message = f"{message} This is inside {frames[0].function}, which the line calls."
        callees = (frame.function for frame in frames[: frames.index(blamed)])
        label = " in ".join([label, *callees])
    return Finding(
        **vars(blamed),
        message=message,
        instruction=source.instruction(pc),
        address=f"{pc:08x}",
        source=_text(blamed),
        stack=[Place(**vars(frame)) for frame in frames],
        instructions=[label],
        **details,
    )


def steps(source: SourceMap, path: Sequence[Point]) -> list[Step]:
    """The lines of a path. Of a long one, the start and the end."""
    if len(path) > 2 * _PATH_END:
        path = [*path[:_PATH_END], *path[-_PATH_END:]]
    first: dict[object, Step] = {}
    for pc, calls in path:
        blamed, _ = blamed_frames(source, pc, calls)
        if (key := blamed if blamed.file else pc) not in first:
            instruction = source.instruction(pc)
            first[key] = Step(**vars(blamed), instruction=instruction, source=_text(blamed))
    return list(first.values())


def line_at(source: SourceMap, pc: int) -> Step:
    """The line of an instruction, under the name of the function that it was compiled into."""
    frame = Frame(source.program.function_at(pc) or f"{pc:#010x}", *source.line(pc))
    return Step(**vars(frame), source=_text(frame))


@lru_cache(maxsize=1024)
def is_supplied(file: str | None) -> bool:
    """Whether it comes with leaklab, a compiler or a language, and is not the user's."""
    return bool(_SUPPLIED.search(Path(file or "").as_posix()))


def blamed_frames(
    source: SourceMap, pc: int, calls: Sequence[int] = (), peak: bool = False
) -> tuple[Frame, list[Frame]]:
    """The innermost frame in the user's own source, and all the frames.

    gcc puts the instruction that makes a function's result on its closing brace. For a `peak`, the
    code that enters and leaves a function moves off its brace too, to the line of code above.
    """
    frames = [frame for address in (pc, *reversed(calls)) for frame in source.frames(address)]
    if peak:
        frames = [*map(_code_at_or_above, frames)]
    elif _text(frames[0]) == "}" and not source.program.instruction(pc).is_epilogue:
        frames[0] = _statement_before(frames[0])
    placed = [frame for frame in frames if frame.file]
    own = [frame for frame in placed if not is_supplied(frame.file)]
    return next(chain(filter(_text, own), own, placed, frames)), frames


def source_lines(file: str | None) -> list[str]:
    """Debug information may name any file, so only sources are read."""
    try:
        status = os.stat(file) if file and file.lower().endswith(_SUFFIXES) else None  # noqa: PTH116
        usable = status and stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_SOURCE_BYTES
        return _lines(file, status.st_mtime_ns) if status and usable else []
    except OSError:
        return []


def _statement_before(brace: Frame) -> Frame:
    above = (replace(brace, line=line) for line in range((brace.line or 0) - 1, 0, -1))
    return next((frame for frame in above if _text(frame) not in ("}", "")), brace)


def _code_at_or_above(frame: Frame) -> Frame:
    lines = source_lines(frame.file)
    if not frame.line or frame.line > len(lines) or not _NO_CODE.fullmatch(lines[frame.line - 1]):
        return frame
    for number in range(frame.line - 1, 0, -1):
        text = lines[number - 1].strip()
        if not (_NO_CODE.fullmatch(text) or text.startswith(("#", "* ", "*/"))):
            return replace(frame, line=number)
    return frame


def _text(frame: Frame) -> str | None:
    lines, number = source_lines(frame.file), frame.line or 0
    return lines[number - 1].strip()[:300] if 0 < number <= len(lines) else None


@lru_cache(maxsize=32)
def _lines(file: str, version: int) -> list[str]:
    return decode_text(Path(file).read_bytes()).split("\n")
