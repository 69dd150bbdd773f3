"""`kind = "profile"`: how often a profiled attack recovers a secret, and from how many traces."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from leaklab.analysis.profiling.profile import Method
from leaklab.campaigns.attacks import profile_trials
from leaklab.campaigns.attacks.profile import MAX_TRAINING, Training, scheme_for
from leaklab.campaigns.attacks.profile_traces import Simulation
from leaklab.campaigns.report.profiling import profiling_page
from leaklab.campaigns.report.tables import Page, Record, interval
from leaklab.campaigns.runner.model import Cell, Job, Outcome, beside
from leaklab.campaigns.runner.spa_trials import Stored
from leaklab.campaigns.runner.tabulated import OnFirmware
from leaklab.capture.traces import file_beside
from leaklab.targets.build.firmware import build
from leaklab.targets.models import load_model
from leaklab.targets.support.documents import Document


class Stores(Document):
    attack: str
    train: str | None = None


class Ladders(Document):
    attack: str
    train: str


class Profiling(OnFirmware):
    kind: str = "profile"
    targets: list[str] = Field(default_factory=list)
    """To simulate, at each noise."""
    stores: list[Stores] = Field(default_factory=list)
    ladders: list[Ladders] = Field(default_factory=list)
    methods: list[Method] = Field(default_factory=list)
    """By default, the one that suits each algorithm."""
    together: int = Field(default=1, ge=1, le=1024)
    """A simulated attempt that fails gets twice as many traces of its secret, up to so many."""
    noise: list[Annotated[float, Field(ge=0)]] = Field(default_factory=list)
    training: list[Annotated[int, Field(ge=2, le=MAX_TRAINING)]] = Field(default_factory=list)
    shuffled: list[bool] = Field(default=[False], min_length=1)
    attempts: int = Field(default=100, ge=1, le=1_000_000)
    algorithm: str | None = None
    modulus: str | None = None
    compiler: str | None = None
    model: str | None = None

    @model_validator(mode="after")
    def _has_traces(self) -> Self:
        if not (self.targets or self.stores or self.ladders):
            raise ValueError("it needs `targets` to simulate, or `stores` or `ladders` to read.")
        return self

    def record(self, outcome: Outcome) -> Record:
        record = outcome.cell.labels | super().record(outcome)
        if not outcome.error:
            record["method"] += ", shuffled labels" * record.pop("shuffled")
            record["interval"] = interval(record["recovered"], record["attempts"])
        return record

    def page(self, outcomes: Sequence[Outcome]) -> Page:
        sweeps = {"noise": len(self.noise), "training_traces": len(self.training)}
        done = [self.record(outcome) for outcome in outcomes if not outcome.error]
        return profiling_page(
            done, [key for key, count in sweeps.items() if count > 1], self.together
        )

    def cells(self, folder: Path) -> Iterator[Cell]:
        noises: Sequence[float | None] = self.noise or [None]
        counts: Sequence[int | None] = self.training or [None]
        methods: Sequence[Method | None] = self.methods or [None]
        ways = [
            Training(method, count, self.seed, shuffled)
            for method, count, shuffled in product(methods, counts, self.shuffled)
        ]
        for name, way, noise in product(self.targets, ways, noises):
            yield _cell(name, way, noise, partial(self._simulated, folder, name, way, noise))
        for pair, way in product(self.stores, ways):
            yield _cell(pair.attack, way, None, partial(self._stored, folder, pair, way))
        classifiers: Sequence[Method] = self.methods or ["lda"]
        for ladders, method in product(self.ladders, classifiers):
            prepare = partial(_ladders, folder, ladders, method)
            yield _cell(ladders.attack, Training(method), None, prepare)

    def _simulated(self, folder: Path, name: str, way: Training, noise: float | None) -> Job:
        target = self.target(folder, name, self.modulus, self.compiler)
        model = load_model(beside(folder, self.model or target.board.model), noise)
        algorithm = self.algorithm or target.implementation.manifest.algorithm or target.name
        source, scheme = Simulation(build(target), model), scheme_for(algorithm)
        return Job(
            profile_trials.on_simulation, source, scheme, way, self.attempts, 1, self.together
        )

    def _stored(self, folder: Path, pair: Stores, way: Training) -> Job:
        names = pair.attack, pair.train
        attacked, known = (name and Stored.open(folder / name, None) for name in names)
        arguments = attacked, known, way, self.attempts, self.modulus, self.algorithm
        return Job(profile_trials.on_stores, *arguments)


def _ladders(folder: Path, pair: Ladders, method: Method) -> Job:
    attacked, known = (
        Stored.open(file_beside(folder, name), None) for name in (pair.attack, pair.train)
    )
    return Job(profile_trials.on_ladders, attacked, known, method)


def _cell(traces: str, way: Training, noise: float | None, prepare: Callable[[], Job]) -> Cell:
    parts = traces, way.method, "shuffled labels" * way.shuffled
    name = ", ".join(filter(None, parts)) + ("" if noise is None else f", noise {noise:g}")
    name += f", {way.traces} training traces" if way.traces else ""
    labels = {"traces": traces, "method": way.method, "training": way.traces}
    return Cell(name, prepare, labels | {"shuffled": way.shuffled})


KIND = Profiling
