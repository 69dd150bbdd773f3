"""What leaklab's own captures say of themselves, and a pass must answer for."""

from collections.abc import Iterator

import numpy as np

from leaklab.analysis.statistics.wording import named
from leaklab.campaigns.stored.classes import Classes
from leaklab.campaigns.stored.views import View
from leaklab.capture.provenance import CLIPPED, SECRET_NUMBER
from leaklab.capture.sources.chipwhisperer.kits import KITS
from leaklab.capture.sources.effects import blurring_of
from leaklab.capture.store import Store

_DISCARDED = 0.1  # Of the traces: as much as the positive control lets a rail cut off.
_EXCERPT_TRACES, _FEWEST_CYCLES, _MOST_CYCLES = 256, 16, 4096
_ABOVE_NOISE = 3  # Noise alone reaches it once in 10,000 times, at _FEWEST_CYCLES.
_LUCKY = "a value can have just the average weight under it, and then its leak does not show"


def capture_gaps(store: Store, split: Classes) -> Iterator[str]:
    """Why the traces can earn no pass. Preparing them changes none of it."""
    while isinstance(store, View):
        store = store.parent
    if CLIPPED in store.fields and (flags := store.field(CLIPPED).reshape(len(store), -1)).any():
        yield (
            f"The scope clipped in {named('trace', np.asarray(flags.any(axis=1)))}, where a leak "
            "would not show. Capture again with less gain, and without --keep-clipped."
        )
    retries = store.tally.get("retries")
    if isinstance(retries, dict) and retries.get("clipping", 0) > _DISCARDED * len(store):
        yield (
            f"{retries['clipping']:,} captures clipped and were taken again, so the traces lack "
            "their extremes. Capture again with less gain."
        )
    if blurring := blurring_of(store.metadata.effects):
        yield (
            f"The traces were simulated with the effects {', '.join(blurring)}. Those spread a "
            "leak over several samples, which the positive control does not measure. For a pass, "
            "capture without them."
        )
    if store.metadata.settings.scope in KITS and _only_noise(store):
        yield (
            "The traces hold only noise: their mean shows nothing of the running code. "
            "Check the measuring cable, and capture again."
        )
    plan = store.metadata.plan
    if plan and plan.kind == "fixed-vs-random" and not plan.values and split.secrets == 1:
        if SECRET_NUMBER in store.fields:
            yield "The fixed secrets were not told apart. Leave --classes out."
        else:
            yield f"The fixed class has one secret: {_LUCKY}. A new capture takes eight."


def capture_caveats(store: Store, split: Classes) -> Iterator[str]:
    plan = store.metadata.plan
    if plan and plan.kind == "fixed-vs-random" and plan.values:
        yield f"Only the fixed secret that was given is tested: {_LUCKY}."


def _only_noise(store: Store) -> bool:
    """One sample of each cycle is compared with the others, since a loose cable hears the clock."""
    rate = store.metadata.settings.samples_per_cycle or 1
    cycles = min(store.shortest // rate, _MOST_CYCLES)
    if cycles < _FEWEST_CYCLES or len(store) < 2:
        return False
    traces = store.read(0, _EXCERPT_TRACES, (0, cycles * rate)).astype(np.float32)
    traces = traces.reshape(len(traces), cycles, rate)
    traces -= traces.mean(axis=1, keepdims=True)
    signal, noise = traces.mean(axis=0).var(axis=0), traces.var(axis=0).mean(axis=0) / len(traces)
    return bool((signal <= _ABOVE_NOISE * noise).all())
