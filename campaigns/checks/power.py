"""The power check: TVLA as a verdict."""

from leaklab.analysis.statistics.family import traces_needed
from leaklab.campaigns.checks.evidence import Gap, Power
from leaklab.campaigns.checks.verdicts import earned
from leaklab.campaigns.results import Check, Verdict
from leaklab.campaigns.results.report import TTest

UNIVARIATE = "The test takes one sample at a time."


def limits(power: Power) -> tuple[list[str], list[Gap]]:
    """Caveats and gaps. The common part of unequal traces can show a leak, but never a pass."""
    covered = power.assessment.samples
    caveats, gaps = list(power.caveats), list(power.gaps)
    if covered < power.length:
        start = f"the first {covered:,} {power.unit}"
        caveats.insert(0, f"Only {start}, the common part, are compared.")
        gaps.append(
            Gap(
                f"No leak shows in {start}, but traces differ in length and run to "
                f"{power.length:,}. Make them equally long, or test a window that all have."
            )
        )
    return caveats, gaps


def judge_power(power: Power) -> Check:
    assessment, (caveats, gaps) = power.assessment, limits(power)
    usual = [assessment.orders[1], assessment.orders[2]]
    worst = min(usual, key=lambda result: list(Verdict).index(result.verdict))
    check = Check(
        verdict=worst.verdict,
        reason=" ".join(filter(None, [worst.reason, UNIVARIATE, *caveats])),
        findings=power.findings,
        orders={
            str(order): TTest.model_validate(result, from_attributes=True)
            for order, result in assessment.orders.items()
        },
        evidence={
            "fixed_traces": assessment.fixed_traces,
            "random_traces": assessment.random_traces,
            "samples": assessment.samples,
        },
    )
    traces = assessment.fixed_traces + assessment.random_traces
    for test in check.orders.values():
        test.reason += f" {UNIVARIATE}"
        if test.verdict is Verdict.LEAK:
            test.traces_needed = traces_needed(test.max_t, traces, assessment.samples)
        elif test.verdict is Verdict.PASS:
            test.traces_passed = traces
    return earned(check, gaps)
