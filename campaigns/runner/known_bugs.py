"""A published bug in a library: how to audit for it, and what the audits show."""

import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import Field, StringConstraints, model_validator

from leaklab.campaigns.audit.driver import drive
from leaklab.campaigns.audit.firmware import FirmwareSubject
from leaklab.campaigns.audit.settings import Settings
from leaklab.campaigns.report.tables import Record
from leaklab.campaigns.results import DEFAULT_GATE, INCONCLUSIVE, LEAKED, PASSED, Report, Result
from leaklab.targets.build.cache import as_file
from leaklab.targets.build.firmware import Target, build
from leaklab.targets.build.packages import Package, Word
from leaklab.targets.operations.manifest import Implementation
from leaklab.targets.program.instructions import sweep
from leaklab.targets.program.source import SourceMap
from leaklab.targets.support.documents import Document
from leaklab.targets.support.errors import LeaklabError

# For each cause: the check that must find it, and the instructions without which it cannot be.
_CAUSES = {
    "branch": ("flow", r"b(eq|ne|hs|lo|mi|pl|v[sc]|hi|ls|[gl][et])\b|cbn?z|tb[bh]"),
    "look-up": ("address", r"(ld|st)[rm]"),
    "division": ("time", r"[su]div"),
    "multiplication": ("time", r"[su]m(ull|lal)"),
}
_CALL = r"blx?(\w\w)? "

FOUND, ABSENT, UNPASSED = "found, then quiet", "does not arise", "not passed"
MISSED, REMAINS, UNDECIDED = "missed", "leaks after the fix", "inconclusive"
AFTER_FIXES = {PASSED: "passes", LEAKED: REMAINS, INCONCLUSIVE: UNDECIDED}

Span = Annotated[str, StringConstraints(pattern=r"^[^/:]+:\d+(-\d+)?$")]


class Bug(Document):
    name: str
    cause: Literal["branch", "look-up", "division", "multiplication"]
    lines: list[Span] = Field(min_length=1)
    """As `file:first` or `file:first-last`, before the fix. Each must hold a finding."""


class Side(Document):
    package: Word
    manifest: dict[str, Any] = Field(default_factory=dict)
    """Keys in place of those of the case."""


class Case(Document):
    """One manifest, which is audited before a fix and after it."""

    name: Word
    bugs: list[Bug] = Field(default_factory=list)
    manifest: dict[str, Any]
    before: Side | None = None
    """Without it there are no bugs, and the audit after their fixes must pass."""
    after: Side | None = None
    """Without it, the manifest keeps the bugs from running, and the audit must only not pass."""

    @property
    def sides(self) -> dict[str, Side]:
        sides = {"before": self.before, "after": self.after}
        return {when: side for when, side in sides.items() if side}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.bugs) != bool(self.before) or not self.sides:
            raise ValueError("give bugs and before together, or else only after.")
        return self


def manifest_of(case: Case, side: Side, folder: Path, packages: Mapping[str, Package]) -> Path:
    """A manifest on disk, with its packages fetched.

    A path that starts with `{package}` lies in the side's package, and with `{NAME}` in another.
    """

    def located(name: str) -> str:
        if not (found := re.match(r"\{(.+?)\}", name)):
            return str(folder.resolve() / name)
        if not (package := packages.get(side.package if found[1] == "package" else found[1])):
            raise LeaklabError(f"{name} names none of the campaign's packages.")
        return f"{package.fetch()}{name[found.end() :]}"

    keys = case.manifest | side.manifest
    paths = {key: list(map(located, keys.get(key, []))) for key in ("sources", "include")}
    return as_file(".toml", tomli_w.dumps(keys | paths).encode())


def audit_side(
    case: Case, side: Side, folder: Path, packages: Mapping[str, Package], seed: int
) -> Record:
    manifest = manifest_of(case, side, folder, packages)
    target = Target.load(manifest)
    subject = FirmwareSubject(build(target), Settings(power=False, seed=seed, threads=1))
    start = time.process_time()
    result = drive(subject, 1)
    seconds = time.process_time() - start
    if result.error or not result.coverage:
        raise LeaklabError(result.error or "The audit has no coverage.")
    source, covered = SourceMap(subject.built.program), result.coverage.lines
    spans = [span for bug in case.bugs for span in bug.lines] if side == case.before else []
    ran = [span for span in spans if any(_holds(span, it.file, it.line) for it in covered.ran)]
    return {
        "package": str(packages[side.package]),
        "manifest": str(manifest),
        "build": f"{target.board.name}, {target.toolchain.compiler} -O{target.toolchain.level}",
        "compiler": target.toolchain.version,
        "status": Report(results=[result]).status,
        "reasons": {gate: result.reason(gate) for gate in DEFAULT_GATE},
        "findings": {gate: _findings(result, gate) for gate in DEFAULT_GATE},
        "assumptions": [each.message for each in result.assumptions],
        "disassembly": {span: list(_instructions(source, span)) for span in ran},
        "glue": _glue(target.implementation, folder.resolve()),
        "lines": {"ran": covered.total - len(covered.never_ran), "total": covered.total},
        "cycles": result.cycles and result.cycles.max,
        "audit_seconds": seconds,
    }


def judge(bug: Bug, before: Record, after: Record | None = None) -> str:
    """What the two audits show of the bug."""
    if after is None:
        return MISSED if before["status"] == PASSED else UNPASSED
    check, guilty = _CAUSES[bug.cause]
    found = [
        {it["function"] for it in before["findings"][check] if _holds(span, it["file"], it["line"])}
        for span in bug.lines
    ]
    if all(found) and before["status"] == LEAKED:
        functions = set().union(*found)
        if any(each["function"] in functions for each in after["findings"][check]):
            return REMAINS  # Even if it is accepted.
        return (AFTER_FIXES | {PASSED: FOUND})[after["status"]]
    code = [before["disassembly"].get(span) for span in bug.lines]
    if any(re.match(f"{guilty}|{_CALL}", text) for each in code for text in each or []):
        return UNDECIDED if before["status"] == INCONCLUSIVE else MISSED
    return ABSENT if all(code) and before["status"] == PASSED else UNDECIDED


def _findings(result: Result, gate: str) -> list[Record]:
    keys = {"file", "line", "function", "instruction", "witness", "accepted"}
    return [found.model_dump(include=keys) for found in result.findings(gate)]


def _instructions(source: SourceMap, span: str) -> Iterator[str]:
    for section in (each for each in source.program.sections if each.executable):
        for address, text in sweep(section.data, section.start):
            if _holds(span, *source.line(address)):
                yield text


def _holds(span: str, file: str | None, line: int | None) -> bool:
    name, _, numbers = span.partition(":")
    first, _, last = numbers.partition("-")
    return int(first) <= (line or 0) <= int(last or first) and Path(file or "").name == name


def _glue(implementation: Implementation, folder: Path) -> int:
    """The lines of code in those sources and headers that lie beside the campaign's file."""
    headers = [it for each in implementation.include for it in each.glob("*.h")]
    own = [it for it in (*implementation.sources, *headers) if it.is_relative_to(folder)]
    code = re.sub(r"(?s)/\*.*?\*/", "", "\n".join(it.read_text("utf-8") for it in own))
    return sum(bool(line.strip()) for line in code.splitlines())
