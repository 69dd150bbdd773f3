"""Boots a user's image on the emulator, to learn which instructions run under its trigger."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from leaklab.capture.sources.chipwhisperer.bench import Bench
from leaklab.capture.sources.chipwhisperer.kits import find_kit
from leaklab.capture.sources.chipwhisperer.retries import CaptureError, Fault
from leaklab.capture.sources.virtual.scope import VirtualScope
from leaklab.targets.build.image import hardware_of
from leaklab.targets.build.simpleserial import SimpleSerialTarget
from leaklab.targets.models import load_model
from leaklab.targets.operations import Values
from leaklab.targets.support.errors import LeaklabError

FEWEST_CALLS, ENOUGH_CYCLES = 4, 2_000_000
"""Long calls are compared fewer times."""

Path = NDArray[np.uint32]


def rehearse(target: SimpleSerialTarget, inputs: Sequence[Values]) -> Path:
    """The instruction's address in each cycle of the trigger, if that is the same for all inputs.

    Otherwise, and if the emulator cannot run the image, it raises LeaklabError with the reason.
    """
    paths = _paths(target, inputs)
    first = next(paths)
    for count, path in enumerate(paths, 2):
        if not np.array_equal(path, first):
            raise LeaklabError("Its calls take different paths or times.")
        if count >= FEWEST_CALLS and count * len(first) >= ENOUGH_CYCLES:
            break
    return first


def _paths(target: SimpleSerialTarget, inputs: Sequence[Values]) -> Iterator[Path]:
    board, seconds = target.board, target.manifest.timeout
    try:
        raw = VirtualScope(find_kit(hardware_of(board).kit), board, load_model(board.model))
        raw.target.preload(target.flash or b"")
        bench = Bench(raw, replace(target, flash=None))
        bench.boot()
        for each in inputs:
            bench.device.load(each)
            bench.device.start(0)
            if not len(path := raw.target.follow(partial(bench.device.finish, 0, seconds))):
                raise CaptureError(Fault.MISSED_TRIGGER)
            yield path
    except (LeaklabError, CaptureError):
        raise LeaklabError("It does not run in the emulator.") from None
