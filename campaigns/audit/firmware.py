"""Firmware as the subject of an audit."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.statistics.pairs import PairAssessment
from leaklab.analysis.statistics.tvla import Assessment
from leaklab.campaigns.audit.assumptions import stated, triggers
from leaklab.campaigns.audit.buses import name_buses
from leaklab.campaigns.audit.differences import Events
from leaklab.campaigns.audit.execution import declassifications, gather_execution
from leaklab.campaigns.audit.found import find, searched_arguments
from leaklab.campaigns.audit.masking import gather_masking
from leaklab.campaigns.audit.scenarios import USUAL, scenarios
from leaklab.campaigns.audit.secrets import unvaried
from leaklab.campaigns.audit.selection import visits
from leaklab.campaigns.audit.settings import DEFAULT_TRACES, Settings
from leaklab.campaigns.audit.simulated import TRIED, Consumer, SimulatedSubject
from leaklab.campaigns.audit.timelines import partings, paths
from leaklab.campaigns.checks.blame import finding
from leaklab.campaigns.checks.evidence import Evidence, Execution, Gap, Masking, Power, Timing
from leaklab.campaigns.checks.listing import listing
from leaklab.campaigns.checks.pairs import rank_pairs
from leaklab.campaigns.checks.peaks import blame_peaks, rank_lines
from leaklab.campaigns.checks.survey import PATH, Survey
from leaklab.campaigns.results import DEFAULT_GATE, Assumption, Finding, Gate, Result
from leaklab.campaigns.results.findings import one_per_line
from leaklab.campaigns.results.view import Listing
from leaklab.capture.plan import BLOCK, Trial
from leaklab.capture.sources.simulator import Simulator, batch_size, batched
from leaklab.targets.build.cache import as_file
from leaklab.targets.build.firmware import Firmware
from leaklab.targets.emulator.device import Device
from leaklab.targets.emulator.follow import SETUP_RANDOMNESS, Trail, follow, instructions
from leaklab.targets.emulator.machine import WINDOW
from leaklab.targets.emulator.runs import Run
from leaklab.targets.models import LeakageModel, load_model
from leaklab.targets.operations import Values
from leaklab.targets.support.progress import Share, quiet

_USUAL_SAMPLES = 400_000_000  # What short traces add up to by default: about a second's work.
_SHORT = 4 * WINDOW  # Much of a shorter trace's time is Python, so such traces go to processes.
_FOLLOWED = 8  # Traces that show which code the power check runs.
_FOUND_CYCLES = 40_000_000  # After which an input that the search found is taken to hang.
_REMADE = ("device", "scenarios")
_VARY = "Draw secrets from leaklab_random, or pass them as arguments that a manifest calls secret."
_SEEDS = (
    "The fixed class has a fixed seed, so masks and public values from the random source are "
    "fixed with its secrets, and show too."
)


class FirmwareSubject(SimulatedSubject):
    model: LeakageModel

    def __init__(self, firmware: Firmware, settings: Settings, scenario: str = USUAL) -> None:
        super().__init__(firmware.target, settings)
        self._firmware, self._scenario = firmware, scenario
        self._told: list[Assumption] = []
        self._left_out: list[Gap] = []
        masked = settings.masking and firmware.target.operation.shared
        self.checks = (*DEFAULT_GATE, Gate.MASKING) if masked else DEFAULT_GATE
        self.model = load_model(settings.model or firmware.target.board.model, settings.noise)

    def __reduce__(self) -> tuple[Any, ...]:
        """With its ELF file, for a worker that has no compiler and none of the user's files."""
        state = {name: value for name, value in vars(self).items() if name not in _REMADE}
        return _unpack, (state, self._firmware.program.path.read_bytes())

    @cached_property
    def scenarios(self) -> Sequence["FirmwareSubject"]:
        """Those of the manifest, then those that a search finds. The first tells of the search."""
        given = scenarios(self._firmware)
        subjects = [self] if len(given) == 1 else self._subjects(given)
        if names := searched_arguments(self.manifest):
            starts = [(it.device, it.fixed_inputs) for it in subjects]
            found = find(starts, names, self.settings.seed, self._try_out)
            subjects[0]._told, subjects[0]._left_out = found.assumptions, found.gaps
            subjects += self._subjects(found.scenarios)
        return subjects

    def _subjects(self, scenarios: dict[str, Firmware]) -> list["FirmwareSubject"]:
        return [FirmwareSubject(it, self.settings, name) for name, it in scenarios.items()]

    def _try_out(self, firmware: Firmware) -> None:
        """Raises FirmwareError if it faults, hangs or is wrong."""
        brief = replace(self.settings, max_cycles=self.settings.max_cycles or _FOUND_CYCLES)
        FirmwareSubject(firmware, brief).survey()

    @property
    def built(self) -> Firmware:
        return self._firmware

    @cached_property
    def device(self) -> Device:
        return Device(self._firmware, self.settings.max_cycles)

    @property
    def identity(self) -> str:
        firmware, reference = self._firmware, self._firmware.reference
        elf = hashlib.sha256(firmware.program.path.read_bytes()).hexdigest()
        return repr((elf, reference and reference.program.sha256, firmware.target.board))

    @cached_property
    def length(self) -> int:
        return self._first_run.traced

    @property
    def traces(self) -> int:
        return super().traces if self.settings.power and not self._unmeasured else 0

    @property
    def shard(self) -> int | None:
        """Each sends megabytes of moments back, and 16 keep most machines evenly busy."""
        blocks = min(max(-(-self.traces // (16 * BLOCK)), 16), 64)
        return blocks * BLOCK if self.samples.stop <= _SHORT and self.traces > 16 * BLOCK else None

    def outline(self) -> Result:
        result = super().outline()
        result.setup["flash_bytes"] = self._firmware.program.flash_bytes
        result.setup["randomness"] = self.target.operation.randomness
        result.assumptions = [
            Assumption(kind="core", message=it) for it in self._firmware.target.warnings
        ]
        result.assumptions += stated(self.manifest)
        return result

    def survey(self, progress: Share = quiet) -> Survey:
        """With the secrets of its vectors."""
        survey = super().survey(progress)
        survey.add(self.device.run(self.device.vectors), witnesses=32)
        return survey

    def simulate(
        self, trials: Iterable[Trial], consume: Consumer, windows: range, threads: int | None
    ) -> Iterator[Sequence[Run]]:
        simulator = Simulator(
            self.device, self.model, self.settings.seed, threads=threads, gated=True
        )
        batches = batched(trials, self._together)
        return (runs for _, runs in simulator.stream(batches, consume, windows))

    def evidence(
        self, survey: Survey, assessment: Assessment | None, progress: Share = quiet
    ) -> Evidence:
        masked = Gate.MASKING in self.checks
        part = 0.1 if masked else 1  # Of the work, for taint.
        execution = gather_execution(self.device, survey, lambda share: progress(share * part))
        execution = replace(execution, gaps=[*execution.gaps, *self._left_out])
        causes = one_per_line([*execution.latencies, *execution.branches])
        stack = max(it.stack_bytes for it in execution.trails if not it.forced)
        assumptions = [*self._told, *declassifications(execution)]
        masking = None
        if masked:
            masking = self._masking(execution, lambda share: progress(part + share * (1 - part)))
        if assessment or masking:
            assumptions += triggers(self.device, self.length, self._first_run.cycles)
        return Evidence(
            Timing(survey.cycles, self._tried, extremes=survey.extremes, causes=causes),
            execution,
            self._power(survey, assessment, execution) if assessment else None,
            {"stack_bytes": stack, "traces": self.traces},
            assumptions,
            self._scenario,
            self._unmeasured if self.settings.power else (),
            masking=masking,
        )

    def blame_pairs(self, survey: Survey, assessment: PairAssessment) -> list[Finding]:
        pcs_at = self._pcs_at(survey, self.model.delay)
        return rank_pairs(assessment, self.device.source, pcs_at, self.model.spread)

    def listing(self, result: Result, scenarios: Sequence[Evidence], shown: int) -> Listing:
        trails = [each for it in scenarios if it.execution for each in it.execution.trails]
        ran = {pc for it in trails for pc in instructions(it.coverage)}
        peaks = power.peaks.values() if (power := scenarios[shown].power) else ()
        ran.update(*(np.unique(it.pcs).tolist() for it in peaks))
        tainted = {pc for it in trails for pc in (*it.handling, *(s.point[0] for s in it.sites))}
        stacks: dict[tuple[int, ...], int] = {}
        subject = self.scenarios[shown]  # Only a scenario's own set-up suits its vectors.
        runs = [*paths(subject._runs(scenarios[shown]), stacks)]
        code = listing(subject.device.source, result, runs, [*stacks], ran, tainted)
        findings = [each for gate in DEFAULT_GATE for each in result.findings(gate)]
        for it in self.scenarios:
            own = (each for each in findings if each.scenario in (None, it._scenario))
            code.partings |= partings(it.device, it.model, own)
        return code.model_copy(update={"rate": self.rate if scenarios[shown].power else 1})

    def _runs(self, evidence: Evidence) -> dict[str, Events]:
        """Those whose instructions the peaks are put on, in the cycles of the trace."""
        events = self.device.gated_events if evidence.power else self.device.events
        if evidence.power and evidence.execution and PATH in evidence.execution.varying:
            return {f"fixed secret {n}": events(it) for n, it in enumerate(self._fixed_secrets, 1)}
        events = self.device.gated_events if evidence.masking else events
        return {"fixed secret": events(self.fixed_inputs)}

    def _pcs_at(
        self, survey: Survey, delay: int = 0
    ) -> list[Callable[[NDArray[np.int64]], NDArray[np.int64]]]:
        """For each fixed secret, or for all: the instructions `delay` cycles before samples."""

        def pcs(inputs: Values, samples: NDArray[np.int64]) -> NDArray[np.int64]:
            return self.device.pcs_at(
                inputs, np.maximum(samples // self.rate - delay, 0), gated=True
            )

        secrets = self._fixed_secrets if PATH in survey.varying else [self.fixed_inputs]
        return [partial(pcs, inputs) for inputs in secrets]

    def _visits(self, cycles: int) -> NDArray[np.int64]:
        return visits(self.device.gated_events(self.fixed_inputs), cycles)

    @property
    def _tried(self) -> str:
        operation = self.target.operation
        if not operation.secret_is_seed:
            return TRIED
        return "random seeds" if operation.seeded else "the code's own secrets"

    @cached_property
    def _first_run(self) -> Run:
        return self.device.run([next(self.plan.trials(0, 1)).inputs], gated=True)[0]

    @cached_property
    def _together(self) -> int:
        others = self.device.run(self.plan.sample_inputs()[:2])
        return batch_size([self._first_run, *others])

    @property
    def _unmeasured(self) -> list[Gap]:
        """Why traces could show nothing."""
        if not self.target.operation.varies:
            return [Gap(f"Every run has the same secrets, so traces have no classes. {_VARY}")]
        if not self.length:
            advice = "Put LEAKLAB_TRIGGER_HIGH() where the audited call runs it."
            return [Gap(f"The trigger never rises, so there is nothing to measure. {advice}")]
        return []

    def _power(self, survey: Survey, assessment: Assessment, execution: Execution) -> Power:
        response = self.model.response(self.rate)
        peaks = blame_peaks(assessment, self._pcs_at(survey), response, self.model.own)
        ranked = partial(rank_lines, assessment, self.device.source, peaks)
        name_buses(self.device, self.model, self.plan, assessment, peaks, ranked())
        findings = ranked()
        caveats = ["Lines are those that a fixed secret runs."] * (PATH in survey.varying)
        caveats += [_SEEDS] * (self.target.operation.secret_is_seed and bool(findings))
        traced = [*self._fixed_secrets[1:], *(it.inputs for it in self.plan.trials(0, _FOLLOWED))]
        gaps = [
            *self._untraced(execution, "power trace", traced),
            *self._outside_window(execution.trails[0]),
        ]
        unit = "cycles" if self.rate == 1 else "samples"
        return Power(assessment, max(survey.traced), findings, unit, caveats, gaps, peaks)

    def _masking(self, execution: Execution, progress: Share) -> Masking:
        """Its runs all take the fixed secret's path, or else that is a gap of its own."""
        gaps = [
            *self._untraced(execution, "probed run"),
            *self._outside_window(execution.trails[0]),
        ]
        if PATH in execution.varying and not self._firmware.triggers:
            gaps.append(Gap("Some inputs take other paths, and only one path can be probed."))
        return gather_masking(self.device, self.plan, self.length, gaps, progress)

    @property
    def _fixed_secrets(self) -> list[Values]:
        numbers = range(self.plan.secrets)
        return [self.plan.fixed_inputs(Random(self.settings.seed), it) for it in numbers]

    def _untraced(
        self, execution: Execution, run: str, others: Sequence[Values] = ()
    ) -> Iterator[Gap]:
        """Secrets that a check does not vary, and code beyond the fixed secret's and `others`'."""
        trails = execution.trails
        for name in unvaried(trails):
            if name == SETUP_RANDOMNESS:
                yield Gap(
                    "The function uses randomness that setup drew. All traces share that, so no "
                    "test between them can show it. Pass it as a secret or random argument."
                )
            else:
                yield Gap(f"The classes do not differ in all of {name}. {_VARY}")
        untraced = frozenset[int]().union(*(trail.handling for trail in trails))
        untraced -= set(trails[0].coverage[:, 0].tolist())  # The fixed secret's.
        for inputs in others:
            if untraced:
                untraced -= set(follow(self.device, inputs).coverage[:, 0].tolist())
        if untraced:
            message = f"This handles the secret, and no {run} ran it."
            places = one_per_line(finding(execution.source, pc, message) for pc in sorted(untraced))
            yield Gap(
                f"Code in {places[0].function} handles the secret, and the {run}s do not "
                "reach it. Audit that code by itself, as a function that always runs it.",
                places,
            )

    def _outside_window(self, trail: Trail) -> Iterator[Gap]:
        if self._firmware.triggers:
            busy = trail.handling.union(site.point[0] for site in trail.sites)
            measured = self.device.gated_events(trail.run.inputs)
            if all(busy.isdisjoint(events["pc"].tolist()) for events in measured):
                yield Gap("No secret is handled while the trigger is high. Move the triggers.")

    def _usual_traces(self) -> int:
        thousands = _USUAL_SAMPLES // self.samples.stop // 1000
        return min(max(1000 * thousands, DEFAULT_TRACES), 10 * DEFAULT_TRACES)


def _unpack(state: dict[str, Any], elf: bytes) -> FirmwareSubject:
    subject = FirmwareSubject.__new__(FirmwareSubject)
    vars(subject).update(state)
    subject.built.program.path = as_file(".elf", elf)
    return subject
