"""From measured traces to a leakage model."""

from pathlib import Path
from typing import Any

from leaklab.campaigns.api import stores
from leaklab.campaigns.api.shown import Shown
from leaklab.campaigns.api.values import (
    Location,
    Number,
    Numbers,
    check_counts,
    file_to_write,
    number,
    numbers,
)
from leaklab.campaigns.report.calibration import calibration_plot, describe
from leaklab.campaigns.report.figures import Plot, check_picture
from leaklab.campaigns.stored import calibration
from leaklab.capture.store import Store
from leaklab.capture.store.firmware import stored_firmware
from leaklab.capture.store.lines import ELF
from leaklab.targets.build.firmware import Firmware, Target, build, firmware_at
from leaklab.targets.cores.boards import DEFAULT_BOARD
from leaklab.targets.models import load_model, save_model
from leaklab.targets.program.intel_hex import HEX_SUFFIXES
from leaklab.targets.support.errors import LeaklabError
from leaklab.targets.support.progress import Progress, quiet


class Calibration(Shown, calibration.Calibration):
    """The fitted `model`, and its `correlation` with the samples that were held back."""

    def __str__(self) -> str:
        return describe(self)

    def plot(self) -> Plot:
        return calibration_plot(self)

    def to_json(self) -> dict[str, Any]:
        return self.summary()


def calibrate(
    store: stores.Traces,
    *,
    out: Location | None = None,
    firmware: Location | None = None,
    entry: Number | None = None,
    value: Numbers = None,
    modulus: Number | None = None,
    board: Location | None = None,
    samples_per_cycle: int | None = None,
    taps: int = calibration.TAPS,
    check: bool = False,
    model: Location | None = None,
    plot: Location | None = None,
    progress: Progress = quiet,
) -> Calibration:
    """Fit a leakage model to the first half of the traces, and test it on the second.

    `out` saves the model as a .toml file, for the option `model`. With `check`, nothing is fitted:
    `model`, or else the board's, is scored on all the traces.

    >>> store = leaklab.record("beea", out="bench.zarr", traces=1, modulus="2^127-1", value=3**70)
    >>> leaklab.calibrate(store, out="bench.toml").correlation > 0.8
    True
    """
    check_counts(samples_per_cycle=samples_per_cycle)
    if check and out:
        raise LeaklabError("--check fits nothing, so there is no model for --out.")
    if model and not check:
        raise LeaklabError("--model names the model to score. Give --check too.")
    kept = file_to_write(out, "--out", ".toml") if out else None
    if plot:
        check_picture(plot)
    secrets, store = numbers(value), stores.open(store)
    built = _firmware(store, firmware, entry, modulus, str(board) if board else None)
    shared: dict[str, Any] = {"samples_per_cycle": samples_per_cycle, "progress": progress}
    if check:
        given = load_model(str(model or built.target.board.model))
        found = calibration.check(store, built, given, secrets, **shared)
    else:
        found = calibration.calibrate(store, built, secrets, taps=taps, **shared)
    result = Calibration.showing(found)
    if kept:
        save_model(result.model, kept, str(result))
    if plot:
        result.plot().save(plot)
    return result


def _firmware(
    store: Store,
    name: Location | None,
    entry: Number | None,
    modulus: Number | None,
    board: str | None,
) -> Firmware:
    if ELF in store.attachments:
        if entry or modulus:
            raise LeaklabError("A capture holds its firmware: leave out --entry and --modulus.")
        return stored_firmware(store, name, board)
    if name is None:
        raise LeaklabError("These traces hold no firmware. Name it with --firmware.")
    if entry:
        return firmware_at(Path(name), number(entry, "entry"), modulus, board or DEFAULT_BOARD)
    if Path(name).suffix.lower() in HEX_SUFFIXES:
        raise LeaklabError(
            "A HEX file has no symbols. Give a manifest that has the function's address and its "
            "arguments, or give the address of an inversion with --entry."
        )
    return build(Target.load(name, modulus=modulus, board=board))
