"""The rule that every judge follows."""

from collections.abc import Sequence

from leaklab.campaigns.checks.evidence import Gap
from leaklab.campaigns.results import Check, Finding, Verdict
from leaklab.campaigns.results.report import TTest


def leak(reason: str, findings: Sequence[Finding]) -> Check:
    return Check(verdict=Verdict.LEAK, reason=reason, findings=[it.model_copy() for it in findings])


def no_leak(reason: str) -> Check:
    """A pass, until `earned` has set it against the gaps in its evidence."""
    return Check(verdict=Verdict.PASS, reason=reason)


def earned(check: Check, gaps: Sequence[Gap]) -> Check:
    """A gap turns each pass into `inconclusive`. Leaks stand. Changes `check`, and returns it."""
    if gaps:
        check.gaps = list(dict.fromkeys([*check.gaps, *(gap.reason for gap in gaps)]))
        if check.verdict is Verdict.PASS:
            check.findings = [*filter(check.is_leak, check.findings)]
            check.findings += [found.model_copy() for gap in gaps for found in gap.findings]
        tests: list[Check | TTest] = [check, *check.orders.values()]
        for test in tests:
            if test.verdict is Verdict.PASS:
                test.verdict = Verdict.INCONCLUSIVE
                test.reason = " ".join(check.gaps)
        for order in check.orders.values():
            order.traces_passed = None
    return check
