"""A report as Markdown, for a job summary or a pull request. Users' text goes in code spans."""

import re
from collections.abc import Iterable, Iterator

from leaklab.campaigns.report.matrix import grids
from leaklab.campaigns.report.words import (
    OUTCOMES,
    bench_words,
    failures,
    headline,
    label,
    partner,
    scope,
    status_of,
    verdict_rows,
    where,
)
from leaklab.campaigns.results import Gate, Report, Result

_FINDINGS = 10  # Shown for each check.


def markdown(report: Report) -> str:
    lines = [f"## leaklab: {OUTCOMES[report.status]}", ""]
    lines += [f"Required: {', '.join(report.required)}. Origin: {_plain(headline(report))}.", ""]
    for grid in grids(report):
        rows = ([build, *(cell.text for cell in cells)] for build, cells in grid.rows.items())
        lines += _table([_code(grid.name), *grid.levels], ([_code(b), *rest] for b, *rest in rows))
    if not grids(report):
        (_, *heads), verdicts = verdict_rows(report)
        lines += _table(["target", *heads], ([_code(n), *map(_bold, r)] for n, *r in verdicts))
    for result in report.results:
        if details := list(_details(result, report.required)):
            lines += [f"### {_code(result.name)}", "", *details, ""]
    return "\n".join(lines)


def _bold(text: str) -> str:
    return f"**{text}**" if text in ("leak", "error") else text


def _table(heads: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    for row in [heads, ["---"] * len(heads), *rows]:
        yield f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in row)} |"
    yield ""


def _details(result: Result, required: tuple[Gate, ...]) -> Iterator[str]:
    if result.error:
        yield f"- **error**: {_code(result.error)}"
    for gate, findings in failures(result, required):
        yield f"- **{gate}**, {label(result, gate)}: {_plain(result.reason(gate))}"
        for found in findings[:_FINDINGS]:
            line = f"{_code(where(found))}: {_code(found.source or found.instruction)}"
            reason = f": {_code(found.accepted)}" if found.accepted else ""
            yield f"  - {line}{status_of(found)}{reason}"
            if partner(found):
                yield f"    - {_code(partner(found))}"
            if found.element:
                yield f"    - {_plain(found.message.replace('`', ''))}"
        if len(findings) > _FINDINGS:
            yield f"  - and {len(findings) - _FINDINGS} more in report.html"
    for note in [*bench_words(result), *scope(result, _FINDINGS), *result.notes]:
        yield f"- {_plain(note)}"


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$#@!]", r"\\\g<0>", " ".join(text.split()))


def _code(text: str) -> str:
    text = " ".join(text.split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"
