"""A result's linked view of trace, source and instructions, as data for scripts/explorer.js."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.spa.steps import OPERATIONS
from leaklab.campaigns.report.packing import pack, rounded
from leaklab.campaigns.report.resolution import Resolution
from leaklab.campaigns.report.words import local_path, marks
from leaklab.campaigns.results import Finding, Gate, Result
from leaklab.campaigns.results.view import Listing, Peaks, Steps, Timeline, View

_ONE, _EACH, _ALL = 4_400_000, 330_000, 10_500_000  # Bytes of data in a page; see `share`.
_CURVE_BYTES, _RUN_BYTES = 1.6, 0.25  # In a page, for each bin. It is a first guess.
_LEAST_BINS = 2048
_LEVELS, _T_STEP = 400, 0.1  # To which a trace and a t-curve are rounded.
_PEAK_FOCI = 12
_STEP_FOCI = 256  # Samples apart, so that their windows join from the first step on.
_NEAR = 30  # Of code that is too large: the lines and instructions kept around a finding.


@dataclass(frozen=True)
class Explorer:
    data: str
    resolution: Resolution | None
    """None if it has no trace and no run to show."""
    abridged: bool
    """Whether only the code around the findings has its text."""


def share(results: int, attacked: int = 0) -> int:
    """The bytes that each view's data may take in a page. An attacked result has two views."""
    return min(max(_ONE, _EACH * results), _ALL) // max(1, results + attacked)


def explorer(result: Result, size: int) -> Explorer | None:
    """In about `size` bytes. None if there is nothing to explore."""
    view, listing = result.curves.view, result.curves.view.listing
    runs, rate = (listing.timelines, listing.rate) if listing else ([], 1)
    length = max([0, *map(len, view.t.values()), *(rate * len(it.stacks) for it in runs)])
    if result.error or not (length or listing):
        return None
    findings = [*_findings(result)]
    code = pack(_code(result, findings))
    if abridged := len(code) > size // 2:
        code = pack(_code(result, findings, abridged=True))
    if not length:
        return Explorer(code, None, abridged)
    visits = [_visits(it, len(listing.instructions)) for it in runs] if listing else []
    foci, room = [*_foci(view, findings, visits)], max(size - len(code), 1)
    curves = len(view.means) + len(view.examples) + len(view.t)
    bins = int(room / (curves * _CURVE_BYTES + len(runs) * _RUN_BYTES))
    resolution, traces = _fitted(length, bins, foci, room, lambda it: _traces(view, it, visits))
    return Explorer(f"{code} {traces}", resolution, abridged)


def steps_explorer(steps: Steps, size: int) -> Explorer:
    """The attacked trace, with SPA's steps above it."""
    kinds = np.array([[*OPERATIONS].index(it) for it in steps.letters])
    shown = {"edges": steps.edges, "kinds": kinds, "operations": [*OPERATIONS.values()]}
    foci = range(int(steps.edges[0]), int(steps.edges[-1]), _STEP_FOCI)

    def data(resolution: Resolution) -> dict[str, Any]:
        return _traces(steps.view, resolution, []) | {"steps": shown}

    resolution, packed = _fitted(len(steps.trace), int(size / _CURVE_BYTES), foci, size, data)
    return Explorer(packed, resolution, False)


def _fitted(
    length: int, bins: int, foci: Sequence[int], size: int, data: Callable[[Resolution], Any]
) -> tuple[Resolution, str]:
    """With `bins` bins, or with fewer until the packed `data` fit in `size` bytes."""
    while True:
        resolution = Resolution(length, max(bins, _LEAST_BINS), foci)
        packed = pack(data(resolution))
        if len(packed) <= size or bins <= _LEAST_BINS:
            return resolution, packed
        bins = int(0.9 * min(bins, length) * size / len(packed))


def _findings(result: Result) -> Iterator[tuple[list[str], Finding]]:
    """Each once, with its checks. A branch can be a finding of both `flow` and `time`."""
    by_id: dict[object, tuple[list[str], Finding]] = {}
    for name, check in sorted(result.checks.items(), key=lambda it: it[0] == Gate.TIME):
        for found in check.findings:
            label = name if check.is_leak(found) else f"{name} gap"
            by_id.setdefault(found.id or id(found), ([], found))[0].append(label)
        for found in check.notes:
            by_id[found.id or id(found)] = [f"{name} note"], found
    yield from sorted(by_id.values(), key=lambda it: (" " in it[0][0], it[0][0] == Gate.POWER))


def _code(
    result: Result, findings: list[tuple[list[str], Finding]], abridged: bool = False
) -> dict[str, Any]:
    view, coverage = result.curves.view, result.coverage
    data: dict[str, Any] = {
        "findings": [
            found.model_dump(exclude_none=True, exclude={"stack", "instructions"})
            | {"checks": checks, "marks": marks(found)}
            for checks, found in findings
        ],
        "gone": [it.model_dump(exclude_none=True) for it in result.gone],
        "scenario": view.scenario,
    }
    if not (listing := view.listing):
        return data
    addresses, texts, places, frames, tainted = _columns(listing)
    sources = listing.sources
    if abridged:
        named = [each for _, it in findings for each in (it, it.other) if each and each.address]
        at = np.searchsorted(addresses, [int(it.address, 16) for it in named])
        near = {k for it in at.tolist() for k in range(it - _NEAR, it + _NEAR)}
        texts = [text * (k in near) for k, text in enumerate(texts)]
        lines = {(it.file, (it.line or 0) + k) for it in named for k in range(-_NEAR, _NEAR)}
        sources = {
            file: {n: text for n, text in each.items() if (file, n) in lines}
            for file, each in sources.items()
        }
    lists = {"never": coverage.lines.never_ran, "forced": coverage.lines.forced} if coverage else {}
    return data | {
        "addresses": np.array(addresses, np.uint32),
        "texts": texts,
        "blamed": np.array(places, np.uint32),
        "frames": frames,
        "tainted": np.array(tainted, np.uint8),
        "places": [(it.function, it.file, it.line) for it in listing.places],
        "sources": {file: [local_path(file), lines] for file, lines in sources.items()},
        "unrun": [(it.file, it.line, state) for state, each in lists.items() for it in each],
        "stacks": listing.stacks,
        "partings": {key: it.model_dump() for key, it in listing.partings.items()},
        "highest": [
            (number, order, sample, round(float(view.t[order][sample]), 1), it.buses.get(sample))
            for order, it in view.peaks.items()
            for number, sample in _highest(it, listing)
        ],
    }


def _columns(listing: Listing) -> list[list[Any]]:
    return [[it[column] for it in listing.instructions] for column in range(5)]


def _numbers(listing: Listing, pcs: Any) -> NDArray[np.intp]:
    """Of the instructions at these addresses."""
    return np.asarray(np.searchsorted([it.address for it in listing.instructions], pcs))


def _highest(peaks: Peaks, listing: Listing) -> Iterator[tuple[int, int]]:
    """Each instruction's number and the sample of its highest peak, the highest first."""
    first = np.sort(np.unique(peaks.pcs, return_index=True)[1])
    numbers = _numbers(listing, peaks.pcs[first])
    return zip(numbers.tolist(), peaks.samples[first].tolist(), strict=True)


def _visits(run: Timeline, instructions: int) -> dict[str, NDArray[Any]]:
    """For each instruction: the cycles that it takes in all, and the first of them."""
    first = np.zeros(instructions, np.uint32)
    first[run.instructions[::-1]] = np.arange(len(run.instructions), dtype=np.uint32)[::-1]
    return {"spent": np.bincount(run.instructions, minlength=instructions), "first": first}


def _foci(
    view: View, findings: list[tuple[list[str], Finding]], visits: list[dict[str, NDArray[Any]]]
) -> Iterator[int]:
    """The samples around which nothing should be lost, those that matter most first."""
    listing = view.listing
    yield from (int(np.abs(t).argmax()) for t in view.t.values() if len(t))
    for checks, found in findings:
        scale = listing.rate if listing and Gate.MASKING in checks else 1
        for it in (found, found.other):
            if it and it.sample is not None:
                yield it.sample * scale
        if listing and found.sample is None and found.address:
            number = _numbers(listing, int(found.address, 16))
            firsts = [int(it["first"][number]) for it in visits if it["spent"][number]]
            yield from (listing.rate * it for it in firsts[:1])
    for order, t in view.t.items():
        if len(t) > _PEAK_FOCI:  # The highest peak in each part, for traces without findings.
            parts = np.abs(t[: len(t) // _PEAK_FOCI * _PEAK_FOCI]).reshape(_PEAK_FOCI, -1)
            tops = parts.argmax(axis=1) + np.arange(_PEAK_FOCI) * parts.shape[1]
            yield from tops[np.abs(t[tops]) > view.thresholds[order]].tolist()
    yield from (sample for it in view.peaks.values() for sample in it.buses)


def _traces(
    view: View, resolution: Resolution, visits: list[dict[str, NDArray[Any]]]
) -> dict[str, Any]:
    listing = view.listing
    rate, runs = (listing.rate, listing.timelines) if listing else (1, [])
    traces = {"Mean trace": view.means, "One trace": view.examples}
    return {
        "length": resolution.length,
        "step": resolution.step,
        "stretches": resolution.stretches,
        "rate": rate,
        "traces": [
            {"title": title, "series": _series(each, resolution)}
            for title, each in traces.items()
            if any(map(len, each.values()))
        ],
        "tests": [_test(view, order, resolution) for order, t in view.t.items() if len(t)],
        "runs": [_run(it, rate, resolution) | seen for it, seen in zip(runs, visits, strict=True)],
    }


def _series(traces: dict[str, NDArray[Any]], resolution: Resolution) -> list[dict[str, Any]]:
    means = {label: resolution.means(it[: resolution.length]) for label, it in traces.items()}
    finite = np.concatenate([it[np.isfinite(it)] for it in means.values()])
    step = (float(np.ptp(finite)) if len(finite) else 0) / _LEVELS or 1.0
    return [{"label": label, "values": rounded(it, step)} for label, it in means.items()]


def _test(view: View, order: int, resolution: Resolution) -> dict[str, Any]:
    t = view.t[order]
    low, high = resolution.reduce(np.minimum, t), resolution.reduce(np.maximum, t)
    blame = np.zeros(len(low), np.uint32)
    if view.listing and (peaks := view.peaks.get(order)):
        bins = resolution.starts.searchsorted(peaks.samples[::-1], side="right") - 1
        blame[bins] = 1 + _numbers(view.listing, peaks.pcs[::-1])  # The highest comes last.
    return {
        "order": order,
        "threshold": view.thresholds[order],
        "low": rounded(low, _T_STEP),
        "spread": rounded(high - low, _T_STEP),
        "blame": blame,
    }


def _run(run: Timeline, rate: int, resolution: Resolution) -> dict[str, Any]:
    cycles = resolution.starts_below(rate * len(run.stacks)) // rate
    return {
        "label": run.label,
        "cycles": len(run.stacks),
        "whole": run.whole,
        "instructions": run.instructions[cycles],
        "stacks": run.stacks[cycles],
    }
