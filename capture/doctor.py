"""Checks a bench from the compiler to the trigger, and says how to mend what is wrong."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from leaklab.capture.sources.base import CaptureSettings
from leaklab.capture.sources.chipwhisperer.bench import Bench
from leaklab.capture.sources.chipwhisperer.library import library, usb_errors
from leaklab.capture.sources.chipwhisperer.recorder import Recorder
from leaklab.capture.sources.chipwhisperer.scopes import kit_of
from leaklab.capture.sources.instrument import Instrument
from leaklab.targets.build.firmware import Target
from leaklab.targets.build.image import Image, build_image, hardware_of
from leaklab.targets.build.toolchain import GCC_ADVICE
from leaklab.targets.cores.boards import DEFAULT_BOARD, load_board
from leaklab.targets.support.errors import LeaklabError

__all__ = ["Diagnosis", "Instrument", "diagnose"]

STEPS = ("compiler", "library", "usb", "scope", "target", "capture")
PROBE, PROBE_MODULUS, PROBE_INPUT = "beea", "fffffffb", {"x": 0x9E3779B9}
WEAK_SHARE, WEAK_GAIN_DB = 1 / 32, 50


@dataclass(frozen=True)
class Diagnosis:
    step: str
    status: Literal["ok", "failed", "skipped"]
    message: str


def diagnose(
    instrument: Instrument,
    board: str | None = None,
    *,
    gain_db: float | None = None,
    flash: bool = True,
) -> list[Diagnosis]:
    """One diagnosis for each of STEPS. It flashes a small image; what the target held is lost.

    Without `flash`, it leaves the target alone and skips the steps that need it.
    Without a `board`, it assumes the one that the scope's kit comes with.
    """
    if instrument.scope == "sim":
        raise LeaklabError("The simulator has no bench to check. Choose virtual or chipwhisperer.")
    if board:
        hardware_of(load_board(board))
    elif instrument.kit:
        board = instrument.usual_board()
    found: list[Diagnosis] = []
    try:
        for message in _examine(instrument, board, gain_db, flash):
            found.append(Diagnosis(STEPS[len(found)], "ok", message))
    except LeaklabError as error:
        found.append(Diagnosis(STEPS[len(found)], "failed", str(error)))
    reason = "" if found[-1].status == "failed" else "The target was left as it is; see --flash."
    return found + [Diagnosis(step, "skipped", reason) for step in STEPS[len(found) :]]


def _examine(
    instrument: Instrument, board: str | None, gain_db: float | None, flash: bool
) -> Iterator[str]:
    """Says what it found at each of STEPS in turn, and raises at the first that fails."""
    image = _probe_image(board or DEFAULT_BOARD)
    toolchain = image.target.toolchain
    advice = "" if toolchain.compiler == "gcc" else f" The reference compiler is gcc. {GCC_ADVICE}"
    yield f"{toolchain.version} builds an image.{advice}"

    yield f"chipwhisperer {library().__version__}"

    with instrument.open(image.target.board) as raw, usb_errors():
        yield "A scope is open." if instrument.scope != "virtual" else "Virtual, so none is needed."
        image = _probe_image(board or kit_of(raw).usual_board())
        bench = Bench(raw, image)
        bench.configure(1, gain_db)
        scope, megahertz = bench.scope, bench.scope.clock_hz / 1e6
        yield f"{scope.kit.name} ({scope.serial_number}), giving a clock of {megahertz:.4f} MHz"

        if not flash:
            return
        bench.boot()
        yield f"{bench.board.name} holds the test image, and answers."
        yield _trial_capture(bench, image, gain_db)


def _probe_image(board: str) -> Image:
    return build_image(Target.load(PROBE, modulus=PROBE_MODULUS, board=board))


def _trial_capture(bench: Bench, image: Image, gain_db: float | None) -> str:
    recorder = Recorder(bench, CaptureSettings(gain_db=gain_db, retries=2), PROBE_INPUT)
    recorder.prepare([PROBE_INPUT])
    codes, run = recorder.record(0, PROBE_INPUT)
    chosen = recorder.describe().gain_db
    share = (int(codes.max()) - int(codes.min())) / (1 << bench.scope.kit.bits)
    if share == 0:
        raise LeaklabError("The trace is flat. Connect the measuring cable to the target's shunt.")
    modelled = image.simulated().run([PROBE_INPUT])[0].cycles
    message = (
        f"The result is right, in {run.cycles:,} cycles (modelled: {modelled:,}). "
        f"The signal spans {share:.0%} of the ADC's range"
        f"{'' if chosen is None else f', at {chosen:g} dB'}."
    )
    if chosen is not None and (share < WEAK_SHARE or chosen >= WEAK_GAIN_DB):
        advice = "" if gain_db is None else ", or raise --gain"
        message += f" That is weak: check the measuring cable{advice}."
    if bench.scope.trigger_cycles() is not None:
        message += " The target runs on the scope's clock."
    if recorder.retries:
        message += f" It took retries: {', '.join(recorder.retries)}."
    return message
