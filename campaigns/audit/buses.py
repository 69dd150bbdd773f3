"""Which bus, latch or register makes a peak: a few runs again, with a probe on each."""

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

_INSTRUCTIONS = 48  # At each order, those with the highest peaks are probed.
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
    """Sets `buses` in the `peaks`, and `bus` in the findings, where the runs show one clearly."""
    wanted = {(it.order or 0, it.sample or 0): int(it.address, 16) for it in findings}
    for order, each in peaks.items():
        highest = np.sort(np.unique(each.pcs, return_index=True)[1])[:_INSTRUCTIONS]
        wanted |= {(order, int(each.samples[k])): int(each.pcs[k]) for k in highest}
    batches: list[dict[int, Shares]] = []
    secrets: list[int] = []
    farthest = max((sample for _, sample in wanted), default=0) // model.samples_per_cycle
    for batch in range(min(max(1, _CYCLES // (farthest + 1)), _MOST_BATCHES) if wanted else 0):
        trials = list(plan.trials(batch * _BATCH, (batch + 1) * _BATCH))
        samples = sorted({sample for _, sample in wanted})
        batches.append(shares_of(device, model, [it.inputs for it in trials], samples))
        secrets += [it.secret if it.fixed else _RANDOM for it in trials]
        for (order, sample), pc in wanted.items():
            runs = [it.get(sample) for it in batches]
            secret = int(assessment.orders[order].secret[sample])
            if (bus := _bus(device, runs, pc, order, np.array(secrets), secret)) is not None:
                peaks[order].buses[sample] = bus
        for found in findings:
            found.bus = peaks[found.order or 0].buses.get(found.sample or 0) or None
        wanted = {key: pc for key, pc in wanted.items() if key[1] not in peaks[key[0]].buses}
        if wanted.keys().isdisjoint((it.order, it.sample) for it in findings):
            return


def _bus(
    device: Device,
    batches: Sequence[Shares | None],
    pc: int,
    order: int,
    secrets: NDArray[Any],
    secret: int,
) -> str | None:
    """The elements whose part in the sample differs the most between the classes, at this order.

    They are those of the instruction `pc`, unless a neighbour's part is far larger.
    """
    together = [it for it in batches if it]
    if len(together) < len(batches):
        return ""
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
    driver = pc if sizes[pcs == pc].max(initial=0) > sizes.max() / 3 else pcs[sizes.max(1).argmax()]
    own = sizes[pcs == driver].max(axis=0)
    largest = [k for k in np.argsort(-own, kind="stable")[:3] if own[k] > own.max() * 0.6]
    names = "; ".join(ELEMENTS[native.ELEMENTS[k]][0] for k in largest)
    return names + f" (from `{device.source.instruction(int(driver))}` nearby)" * int(driver != pc)
