"""A report as Markdown, for a job summary or a pull request. Users' text goes in code spans."""

import re
from collections.abc import Iterable, Iterator

from leaklab.campaigns.report.matrix import grids
from leaklab.campaigns.report.words import (
    GATE_NAMES,
    OUTCOMES,
    failures,
    label,
    shown_gates,
    status_of,
    where,
)
from leaklab.campaigns.results import Report, Result

_FINDINGS = 10  # Shown for each check.


def markdown(report: Report) -> str:
    origins = " and ".join(sorted({result.origin for result in report.results}))
    lines = [f"## leaklab: {OUTCOMES[report.status]}", ""]
    lines += [f"Required: {', '.join(report.required)}. Origin: {origins}.", ""]
    for grid in grids(report):
        rows = ([build, *(cell.text for cell in cells)] for build, cells in grid.rows.items())
        lines += _table([_code(grid.name), *grid.levels], ([_code(b), *rest] for b, *rest in rows))
    if not grids(report):
        gates = shown_gates(report)
        heads = ["target", "cycles", *(GATE_NAMES[gate] for gate in gates)]
        lines += _table(heads, (_row(result, gates) for result in report.results))
    for result in report.results:
        if details := list(_details(result, report.required)):
            lines += [f"### {_code(result.name)}", "", *details, ""]
    return "\n".join(lines)


def _row(result: Result, gates: list[str]) -> list[str]:
    cycles = f"{result.cycles.max:,}" if result.cycles else ""
    labels = (label(result, gate) for gate in gates)
    bold = (f"**{text}**" if text in ("leak", "error") else text for text in labels)
    return [_code(result.name), cycles, *bold]


def _table(heads: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    for row in [heads, ["---"] * len(heads), *rows]:
        yield f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in row)} |"
    yield ""


def _details(result: Result, required: tuple[str, ...]) -> Iterator[str]:
    if result.error:
        yield f"- **error**: {_code(result.error)}"
    for gate, findings in failures(result, required):
        yield f"- **{gate}**, {label(result, gate)}: {_plain(result.reason(gate))}"
        for found in findings[:_FINDINGS]:
            line = f"{_code(where(found))}: {_code(found.source or found.instruction)}"
            reason = f": {_code(found.accepted)}" if found.accepted else ""
            yield f"  - {line}{status_of(found)}{reason}"
        if len(findings) > _FINDINGS:
            yield f"  - and {len(findings) - _FINDINGS} more in report.html"
    for note in result.notes:
        yield f"- {_plain(note)}"


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$#@!]", r"\\\g<0>", " ".join(text.split()))


def _code(text: str) -> str:
    text = " ".join(text.split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"
