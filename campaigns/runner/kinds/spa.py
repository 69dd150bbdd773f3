"""`kind = "spa"`: how often simple power analysis recovers a secret or a key."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

from markupsafe import Markup
from pydantic import Field, PositiveInt, model_validator

from leaklab.campaigns.report.spa import sweep_plot
from leaklab.campaigns.report.tables import INTERVAL, Page, Record, Table, interval
from leaklab.campaigns.runner.model import Cell, Outcome, beside
from leaklab.campaigns.runner.spa_trials import Goal, Simulated, Stored, Trials
from leaklab.campaigns.runner.tabulated import OnFirmware
from leaklab.capture.sources.effects import Effects
from leaklab.capture.traces import PUBLISHED
from leaklab.targets.build.firmware import build
from leaklab.targets.models import load_model

_MEANING = (
    "Each attempt sees samples and public values only, and learns its templates from those "
    "samples. An attempt that is neither recovered nor wrong reported failure, as every attempt on "
    "a control must. Noise is in ADC codes."
)
_COLUMNS = {
    "Traces of": "{name}",
    "Origin": "{setup[origin]}",
    "Noise": "{setup[model][noise]:.3g}",
    "Traces each": "{traces_each}",
    "Recovered": "{recovered} of {attempts}",
    "95 % interval": INTERVAL,
    "Up to a power of two": "{partial}",
    "Wrong": "{wrong}",
    "Failed at": "{stages}",
}


class _Setting(NamedTuple):
    """What one cell simulates. None leaves the choice to the manifest, the board or the model."""

    target: str
    board: str | None
    compiler: str | None
    level: str | None
    model: str | None
    rate: int | None
    sweep: tuple[str, str] | None

    @property
    def name(self) -> str:
        level, rate = self.level and f"-O{self.level}", self.rate and f"{self.rate} per cycle"
        sweep = self.sweep and "=".join(self.sweep)
        parts = self.target, self.board, self.compiler, level, self.model, rate, sweep
        return ", ".join(str(part) for part in parts if part)


class Spa(OnFirmware):
    kind: str = "spa"
    goal: Goal = "secret"
    targets: list[str] = Field(default_factory=list)
    """To simulate, in every combination of the lists below."""
    controls: list[str] = Field(default_factory=list)
    """Targets with no flow to read, simulated as the first combination is."""
    stores: list[str] = Field(default_factory=list)
    attempts: int = Field(default=100, ge=1, le=1_000_000)
    signatures: int = Field(default=1, ge=1, le=200)
    """For each attempt at an ECDSA key. More than one go into a lattice."""
    cycles: PositiveInt | None = None
    """Keep only so many cycles of each simulated trace."""
    boards: list[str] = Field(default_factory=list)
    compilers: list[str] = Field(default_factory=list)
    levels: list[str] = Field(default_factory=list)
    models: list[str] = Field(default_factory=list)
    samples_per_cycle: list[PositiveInt] = Field(default_factory=list)
    effects: list[str] = Field(default_factory=list)
    """Of the bench, in every cell."""
    sweeps: dict[str, list[float | str]] = Field(default_factory=dict)
    """Values of an effect or of `noise`. Each makes a cell, with no other sweep's value."""
    modulus: str | None = None
    model: str | None = None
    noise: float | None = None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not self.targets and not self.stores:
            raise ValueError("it needs `targets` to simulate or `stores` to read.")
        if self.signatures > 1 and self.goal != "ecdsa":
            raise ValueError('`signatures` needs goal = "ecdsa".')
        for key in ("board", "level", "model"):
            if getattr(self, key) and getattr(self, f"{key}s"):
                raise ValueError(f"it takes `{key}` or `{key}s`, but not both.")
        if not all(isinstance(it, float) for it in self.sweeps.get("noise", ())):
            raise ValueError("a sweep of `noise` takes numbers.")
        for sweep in (None, *self._sweeps):
            self._effects(sweep)
        return self

    def cells(self, folder: Path) -> Sequence[Cell]:
        lists: Sequence[Sequence[Any]] = (
            *(self.boards, self.compilers, self.levels, self.models),
            *(self.samples_per_cycle, self._sweeps),
        )
        combinations = list(product(*(it or [None] for it in lists)))
        settings = [_Setting(name, *rest) for name in self.targets for rest in combinations]
        controls = [_Setting(name, *combinations[0]) for name in self.controls]
        cells = []
        for index, setting in enumerate([*settings, *controls]):
            control = index >= len(settings)
            sweep = None if control else setting.sweep
            labels = {
                "control": control,
                "sweep": sweep and {"effect": sweep[0], "value": sweep[1]},
            }
            drawn = index % len(combinations) == 0 and not control
            work = partial(self._simulated, folder, setting, drawn)
            cells.append(Cell(setting.name + " (control)" * control, work, labels))
        return cells + [Cell(name, partial(self._stored, folder, name)) for name in self.stores]

    def record(self, outcome: Outcome) -> Record:
        record = super().record(outcome) | outcome.cell.labels
        if not outcome.error:
            del record["figure"]
            record["interval"] = interval(record["recovered"], record["attempts"])
        return record

    def page(self, outcomes: Sequence[Outcome]) -> Page:
        done = [outcome for outcome in outcomes if not outcome.error]
        records = [*map(self.record, done)]
        sweeps: dict[str, list[Record]] = {}
        for record in records:
            stages = ", ".join(f"{stage} {count}" for stage, count in record["stages"].items())
            record["stages"] = stages or None
            if record.get("sweep"):
                sweeps.setdefault(record["sweep"]["effect"], []).append(record)
        table = Table.of(records, _COLUMNS, labels=2)
        plots = [Markup(outcome.result["figure"] or "") for outcome in done]
        swept = [sweep_plot(sweeps)] if sweeps else []
        return Page("Simple power analysis", _MEANING, [*swept, table, *plots])

    @property
    def _sweeps(self) -> list[tuple[str, str]]:
        return [
            (name, value if isinstance(value, str) else f"{value:.12g}")
            for name, values in self.sweeps.items()
            for value in values
        ]

    def _effects(self, sweep: tuple[str, str] | None) -> Effects:
        swept = ["=".join(sweep)] if sweep and sweep[0] != "noise" else []
        return Effects.parse([*self.effects, *swept])

    def _simulated(self, folder: Path, setting: _Setting, drawn: bool) -> Trials:
        chosen = {"board": setting.board or self.board, "level": setting.level or self.level}
        name, sweep = setting.target, setting.sweep
        target = self.model_copy(update=chosen).target(folder, name, self.modulus, setting.compiler)
        noise = float(sweep[1]) if sweep and sweep[0] == "noise" else self.noise
        model = load_model(beside(folder, setting.model or self.model or target.board.model), noise)
        effects = self._effects(sweep)
        traces = Simulated(build(target), model, self.seed, setting.rate, self.cycles, effects)
        return Trials(name, self.goal, traces, self.attempts, self.signatures, drawn)

    def _stored(self, folder: Path, name: str) -> Trials:
        traces = Stored.open(name if name == PUBLISHED else folder / name, self.modulus)
        return Trials(name, self.goal, traces, self.attempts, self.signatures)


KIND = Spa
