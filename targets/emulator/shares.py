"""What each element of the core adds to the power, in chosen cycles of runs side by side."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab.targets.cores import load_core
from leaklab.targets.emulator import native
from leaklab.targets.emulator.device import Call, Device
from leaklab.targets.models import LeakageModel
from leaklab.targets.operations import Values

_REACH = 24  # Cycles before a sample that can show in it.
_LEAD = 32  # An instruction that began so much earlier has ended.
_PATIENCE = 4  # Runs that are out of step at so many cycles in a row are given up.


class Shares(NamedTuple):
    pcs: NDArray[np.uint32]
    """The instruction of each cycle, or 0."""
    levels: NDArray[np.float32]
    """(cycle, element, run), for `native.ELEMENTS`, in proportion to the model's terms."""


def shares_before(
    device: Device, model: LeakageModel, inputs: Sequence[Values], cycles: Sequence[int]
) -> dict[int, Shares]:
    """For each of these rising cycles of the trace, the last few up to it.

    A cycle is left out unless all the runs are at the same instruction then. They must fit in the
    lanes of one machine.
    """
    weights = native.quantise(model, load_core(device.firmware.target.board.core), 1)[0]
    terms = zip(weights.weight, weights.distance, strict=True)
    sizes = np.array([[max(it.taps, key=abs) for it in two] for two in terms], np.float32)
    call = Call(device, gated=True)
    machine, heard = call.machine, sizes.any(axis=1).tolist()
    call.start(inputs)
    machine.attach_probes(heard)  # The latches keep their values from here on.
    machine.detach_probes()
    bits = np.zeros((len(cycles), _REACH, len(sizes), 2, call.lanes), np.uint8)
    pcs, ends = np.zeros((len(cycles), _REACH), np.uint32), np.array(cycles) + 1
    found, now, missed = {}, 0, 0
    together = np.ones(len(cycles), np.bool_)
    for number, end in enumerate(ends.tolist()):
        while now < end:
            skipped = end - _REACH - _LEAD - now
            window = min(skipped, 1 << 20) if skipped > 0 else end - now
            if skipped <= 0:
                machine.attach_probes(heard)
            call.advance(window)
            if skipped <= 0:
                for k in range(number, ends.searchsorted(end + _REACH + _LEAD)):
                    together[k] &= machine.read_probes(ends[k] - _REACH - now, pcs[k], bits[k])
                machine.detach_probes()
            now += window
        missed = 0 if together[number] else missed + 1
        if missed == _PATIENCE:
            break
        if together[number]:
            levels = np.einsum("cekr,ek->cer", bits[number, ..., : len(inputs)], sizes)
            found[end - 1] = Shares(pcs[number], levels)
    return found
