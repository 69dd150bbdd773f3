"""Stored traces as the subject of an audit: they can answer for time and power."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.statistics.control import Instrument
from leaklab.analysis.statistics.pairs import PairAssessment
from leaklab.analysis.statistics.tiles import MAX_SAMPLES, Batch
from leaklab.analysis.statistics.tvla import Assessment, Groups
from leaklab.campaigns.checks import listing
from leaklab.campaigns.checks.evidence import Evidence, Gap, Power, Selection
from leaklab.campaigns.checks.measurement import Measurement
from leaklab.campaigns.checks.pairs import rank_pairs
from leaklab.campaigns.checks.peaks import blame_peaks, rank_lines
from leaklab.campaigns.checks.survey import Survey
from leaklab.campaigns.results import Assumption, Finding, Gate, Result
from leaklab.campaigns.results.gates import highest_order
from leaklab.campaigns.results.view import Listing
from leaklab.campaigns.stored import scan
from leaklab.campaigns.stored.alignment import alignment_warnings
from leaklab.campaigns.stored.captures import capture_caveats, capture_gaps
from leaklab.campaigns.stored.classes import Classes
from leaklab.campaigns.stored.durations import hidden_delays, timing
from leaklab.campaigns.stored.growth import Growth
from leaklab.campaigns.stored.screening import Screening
from leaklab.capture.store import Store
from leaklab.capture.store.describe import headline
from leaklab.capture.store.lines import Lines, store_lines
from leaklab.targets.support.progress import Share, quiet

_PAIRED = 1 << 23  # Values in a batch of the pairs check.


class StoreSubject:
    """`aligned` is a copy of the store that the power check takes in its place."""

    shard = None
    accepted = ()

    def __init__(
        self,
        store: Store,
        split: Classes,
        aligned: Store | None = None,
        require: Sequence[Gate] = (),
    ) -> None:
        self._store, self._split, self._order = store, split, highest_order(require)
        self._tested = store if aligned is None else aligned
        self._screening = Screening(self._tested, split, self._order)
        self._growth = Growth(len(store))
        self._lines: Lines | None = None  # Once power has leaked.
        self._curve: dict[str, Any] = {}
        self.traces, self._paired = len(store), Gate.PAIRS in require
        step = scan.STATE_BYTES // (128 * len(self._empty(0).parts))
        self.samples = range(0, self._tested.shortest, step)

    @property
    def scenarios(self) -> list["StoreSubject"]:
        return [self]

    def outline(self) -> Result:
        store, split = self._store, self._split
        return Result(
            name=store.metadata.name or store.path.name,
            file=str(store.path),
            origin=store.metadata.origin,
            setup=self._tested.provenance | {"traces": len(store), "classes": split.description},
            notes=list(_notes(self._tested, split, self._interleaved)),
        )

    @property
    def instrument(self) -> Instrument:
        return self._screening.instrument

    @cached_property
    def selection(self) -> Selection | None:
        if not self._paired:
            return None
        parts = len(self._empty(0).parts)
        if self._tested.shortest <= MAX_SAMPLES:
            return Selection(np.arange(self._tested.shortest), parts)
        widest = np.argsort(-self._screening.spread(), kind="stable")[:MAX_SAMPLES]
        advice = "Choose a window with --prepare crop=A:B."
        return Selection(np.sort(widest), parts, "those that vary most", advice)

    def batches(
        self, traces: range, samples: NDArray[np.int64], threads: int | None = 1
    ) -> Iterator[Batch]:
        labels, half = self._screening.labels, self._late
        if half is None:
            half = np.where(labels == 0, np.cumsum(labels == 0), np.cumsum(labels == 1)) % 2 == 0
        parts = self._empty(0).places(labels == 0, half, self._split.secret_of(slice(None)))
        used = np.flatnonzero(labels >= 0)
        window = int(samples[0]), int(samples[-1]) + 1
        step = self._tested.batch_size(window[1] - window[0])
        for rows in filter(len, np.array_split(used, 1 + len(used) * len(samples) // _PAIRED)):
            pieces = np.split(rows, np.flatnonzero(np.diff(rows // step)) + 1)
            read = (
                self._tested.read(it[0], it[-1] + 1, window)[
                    np.ix_(it - it[0], samples - window[0])
                ]
                for it in pieces
            )
            yield Batch(np.concatenate([*read]), parts[rows])

    def blame_pairs(self, survey: Survey, assessment: PairAssessment) -> list[Finding]:
        lines = store_lines(self._tested)
        return rank_pairs(assessment, lines.source, [lines.pcs_at]) if lines else []

    def survey(self, progress: Share = quiet) -> Survey:
        """Nothing can be run."""
        return Survey()

    def measure(
        self, traces: range, samples: range, threads: int | None = 1, progress: Share = quiet
    ) -> Measurement:
        groups = self._groups(samples, progress)
        if samples.start == 0 and self._screening.drop_repeats():
            self._growth = Growth(self.traces)
            groups = self._groups(samples, progress)
        self._screening.progress = progress
        return Measurement(Survey(traced={self._tested.shortest, self._tested.longest}), [groups])

    def evidence(
        self, survey: Survey, assessment: Assessment | None, progress: Share = quiet
    ) -> Evidence:
        power = self._power(assessment) if assessment else None
        self._curve = self._growth.evidence(assessment) if assessment else {}
        times = timing(self._store, self._split.labels)
        return Evidence(times, power=power, assumptions=[*self._windows()])

    def listing(self, result: Result, scenarios: Sequence[Evidence], shown: int) -> Listing | None:
        """A store keeps the instruction of each cycle, but no call stacks."""
        if not self._lines:
            return None
        rate = self._tested.metadata.settings.samples_per_cycle or 1
        samples = min(self._tested.shortest, rate * listing.MAX_CYCLES)
        pcs = self._lines.pcs_at(np.arange(0, samples, rate))
        pcs = pcs[pcs >= 0].astype(np.uint32)
        path = listing.Path("modelled path", [(pcs, np.zeros(len(pcs), np.uint8))])
        peaks = power.peaks.values() if (power := scenarios[shown].power) else ()
        blamed = [pc for it in peaks for pc in np.unique(it.pcs).tolist()]
        code = listing.listing(self._lines.source, result, [path], others=blamed)
        return code.model_copy(update={"rate": rate})

    def with_growth(self, result: Result) -> Result:
        """Adds the curve of max |t| against the number of traces to the result of driving it."""
        result.checks[Gate.POWER].evidence |= self._curve
        if after := self._curve.get("detected_after"):
            result.notes.append(f"The leak in power shows from {after:,} traces on.")
        return result

    @property
    def _interleaved(self) -> bool:
        """Of the traces that are tested, since repeats make runs of one class."""
        return replace(self._split, labels=self._screening.labels).interleaved

    @property
    def _late(self) -> NDArray[np.bool_] | None:
        """The null control splits a class by turns, or into early and these late traces.

        Only the second sees drift, which matters only when one class was recorded after the other.
        """
        if self._interleaved:
            return None
        labels = self._screening.labels
        late = np.zeros(len(labels), np.bool_)
        for members in (np.flatnonzero(labels == 0), np.flatnonzero(labels == 1)):
            late[members[len(members) // 2 :]] = True
        return late

    def _empty(self, samples: int) -> Groups:
        return Groups(samples, self._order, self._split.secrets)

    def _groups(self, samples: range, progress: Share) -> Groups:
        labels, late = self._screening.labels, self._late
        groups, window = self._empty(len(samples)), (samples.start, samples.stop)
        for batch in scan.Scan(self._tested, window, progress, self._growth.stops).batches(window):
            self._screening.update(batch, samples.start)
            used = labels[batch.rows] >= 0
            rows = batch.samples if used.all() else batch.samples[used]
            half = None if late is None else late[batch.rows][used]
            secret = self._split.secret_of(batch.rows)[used]
            groups.update(rows, labels[batch.rows][used] == 0, half, secret)
            if batch.rows.stop in self._growth.stops:
                self._growth.update(groups)
        return groups

    def _windows(self) -> Iterator[Assumption]:
        if (settings := self._tested.metadata.settings).windowed:
            first, stop = settings.first_cycle, settings.stop_cycle
            end = "the end" if stop is None else f"{stop:,}"
            message = f"Only cycles {first:,} to {end} of the call were captured and tested."
            yield Assumption(kind="window", message=message)
        for step in self._tested.metadata.alignment:
            message = (
                f"{step.method.capitalize()} alignment removed differences in timing, and kept "
                f"only the samples from {step.first_sample:,} on that all traces then share."
            )
            yield Assumption(kind="window", message=message)
        for done in self._tested.metadata.preparation:
            yield Assumption(kind="preparation", message=done.message)

    def _power(self, assessment: Assessment) -> Power:
        store, findings, peaks = self._tested, [], {}
        caveats = [window.message for window in self._windows()]
        if assessment.verdict == "leak" and (lines := store_lines(store)):
            self._lines = lines
            peaks = blame_peaks(assessment, [lines.pcs_from], lines.response, lines.lead)
            findings = rank_lines(assessment, lines.source, peaks)
            caveats.append(lines.caveat)
        caveats += capture_caveats(self._store, self._split)
        gaps = [*self._screening.gaps(), *hidden_delays(store, self._split.labels)]
        gaps += capture_gaps(self._store, self._split)
        gaps += [doubt for step in store.metadata.preparation for doubt in step.doubts]
        if assessment.verdict != "pass":
            caveats += gaps  # The judge gives them only as the reason against a pass.
        members = [np.flatnonzero(self._split.labels == label) for label in (0, 1)]
        return Power(
            assessment,
            store.longest,
            findings,
            "samples",
            caveats,
            [*map(Gap, gaps)],
            peaks,
            self._split.names,
            [store.trace(int(it[0])) for it in members] if all(map(len, members)) else [],
        )


def _notes(traces: Store, split: Classes, interleaved: bool) -> Iterator[str]:
    sizes = [int(np.count_nonzero(split.labels == label)) for label in (0, 1, -1)]
    yield (
        f"{headline(traces)}. Classes: {split.description}, "
        f"with {sizes[0]:,} traces in the first (fixed) and {sizes[1]:,} in the second (random)."
    )
    if split.secrets > 1:
        yield f"The fixed class has {split.secrets} secrets, which are tested each and together."
    if sizes[2]:
        yield f"{sizes[2]:,} traces are of neither class, and were left out."
    if not interleaved:
        yield (
            "One class was recorded after the other, so drift can look like a leak. "
            "The null control compares early traces with late ones."
        )
    if traces.metadata.alignment:
        yield from alignment_warnings(traces)
    if traces.tally:
        yield f"Counted during the capture: {', '.join(_tally(traces.tally)) or 'no retries'}."


def _tally(counts: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, count in counts.items():
        if isinstance(count, dict):
            yield from _tally(count, f"{prefix}{name} for ")
        elif count:
            yield f"{prefix}{name}: {count}"
