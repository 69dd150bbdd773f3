"""What an assessment finds. These models are report.json; docs/reports.md describes its keys."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, model_validator

from leaklab.analysis.statistics.tiles import PEAKS
from leaklab.analysis.statistics.verdict import Verdict
from leaklab.campaigns.results.coverage import Coverage
from leaklab.campaigns.results.curves import Curves
from leaklab.campaigns.results.findings import Finding, Gone, Step
from leaklab.campaigns.results.gates import (
    BAD_INPUT,
    DEFAULT_GATE,
    INCONCLUSIVE,
    LEAKED,
    PASSED,
    Gate,
    Order,
)
from leaklab.targets.support.errors import LeaklabError, suggestion

SCHEMA = 1

POWER_LINES, POWER_PEAKS = 10, 100_000
"""At each order, so many lines are reported, from so many of the highest peaks."""

_NO_SHARES = (
    'Masking is judged only in firmware whose manifest gives an argument the role "shared".'
)

STATUSES = {Verdict.PASS: PASSED, Verdict.LEAK: LEAKED, Verdict.INCONCLUSIVE: INCONCLUSIVE}


class TTest(BaseModel):
    """TVLA at one order; see `analysis.statistics.tvla.OrderResult`."""

    verdict: Verdict
    reason: str
    threshold: float
    max_t: float
    max_at: int
    above_threshold: int
    above_classic: int
    in_both_halves: int
    null_max_t: float
    null_fired: bool
    smallest_effect: float | None
    scenario: str | None = None
    traces_needed: int | None = None
    """For a leak in power: about how many traces show it nine times in ten."""
    traces_passed: int | None = None
    """For a pass in power: a leak would need more traces than these."""


class Check(BaseModel):
    verdict: Verdict
    reason: str
    scenario: str | None = None
    """The one that decides, if there are several."""
    findings: list[Finding] = []
    notes: list[Finding] = []
    """What is worth knowing but fails nothing."""
    gaps: list[str] = []
    """What it could not see. With any, it cannot pass, even if its findings are excused."""
    orders: dict[str, TTest] = {}
    evidence: dict[str, Any] = {}

    def __repr__(self) -> str:
        return f"<Check {self.verdict}, {len(self.findings)} findings: {self.reason}>"

    def is_leak(self, found: Finding) -> bool:
        """Or else the place of a gap. A peak at order 3 is a leak, though `power` may pass."""
        return self.verdict is Verdict.LEAK or found.order is not None


class Attack(BaseModel):
    """How often an attack recovered the whole secret, from one trace each time."""

    method: str
    attempts: int
    recovered: int
    wrong: int
    """Secrets that it gave and that are not the true one. The other attempts gave none."""
    noise: float
    training_traces: int | None = None
    accuracy: float | None = None
    """The share of single decisions read rightly, and the share that guessing gets."""
    chance: float | None = None

    def __str__(self) -> str:
        return f"{self.recovered} of {self.attempts}, {self.method}"


class Assumption(BaseModel):
    kind: Literal[
        "declassification",
        "acceptance",
        "baseline",
        "window",
        "preparation",
        "core",
        "peripheral",
        "search",
        "univariate",
    ]
    message: str
    place: Step | None = None
    bytes: int | None = None
    """Of a declassification."""


class Cycles(BaseModel):
    min: int
    max: int
    mean: float

    @classmethod
    def of(cls, counts: Mapping[int, int]) -> Self:
        """From the number of runs that took each number of cycles."""
        total = sum(cycles * runs for cycles, runs in counts.items())
        return cls(min=min(counts), max=max(counts), mean=total / sum(counts.values()))


class Result(BaseModel):
    """One implementation or one store of traces. Checks that do not apply are left out."""

    name: str
    origin: str = "simulated"
    """simulated, virtual, measured or imported."""
    file: str | None = None
    """What the user named: the manifest, the source file or the store."""
    error: str | None = None
    cycles: Cycles | None = None
    checks: dict[str, Check] = {}
    attacks: list[Attack] = []
    """They stand beside the verdicts, and change none."""
    setup: dict[str, Any] = {}
    """How it was built and run."""
    assumptions: list[Assumption] = []
    """What the verdicts rest on, and nothing has checked."""
    coverage: Coverage | None = None
    """For a subject that runs instructions."""
    gone: list[Gone] = []
    """Of the baseline's findings, other than peaks."""
    notes: list[str] = []
    expected: dict[str, Verdict] = {}
    curves: Curves = Field(default_factory=Curves, exclude=True)

    def __repr__(self) -> str:
        verdicts = ", ".join(f"{name} {check.verdict}" for name, check in self.checks.items())
        return f"<Result {self.name} ({self.origin}): {'error' if self.error else verdicts}>"

    __str__ = __repr__

    def t(self, order: int = 1) -> NDArray[np.float32]:
        """Welch's t for each sample, shape (samples,): the fixed class against the random one."""
        if order not in self.curves.t:
            raise LeaklabError(f"{self.name} had no power test of order {order}.")
        return self.curves.t[order]

    def verdict(self, gate: str) -> Verdict | None:
        """None if it was not checked."""
        test = self._test(Gate(gate))
        return test.verdict if test else None

    def reason(self, gate: str) -> str:
        """Why the gate counts it as it does."""
        if not (test := self._test(Gate(gate))):
            return "It was not checked."
        if test.verdict is Verdict.LEAK and self.gated(gate) is Verdict.INCONCLUSIVE:
            gaps = self.checks[Gate(gate).check].gaps or [self._undecided_part(Gate(gate))]
            return " ".join([test.reason, "Its findings are excused, but that is no pass.", *gaps])
        return test.reason

    def findings(self, gate: str) -> list[Finding]:
        check, order = self.checks.get(Gate(gate).check), Gate(gate).order
        findings = check.findings if check else []
        if order:
            return [found for found in findings if found.order == int(order)]
        return [found for found in findings if found.order != int(Order.THIRD)]

    def gated(self, gate: str) -> Verdict | None:
        """The verdict as the gate counts it.

        A leak whose findings are all accepted or known counts as whatever the check would have
        been without them. Nothing excuses `inconclusive`.
        """
        test, findings = self._test(Gate(gate)), self.findings(gate)
        if not test or test.verdict is not Verdict.LEAK:
            return self.verdict(gate)
        if not (findings and all(found.excused for found in findings)):
            return Verdict.LEAK
        if len(parts := Gate(gate).parts) > 1:
            return Verdict.worst(filter(None, map(self.gated, parts)))
        tests = [test] if isinstance(test, TTest) else test.orders.values()
        most = PEAKS if gate == Gate.PAIRS else POWER_PEAKS
        if any(len(findings) >= POWER_LINES or it.above_threshold > most for it in tests):
            return Verdict.LEAK  # A new leak could hide below those that are listed.
        return Verdict.INCONCLUSIVE if self.checks[Gate(gate).check].gaps else Verdict.PASS

    def outcome(self, required: tuple[Gate, ...]) -> Verdict:
        """The worst gated verdict; inconclusive if no required check applies."""
        return Verdict.worst([*filter(None, map(self.gated, required))] or [Verdict.INCONCLUSIVE])

    @property
    def surprises(self) -> list[str]:
        """Where the verdicts differ from what the manifest expects."""
        return [
            f"{name}: expected {wanted}, found {self.verdict(name)}"
            for name, wanted in self.expected.items()
            if self.verdict(name) not in (None, wanted)
        ]

    def _undecided_part(self, gate: Gate) -> str:
        return next(self.reason(it) for it in gate.parts if self.gated(it) is Verdict.INCONCLUSIVE)

    def _test(self, gate: Gate) -> Check | TTest | None:
        check = self.checks.get(gate.check)
        return check.orders.get(gate.order) if check and check.orders and gate.order else check


class Report(BaseModel):
    results: list[Result]
    required: tuple[Gate, ...] = DEFAULT_GATE
    format: int = Field(default=SCHEMA, serialization_alias="schema")

    @model_validator(mode="after")
    def _masking_is_answered(self) -> Self:
        """Other checks that do not apply are left out of the gate. Unmasked code must not pass."""
        if Gate.MASKING in self.required:
            for result in self.results:
                unshared = Check(verdict=Verdict.INCONCLUSIVE, reason=_NO_SHARES)
                result.checks.setdefault(Gate.MASKING, unshared)
        return self

    def __repr__(self) -> str:
        names = [result.name for result in self.results]
        shown = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
        return f"<Report of {shown}: status {self.status} for {', '.join(self.required)}>"

    __str__ = __repr__

    def __getitem__(self, name: str) -> Result:
        for result in self.results:
            if result.name == name:
                return result
        names = (result.name for result in self.results)
        raise KeyError(f"There is no result {name!r}. {suggestion(name, names)}")

    @property
    def status(self) -> int:
        """The exit status."""
        if any(result.error for result in self.results):
            return BAD_INPUT
        outcomes = [result.outcome(self.required) for result in self.results]
        return STATUSES[Verdict.worst(outcomes or [Verdict.INCONCLUSIVE])]

    def to_json(self) -> dict[str, Any]:
        without = {"results": {"__all__": {"coverage": {"__all__": {"ran"}}}}}
        data = self.model_dump(mode="json", by_alias=True, exclude=without)
        return data | {"status": self.status}
