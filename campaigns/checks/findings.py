"""From an instruction to a finding on a source line."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from leaklab.campaigns.results import Finding, Place
from leaklab.targets.build import RUNTIME
from leaklab.targets.documents import decode_text
from leaklab.targets.manifest import SOURCE_SUFFIXES
from leaklab.targets.operations import Values
from leaklab.targets.source import Frame, SourceMap

_MAX_SOURCE_BYTES = 16 << 20


def finding(
    source: SourceMap, pc: int, message: str, calls: Sequence[int] = (), **details: Any
) -> Finding:
    """The finding at `pc`. Within a compiler's run-time routine, it blames the line that called.

    `calls` are the call instructions that led there, the outermost first.
    """
    frames = [frame for address in (pc, *reversed(calls)) for frame in source.frames(address)]
    own = [
        frame for frame in frames if _text(frame) and RUNTIME not in Path(frame.file or "").parents
    ]
    blamed = next(iter(own or [frame for frame in frames if frame.file]), frames[0])
    if blamed != frames[0]:
        message = f"{message} This is inside {frames[0].function}, which the line calls."
    return Finding(
        **vars(blamed),
        message=message,
        instruction=source.instruction(pc),
        address=f"{pc:08x}",
        source=_text(blamed),
        stack=[Place(**vars(frame)) for frame in frames],
        **details,
    )


def one_per_line(findings: Iterable[Finding]) -> list[Finding]:
    """The first finding on each source line, or at each address where there is no line."""
    first: dict[object, Finding] = {}
    for found in findings:
        first.setdefault((found.file, found.line) if found.file else found.address, found)
    return list(first.values())


def in_hex(values: Values) -> dict[str, str]:
    return {name: f"{value:x}" for name, value in values.items()}


def _text(frame: Frame) -> str | None:
    """The line's text. Debug information may name any file, so only sources are read."""
    path = Path(frame.file or "")
    if not frame.line or path.suffix.lower() not in (*SOURCE_SUFFIXES, ".h", ".inc", ".cpp", ".rs"):
        return None
    try:
        status = path.stat()
        usable = path.is_file() and status.st_size <= _MAX_SOURCE_BYTES
        return _lines(path, status.st_mtime_ns)[frame.line - 1].strip()[:300] if usable else None
    except (OSError, IndexError):
        return None


@lru_cache(maxsize=32)
def _lines(path: Path, version: int) -> list[str]:
    return decode_text(path.read_bytes()).split("\n")
