"""A hardware design as the subject of an audit. It has no branches or addresses to check."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from leaklab.analysis.statistics.pairs import PairAssessment
from leaklab.analysis.statistics.tvla import Assessment
from leaklab.campaigns.audit.settings import Settings
from leaklab.campaigns.audit.signals import finding, rank_signal_pairs, rank_signals, step
from leaklab.campaigns.audit.simulated import TRIED, Consumer, SimulatedSubject
from leaklab.campaigns.checks.evidence import Evidence, Gap, Power, Timing
from leaklab.campaigns.checks.survey import Survey
from leaklab.campaigns.results import Finding, Gate
from leaklab.campaigns.results.findings import in_hex
from leaklab.capture.plan import Trial
from leaklab.capture.sources.rtl import RtlSimulator
from leaklab.capture.sources.simulator import batched
from leaklab.targets.emulator.machine import WINDOW
from leaklab.targets.emulator.runs import Run
from leaklab.targets.models import Toggles
from leaklab.targets.rtl.design import Design
from leaklab.targets.rtl.device import RtlDevice
from leaklab.targets.rtl.verilator import VerilatedDesign, build_design
from leaklab.targets.support.progress import Share, quiet

_BLAMING = (
    256  # Traces, of every fixed secret, that run again, to find the signals behind the peaks.
)
_BATCH = 32


class DesignSubject(SimulatedSubject):
    checks = (Gate.TIME,)
    target: Design
    model: Toggles

    def __init__(self, design: Design, settings: Settings) -> None:
        super().__init__(design, settings)
        self.model = Toggles.load(settings.model, settings.noise)
        self._device = RtlDevice(build_design(design), settings.max_cycles)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker builds the design for itself."""
        return DesignSubject, (self.target, self.settings)

    @property
    def built(self) -> VerilatedDesign:
        return self._device.model

    @property
    def device(self) -> RtlDevice:
        return self._device

    @property
    def identity(self) -> str:
        return self.built.program.name

    def simulate(
        self, trials: Iterable[Trial], consume: Consumer, windows: range, threads: int | None
    ) -> Iterator[Sequence[Run]]:
        simulator = RtlSimulator(self.device, self.model, self.settings.seed, threads=threads)
        traces: Any = simulator.traces(trials, windows.stop * WINDOW)
        for batch in batched(traces, _BATCH):
            chosen, runs, rows = zip(*batch, strict=True)
            longest = max(map(len, rows))
            samples = np.array([np.pad(row, (0, longest - len(row))) for row in rows])
            for number in range(windows.start, -(-longest // WINDOW)):
                consume(chosen, number, samples[:, number * WINDOW :][:, :WINDOW])
            yield runs

    def evidence(
        self, survey: Survey, assessment: Assessment | None, progress: Share = quiet
    ) -> Evidence:
        power = self._power(survey, assessment) if assessment else None
        return Evidence(self._timing(survey), power=power, setup={"traces": self.traces})

    def blame_pairs(self, survey: Survey, assessment: PairAssessment) -> list[Finding]:
        return rank_signal_pairs(assessment, self.device, list(self.plan.trials(0, 4 * _BLAMING)))

    def _timing(self, survey: Survey) -> Timing:
        """A pass needs runs that agree, and no chain of signals from a secret to `done`."""
        netlist, low, high = self.built.netlist, min(survey.cycles), max(survey.cycles)
        path, done = netlist.path(self.target.secrets, "done"), netlist.port("done")
        trail = {"path": [step(it) for it in path[1:]], "secret": path[0].name if path else None}
        message = f"It rises after {low:,} cycles for one input, and {high:,} for the other."
        inputs = [in_hex(run.inputs) for run in survey.extremes]
        cause = finding(done, message, inputs=inputs, witness=True, **trail)
        reached = Gap(
            "The secret reaches the port done, so an input that was not tried may take another "
            "time. End the operation by a counter that no secret reaches.",
            [finding(done, "The secret reaches this signal.", witness=False, **trail)],
        )
        return Timing(
            survey.cycles, TRIED, "cycles", survey.extremes, [cause], [reached] if path else []
        )

    def _power(self, survey: Survey, assessment: Assessment) -> Power:
        findings = rank_signals(assessment, self.device, list(self.plan.trials(0, _BLAMING)))
        unseen = Gap("The secret reaches no register, and the model sees only those.")
        gaps = [] if self.built.netlist.holds(self.target.secrets) else [unseen]
        return Power(assessment, max(survey.cycles), findings, gaps=gaps)
