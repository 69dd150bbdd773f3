"""The commands of the bench: capture, doctor and firmware."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from leaklab.campaigns import api
from leaklab.campaigns.cli import options
from leaklab.campaigns.cli.output import call, print_json, show

app = typer.Typer()

Kit = Annotated[
    str | None,
    Option(
        help="The virtual scope: nano, lite, pro, husky or husky-plus.", show_default="by board"
    ),
]
Serial = Annotated[str | None, Option(help="The serial number, to choose among several scopes.")]
Gain = Annotated[
    float | None, Option(help="In dB. The Nano's is fixed.", show_default="set from the signal")
]
Faults = Annotated[
    list[str] | None,
    Option(
        metavar="KIND[:RATE]",
        help="Inject a fault into this share (0.1) of virtual captures: missed-trigger, clipping, "
        "overflow, time-out, late-reply, hang, restart, bad-crc, wrong-input, wrong-result or "
        "unplugged. With crystal or clock-phase, the bench is set up wrongly from the start.",
    ),
]


@app.command()
def capture(
    target: options.TargetName,
    out: Annotated[Path, Option(help="The store to write.")],
    scope: Annotated[str, Option(help="sim, virtual or chipwhisperer.")] = "sim",
    traces: Annotated[int, Option(help="How many the store should hold. Decimal.")] = 1000,
    seed: options.Seed = 0,
    resume: Annotated[bool, Option("--resume", help="Go on with an existing store.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing store.")] = False,
    random: Annotated[
        bool, Option("--random", help="Only random secrets, not fixed against random.")
    ] = False,
    value: Annotated[
        list[str] | None, Option(help="Use these secrets, in turn. Repeat it for more.")
    ] = None,
    fixed: options.Fixed = None,
    image: Annotated[
        Path | None,
        Option(help="A HEX or ELF file to flash, for simpleserial-aes or a manifest like it."),
    ] = None,
    modulus: options.Modulus = None,
    board: options.BoardName = None,
    compiler: options.Compiler = None,
    opt: options.Level = None,
    randomness: options.Randomness = True,
    window: Annotated[
        str, Option(metavar="FIRST:STOP", help="Record only these cycles of the call. Decimal.")
    ] = ":",
    samples_per_cycle: Annotated[
        int | None,
        Option(show_default="1 simulated; else the most, up to 4, that needs no joining"),
    ] = None,
    gain: Gain = None,
    keep_clipped: Annotated[
        bool,
        Option("--keep-clipped", help="Keep clipped traces, flagged. They can earn no pass."),
    ] = False,
    retries: Annotated[int, Option(help="Give up when one capture fails once more than this.")] = 5,
    serial: Serial = None,
    kit: Kit = None,
    fault: Faults = None,
    model: options.Model = None,
    noise: options.Noise = None,
    effect: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUE",
            help="An effect of a real bench, simulated: adc=4.24, drift=0.01, jitter=0.02, "
            "bandwidth=0.5, trigger=20, hum=30 or interrupt=7000. Repeat it for more.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Record power traces into a store: simulated, on the virtual bench, or on a ChipWhisperer."""
    store = call(api.record.record, locals())
    from leaklab.capture.store.describe import describe, headline

    if as_json:
        return print_json(describe(store) | {"traces_per_second": store.traces_per_second})
    print(f"{out}: {headline(store)}")
    if store.traces_per_second:
        gain = store.metadata.settings.gain_db
        at = "" if gain is None else f", with a gain of {gain:g} dB"
        print(f"Recorded {store.traces_per_second:,.1f} traces a second{at}.")
    if "clipped" in store.fields and (clipped := int(store.field("clipped").sum())):
        print(f"{clipped:,} of them are clipped, so the store can show a leak but earn no pass.")
    if counts := store.tally.get("retries"):
        listed = ", ".join(f"{count} {cause}" for cause, count in sorted(counts.items()))
        print(f"Discarded and retried: {listed}. Resets: {store.tally['resets']}.")
    return None


@app.command()
def doctor(
    scope: Annotated[str, Option(help="chipwhisperer or virtual.")] = "chipwhisperer",
    board: Annotated[
        str | None, Option(help="The target board.", show_default="the one that the kit comes with")
    ] = None,
    gain: Gain = None,
    serial: Serial = None,
    kit: Kit = None,
    fault: Faults = None,
    flash: Annotated[
        bool | None,
        Option(
            help="Whether to erase the target and test it with an image of ours.",
            show_default="ask at a terminal, or else do",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Check the compiler, USB access, scope and target. This overwrites the target's flash."""
    if flash is None and sys.stdin.isatty():
        flash = typer.confirm("Erase the target's flash, to test it with a small image?", err=True)
    found = call(api.record.doctor, locals(), "Checking the bench")
    show(found, as_json)
    statuses = {diagnosis.status for diagnosis in found}
    raise typer.Exit(2 if "failed" in statuses else 3 if "skipped" in statuses else 0)


@app.command()
def firmware(
    targets: Annotated[
        list[str] | None,
        Argument(metavar="[TARGET]...", help="What to build.", show_default="every built-in"),
    ] = None,
    out: Annotated[Path, Option(help="The folder for BOARD/NAME.elf and .hex.")] = Path(
        "out/firmware"
    ),
    board: Annotated[
        list[str] | None,
        Option(help="Repeat it for more.", show_default="all real ones"),
    ] = None,
    modulus: options.Modulus = None,
    compiler: options.Compiler = None,
    opt: options.Level = None,
    as_json: options.Json = False,
) -> None:
    """Build bootable ELF and HEX images, and name those that do not fit."""
    built = call(api.record.build_firmware, locals())
    show(built, as_json)
    raise typer.Exit(0 if any(image.hex for image in built) else 2)
