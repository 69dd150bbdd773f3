"""`kind = "transfer"`: how attacks that are trained by simulation fare on other traces."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from leaklab.campaigns.attacks.transfer import Scalar
from leaklab.campaigns.report.tables import Page, Record
from leaklab.campaigns.report.transfer import is_unsound, transfer_page
from leaklab.campaigns.results import INCONCLUSIVE
from leaklab.campaigns.runner import transfer_trials as trials
from leaklab.campaigns.runner.model import Cell, Job, Outcome, beside
from leaklab.campaigns.runner.tabulated import Tabulated
from leaklab.capture.traces import file_beside, open_traces, rate_of
from leaklab.targets.build.firmware import Firmware, Target, build
from leaklab.targets.models import LeakageModel, load_model
from leaklab.targets.operations.manifest import load_implementation
from leaklab.targets.support.documents import Document
from leaklab.targets.support.errors import LeaklabError


class Attack(Document):
    """Beside `attack`, `fields`, `images` and `note`, the options of `leaklab attack transfer`."""

    attack: str
    train: str
    fields: dict[str, str] = Field(default_factory=dict)
    images: str | None = None
    """Where the manifest's sources come from, if the user brings them in the current folder."""
    note: str = ""
    model: str | None = None
    group: int = Field(default=trials.GROUP, ge=1)
    key: str | None = Field(default=None, pattern="^([0-9a-fA-F]{16}){2,4}$")
    step: int | str | None = None
    scalar: Scalar = "plain"
    guide: str | None = None

    @model_validator(mode="after")
    def _has_one_goal(self) -> Self:
        others = {"scalar", "guide"} if self.step is None else {"group", "key"}
        if wrong := sorted(others & self.model_fields_set):
            raise ValueError(
                f"{wrong[0]} does not apply: with `step` it is a ladder, and else AES."
            )
        return self


class Transfer(Tabulated):
    kind: str = "transfer"
    attacks: list[Attack] = Field(min_length=1)
    training_traces: int | None = Field(default=None, ge=1, le=trials.MAX_TRAINING)

    def cells(self, folder: Path) -> Iterator[Cell]:
        for attack in self.attacks:
            yield Cell(attack.attack, partial(self._job, folder, attack))

    def page(self, outcomes: Sequence[Outcome]) -> Page:
        return transfer_page([self.record(it) for it in outcomes if not it.error])

    def additions(self, outcomes: Sequence[Outcome]) -> Record:
        unsound = not any(it.error for it in outcomes) and any(
            is_unsound(it.result) for it in outcomes
        )
        return {"status": INCONCLUSIVE} if unsound else {}

    def _job(self, folder: Path, attack: Attack) -> Job:
        implementation = load_implementation(beside(folder, attack.train))
        if attack.images:
            implementation = replace(implementation, folder=Path.cwd())
            if missing := [it for it in implementation.manifest.sources if not Path(it).is_file()]:
                raise LeaklabError(
                    f"{missing[0]} is not part of leaklab. Copy it into the current folder from "
                    f"{attack.images}."
                )
        target = Target.load(implementation)
        model = load_model(beside(folder, attack.model or target.board.model))
        names = filter(None, [attack.attack, attack.guide, *attack.fields.values()])
        files = {name: file_beside(folder, name) for name in names}
        work = _Work(attack, files, build(target), model, self.training_traces, self.seed)
        return Job(_run, work)


@dataclass(frozen=True)
class _Work:
    attack: Attack
    files: dict[str, Path]
    firmware: Firmware
    model: LeakageModel
    training: int | None
    seed: int

    def __repr__(self) -> str:
        """All that decides the result, by which a campaign knows its kept work."""
        changed = {
            name: max(it.stat().st_mtime_ns for it in [path, *path.rglob("*")])
            for name, path in self.files.items()
            if path.exists()
        }
        manifest = self.firmware.target.implementation.manifest
        return repr(vars(self) | {"firmware": (self.firmware.provenance(), manifest), "": changed})


def _run(work: _Work) -> Record:
    attack, files = work.attack, work.files
    options = {"fields": {k: files[v] for k, v in attack.fields.items()}} if attack.fields else {}
    with ExitStack() as stack:
        store = stack.enter_context(open_traces(files[attack.attack], **options))
        source = trials.simulator(work.firmware, work.model, work.seed, rate_of(store))
        if attack.step is None:
            key = bytes.fromhex(attack.key) if attack.key else None
            record = trials.on_aes(store, source, work.training, attack.group, key)
        else:
            guide = stack.enter_context(open_traces(files[attack.guide])) if attack.guide else None
            ladder = trials.Ladder(attack.step, attack.scalar)
            record = trials.on_ladder(store, source, ladder, work.training, guide)
    return record | {"note": attack.note}


KIND = Transfer
