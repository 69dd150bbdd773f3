"""The bench: recording traces, checking the set-up, and building images for it."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from leaklab.campaigns.api.shown import Rows
from leaklab.campaigns.api.values import (
    Location,
    Names,
    Number,
    Numbers,
    Span,
    bounds,
    number,
    numbers,
    several,
)
from leaklab.capture import record as recording
from leaklab.capture.doctor import Diagnosis, diagnose
from leaklab.capture.images import Built, build_images
from leaklab.capture.plan import Plan
from leaklab.capture.record import CaptureSettings, Instrument, Recorded, provenance_of
from leaklab.targets.support.errors import LeaklabError
from leaklab.targets.support.progress import Progress, quiet


def record(
    target: Location,
    out: Location,
    *,
    scope: str = "sim",
    traces: int = 1000,
    seed: int = 0,
    resume: bool = False,
    overwrite: bool = False,
    random: bool = False,
    value: Numbers = None,
    fixed: Number | None = None,
    image: Location | None = None,
    modulus: Number | None = None,
    board: Location | None = None,
    compiler: str | None = None,
    opt: str | int | None = None,
    randomness: bool = True,
    window: Span = ":",
    samples_per_cycle: int | None = None,
    gain: float | None = None,
    keep_clipped: bool = False,
    retries: int = 5,
    serial: str | None = None,
    kit: str | None = None,
    fault: str | Iterable[str] | None = None,
    model: Location | None = None,
    noise: float | None = None,
    effect: str | Iterable[str] | None = None,
    progress: Progress = quiet,
) -> Recorded:
    """Record power traces into the store `out`: `leaklab capture`.

    By default they are simulated, with eight fixed secrets (class 0) against random ones (class 1).
    A SimpleSerial target, such as "simpleserial-aes", is flashed only if it has an `image`.

    >>> store = leaklab.record("fast", traces=20, window=(0, 500), out="fast.zarr")
    >>> store.samples[:10].shape, store.fields["classes"].shape
    ((10, 500), (20,))
    """
    secrets, faults = tuple(numbers(value)), tuple(several(fault)) or None
    if random + bool(secrets) + (fixed is not None) > 1:
        raise LeaklabError("Choose one of --random, --value and --fixed.")
    bench, effects = str(model) if model else None, tuple(several(effect)) or None
    instrument = Instrument(scope, bench, noise, kit, faults, serial, effects=effects)
    settings = CaptureSettings(*bounds(window), samples_per_cycle, gain, retries, keep_clipped)
    loaded = instrument.load(
        target,
        board,
        provenance_of(out) if resume else None,
        image=image,
        modulus=modulus,
        compiler=compiler,
        level=opt,
        randomness=randomness,
    )
    if secrets or random:
        plan = Plan(loaded.operation, seed, "given" if secrets else "random", secrets)
    else:
        chosen = None if fixed is None else number(fixed, "fixed secret")
        plan = Plan.for_capture(loaded.operation, seed, chosen)
    return recording.record(
        loaded,
        out,
        traces,
        plan=plan,
        instrument=instrument,
        settings=settings,
        resume=resume,
        overwrite=overwrite,
        progress=progress,
    )


def doctor(
    *,
    scope: str = "chipwhisperer",
    board: Location | None = None,
    gain: float | None = None,
    serial: str | None = None,
    kit: str | None = None,
    fault: str | Iterable[str] | None = None,
    flash: bool = True,
) -> Rows[Diagnosis]:
    """Check the compiler, USB access, scope and target. This overwrites the target's flash.

    With `flash=False`, it stops before the target and leaves that as it is.

    >>> {step.status for step in leaklab.doctor(scope="virtual")}
    {'ok'}
    """
    instrument = Instrument(scope, kit=kit, faults=tuple(several(fault)) or None, serial=serial)
    found = diagnose(instrument, str(board) if board else None, gain_db=gain, flash=flash)
    lines = (
        f"{it.step:10}{it.status:9}{it.message}".replace("\n", "\n" + " " * 19) for it in found
    )
    headline = ", ".join(f"{it.step} {it.status}" for it in found)
    return Rows(found, [*map(asdict, found)], map(str.rstrip, lines), headline)


def build_firmware(
    targets: Names = None,
    *,
    out: Location = "out/firmware",
    board: Names = None,
    modulus: Number | None = None,
    compiler: str | None = None,
    opt: str | int | None = None,
    progress: Progress = quiet,
) -> Rows[Built]:
    """Write bootable images as `out`/BOARD/NAME.elf and .hex: `leaklab firmware`.

    By default that is every built-in for every real board. One that does not fit has a `reason`.

    >>> leaklab.build_firmware("beea", board="stm32f3", out="images")[0].hex
    'images/stm32f3/beea.hex'
    """
    names, boards = several(targets), several(board)
    built = build_images(
        Path(out),
        names,
        boards,
        modulus=modulus,
        compiler=compiler,
        level=opt,
        progress=progress,
    )
    lines = [f"Left out {it.name} on {it.board}. {it.reason}" for it in built if it.reason]
    total = f"Built {len(built) - len(lines)} of {len(built)} images, in {out}"
    return Rows(built, [*map(asdict, built)], [*lines, total], total)
