"""A baseline: an earlier report.json, whose findings no longer fail the gate."""

from collections import Counter
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from leaklab.campaigns.results import (
    SCHEMA,
    Assumption,
    Cycles,
    Finding,
    Gate,
    Report,
    Result,
    Verdict,
)
from leaklab.campaigns.results.findings import Gone, Other
from leaklab.targets.support.documents import read_text
from leaklab.targets.support.errors import LeaklabError

MAX_BYTES = 256 << 20

_UNCOUNTED = (
    "The baseline names guilty lines but not their instructions, and the code has changed since, "
    "so a new leak could hide on a known line. Review the findings, and renew the baseline."
)


class _Finding(Gone):
    function: str = ""
    address: str = ""
    order: int | None = None
    other: Other | None = None
    element: str | None = None
    instructions: list[str] | None = None
    """Older reports have none."""


class _Check(BaseModel):
    verdict: Verdict = Verdict.LEAK
    findings: list[_Finding] = []


class _Result(BaseModel):
    name: str
    cycles: Cycles | None = None
    setup: dict[str, Any] = {}
    checks: dict[str, _Check] = {}

    def leaks(self, name: str) -> list[_Finding]:
        check = self.checks.get(name, _Check())
        return [it for it in check.findings if check.verdict is Verdict.LEAK or it.order]

    def same_firmware(self, result: Result) -> bool:
        digest = result.setup.get("firmware_sha256")
        return digest is not None and digest == self.setup.get("firmware_sha256")

    def same_cycles(self, result: Result) -> bool:
        old, new = self.cycles, result.cycles
        return bool(old and new and (old.min, old.max) == (new.min, new.max))


class Baseline(BaseModel):
    """All that is read of the earlier report."""

    format: int = Field(alias="schema")
    results: list[_Result]

    @staticmethod
    def read(path: Path, out: Path | None = None) -> "Baseline":
        """`out` is where the new report will go, which must not replace the baseline."""
        if out is not None and path.resolve() == (out / "report.json").resolve():
            raise LeaklabError(
                f"The new report would overwrite the baseline {path}, and the next run would pass "
                "whatever this one finds. Copy the baseline elsewhere."
            )
        try:
            baseline = Baseline.model_validate_json(read_text(path, MAX_BYTES, "the baseline"))
        except ValidationError as error:
            detail = error.errors()[0]
            where = ".".join(map(str, detail["loc"])) or "the file"
            raise LeaklabError(
                f"The baseline {path} is not an audit's report.json ({where}: {detail['msg']})."
            ) from None
        if baseline.format > SCHEMA:
            raise LeaklabError(f"The baseline {path} is from a newer leaklab. Upgrade this one.")
        return baseline

    def apply(self, report: Report) -> None:
        """Mark each finding as known or new, by its target's name and its identity."""
        for result in report.results:
            earlier = [each for each in self.results if each.name == result.name]
            matched, gone = set[object](), dict[str | None, _Finding]()
            for name, check in result.checks.items():
                olds = [(each, old) for each in earlier for old in each.leaks(name)]
                for found in check.findings:
                    same = [(each, old) for each, old in olds if _is(old, found, each, result)]
                    braces = [old for _, old in olds if _was_on_a_brace(old, found)]
                    found.known = check.is_leak(found) and _covered(found, same, braces)
                    if found.known and not found.accepted:
                        matched.add(found.where)
                        if _may_hide(found, same, result) and _UNCOUNTED not in check.gaps:
                            check.gaps.append(_UNCOUNTED)
                    olds = [pair for pair in olds if pair not in same]
                gone |= {old.id: old for _, old in olds if not old.order and name != Gate.POWER}
            if matched:
                message = (
                    f"The baseline excuses leaks on {len(matched)} line{'s' * (len(matched) > 1)}."
                )
                result.assumptions.append(Assumption(kind="baseline", message=message))
            if not earlier:
                result.notes.append("The baseline has no target of this name.")
            elif gone and not result.error:
                result.gone = [Gone.model_validate(old.model_dump()) for old in gone.values()]
                result.notes.append(f"Gone since the baseline: {len(gone)} of its findings.")


def _is(old: _Finding, found: Finding, before: _Result, now: Result) -> bool:
    """In the same firmware the address tells too, whatever became of the debug information."""
    same_kind = (old.order, old.element) == (found.order, found.element)
    same_place = old.address == found.address != "" and same_kind
    same_place &= (old.other and old.other.address) == (found.other and found.other.address)
    return old.id == found.id or (before.same_firmware(now) and same_place)


def _was_on_a_brace(old: _Finding, found: Finding) -> bool:
    """Older reports put the peaks of a function's entry and exit on its braces."""
    alike = (old.order, old.function, old.other) == (found.order, found.function, found.other)
    return bool(found.order) and alike and old.source in ("{", "}")


def _covered(found: Finding, same: list[tuple[_Result, _Finding]], braces: list[_Finding]) -> bool:
    """Whether the baseline has each of its guilty instructions."""
    rest = Counter(found.instructions) - Counter(k for it in braces for k in it.instructions or ())
    return bool(braces and not rest) or any(
        old.instructions is None or rest <= Counter(old.instructions) for _, old in same
    )


def _may_hide(found: Finding, same: list[tuple[_Result, _Finding]], now: Result) -> bool:
    """Whether the line could have gained a guilty instruction since an older report."""
    return len(found.instructions) > 1 and not any(
        old.instructions is not None or before.same_firmware(now) or before.same_cycles(now)
        for before, old in same
    )
