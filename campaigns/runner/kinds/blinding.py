"""`kind = "blinding"`: how often the key of ECDSA falls although a mask hides its nonce."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from random import Random
from typing import Any

from pydantic import Field

from leaklab.campaigns.attacks.blinded import Blinding, Key, needs_profile, searched_bits
from leaklab.campaigns.attacks.profile import MAX_TRAINING, Training
from leaklab.campaigns.attacks.profile_traces import Simulation
from leaklab.campaigns.report.profiling import stages
from leaklab.campaigns.report.tables import INTERVAL, Page, Record, Table, interval
from leaklab.campaigns.runner.model import Cell, Job, Outcome, beside
from leaklab.campaigns.runner.tabulated import OnFirmware
from leaklab.capture.plan import Plan
from leaklab.targets.build.firmware import build
from leaklab.targets.models import load_model
from leaklab.targets.operations.protocols import EcdsaBlinded, EcdsaUnreduced
from leaklab.targets.support.errors import LeaklabError

_MEANING = (
    "Each attempt is on a fresh key, and sees samples and public values only. It reads the product "
    "of nonce and mask from the inversion, and then searches for the mask. The public key confirms "
    "the result. A failure at the stage mask means that the product was read."
)
_COLUMNS = {
    "Traces of": "{name}",
    "Origin": "{origin}",
    "Read by": "{method}",
    "Mask": "{mask_bits} bits",
    "Signatures at most": "{signatures}",
    "Recovered": "{recovered} of {attempts}",
    "95 % interval": INTERVAL,
    "Wrong": "{wrong}",
    "Failed at": "{stages}",
}


class Signers(OnFirmware):
    kind: str = "blinding"
    targets: list[str] = Field(min_length=1)
    compilers: list[str] = Field(default_factory=list)
    attempts: int = Field(default=100, ge=1, le=1_000_000)
    signatures: int = Field(default=1, ge=1, le=1000)
    """For each key. They are tried in turn."""
    training: int | None = Field(default=None, ge=2, le=MAX_TRAINING)
    modulus: str | None = None
    model: str | None = None
    noise: float | None = None

    def cells(self, folder: Path) -> Iterator[Cell]:
        compilers: Sequence[str | None] = self.compilers or [None]
        for name, compiler in product(self.targets, compilers):
            label = ", ".join(filter(None, [name, compiler]))
            yield Cell(label, partial(self._job, folder, name, compiler))

    def record(self, outcome: Outcome) -> Record:
        record = super().record(outcome)
        if not outcome.error:
            record["interval"] = interval(record["recovered"], record["attempts"])
        return record

    def page(self, outcomes: Sequence[Outcome]) -> Page:
        done = [self.record(outcome) for outcome in outcomes if not outcome.error]
        rows = [each | {"stages": stages(each)} for each in done]
        return Page("ECDSA behind a mask", _MEANING, [Table.of(rows, _COLUMNS, labels=3)])

    def _job(self, folder: Path, name: str, compiler: str | None) -> Job:
        target = self.target(folder, name, self.modulus, compiler)
        if not isinstance(target.operation, EcdsaBlinded):
            raise LeaklabError(f"{name} does not sign with a blinded nonce.")
        model = load_model(beside(folder, self.model or target.board.model), self.noise)
        algorithm = target.implementation.manifest.algorithm or target.name
        training = Training(None, self.training, self.seed)
        source, bits = Simulation(build(target), model), target.operation.mask_bits
        return Job(_trials, source, algorithm, bits, training, self.attempts, self.signatures)


def _trials(
    source: Simulation, algorithm: str, bits: int, training: Training, attempts: int, each: int
) -> dict[str, Any]:
    """Only the scoring sees a key."""
    operation, seed = source.operation, training.seed
    assert isinstance(operation, EcdsaBlinded)
    curve, unreduced = operation.curve, isinstance(operation, EcdsaUnreduced)
    profile = training.on_simulation(source, algorithm, 1) if needs_profile(algorithm) else None
    blinding = Blinding(
        curve, searched_bits(bits, unreduced), unreduced, profile, source.model.samples_per_cycle
    )
    counts, failed = Counter(recovered=0, wrong=0), Counter[str]()
    for attempt in range(attempts):
        key = Random(f"{seed} key {attempt}").randrange(1, curve.order)
        plan = Plan(EcdsaBlinded(curve.order, key, bits), seed, "random")
        trials = plan.trials(attempt * each, (attempt + 1) * each)
        found = blinding.key(source.of(trials, seed, 1), curve.multiple(key))
        if isinstance(found, Key):
            counts["recovered" if found.secret == key else "wrong"] += 1
        else:
            failed[found.stage] += 1
    return {
        "origin": "simulated",
        "model": source.model.name,
        "noise": source.model.noise,
        "method": "profiling" if profile else "SPA",
        "mask_bits": bits,
        "signatures": each,
        "attempts": attempts,
        **counts,
        "failed_at": dict(failed),
    }


KIND = Signers
