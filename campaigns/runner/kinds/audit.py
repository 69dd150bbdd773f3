"""The default kind of campaign: an audit of every combination of some lists."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import BeforeValidator, Field, StrictInt, model_validator
from rich.console import Console

from leaklab.campaigns.audit.driver import UNJUDGED
from leaklab.campaigns.audit.settings import DEFAULT_TRACES, MAX_TRACES, Settings
from leaklab.campaigns.audit.subjects import subject_of
from leaklab.campaigns.report import write_report
from leaklab.campaigns.report.terminal import print_verdicts
from leaklab.campaigns.results import CHECKS, DEFAULT_GATE, Gate, Report, Result
from leaklab.campaigns.runner.audit_work import SHARD, AuditWork
from leaklab.campaigns.runner.model import Campaign, Cell, Outcome, beside
from leaklab.capture.plan import BLOCK
from leaklab.targets.build.platforms import AnyTarget, load_target
from leaklab.targets.build.toolchain import Toolchain
from leaklab.targets.cores.boards import load_board
from leaklab.targets.models import load_model
from leaklab.targets.operations import manifest
from leaklab.targets.operations.moduli import parse_modulus, parse_number
from leaklab.targets.rtl.design import is_design
from leaklab.targets.support.errors import LeaklabError

MAX_CELLS = 10_000

_T = TypeVar("_T")
Axis = Annotated[
    list[_T], BeforeValidator(lambda v: v if isinstance(v, list) else [v]), Field(min_length=1)
]
Level = Annotated[str, BeforeValidator(str)]
_AXES = {
    "implementations": "{}",
    "moduli": "{}",
    "boards": "{}",
    "compilers": "{}",
    "levels": "-O{}",
    "models": "model {}",
    "noise": "noise {:g}",
    "randomness": "randomness {}",
}
"""The keys whose values are combined, each with its form in a cell's name."""


class Audits(Campaign):
    """A kind of campaign whose cells are audits, and whose report is an audit's."""

    implementations: Axis[str]
    seed: StrictInt = Field(default=0, ge=0, lt=1 << 64)
    max_cycles: StrictInt | None = Field(default=None, ge=1)

    @abstractmethod
    def gather(self, outcomes: Sequence[Outcome]) -> Report: ...

    def report(self, outcomes: Sequence[Outcome], out: Path) -> int:
        report = self.gather(outcomes)
        write_report(report, out)
        return report.status

    def show(self, outcomes: Sequence[Outcome], terminal: Console) -> None:
        print_verdicts(terminal, self.gather(outcomes))


class AuditCampaign(Audits):
    moduli: Axis[str] | None = None
    boards: Axis[str] | None = None
    compilers: Axis[str] | None = None
    levels: Axis[Level] | None = None
    models: Axis[str] | None = None
    noise: Axis[Annotated[float, Field(ge=0)]] | None = None
    randomness: Axis[Literal["on", "off"]] = Field(default=["on"])
    analyses: Axis[manifest.Check] = Field(default=list(get_args(manifest.Check)))
    require: Axis[Gate] | None = None
    traces: StrictInt = Field(default=DEFAULT_TRACES, ge=1, le=MAX_TRACES)
    shard: StrictInt = Field(default=SHARD, ge=BLOCK, multiple_of=BLOCK)
    fixed: str | None = None
    attacks: StrictInt = Field(default=0, ge=0)
    skip_unsupported: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for gate in self.require or ():
            if gate.check not in self.analyses:
                raise ValueError(f"require: {gate} is not among the analyses.")
        if (count := math.prod(map(len, self._axes().values()))) > MAX_CELLS:
            raise ValueError(f"the lists make {count:,} cells, and the limit is {MAX_CELLS:,}.")
        return self

    def cells(self, folder: Path) -> list[Cell]:
        self._check_names(folder)
        axes = self._axes()
        named = [key for key, values in axes.items() if key == "implementations" or len(values) > 1]
        cells = []
        for values in itertools.product(*axes.values()):
            choice = dict(zip(axes, values, strict=True))
            name = ", ".join(_AXES[key].format(choice[key]) for key in named)
            cells.append(Cell(name, partial(self._prepare, choice, folder), choice))
        return cells

    def _axes(self) -> dict[str, list[Any]]:
        return {key: list(dict.fromkeys(getattr(self, key) or [None])) for key in _AXES}

    def _check_names(self, folder: Path) -> None:
        """A misspelt name stops the campaign before it starts."""
        readers: dict[str, Callable[[str], object]] = {
            "implementations": lambda name: self._find(beside(folder, name)),
            "moduli": parse_modulus,
            "boards": lambda name: load_board(beside(folder, name)),
            "compilers": Toolchain.find,
            "levels": lambda level: Toolchain.find(None, level),
            "models": lambda name: load_model(beside(folder, name)),
        }
        for key, read in readers.items():
            _read_all(key, getattr(self, key) or (), read)
        _read_all("fixed", [] if self.fixed is None else [self.fixed], parse_number)

    def _find(self, name: str) -> object:
        return load_target(name) if is_design(name) else manifest.load_implementation(name)

    def _prepare(self, choice: dict[str, Any], folder: Path) -> AuditWork:
        return self._audit(self._target(choice, folder, load_target), choice, folder)

    def _target(self, choice: dict[str, Any], folder: Path, load: Callable[..., _T]) -> _T:
        return load(
            beside(folder, choice["implementations"]),
            modulus=choice["moduli"],
            board=choice["boards"] and beside(folder, choice["boards"]),
            compiler=choice["compilers"],
            level=choice["levels"],
            randomness=choice["randomness"] == "on",
        )

    def _audit(self, target: AnyTarget, choice: dict[str, Any], folder: Path) -> AuditWork:
        settings = Settings(
            traces=self.traces,
            seed=self.seed,
            model=choice["models"] and beside(folder, choice["models"]),
            noise=choice["noise"],
            fixed=None if self.fixed is None else parse_number(self.fixed),
            power="power" in self.analyses or Gate.PAIRS in self._required(),
            masking="masking" in self.analyses,
            max_cycles=self.max_cycles,
            threads=1,
            require=self._required(),
        )
        return AuditWork(subject_of(target, settings), self.shard, self.attacks)

    def gather(self, outcomes: Sequence[Outcome]) -> Report:
        kept = [o for o in outcomes if not (o.unsupported and self.skip_unsupported)]
        return Report(
            results=[self._result(outcome) for outcome in kept], required=self._required()
        )

    def _required(self) -> tuple[Gate, ...]:
        """`pairs` runs only if it is required, so to list it among the analyses requires it."""
        named = (*DEFAULT_GATE, Gate.PAIRS) if "analyses" in self.model_fields_set else DEFAULT_GATE
        usual = [check for check in named if check in self.analyses]
        return tuple(self.require or usual or map(Gate, self.analyses))

    def _result(self, outcome: Outcome) -> Result:
        result = result_of(outcome)
        checks = {name: check for name, check in result.checks.items() if name in self.analyses}
        # What a manifest expects holds for the default board and modulus only.
        changes = {"checks": checks, "expected": {}}
        return result.model_copy(update=changes)


def result_of(outcome: Outcome) -> Result:
    """An audit's result under its cell's name, also where the cell failed."""
    failed = Result(name="", error=outcome.error, checks=dict.fromkeys(CHECKS, UNJUDGED))
    result: Result = outcome.result or failed
    return result.model_copy(update={"name": outcome.cell.name})


def _read_all(key: str, names: Iterable[str], read: Callable[[str], object]) -> None:
    for name in names:
        try:
            read(name)
        except LeaklabError as error:
            raise LeaklabError(f"{key}: {error}") from None


KIND = AuditCampaign
