"""The one road from a subject to its result: survey, measure, gather the evidence, judge."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.statistics.control import Instrument
from leaklab.analysis.statistics.pairs import PairAssessment, assess_pairs
from leaklab.analysis.statistics.products import PairGroups
from leaklab.analysis.statistics.tiles import Batch, PairTests, Tile
from leaklab.analysis.statistics.tvla import Assessment, Groups, assess
from leaklab.campaigns.audit.review import review
from leaklab.campaigns.checks.coverage import coverage
from leaklab.campaigns.checks.evidence import Evidence, Pairs, Selection
from leaklab.campaigns.checks.judges import judge
from leaklab.campaigns.checks.measurement import Measurement
from leaklab.campaigns.checks.survey import Survey
from leaklab.campaigns.results import (
    Assumption,
    Check,
    Curves,
    Cycles,
    Finding,
    Gate,
    Result,
    Verdict,
)
from leaklab.campaigns.results.curves import HeatMap
from leaklab.campaigns.results.view import Listing, View
from leaklab.targets.operations.manifest import Acceptance
from leaklab.targets.support.errors import FirmwareError
from leaklab.targets.support.parallel import core_count, parallel_map
from leaklab.targets.support.progress import Share, quiet, within

UNJUDGED = Check(verdict=Verdict.INCONCLUSIVE, reason="Wrong or faulting code is not judged.")
_UNIVARIATE = Assumption(
    kind="univariate",
    message="A pass in power takes one sample at a time. Shares that are handled in different "
    "cycles can still leak together.",
)


class Subject(Protocol):
    """Firmware, a hardware design or a store. Wrong or faulting code raises FirmwareError."""

    @property
    def scenarios(self) -> Sequence["Subject"]:
        """Itself, or one subject for each set of public values. These are what gets measured."""

    @property
    def traces(self) -> int:
        """How many the power check takes. With 0 it is left out."""

    @property
    def samples(self) -> range:
        """Those that all traces may have in common, in steps whose moments fit in memory."""

    @property
    def shard(self) -> int | None:
        """How many traces to give to each process, where processes beat threads."""

    @property
    def instrument(self) -> Instrument:
        """What takes its traces, for the positive control."""

    @property
    def selection(self) -> Selection | None:
        """What the pairs check takes, if that is asked for."""

    @property
    def accepted(self) -> Sequence[Acceptance]: ...

    def outline(self) -> Result:
        """Its result before anything has run, with each check that applies unjudged."""

    def survey(self, progress: Share = quiet) -> Survey:
        """Its runs, without leakage."""

    def measure(
        self, traces: range, samples: range, threads: int | None = 1, progress: Share = quiet
    ) -> Measurement:
        """The same, whatever the number of threads."""

    def batches(
        self, traces: range, samples: NDArray[np.int64], threads: int | None = 1
    ) -> Iterator[Batch]:
        """Those samples of the traces that `measure` takes. Past a trace's end, any values."""

    def blame_pairs(self, survey: Survey, assessment: PairAssessment) -> list[Finding]: ...

    def evidence(
        self, survey: Survey, assessment: Assessment | None, progress: Share = quiet
    ) -> Evidence:
        """`survey` covers the measured runs too."""

    def listing(self, result: Result, scenarios: Sequence[Evidence], shown: int) -> Listing | None:
        """The code behind the traces of one scenario, if it runs instructions that are known."""
        return None


def drive(
    subject: Subject, threads: int | None = None, progress: Share = quiet, comparisons: int = 1
) -> Result:
    """Code that faults, hangs or is wrong gives a result with an `error`.

    The false-alarm rate is divided by `comparisons`, for a subject that is judged more than once.
    A campaign takes the same steps, with the measurements spread over its workers.
    """
    try:
        scenarios, evidence = subject.scenarios, []
        comparisons *= len(scenarios)
        for number, scenario in enumerate(scenarios):
            show = within(progress, number / len(scenarios), (number + 1) / len(scenarios))
            tests = pair_tests(scenario, comparisons)
            show, pairing = within(show, 0, 0.2 if tests else 1), within(show, 0.2, 1)
            surveyed, measured = (0.05, 0.85) if scenario.traces else (0.25, 0.25)
            survey = scenario.survey(within(show, 0, surveyed))
            assessment = None
            if scenario.traces:
                assessment = assess_power(
                    scenario, survey, threads, within(show, surveyed, measured), comparisons
                )
            evidence.append(scenario.evidence(survey, assessment, within(show, measured, 1)))
            show(1)
            if tests:
                _add_tiles(scenario, survey, tests, threads, pairing)
                evidence[-1] = with_pairs(evidence[-1], scenario, survey, tests)
        return conclude(subject, evidence)
    except FirmwareError as error:
        result = subject.outline()
        result.error, result.expected = str(error), {}
        result.cycles = Cycles.of({error.cycles: 1}) if error.cycles else None
        return result


def assess_power(
    subject: Subject,
    survey: Survey,
    threads: int | None = 1,
    progress: Share = quiet,
    comparisons: int = 1,
) -> Assessment:
    """TVLA over all traces, in one pass for each step of samples. Adds the runs to `survey`."""
    starts, traces = subject.samples, range(subject.traces)

    def measure(number: int) -> Measurement:
        samples = range(starts[number], min(starts[number] + starts.step, starts.stop))
        total, size = Measurement(), subject.shard
        if size is None:
            return subject.measure(
                traces, samples, threads, lambda share: progress((number + share) / len(starts))
            )
        # The shards are the same on any number of cores, so that the sums are too.
        shards = [traces[first : first + size] for first in traces[::size]]
        workers = min(threads or core_count(), len(shards))
        parts = parallel_map(lambda it: subject.measure(it, samples), shards, workers, fork=True)
        for done, part in enumerate(parts, 1):
            total.merge(part)
            progress((number + done / len(shards)) / len(starts))
        return total

    def windows(pending: list[Groups]) -> Iterator[Groups]:
        for number in range(-(-common // starts.step)):
            pending = pending or measure(number).windows
            while pending:
                yield pending.pop(0)

    first = measure(0)
    survey.merge(first.survey)
    common = min(survey.traced)
    return assess(
        windows(first.windows), common, instrument=subject.instrument, comparisons=comparisons
    )


def pair_tests(subject: Subject, comparisons: int) -> PairTests | None:
    """Still without traces, if the pairs check is asked for."""
    selection = subject.selection
    return PairTests(selection.samples, selection.parts, comparisons) if selection else None


def measure_tile(
    subject: Subject, tile: Tile, traces: range, threads: int | None = 1
) -> PairGroups:
    return tile.accumulate(subject.batches(traces, tile.samples, threads))


def add_tile(tests: PairTests, tile: Tile, groups: PairGroups, survey: Survey) -> None:
    """Only the part that all traces have in common is tested."""
    tests.add(tile, groups, tests.samples < min(survey.traced))


def with_pairs(evidence: Evidence, subject: Subject, survey: Survey, tests: PairTests) -> Evidence:
    """Once `tests` have all their tiles."""
    assert subject.selection
    read = partial(subject.batches, range(subject.traces))
    assessment = assess_pairs(tests, subject.instrument, read)
    findings = subject.blame_pairs(survey, assessment) if assessment.verdict == "leak" else []
    return replace(evidence, pairs=Pairs(assessment, subject.selection, findings))


def _add_tiles(
    subject: Subject, survey: Survey, tests: PairTests, threads: int | None, progress: Share
) -> None:
    for done, tile in enumerate(tests.tiles, 1):
        add_tile(tests, tile, measure_tile(subject, tile, range(subject.traces), threads), survey)
        progress(done / len(tests.tiles))


def conclude(subject: Subject, scenarios: Sequence[Evidence]) -> Result:
    result, unit = subject.outline(), scenarios[0].timing.unit
    result.checks = judge(scenarios, Gate.PAIRS in result.checks)
    durations = sum((it.timing.durations for it in scenarios), Counter[int]())
    if durations and unit == "cycles":
        result.cycles = Cycles.of(durations)
    result.curves = Curves(durations=durations, unit=unit)
    for key in scenarios[0].setup:
        result.setup[key] = max(it.setup[key] for it in scenarios)
    for assumption in (each for it in scenarios for each in it.assumptions):
        if assumption not in result.assumptions:
            result.assumptions.append(assumption)
    if executions := [it.execution for it in scenarios if it.execution]:
        trails = (trail for it in executions for trail in it.trails)
        result.coverage = coverage(executions[0].source, trails, executions[0].function)
    if powers := {it.scenario: it.power for it in scenarios if it.power}:
        check, first = result.checks[Gate.POWER], scenarios[0].scenario
        for order, test in check.orders.items():
            assessment = powers[test.scenario or first].assessment
            result.curves.t[int(order)] = assessment.orders[int(order)].t
        passes = any(test.verdict is Verdict.PASS for test in check.orders.values())
        if passes and result.verdict(Gate.PAIRS) is not Verdict.PASS:
            result.assumptions.append(_UNIVARIATE)
    for it in scenarios:
        if it.pairs and result.checks[Gate.PAIRS].scenario in (None, it.scenario):
            tests = it.pairs.assessment.tests
            result.curves.pairs = HeatMap(
                samples=tests.bins.tolist(), t=tests.state["heat"].tolist()
            )
    review(result, subject.accepted)
    result.curves.view = _view(subject, result, scenarios)
    return result


def _view(subject: Subject, result: Result, scenarios: Sequence[Evidence]) -> View:
    """Of the scenario that decides power, or else the first check that does not pass."""
    checks = sorted(
        result.checks.items(), key=lambda it: (it[1].verdict is Verdict.PASS, it[0] != Gate.POWER)
    )
    name, names = checks[0][1].scenario, [it.scenario for it in scenarios]
    shown = names.index(name) if name in names else 0
    view = View(scenario=name, listing=subject.listing(result, scenarios, shown))
    if power := scenarios[shown].power:
        orders = power.assessment.orders
        view.means = dict(zip(power.classes, power.assessment.means, strict=True))
        view.examples = dict(zip(power.classes, power.examples, strict=False))
        view.t, view.peaks = {order: it.t for order, it in orders.items()}, power.peaks
        view.thresholds = {order: it.threshold for order, it in orders.items()}
    return view
