"""The command that measures leaklab beside its peers."""

from typing import Annotated, Any

import typer

from leaklab.campaigns import api
from leaklab.campaigns.cli import options
from leaklab.campaigns.cli.output import call, console, print_json

app = typer.Typer()
_TITLE = "Speed for each CPU second, and the median ratio with its lowest and highest round"


@app.command()
def bench(
    every_width: Annotated[
        bool, typer.Option("--every-width", help="Measure the narrower vector widths too.")
    ] = False,
    seconds: Annotated[float, typer.Option(help="CPU time to spend on each speed.")] = 1.0,
    traces: Annotated[int, typer.Option(help="Traces in the whole audit. Decimal.")] = 100_000,
    as_json: options.Json = False,
) -> None:
    """Measure speed beside Unicorn, SCALib and, where it is installed, Rainbow."""
    rows = call(api.campaign.bench, locals())
    if as_json:
        return print_json(rows)
    from rich import box
    from rich.table import Column, Table

    numbers = ("peer's speed", *rows[0]["vectors"])
    columns = [
        *map(Column, ("work", "unit", "peer")),
        *(Column(n, justify="right") for n in numbers),
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, title=_TITLE, pad_edge=False)
    for row in rows:
        ours = (_cell(row["vectors"].get(width)) for width in numbers[1:])
        work = f"{row['name']}: {row['work']}"
        table.add_row(work, row["unit"], row["peer"], _short(row["peer_speed"]), *ours)
        if row.get("two_cores"):
            table.caption = f"Two cores run the audit {row['two_cores']:.2f} times as fast as one."
    return console().print(table)


def _cell(measured: dict[str, Any] | None) -> str:
    if not measured:
        return ""
    ratios = measured["ratio"], *measured["spread"]
    return _short(measured["speed"]) + ", {:,.1f}x\n({:,.1f} to {:,.1f})".format(*ratios)


def _short(speed: float) -> str:
    return f"{speed / 1e6:,.0f} M" if speed >= 1e7 else f"{speed:,.0f}"
