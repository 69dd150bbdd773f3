"""A report in the terminal."""

from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from leaklab.campaigns.report.matrix import Grid, grids
from leaklab.campaigns.report.words import (
    assumed,
    bench_words,
    failures,
    headline,
    partner,
    scope,
    status_of,
    verdict_rows,
    where,
)
from leaklab.campaigns.results import Gate, Report, Result, Verdict

_STYLES = {"leak": "bold red", "pass": "green", "inconclusive": "yellow", "error": "bold magenta"}
_FINDINGS = 3  # Shown for each check.


def print_verdicts(console: Console, report: Report) -> None:
    for table in [_grid_table(grid) for grid in grids(report)] or [verdict_table(report)]:
        console.print(table)


def verdict_table(report: Report) -> Table:
    (name, cycles, *others), rows = verdict_rows(report)
    table = Table(box=box.SIMPLE_HEAD, title=Text(f"Verdicts ({headline(report)})"), pad_edge=False)
    table.add_column(name, overflow="fold")
    table.add_column(cycles, justify="right", no_wrap=True)
    for heading in others:
        table.add_column(heading, no_wrap=heading != others[-1])
    for name, *cells in rows:
        table.add_row(Text(name), *(Text(cell, _STYLES.get(cell, "")) for cell in cells))
    return table


def print_details(console: Console, report: Report) -> None:
    """Why each required check does not pass, with its first guilty lines."""
    if grids(report):
        lines = _first_cells(report)
    else:
        lines = (line for result in report.results for line in _details(result, report.required))
    for line in lines:
        printable = "".join(c if c.isprintable() else " " for c in line)
        console.print(printable, markup=False, highlight=False, soft_wrap=True)


def _grid_table(grid: Grid) -> Table:
    title = Text(f"{grid.name} (simulated)")
    table = Table("", *grid.levels, box=box.SIMPLE_HEAD, title=title, pad_edge=False)
    for build, cells in grid.rows.items():
        table.add_row(Text(build), *(Text(c.text, _STYLES.get(c.verdict, "")) for c in cells))
    return table


def _details(result: Result, required: tuple[Gate, ...]) -> Iterator[str]:
    said = set()
    for gate, findings in failures(result, required):
        if (reason := result.reason(gate)) not in said:
            said.add(reason)
            gates = ", ".join(it for it in required if result.reason(it) == reason)
            yield f"{result.name}, {gates}: {reason}"
        for found in findings[:_FINDINGS]:
            yield f"  {where(found)}{status_of(found)}: {found.source or found.instruction}"
            if partner(found):
                yield f"    {partner(found)}"
            if found.element:
                yield f"    {found.message}"
        if len(findings) > _FINDINGS:
            yield f"  and {len(findings) - _FINDINGS} more in the report"
    for line in bench_words(result):
        yield f"{result.name}, power: {line}"
    for line in scope(result, 2 * _FINDINGS):
        yield f"{result.name}: {line}"
    for note in result.notes:
        yield f"{result.name}, note: {note}"


def _first_cells(report: Report) -> Iterator[str]:
    """Each guilty line, doubt and assumption once, with the cells in which it is found."""
    cells: dict[str, dict[str, None]] = {}
    for result in report.results:
        for _, findings in failures(result, report.required):
            for found in (found for found in findings if not found.excused):
                line = f"{where(found)}: {found.source or found.instruction}"
                cells.setdefault(line, {})[result.name] = None
    for line, names in list(cells.items())[: 4 * _FINDINGS]:
        yield from _in_cells(line, [*names])
    if len(cells) > 4 * _FINDINGS:
        yield f"and {len(cells) - 4 * _FINDINGS} more lines in the report"
    said: dict[str, list[str]] = {}
    for result in report.results:
        undecided = (it for it in report.required if result.gated(it) is Verdict.INCONCLUSIVE)
        for line in {*map(result.reason, undecided), *map(assumed, result.assumptions)}:
            said.setdefault(line, []).append(result.name)
        if result.coverage and result.coverage.lines.never_ran:
            said.setdefault("Some lines never ran; the report lists them.", []).append(result.name)
    for line in sorted(said):
        yield from _in_cells(line, said[line])


def _in_cells(line: str, cells: list[str]) -> Iterator[str]:
    yield line
    yield f"  in {cells[0]}" + (f" and {len(cells) - 1} more" if cells[1:] else "")
