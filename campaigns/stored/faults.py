"""The screening that `tvla` does on its way, as a pass of its own for every other analysis."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.statistics.moments import Moments
from leaklab.analysis.statistics.wording import named
from leaklab.campaigns.stored.classes import Classes
from leaklab.campaigns.stored.scan import Scan
from leaklab.campaigns.stored.screening import Screening
from leaklab.campaigns.stored.views import Selected
from leaklab.capture.store import Store
from leaklab.targets.support.progress import Share, quiet

KINDS = {
    "empty": "flat or without values, as if never recorded",
    "repeated": "equal to an earlier one, as after a missed trigger",
    "wild": "far outside the range of the others",
}
_EXCERPT = 1000  # Traces in which clipping is looked for.

_found = WeakKeyDictionary[Store, dict[str, NDArray[np.bool_]]]()  # An open store never changes.


def faults(store: Store, progress: Share = quiet) -> dict[str, NDArray[np.bool_]]:
    """For each of KINDS, which traces are so."""
    if store not in _found:
        screening, window = _screening(store), (0, store.shortest)
        for batch in Scan(store, window, progress).batches(window):
            screening.update(batch, 0)
        screening.drop_repeats()
        _found[store] = screening.faults()
    return _found[store]


def fault_warnings(store: Store, progress: Share = quiet) -> Iterator[str]:
    for kind, found in faults(store, progress).items():
        if found.any():
            yield (
                f"Found {named(f'{kind} trace', found)} among {len(store):,}: {KINDS[kind]}. "
                f"Even one can spoil a result; --prepare drop={kind} leaves them out."
            )


def clipped(store: Store) -> NDArray[np.bool_]:
    """Which samples sit on a rail too often to show a leak."""
    rows = np.random.default_rng(0).choice(len(store), min(len(store), _EXCERPT), replace=False)
    instrument = _screening(store).instrument
    scan = Scan(Selected(store, np.sort(rows)), (0, store.shortest))
    parts = scan.accumulate(Moments, lambda to, batch: to.update(batch.samples), 128)
    return np.concatenate([instrument.clips(moments) for moments in parts])


def _screening(store: Store) -> Screening:
    return Screening(store, Classes((np.arange(len(store)) % 2).astype(np.int8), "by turns"))
