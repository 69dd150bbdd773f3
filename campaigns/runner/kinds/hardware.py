"""A campaign that names a `scope`: each cell is captured there, and audited beside that."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, StrictInt, model_validator
from rich.console import Console

from leaklab.campaigns.results import Gate, Report, Result, Verdict
from leaklab.campaigns.runner.audit_work import AuditWork
from leaklab.campaigns.runner.capture_work import CaptureWork, Session, looks
from leaklab.campaigns.runner.kinds.audit import AuditCampaign, Axis
from leaklab.campaigns.runner.model import Cell, Outcome, Work, beside
from leaklab.capture.plan import Plan
from leaklab.capture.record import CaptureSettings, Instrument
from leaklab.capture.sources.chipwhisperer.kits import find_kit
from leaklab.targets.build.platforms import Recordable
from leaklab.targets.build.simpleserial import SimpleSerialTarget
from leaklab.targets.operations.moduli import parse_number
from leaklab.targets.operations.simpleserial import simpleserial_manifest
from leaklab.targets.support.errors import LeaklabError

_MEASURABLE = (Gate.TIME, Gate.POWER, Gate.PAIRS)
_COMPARED = (Gate.TIME, *Gate.POWER.parts, Gate.POWER3, Gate.PAIRS)
_ORIGINS = {"chipwhisperer": "measured", "virtual": "virtual"}
_NAMES = {"measured": "measured", "virtual": "virtual bench", "simulated": "simulated"}

Loader = Callable[[], Recordable]


class HardwareCampaign(AuditCampaign):
    kind: str = "hardware"
    scope: Literal["chipwhisperer", "virtual"]
    serial: str | None = None
    kit: str | None = None
    faults: Axis[str] | None = None
    window: str = Field(default=":", pattern=r"^\d*:\d*$")
    samples_per_cycle: StrictInt | None = Field(default=None, ge=1)
    gain: float | None = None
    keep_clipped: bool = False
    retries: StrictInt = Field(default=CaptureSettings.retries, ge=0)
    wait: float = Field(default=60, ge=0, allow_inf_nan=False)
    stop_early: bool = True
    simulate: bool = True

    @model_validator(mode="after")
    def _answerable(self) -> Self:
        checks = {gate.check for gate in self._required()}
        if Gate.MASKING in checks or not checks & {*_MEASURABLE}:
            raise ValueError("require: name time, power or pairs, and not masking, for a scope.")
        return self

    def cells(self, folder: Path) -> list[Cell]:
        """The scope is first touched in a cell's turn."""
        faults = tuple(self.faults) if self.faults else None
        instrument = Instrument(self.scope, kit=self.kit, faults=faults, serial=self.serial)
        if self.kit:
            find_kit(self.kit)
        first, stop = (int(end) if end else None for end in self.window.split(":"))
        settings = CaptureSettings(
            first or 0, stop, self.samples_per_cycle, self.gain, self.retries, self.keep_clipped
        )
        cells = []
        for cell in super().cells(folder):
            load = cache(partial(self._target, cell.labels, folder, instrument.load))
            given = load, cell.labels, folder
            works: dict[str, Callable[[], Work]] = {
                _ORIGINS[self.scope]: partial(self._capture, *given, instrument, settings)
            }
            prebuilt = simpleserial_manifest(beside(folder, cell.labels["implementations"]))
            if self.simulate and not prebuilt:
                works["simulated"] = partial(self._simulation, *given)
            elif beyond := {gate.check for gate in self.require or ()} - {*_MEASURABLE}:
                raise LeaklabError(
                    f"require: only the simulator answers {min(beyond)}, "
                    f"and {cell.name} is not simulated."
                )
            for origin, work in works.items():
                labels = cell.labels | {"origin": origin, "of": cell.name}
                cells.append(Cell(f"{cell.name}, {_NAMES[origin]}", work, labels))
        return cells

    def gather(self, outcomes: Sequence[Outcome]) -> Report:
        report, labels = super().gather(outcomes), {it.cell.name: it.cell.labels for it in outcomes}
        captured: dict[str, Result] = {}
        for result in report.results:
            result.origin, name = labels[result.name]["origin"], labels[result.name]["of"]
            if result.origin != "simulated":
                captured[name] = result
            elif name in captured and not (result.error or captured[name].error):
                _set_beside(captured[name], result)
        return report

    def show(self, outcomes: Sequence[Outcome], terminal: Console) -> None:
        super().show(outcomes, terminal)
        for result in self.gather(outcomes).results:
            if result.origin != "simulated" and not result.error:
                terminal.print(f"{result.name}: {_summary(result)}", markup=False, highlight=False)
        if self.scope == "virtual":
            terminal.print("The virtual bench is a simulation: nothing here was measured.")

    def _find(self, name: str) -> object:
        return simpleserial_manifest(name) or super()._find(name)

    def _required(self) -> tuple[Gate, ...]:
        """Power is what a scope is for, so it counts by default."""
        if self.require:
            return tuple(self.require)
        power = [Gate.POWER] * ("power" in self.analyses)
        usual = dict.fromkeys([*super()._required(), *power])
        return tuple(gate for gate in usual if self.simulate or gate in _MEASURABLE)

    def _capture(
        self,
        load: Loader,
        choice: dict[str, Any],
        folder: Path,
        instrument: Instrument,
        settings: CaptureSettings,
    ) -> CaptureWork:
        if self.scope == "virtual":
            model = choice["models"] and beside(folder, choice["models"])
            instrument = replace(instrument, model=model, noise=choice["noise"])
        fixed = None if self.fixed is None else parse_number(self.fixed)
        plan = Plan.for_test(load().operation, self.seed, fixed)
        session = Session(load(), plan, instrument, settings, self.wait)
        return CaptureWork(session, looks(self.traces, self.stop_early), self._required())

    def _simulation(self, load: Loader, choice: dict[str, Any], folder: Path) -> AuditWork:
        target = load()
        assert not isinstance(target, SimpleSerialTarget)
        return self._audit(target, choice, folder)


def _set_beside(captured: Result, simulated: Result) -> None:
    """Gives a capture's result the simulator's verdicts, and a note on how they compare."""
    theirs = {gate: it for gate in _COMPARED if (it := simulated.verdict(gate))}
    captured.setup = captured.setup | {"simulated": theirs}
    captured.notes = [*captured.notes, *_comparison(captured)]


def _comparison(result: Result) -> Iterator[str]:
    both = {it: (result.verdict(it), theirs) for it, theirs in result.setup["simulated"].items()}
    decided = {it: two for it, two in both.items() if not {None, Verdict.INCONCLUSIVE} & {*two}}
    if same := [gate for gate, (ours, theirs) in decided.items() if ours == theirs]:
        yield f"The simulator agrees in {', '.join(same)}."
    for gate, (ours, theirs) in decided.items():
        if ours != theirs:
            yield f"The simulator differs in {gate}: {theirs} there, and {ours} on the bench."


def _summary(result: Result) -> str:
    setup = result.setup
    taken = f"{setup['traces']:,} of {setup['traces_planned']:,} traces"
    speed = f", {it:,.1f} a second" if (it := setup["traces_per_second"]) else ""
    return " ".join([f"{taken}{speed}.", *(_comparison(result) if "simulated" in setup else ())])


KIND = HardwareCampaign
