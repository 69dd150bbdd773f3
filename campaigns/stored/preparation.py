"""Steps such as `drop=bad` and `lowpass=0.1`, which prepare traces for an analysis or a store.

Each step notes in the provenance what it did, and what it could hide from a verdict.
"""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leaklab.analysis.signal.clock import FEWEST_CYCLES, RATES, find_lines
from leaklab.analysis.statistics.welch import FALSE_ALARM_RATE
from leaklab.analysis.statistics.wording import named
from leaklab.campaigns.stored.classes import find_classes
from leaklab.campaigns.stored.durations import extremes
from leaklab.campaigns.stored.faults import KINDS, clipped, fault_warnings, faults
from leaklab.campaigns.stored.intermediates import Intermediate
from leaklab.campaigns.stored.scan import checked_window
from leaklab.campaigns.stored.views import (
    Clocked,
    Cropped,
    Filtered,
    Multiplied,
    Selected,
    View,
    recorded,
    rows_of,
)
from leaklab.capture.provenance import PreparationStep
from leaklab.capture.store import Store, staged_store
from leaklab.capture.store.lines import PATH
from leaklab.targets.support.errors import LeaklabError, choice
from leaklab.targets.support.progress import Share, quiet

MAX_PRODUCTS = 1 << 20
_CLOCK_TRACES = 4  # In which a clock is sought.

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_RANGES = r"[\d:, ]+"


def prepare(
    store: Store,
    steps: Iterable[str],
    classes: str | Path | ArrayLike | None = None,
    progress: Share = quiet,
) -> Store:
    """A view of `store` after the steps, in their order. `classes` are as for `find_classes`."""
    parsed = [(choice(it.partition("=")[0].strip(), "step", _STEPS), it) for it in steps]
    source = store
    for number, (name, text) in enumerate(parsed, 1):
        checked_window(store, None)
        argument = text.partition("=")[2].strip()
        try:
            view, message = _STEPS[name](store, name, argument, progress)
        except (ValueError, ZeroDivisionError, LeaklabError) as error:
            raise LeaklabError(f"the step {text}: {error}") from None
        doubts: list[str] = []
        if isinstance(view, Selected) and not re.fullmatch(_RANGES, argument):
            doubts += _bias(view, source, classes, text)
        if isinstance(view, Clocked):
            doubts += _lost_clock(view)
        if number == len(parsed) and recorded(view) is not view:
            doubts += _smoothed_faults(recorded(view), progress)
        step = PreparationStep(step=text, message=message, doubts=tuple(doubts), **extremes(store))
        steps_so_far = (*store.metadata.preparation, step)
        view.provenance["preparation"] = [
            it.model_dump(mode="json", exclude_defaults=True) for it in steps_so_far
        ]
        store = view
    return store


def save(store: Store, out: str | Path, overwrite: bool = False, progress: Share = quiet) -> Store:
    """Write a view as a store of its own."""
    if Path(out).resolve() == store.path.resolve():
        raise LeaklabError("the prepared traces need a store of their own")
    with staged_store(out, store.provenance, overwrite=overwrite) as writer:
        for name in store.attachments:
            writer.attach(name, store.attachment(name))
        for batch in store.batches((0, 0), store.fields, store.batch_size(store.longest)):
            rows, equal = range(len(store))[batch.rows], store.shortest == store.longest
            traces = store.read(rows.start, rows.stop) if equal else [*map(store.trace, rows)]
            writer.append(traces, batch.fields)
            progress(rows.stop / len(store))
        writer.tally = store.tally
    return Store(out)


def pair_at(store: Store, sample: int) -> list[int] | None:
    """The two samples behind one of a store whose last change of samples was `product`."""
    steps = [it.step.partition("=")[::2] for it in store.metadata.preparation]
    changes = [(name.strip(), it) for name, it in steps if name.strip() not in ("select", "drop")]
    if not changes or changes[-1][0] != "product" or store.metadata.alignment:
        return None
    return [int(it) for it in _pairs(changes[-1][1])[sample]]


def _pick(store: Store, name: str, which: str, progress: Share) -> tuple[View, str]:
    chosen = np.zeros(len(store), np.bool_)
    if re.fullmatch(_RANGES, which):
        for span in _ranges(which, len(store)):
            if span.stop > len(store):
                raise ValueError(f"there are only {len(store):,} traces")
            chosen[span.start : span.stop] = True
    elif match := re.fullmatch(rf"(.+?)\s*({'|'.join(_COMPARISONS)})(.+)", which):
        value, compare = Intermediate.parse(match[1], store), _COMPARISONS[match[2]]
        limit = int(match[3], 16) if "0x" in match[3] else float(match[3])
        for batch in store.batches((0, 0), value.fields):
            chosen[batch.rows] = compare(value.numbers(batch.fields, weight=False), limit)
    else:
        for kind in which.split(","):
            if kind not in ("bad", *KINDS):
                raise ValueError(
                    "it takes numbers and ranges such as 3,10:20, a condition such as "
                    f"score>0.8, or any of bad, {', '.join(KINDS)}"
                )
            for each in KINDS if kind == "bad" else [kind]:
                chosen |= faults(recorded(store), progress)[each]
    dropped = chosen if name == "drop" else ~chosen
    if dropped.all():
        raise ValueError("it leaves no traces")
    count = named("trace", dropped) if dropped.any() else "no trace"
    message = f"The step {name}={which} left out {count} of {len(store):,}."
    return Selected(store, np.flatnonzero(~dropped)), message


def _crop(store: Store, name: str, span: str, progress: Share) -> tuple[View, str]:
    kept, *others = _ranges(span, store.longest)
    if others or kept.start >= store.shortest or kept.stop > store.longest:
        raise ValueError(f"it takes one range A:B within the {store.shortest:,} samples")
    view, settings = Cropped(store, kept.start, kept.stop), store.metadata.settings
    if (rate := settings.samples_per_cycle) and not store.metadata.alignment:
        cycles = {"first_cycle": settings.first_cycle + kept.start // rate}
        if kept.stop < store.longest:
            cycles["stop_cycle"] = settings.first_cycle + -(-kept.stop // rate)
        view.provenance["settings"] |= cycles
    if kept.start % (rate or store.longest):
        _forget_path(view)
    return view, (
        f"The step crop={span} kept only samples {kept.start:,} to {kept.stop - 1:,} of "
        f"{store.longest:,}, and numbers them from 0."
    )


def _filter(store: Store, name: str, argument: str, progress: Share) -> tuple[View, str]:
    from leaklab.analysis.signal.filters import Filter  # Slow to import.

    if name in ("resample", "decimate"):
        ratio = _ratio(argument) if name == "resample" else 1 / _ratio(argument)
        view = Filtered(store, Filter.rate(ratio))
        if rate := store.metadata.settings.samples_per_cycle:
            whole = (rate * ratio).denominator == 1
            view.provenance["settings"]["samples_per_cycle"] = int(rate * ratio) if whole else None
        if not view.metadata.settings.samples_per_cycle:
            _forget_path(view)
        effect = f"changed the sample rate by a factor of {ratio}"
    else:
        edges = [float(_ratio(it)) for it in argument.split(":")]
        view, effect = Filtered(store, Filter.band(name, edges)), "filtered the traces"
    view.provenance.pop("model", None)  # It no longer describes the samples.
    return view, f"The step {name}={argument} {effect}. A leak in what it removed does not show."


def _clock(store: Store, name: str, argument: str, progress: Share) -> tuple[View, str]:
    kept, _, rough = (it.strip() for it in argument.partition("@"))
    if kept and not (kept.isdecimal() and 1 <= int(kept) <= RATES[1]):
        raise ValueError(f"it takes 1 to {RATES[1]} samples to keep in a cycle, as in clock=4@8.5")
    about = float(_ratio(rough)) if rough else None
    if about and not RATES[0] <= about <= RATES[1]:
        raise ValueError(f"a clock is found at {RATES[0]} to {RATES[1]} samples a cycle")
    found = (find_lines(store.trace(row), about) for row in range(len(store))[:_CLOCK_TRACES])
    firsts = (lines[0] for lines in found if lines and (about or lines[0].convincing))
    if not (line := next(firsts, None)) or store.shortest < FEWEST_CYCLES * line.period / 2:
        raise ValueError(
            f"no clock was found. Every trace needs {FEWEST_CYCLES} cycles of 2.5 to 100 samples. "
            "If you know that number roughly, give it, as in clock=@8.5"
        )
    rate = int(kept or round(line.period))
    view = Clocked(store, line, rate, progress)
    view.provenance["settings"] = view.provenance.get("settings", {}) | {"samples_per_cycle": rate}
    view.provenance.pop("model", None)
    _forget_path(view)
    return view, (
        f"The step clock found {line.period:.4g} samples in a cycle, and took {rate} from each. "
        f"The shortest trace keeps {view.shortest // rate:,} cycles."
    )


def _lost_clock(view: Clocked) -> Iterator[str]:
    if view.unclear.any():
        yield (
            f"The clock was hard to follow in {named('trace', view.unclear)}, so cycles may have "
            "slipped and spread a leak. Capture with more bandwidth, or locked to the clock."
        )


def _product(store: Store, name: str, spans: str, progress: Share) -> tuple[View, str]:
    pairs = _pairs(spans)
    if pairs.max() >= store.shortest:
        raise ValueError(f"the traces have only {store.shortest:,} samples")
    view = Multiplied(store, pairs)
    for key in ("model", "settings"):
        view.provenance.pop(key, None)
    _forget_path(view)
    return view, (
        f"The step product={spans} replaced the samples by the centred products of pairs of "
        f"them, {len(pairs):,} in all."
    )


_STEPS: dict[str, Callable[[Store, str, str, Share], tuple[View, str]]] = {
    **dict.fromkeys(["select", "drop"], _pick),
    "crop": _crop,
    **dict.fromkeys(["lowpass", "highpass", "bandpass", "bandstop"], _filter),
    **dict.fromkeys(["resample", "decimate"], _filter),
    "clock": _clock,
    "product": _product,
}


def _ranges(text: str, end: int | None = None) -> list[range]:
    spans = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d*)\s*(:?)\s*(\d*)\s*", part)
        if match and (match[2] or (match[1] and not match[3])):
            first = int(match[1] or 0)
            spans.append(range(first, int(match[3] or end or 0) if match[2] else first + 1))
        else:
            spans.append(range(0))
        if not spans[-1]:
            raise ValueError(f"{part!r} is no number, and no range A:B that holds anything")
    return spans


def _ratio(text: str) -> Fraction:
    numbers = r"(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?"
    if not re.fullmatch(rf"{numbers}(/{numbers})?", text):
        raise ValueError(f"{text!r} is no number or ratio, such as 4, 0.25 or 2/3")
    above, below = Fraction(text.partition("/")[0]), Fraction(text.partition("/")[2] or 1)
    if not (above and below):
        raise ValueError("it takes numbers above zero")
    return above / below


def _pairs(text: str) -> NDArray[np.intp]:
    """Each of one range with each of another, or all pairs within one."""
    spans = _ranges(text)
    if len(spans) > 2 or len(spans[0]) * len(spans[-1]) > MAX_PRODUCTS:
        raise ValueError(f"it takes one or two ranges, for at most {MAX_PRODUCTS:,} products")
    pairs = np.stack(np.meshgrid(spans[0], spans[-1], indexing="ij"), axis=-1).reshape(-1, 2)
    return np.asarray(pairs if len(spans) == 2 else pairs[pairs[:, 0] <= pairs[:, 1]])


def _forget_path(view: View) -> None:
    """Samples no longer keep to their cycles."""
    view.attachments = [name for name in view.attachments if name != PATH]


def _bias(view: Selected, source: Store, classes: Any, step: str) -> Iterator[str]:
    """Traces that were picked by what they hold may have been the leak."""
    from scipy.stats import fisher_exact  # Slow to import.

    with suppress(LeaklabError):  # Not every store has two classes.
        labels = find_classes(source, classes).labels
        before, kept = (
            np.bincount(labels[rows_of(it, source)] + 1, minlength=3)[1:]
            for it in (view.parent, view)
        )
        if fisher_exact([kept, lost := before - kept]).pvalue < FALSE_ALARM_RATE:
            yield (
                f"The step {step} left out {lost[0]:,} of {before[0]:,} traces in the first class "
                f"and {lost[1]:,} of {before[1]:,} in the second. So what it goes by depends on "
                "the class, and may be the leak."
            )


def _smoothed_faults(before: Store, progress: Share) -> Iterator[str]:
    for warning in fault_warnings(before, progress):
        yield f"Before the samples were changed: {warning}"
    if (found := clipped(before)).any():
        yield (
            f"Before the samples were changed, they were clipped at {named('sample', found)}, so "
            "a leak there would not show. Capture with less gain, or crop those samples first."
        )
