"""The time, flow and address checks: do runs with different secrets execute differently?"""

from leaklab.campaigns.checks.differences import Difference, Kind, differences
from leaklab.campaigns.checks.findings import finding, in_hex, one_per_line
from leaklab.campaigns.checks.survey import ADDRESSES, LATENCIES, PATH, Survey
from leaklab.campaigns.results import Check, Finding
from leaklab.targets.device import Device


def judge_execution(device: Device, survey: Survey) -> dict[str, Check]:
    """Verdicts come from all the surveyed runs, and findings from replaying its witnesses."""
    first, *others = survey.witnesses()
    seen: dict[tuple[Kind, int, tuple[int, ...]], Difference] = {}
    for other in others:
        for difference in differences(device, first.inputs, other.inputs):
            seen.setdefault((difference.kind, difference.pc, difference.calls), difference)

    def found(kind: Kind) -> list[Finding]:
        return one_per_line(_finding(device, d) for d in seen.values() if d.kind == kind)

    branches = found("branch")
    return {
        "time": _time(survey, found("latency"), branches),
        "flow": _flow(survey, branches, found("predicate")),
        "address": _address(survey, found("address")),
    }


def _time(survey: Survey, latencies: list[Finding], branches: list[Finding]) -> Check:
    fastest, slowest = survey.extremes
    if fastest.cycles == slowest.cycles:
        if survey.varies(LATENCIES) and not survey.varies(PATH):
            reason = "The total is the same, but single instructions take varying times."
            return Check(verdict="leak", reason=reason, findings=latencies)
        return Check(verdict="pass", reason=f"{_all(survey)} took {fastest.cycles:,} cycles.")
    return Check(
        verdict="leak",
        reason=f"The secret decides the time: {fastest.cycles:,} to {slowest.cycles:,} cycles.",
        findings=one_per_line([*latencies, *branches]),
        evidence={
            "runs": [
                {"inputs": in_hex(run.inputs), "cycles": run.cycles} for run in survey.extremes
            ]
        },
    )


def _flow(survey: Survey, branches: list[Finding], predicates: list[Finding]) -> Check:
    if survey.varies(PATH):
        reason = "The secret decides which way branches go."
        return Check(verdict="leak", reason=reason, findings=branches, notes=predicates)
    return Check(verdict="pass", reason=f"{_all(survey)} took the same branches.", notes=predicates)


def _address(survey: Survey, addresses: list[Finding]) -> Check:
    if addresses or (survey.varies(ADDRESSES) and not survey.varies(PATH)):
        reason = "The secret decides which addresses are accessed."
        return Check(verdict="leak", reason=reason, findings=addresses)
    if survey.varies(ADDRESSES):
        return Check(
            verdict="inconclusive",
            reason="Addresses agree wherever runs could be compared, but runs take different "
            "branches, and what only one of them executes cannot be. Mend the flow first.",
        )
    return Check(verdict="pass", reason=f"{_all(survey)} accessed the same addresses.")


def _all(survey: Survey) -> str:
    return f"All {survey.cycles.total():,} runs, on edge and random secrets,"


def _finding(device: Device, difference: Difference) -> Finding:
    first, second = difference.values
    messages: dict[Kind, str] = {
        "branch": "The two inputs part ways at this branch.",
        "address": f"One input accesses {first:#010x} here, and the other {second:#010x}."
        if first and second
        else "This access is made for one input and skipped for the other.",
        "latency": f"This takes {first} cycles for one input and {second} for the other.",
        "predicate": "The secret decides whether this instruction of an IT block takes effect.",
    }
    inputs = [in_hex(values) for values in difference.inputs]
    message = messages[difference.kind]
    return finding(device.source, difference.pc, message, difference.calls, inputs=inputs)
