"""Which instruction and which bus make a peak: a few runs again, with a probe on each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.statistics.tvla import POOLED, Assessment
from leaklab.campaigns.checks.masking import ELEMENTS
from leaklab.campaigns.results import Finding
from leaklab.campaigns.results.view import Peaks
from leaklab.capture.plan import Plan
from leaklab.targets.emulator import native
from leaklab.targets.emulator.device import Device
from leaklab.targets.emulator.shares import Shares, shares_of
from leaklab.targets.models import LeakageModel

_KINDS = 48  # Of peaks at each order. The highest of each kind is probed.
_BATCH, _MOST_BATCHES, _CYCLES = 64, 16, 100_000
_CLEAR = 3.5  # In standard errors.
_RANDOM = -2  # In place of the number of a fixed secret.


def name_buses(
    device: Device,
    model: LeakageModel,
    plan: Plan,
    assessment: Assessment,
    peaks: dict[int, Peaks],
    findings: Sequence[Finding],
) -> None:
    """Sets `buses` in the `peaks`, and corrects their `pcs`, where the runs show the cause clearly.

    The runs go on until they have shown it for the peaks of the `findings`.
    """
    needed = {(it.order or 0, it.sample or 0) for it in findings}
    kinds = {order: _kinds(device, model, plan, each) for order, each in peaks.items()}
    wanted: dict[tuple[int, int], int] = {}
    for order, each in peaks.items():
        ranks = np.sort(np.unique(kinds[order], return_index=True)[1])
        for k, rank in enumerate(ranks.tolist()):
            if k < _KINDS or (order, each.samples[rank]) in needed:
                wanted[order, int(each.samples[rank])] = rank
    batches: list[dict[int, Shares]] = []
    secrets: list[int] = []
    farthest = max((sample for _, sample in wanted), default=0) // model.samples_per_cycle
    for batch in range(min(max(1, _CYCLES // (farthest + 1)), _MOST_BATCHES) if wanted else 0):
        trials = list(plan.trials(batch * _BATCH, (batch + 1) * _BATCH))
        samples = sorted({sample for _, sample in wanted})
        batches.append(shares_of(device, model, [it.inputs for it in trials], samples))
        secrets += [it.secret if it.fixed else _RANDOM for it in trials]
        for (order, sample), rank in wanted.items():
            runs, each = [it.get(sample) for it in batches], peaks[order]
            secret = int(assessment.orders[order].secret[sample])
            if cause := _cause(runs, int(each.pcs[rank]), order, np.array(secrets), secret):
                each.pcs[kinds[order] == kinds[order][rank]], each.buses[sample] = cause
        wanted = {key: at for key, at in wanted.items() if key[1] not in peaks[key[0]].buses}
        if wanted.keys().isdisjoint(needed):
            return


def _kinds(device: Device, model: LeakageModel, plan: Plan, peaks: Peaks) -> NDArray[np.int64]:
    """The same number for peaks that stand at one place in the code, and are blamed alike."""
    cycles, phases = np.divmod(peaks.samples, model.samples_per_cycle)
    running = device.pcs_at(next(plan.trials(0, 1)).inputs, cycles, gated=True)
    return np.asarray((peaks.pcs << 32) + running * model.samples_per_cycle + phases)


def _cause(
    batches: Sequence[Shares | None], pc: int, order: int, secrets: NDArray[Any], secret: int
) -> tuple[int, str] | None:
    """The instruction and the elements whose part in the sample differs most between the classes.

    It is the instruction `pc`, unless a neighbour's part is larger by half.
    """
    together = [it for it in batches if it]
    if len(together) < len(batches):
        return pc, ""
    pcs, levels = together[0].pcs, np.concatenate([it.levels for it in together], axis=2)
    random = secrets == _RANDOM
    classes = levels[..., ~random if secret == POOLED else secrets == secret], levels[..., random]
    if min(it.shape[2] for it in classes) < 2:
        return None
    a, b = (it if order == 1 else (it - it.mean(2, keepdims=True)) ** order for it in classes)
    gap = np.abs(a.mean(2) - b.mean(2))
    error = np.sqrt(sum(it.var(2, ddof=1) / it.shape[2] for it in (a, b)))
    sizes = np.where(gap > _CLEAR * error + 1e-4 * np.abs(b).max(), gap, 0) ** (1 / order)
    if not sizes.any():
        return None
    strongest = int(pcs[sizes.max(axis=1).argmax()])
    driver = pc if 1.5 * sizes[pcs == pc].max(initial=0) > sizes.max() else strongest
    own = sizes[pcs == driver].max(axis=0)
    largest = [k for k in np.argsort(-own, kind="stable")[:3] if own[k] > own.max() * 0.6]
    return driver, "; ".join(ELEMENTS[native.ELEMENTS[k]][0] for k in largest)
