"""`leaklab calibrate`: from measured traces to a leakage model."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from leaklab.campaigns import api
from leaklab.campaigns.cli import options
from leaklab.campaigns.cli.output import call, show

app = typer.Typer()


@app.command()
def calibrate(
    store: Annotated[str, Argument(metavar="TRACES", help="A store or a trace file.")],
    out: Annotated[Path | None, Option(help="The model to write, a .toml file.")] = None,
    firmware: Annotated[
        str | None,
        Option(
            help="A manifest or any other target, or an Intel HEX file.", show_default="the store's"
        ),
    ] = None,
    entry: Annotated[
        str | None, Option(help="The address of invert(out, x, m, words) in a HEX or ELF file.")
    ] = None,
    value: Annotated[
        list[str] | None,
        Option(help="The secret, once for each trace.", show_default="the store's"),
    ] = None,
    modulus: options.Modulus = None,
    board: Annotated[
        str | None, Option(help="A name or a file.", show_default="the store's, else stm32f3")
    ] = None,
    samples_per_cycle: options.StoredRate = None,
    taps: Annotated[int, Option(help="The filter's cycles. Each slows simulation.")] = 4,
    check: Annotated[
        bool, Option("--check", help="Fit nothing, and score --model. Exits 1 if it does not fit.")
    ] = False,
    model: Annotated[
        str | None, Option(help="The model to check: a name or a file.", show_default="the board's")
    ] = None,
    plot: Annotated[Path | None, Option(help="Overlay both: a .png, .svg or .pdf.")] = None,
    as_json: options.Json = False,
) -> None:
    """Fit a leakage model to the first half of measured traces, and test it on the second."""
    if not (out or check):
        raise typer.BadParameter("Name the model to write, or give --check.", param_hint="--out")
    result = call(api.calibrate.calibrate, locals())
    show(result, as_json, *[f"Use it with --model {out}"] * bool(out))
    raise typer.Exit(0 if result.fits else 1)
