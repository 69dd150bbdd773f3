"""What a store tells of time: its runs' durations, and the delays that alignment took out."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.statistics.tvla import MIN_TRACES, Groups, assess
from leaklab.analysis.statistics.verdict import Verdict
from leaklab.analysis.statistics.wording import named
from leaklab.campaigns.checks.evidence import Gap, Timing
from leaklab.campaigns.stored.alignment import MOVES
from leaklab.capture.store import Store

_UNTIMED = (
    "The traces are equally long, but that may be the scope's window, not the run. "
    "Import each run's time as the field `cycles`."
)


def timing(store: Store, labels: NDArray[np.int8]) -> Timing:
    """There are no durations when all that is known is one length of window."""
    unit, gaps = "cycles", []
    durations, damaged = _counts(store, "cycles")
    lengths = _lengths(store)
    for step in reversed(store.metadata.preparation):  # It may have dropped or cut the odd run.
        durations |= Counter(step.cycles)
        lengths = Counter(step.lengths) or lengths
    # A simulated bench's effects change the lengths, but not the cycles that were counted.
    if len(lengths) > 1 and len(durations) <= 1 and not (durations and store.metadata.effects):
        unit, durations = "samples", lengths
    if damaged.any():
        gaps.append(
            f"The field `cycles` is not one whole number above zero in {named('trace', damaged)}. "
            "Mend it or remove those traces, and import again."
        )
    elif not durations:
        gaps.append(_UNTIMED)
    elif min(np.count_nonzero(labels == label) for label in (0, 1)) < MIN_TRACES:
        gaps.append(f"Too few runs: a pass needs {MIN_TRACES} of each class.")
    tried = "the store's inputs and no edge values"
    return Timing(durations, tried, unit, gaps=[*map(Gap, gaps)])


def extremes(store: Store) -> dict[str, Any]:
    """The least and the most `cycles` and `lengths`, of those that vary."""
    found = {"cycles": _counts(store, "cycles")[0], "lengths": _lengths(store)}
    return {name: (min(it), max(it)) for name, it in found.items() if len(it) > 1}


def _lengths(store: Store) -> Counter[int]:
    return _counts(store, "length" if store.metadata.alignment else None)[0]


def hidden_delays(store: Store, labels: NDArray[np.int8]) -> Iterator[str]:
    """Why aligned traces can earn no pass: the delays that they lost may have been the leak."""
    for method, name in MOVES.items():
        if name not in store.fields:
            if any(step.method == method for step in store.metadata.alignment):
                yield "The store does not say how far alignment moved each trace. Align it again."
            continue
        groups = Groups(store.field(name, 0, 1).size)
        for batch in store.batches((0, 0), [name]):
            moves, classes = batch.fields[name].reshape(-1, groups.samples), labels[batch.rows]
            groups.update(moves[classes >= 0], classes[classes >= 0] == 0)
        test = assess([groups])
        if test.verdict is Verdict.LEAK or test.orders[1].above_classic:
            yield (
                f"The field `{name}`, by which alignment moved each trace, depends on the class "
                f"(|t| {max(it.max_t for it in test.orders.values()):,.1f}). So the secret shows "
                "in the timing that was removed: test the traces as they were captured."
            )


def _counts(store: Store, field: str | None) -> tuple[Counter[int], NDArray[np.bool_]]:
    """Of a field or of the traces' lengths, and the traces that have no such count."""
    counts, damaged = Counter[int](), np.zeros(len(store), np.bool_)
    if field is None or field in store.fields:
        for batch in store.batches((0, 0)):
            rows = batch.rows.start, batch.rows.stop
            table = store.field(field, *rows) if field else store.lengths(*rows)
            values = table.ravel() if table.size == len(table) else np.zeros(len(table))
            whole = (values > 0) & (values < 2.0**63) & (np.floor(values) == values)
            counts.update(values[whole].astype(np.int64).tolist())
            damaged[batch.rows] = ~whole
    return counts, damaged
