"""Findings from both sides: where two runs differ, and where taint says that they could."""

from leaklab.campaigns.audit.differences import Kind
from leaklab.campaigns.audit.replays import Replays, Seen
from leaklab.campaigns.audit.secrets import secret_gaps, secrets_of
from leaklab.campaigns.audit.trails import Steered, Trails
from leaklab.campaigns.checks.blame import finding, steps
from leaklab.campaigns.checks.coverage import coverage
from leaklab.campaigns.checks.evidence import Execution, Gap
from leaklab.campaigns.checks.survey import Survey
from leaklab.campaigns.results import Assumption, Finding, Step
from leaklab.campaigns.results.findings import in_hex, one_per_line
from leaklab.targets.emulator.device import Device
from leaklab.targets.emulator.taint import Point, Use
from leaklab.targets.support.progress import Share, within

_Found = tuple[Finding, Steered | None]
_MESSAGES = {
    Use.BRANCH: "The secret decides this branch.",
    Use.TARGET: "The secret decides where this jump goes.",
    Use.ADDRESS: "The secret decides the address of this access.",
    Use.LATENCY: "The secret decides this instruction's time, by an operand or an address.",
    Use.SKIPPED_ACCESS: "The secret decides whether this access is made or skipped.",
    Use.SKIPPED_CYCLES: "The secret decides whether this is skipped, which takes fewer cycles.",
    Use.PREDICATE: "The secret decides whether this instruction of an IT block takes effect.",
}

_CUT_SHORT = (
    "The runs are too long to follow all that their secret branches pass on. Mend the flow first, "
    "or audit the function's parts one by one. A manifest with `accept` gets a larger budget."
)


def gather_execution(device: Device, survey: Survey, progress: Share) -> Execution:
    trails, target = Trails(device, survey, within(progress, 0, 0.6)), device.firmware.target
    sites, source = _Sites(device, trails, within(progress, 0.6, 1)), device.source
    stuck = one_per_line(finding(source, pc, why, calls) for (pc, calls), why in trails.stuck)
    gaps = [_not_followed(stuck)] if stuck else []
    if not sites.replays.whole:
        gaps.append(Gap(_CUT_SHORT))
    return Execution(
        branches=sites.findings("branch"),
        addresses=sites.findings("address"),
        latencies=sites.findings("latency"),
        predicates=sites.findings("predicate"),
        unexplored=sites.unexplored(),
        undecided=[finding(source, pc, "") for pc in trails.undecided()],
        varying=survey.varying,
        declassifies=trails.declassifies,
        addresses_excused="address" in sites.replays.excused,
        secrets=secrets_of(device, trails.all, _is_gadget(device, trails)),
        source=source,
        function=target.symbols[0],
        trails=trails.all,
        gaps=[*secret_gaps(device, trails.all), *gaps],
    )


def declassifications(execution: Execution) -> list[Assumption]:
    """One for each line and size."""
    found: dict[tuple[object, int], tuple[Finding, int]] = {}
    for each in {each for trail in execution.trails for each in trail.declassified}:
        place = finding(execution.source, each.point[0], "", each.point[1])
        _, bits = found.get((place.where, each.size), (place, 0))
        found[place.where, each.size] = place, max(bits, each.secret_bits)
    return [
        Assumption(
            kind="declassification",
            message=f"It declassifies {size:,} byte{'s' * (size != 1)}, with up to {bits:,} "
            f"secret bit{'s' * (bits != 1)}.",
            place=Step(**place.model_dump(include=set(Step.model_fields))),
            bytes=size,
        )
        for (_, size), (place, bits) in sorted(found.items(), key=lambda it: str(it[0]))
    ]


def _is_gadget(device: Device, trails: Trails) -> bool:
    """Assembly that ran whole may leave its result in registers. No early return hides there."""
    target = device.firmware.target
    return (
        any(trail.left_in_registers for trail in trails.all)
        and all(path.suffix.lower() == ".s" for path in target.implementation.sources)
        and coverage(device.source, trails.all, target.symbols[0]).complete
    )


def _not_followed(stuck: list[Finding]) -> Gap:
    more = f" Nor were {len(stuck) - 1} more." if stuck[1:] else ""
    return Gap(
        f"A secret or a declassified value keeps code in {stuck[0].function} from running. "
        f"{stuck[0].message}{more} Add a vector or an edge value that leads there.",
        stuck,
    )


class _Sites:
    """What taint and replay found, as findings."""

    def __init__(self, device: Device, trails: Trails, progress: Share) -> None:
        self._source = device.source
        self._steered = {(each.kind, each.site.point): each for each in trails.steered()}
        self.replays = Replays(device, trails, set(self._steered), progress)
        self._differences = self.replays.seen

    def findings(self, kind: Kind) -> list[Finding]:
        """One for each line, with a witness if the line has any. Causes come before effects."""
        seen = [self._replayed(it) for key, it in self._differences.items() if key[0] == kind]
        seen.sort(key=lambda found: found[1] is None)
        rest = [s for k, s in self._steered.items() if k[0] == kind and k not in self._differences]
        rest.sort(key=lambda each: not each.witness)
        return self._with_paths([*seen, *map(self._tainted, rest)])

    def unexplored(self) -> list[Finding]:
        """The secret branches that can go a way which no tried input took."""
        branches = [s for s in self._steered.values() if s.kind == "branch" and not s.explored]
        return self._with_paths([*map(self._tainted, branches)])

    def _with_paths(self, findings: list[_Found]) -> list[Finding]:
        """Long code has thousands of sites on a few lines, and a path is slow to put in words."""
        first = {found.where: steered for found, steered in reversed(findings)}
        lines = one_per_line(found for found, _ in findings)
        for found in lines:
            if steered := first[found.where]:
                found.secret, found.path = steered.secret, steps(self._source, steered.site.path)
        return lines

    def _replayed(self, seen: Seen) -> _Found:
        difference = seen.difference
        first, second = difference.values
        messages: dict[Kind, str] = {
            "branch": "The two inputs part ways at this branch.",
            "address": f"One input accesses {first:#010x} here, and the other {second:#010x}."
            if first and second
            else "This access is made for one input and skipped for the other.",
            "latency": f"This takes {first} cycles for one input and {second} for the other.",
            "predicate": _MESSAGES[Use.PREDICATE],
        }
        point, message = difference.point, messages[difference.kind]
        inputs = [in_hex(values) for values in seen.witness]
        steered = self._steered.get((difference.kind, point))
        if not steered and any(kind == "branch" for kind, _ in self._steered):
            message += " No secret value reaches it: this follows from an earlier secret branch."
        if not inputs:
            message += " No tried input shows it: that branch was forced."
        return self._finding(point, message, inputs, steered)

    def _tainted(self, steered: Steered) -> _Found:
        message = _MESSAGES[steered.site.use]
        if steered.forced:
            message += " No tried input leads here: an earlier branch was forced."
        elif not steered.witness:
            message += " No two of the tried inputs show it: it has no witness."
        inputs = [in_hex(values) for values in steered.witness]
        return self._finding(steered.site.point, message, inputs, steered)

    def _finding(
        self, point: Point, message: str, inputs: list[dict[str, str]], steered: Steered | None
    ) -> _Found:
        pc, calls = point
        found = finding(self._source, pc, message, calls, inputs=inputs, witness=bool(inputs))
        return found, steered
