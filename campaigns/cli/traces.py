"""The commands on trace files and stores."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from leaklab.campaigns import api
from leaklab.campaigns.cli import options
from leaklab.campaigns.cli.output import T, call, print_json, show, show_report

if TYPE_CHECKING:
    from leaklab.capture.store import Store

app = typer.Typer()


Method = Literal["static", "elastic"]
StorePath = Annotated[Path, Argument(metavar="STORE", show_default=False)]
NewStore = Annotated[Path, Option("--out", metavar="STORE", help="The store to make.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is at --out.")]
Key = Annotated[str | None, Option(help="The AES key.", show_default="the field `key`")]
Leakage = Annotated[
    Literal["weight", "value"], Option(help="Take the Hamming weight, or the value itself.")
]


@app.command("import")
def import_files(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Files or folders.")],
    out: NewStore,
    format: Annotated[
        str | None,
        Option(help="A suffix such as csv or h5, or keysight, raw or zarr.", show_default="found"),
    ] = None,
    dtype: Annotated[
        str | None, Option(help="The type of bare samples: uint8, int16, float32, >i2 and so on.")
    ] = None,
    length: Annotated[
        int | None, Option(min=1, help="The number of bare samples in a trace. Decimal.")
    ] = None,
    channel: Annotated[
        str | None, Option(help="A column, array or group, by name or from 1.", show_default="1")
    ] = None,
    transpose: Annotated[bool, Option("--transpose", help="Each column is a trace.")] = False,
    field: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=FILE",
            help="Add a value for each trace. Or name a field, as in plaintext=data:0-15.",
        ),
    ] = None,
    traces: Annotated[int | None, Option(min=1, help="Keep the first so many. Decimal.")] = None,
    clip: Annotated[float | None, Option(help="Limit the samples to this magnitude.")] = None,
    overwrite: Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Make a store from the files of an oscilloscope, ChipWhisperer or another tool."""
    _show_store(call(api.stores.import_traces, locals()), as_json)


@app.command()
def export(
    store: StorePath,
    out: Annotated[Path, Option(metavar="FILE", help="Ends in .npy, .trs, .h5 or .ets.")],
    samples: options.Samples = None,
    prepare: options.Prepare = None,
    pad: Annotated[bool, Option("--pad", help="Fill up short traces with NaN.")] = False,
    field: Annotated[str | None, Option(help="Write this field to a .npy file instead.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a store's traces to a file for other tools."""
    print(f"Wrote {_on_store(api.stores.export, locals())}")


@app.command()
def info(
    store: StorePath,
    verify: Annotated[bool, Option("--verify", help="Check every chunk.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show what a store holds and where it came from."""
    show(_on_store(api.stores.info, locals()), as_json, *["Every chunk is sound."] * verify)


@app.command()
def plot(
    store: StorePath,
    out: Annotated[Path, Option(help="A .png, .svg or .pdf file, or a folder.")] = Path("out"),
    traces: Annotated[
        str | None, Option(help="As in 0,3,7 or 10:20. Decimal.", show_default="the first five")
    ] = None,
    samples: options.Samples = None,
    prepare: options.Prepare = None,
) -> None:
    """Draw some of a store's traces."""
    out = out / "traces.png" if out.is_dir() or not out.suffix else out
    _on_store(api.stores.plot, locals())
    print(f"Plot: {out}")


@app.command()
def tvla(
    store: StorePath,
    out: options.ReportFolder = Path("out/tvla"),
    classes: Annotated[
        str | None,
        Option(
            help=f"A file with each trace's class. Or: {options.VALUE_HELP}", show_default="found"
        ),
    ] = None,
    align: Annotated[Method | None, Option(help="Align the traces first.")] = None,
    prepare: options.Prepare = None,
    require: Annotated[
        list[str] | None,
        Option(
            help="The checks that decide the exit status: time, power, power1 to power3, or pairs.",
            show_default="power, and time if the store tells it",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Judge stored traces for leaks by time and power."""
    report = call(api.tvla.tvla, locals())
    for note in report.results[0].notes if as_json else ():  # The text has them otherwise.
        print(f"note: {note}", file=sys.stderr)
    show_report(report, out, as_json)
    raise typer.Exit(report.status)


@app.command()
def snr(
    store: StorePath,
    by: Annotated[str, Option(help=options.VALUE_HELP)] = "aes-sbox:0",
    model: Leakage = "value",
    key: Key = None,
    samples: options.Samples = None,
    prepare: options.Prepare = None,
    out: options.Folder = Path("out/snr"),
    as_json: options.Json = False,
) -> None:
    """Find the samples that depend on a known value, by signal-to-noise ratio."""
    result = _on_store(api.leakage.snr, locals())
    show(result, as_json, f"Plot: {result.picture}")


@app.command()
def correlate(
    store: StorePath,
    with_: Annotated[str, Option("--with", help=options.VALUE_HELP)] = "aes-sbox:0",
    model: Annotated[
        Literal["weight", "value", "distance"],
        Option(help="The Hamming weight, the value itself, or with --guess the Hamming distance."),
    ] = "weight",
    key: Key = None,
    guess: Annotated[bool, Option("--guess", help="Search for the AES key instead.")] = False,
    round: Annotated[
        Literal["first", "last"] | None,
        Option(help="The round that --guess attacks.", show_default="first, if its text is stored"),
    ] = None,
    decrypt: Annotated[bool, Option("--decrypt", help="The device was decrypting.")] = False,
    samples: options.Samples = None,
    prepare: options.Prepare = None,
    out: options.Folder = Path("out/correlate"),
    as_json: options.Json = False,
) -> None:
    """Correlate each sample with a known value, or search for an AES key."""
    result = _on_store(api.leakage.correlate, locals())
    show(result, as_json, f"Plot: {result.picture}")


@app.command("align")
def align_traces(
    store: StorePath,
    out: NewStore,
    method: Annotated[Method, Option(help="Shift each trace, or warp it.")] = "static",
    reference: Annotated[int, Option(help="The trace to line up with. Decimal.")] = 0,
    samples: Annotated[
        str | None, Option(metavar="A:B", help="The part to match (static) or to warp (elastic).")
    ] = None,
    max_shift: Annotated[
        int | None, Option(help="In samples. Decimal.", show_default="by the traces' length")
    ] = None,
    prepare: options.Prepare = None,
    overwrite: Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Line up a store's traces, into a new store."""
    _show_store(_on_store(api.stores.align, locals()), as_json, f"Plot: {out.resolve()}.png")


@app.command("prepare")
def prepare_traces(
    store: StorePath,
    steps: Annotated[list[str], Argument(metavar="STEP...", help=options.STEP_HELP)],
    out: NewStore,
    overwrite: Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Select, drop, crop, filter or resample traces, into a new store."""
    _show_store(_on_store(api.stores.prepare, locals()), as_json, f"Plot: {out.resolve()}.png")


def _on_store(function: Callable[..., T], given: dict[str, Any]) -> T:
    """These commands take no trace file, which each of them would have to import anew."""
    from leaklab.capture.store import Store

    return call(function, given | {"store": Store(given["store"])})


def _show_store(store: "Store", as_json: bool, *more: str) -> None:
    from leaklab.capture.store.describe import contents, describe

    if as_json:
        print_json(describe(store))
    else:
        print(contents(store), *more, sep="\n")
