"""What each element of the core adds to chosen samples, in runs side by side."""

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
    """(cycle, element, run), for `native.ELEMENTS`, in proportion to what each adds."""


def shares_of(
    device: Device, model: LeakageModel, inputs: Sequence[Values], samples: Sequence[int]
) -> dict[int, Shares]:
    """For each of these rising samples of the trace, the cycles that can show in it.

    A sample is left out unless all the runs are at the same instruction then. They must fit in the
    lanes of one machine.
    """
    rate, responses = model.samples_per_cycle, _responses(device, model)
    call = Call(device, gated=True)
    machine, heard = call.machine, responses.any(axis=(1, 2)).tolist()
    call.start(inputs)
    machine.attach_probes(heard)  # The latches keep their values from here on.
    machine.detach_probes()
    bits = np.zeros((len(samples), _REACH, len(responses), 2, call.lanes), np.uint8)
    pcs = np.zeros((len(samples), _REACH), np.uint32)
    ends = np.array(samples) // rate + model.lead + 1
    found, now, missed = {}, 0, 0
    together = np.ones(len(samples), np.bool_)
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
            sizes = responses[..., samples[number] % rate :: rate][..., ::-1].transpose(2, 0, 1)
            levels = sizes[:, :, None] @ bits[number, ..., : len(inputs)].astype(np.float32)
            found[samples[number]] = Shares(pcs[number], levels[:, :, 0])
    return found


def _responses(device: Device, model: LeakageModel) -> NDArray[np.float32]:
    """(element, a bit that is set or that toggles, sample), from `model.lead` cycles early."""
    weights = native.quantise(model, load_core(device.firmware.target.board.core), 1)[0]
    length = _REACH * model.samples_per_cycle
    responses = np.zeros((len(native.ELEMENTS), 2, length), np.float32)
    for element, terms in enumerate(weights.terms):
        for kind, lags in enumerate((terms.weight, terms.distance)):
            taps = np.convolve(lags[: weights.reach], model.filter)
            responses[element, kind, : len(taps)] = taps[:length]
    return responses
