"""A report in the terminal."""

from collections.abc import Iterator
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from leaklab.campaigns.results import Report, Result

_STYLES = {"leak": "bold red", "pass": "green", "inconclusive": "yellow", "error": "bold magenta"}
_COLUMNS = {
    "time": "time",
    "flow": "flow",
    "address": "address",
    "power1": "power 1",
    "power2": "power 2",
}
_FINDINGS = 3  # Shown for each check.


def verdict_table(report: Report) -> Table:
    gates = [gate for gate in _COLUMNS if any(result.verdict(gate) for result in report.results)]
    origins = " and ".join(sorted({result.origin for result in report.results}))
    table = Table(box=box.SIMPLE_HEAD, title=f"Verdicts ({origins})", pad_edge=False)
    table.add_column("name", overflow="fold")
    table.add_column("cycles", justify="right", no_wrap=True)
    for gate in gates:
        table.add_column(_COLUMNS[gate], no_wrap=True)
    for result in report.results:
        verdicts = ["error" if result.error else result.verdict(gate) or "" for gate in gates]
        cells = [Text(verdict, _STYLES.get(verdict, "")) for verdict in verdicts]
        cycles = f"{result.cycles.max:,}" if result.cycles else ""
        table.add_row(Text(result.name), cycles, *cells)
    return table


def print_details(console: Console, report: Report) -> None:
    """Why each required check does not pass, with its first guilty lines."""
    for result in report.results:
        for line in _details(result, report.required):
            console.print(line, markup=False, highlight=False, soft_wrap=True)


def _details(result: Result, required: tuple[str, ...]) -> Iterator[str]:
    shown: set[str] = set()
    for gate in sorted(required, key=lambda gate: gate == "time"):
        if result.error or result.verdict(gate) in (None, "pass"):
            continue
        check = result.checks[gate.rstrip("12")]
        reason = check.orders[gate[-1]].reason if gate[-1] in check.orders else check.reason
        yield f"{result.name}, {gate}: {reason}"
        fresh = [found for found in check.findings if found.address not in shown]
        shown.update(found.address for found in fresh)
        for found in fresh[:_FINDINGS]:
            place = f"{Path(found.file).name}:{found.line}" if found.file else f"0x{found.address}"
            yield f"  {place} in {found.function}: {found.source or found.instruction}"
        if len(fresh) > _FINDINGS:
            yield f"  and {len(fresh) - _FINDINGS} more in the report"
