"""The commands of the main job: demo and audit."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from leaklab.campaigns import api
from leaklab.campaigns.cli import options
from leaklab.campaigns.cli.output import call, show_report

app = typer.Typer()

_TRACES = "Traces to simulate, half of each class. Decimal."
Attacks = Annotated[
    int, typer.Option(min=0, help="Attack so many secrets of each target that names its algorithm.")
]


@app.command()
def demo(
    out: options.ReportFolder = Path("out/demo"),
    quick: Annotated[bool, typer.Option("--quick", help="Only six, of different kinds.")] = False,
    traces: Annotated[int, typer.Option(help=_TRACES)] = 1000,
    attacks: Attacks = 5,
    seed: options.Seed = 0,
    compiler: options.Compiler = None,
    as_json: options.Json = False,
) -> None:
    """Audit the built-in inversions and GCDs. Exits with 0 when each verdict is as expected."""
    report = call(api.demo.demo, locals())
    show_report(report, out, as_json, details=False)
    unexpected = api.demo.surprises(report)
    for surprise in unexpected:
        print(f"unexpected: {surprise}", file=sys.stderr)
    if not unexpected:
        faulty = ", ".join(result.name for result in report.results if result.error)
        print(f"Every verdict is as expected. {faulty} is wrong on purpose.", file=sys.stderr)
    raise typer.Exit(1 if unexpected else 0)


@app.command()
def audit(
    targets: options.TargetNames,
    out: options.ReportFolder = Path("out/audit"),
    modulus: options.Modulus = None,
    board: options.BoardName = None,
    compiler: options.Compiler = None,
    opt: options.Level = None,
    traces: Annotated[
        int | None, typer.Option(help=_TRACES, show_default="2000 to 20000, by length")
    ] = None,
    attacks: Attacks = 0,
    seed: options.Seed = 0,
    require: options.Require = None,
    baseline: options.Baseline = None,
    power: Annotated[bool, typer.Option(help="Switch off to skip the power check.")] = True,
    model: options.Model = None,
    noise: options.Noise = None,
    fixed: options.Fixed = None,
    randomness: options.Randomness = True,
    max_cycles: options.MaxCycles = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Build, simulate and judge code for leaks by time, flow, address and power."""
    report = call(api.audit.audit, locals())
    show_report(report, out, as_json)
    raise typer.Exit(report.status)
