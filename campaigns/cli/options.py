"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_TARGET_HELP = "A built-in name, a manifest, or a C or ELF file that defines invert()."

TargetName = Annotated[str, Argument(metavar="TARGET", help=_TARGET_HELP, show_default=False)]
TargetNames = Annotated[list[str], Argument(metavar="TARGET...", help=_TARGET_HELP)]
Modulus = Annotated[
    str | None,
    Option(help="In hexadecimal, or a name such as P-256.", show_default="the order of P-256"),
]
BoardName = Annotated[
    str | None,
    Option(
        "--board",
        help="stm32f3, stm32f4, stm32f0, sam4s, m0, m3, m4, m33, or a board file.",
        show_default="what the code is built for, else stm32f3",
    ),
]
Compiler = Annotated[str | None, Option(help="gcc or clang.", show_default="gcc, if installed")]
Level = Annotated[
    str | None,
    Option("--opt", "-O", help="The optimisation level: 0, 1, 2, 3, s or z.", show_default="2"),
]
Seed = Annotated[
    int,
    Option(
        parser=lambda text: int(str(text), 10 if str(text).isdecimal() else 16),
        metavar="<int>",
        help="Fixes every input and all noise. Decimal, or hexadecimal with 0x or letters.",
    ),
]
Model = Annotated[
    str | None,
    Option(help="stm32f3, default, weight, distance, or a file.", show_default="the board's"),
]
Noise = Annotated[
    float | None, Option(help="Standard deviation, in ADC codes.", show_default="the model's")
]
Fixed = Annotated[
    str | None, Option(help="The fixed class's secret.", show_default="from the seed")
]
StoredRate = Annotated[int | None, Option(min=1, show_default="the store's, or 1")]
Randomness = Annotated[bool, Option(help="Switch off to zero a masked implementation's masks.")]
MaxCycles = Annotated[
    int | None, Option(help="Take a longer run for an endless loop.", show_default="by size")
]
Threads = Annotated[int | None, Option(help="Simulate on so many cores.", show_default="all")]
Require = Annotated[
    list[str] | None,
    Option(
        help="The checks that decide the exit status, joined by commas: time, flow, address, "
        "masking, power, power1, power2, power3 or pairs.",
        show_default="time,flow,address",
    ),
]
Baseline = Annotated[
    Path | None, Option(help="An earlier report.json. Only findings that it lacks fail the gate.")
]
STEP_HELP = (
    "select= or drop=, with 3,10:20 or score>0.8 or bad; crop=A:B; lowpass= or highpass=F; "
    "bandpass= or bandstop=F:G, as shares of the sample rate; resample=2/3; decimate=N; "
    "clock, to undo a scope that was not locked to it; product=A:B,C:D."
)
Prepare = Annotated[
    list[str] | None, Option(metavar="STEP", help=f"Do this first; may be repeated. {STEP_HELP}")
]
ReportFolder = Annotated[Path, Option("--out", help="The folder for report.html and report.json.")]
Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
VALUE_HELP = "A field, FIELD:BYTE, FIELD:BYTE-BYTE, FIELD:BYTE.BIT, or aes-sbox:BYTE."
Folder = Annotated[Path, Option("--out", help="The folder for the plot, array and summary.")]
Samples = Annotated[str | None, Option(metavar="A:B", help="Only samples A to B - 1. Decimal.")]
