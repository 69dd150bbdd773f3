"""Typed results, gates and baselines."""

from leaklab.analysis.statistics.verdict import Verdict
from leaklab.campaigns.results.curves import Curves
from leaklab.campaigns.results.findings import Finding, Place, Step
from leaklab.campaigns.results.gates import (
    BAD_INPUT,
    CHECKS,
    DEFAULT_GATE,
    INCONCLUSIVE,
    LEAKED,
    PASSED,
    Gate,
    Order,
    parse_gate,
)
from leaklab.campaigns.results.report import (
    SCHEMA,
    Assumption,
    Attack,
    Check,
    Cycles,
    Report,
    Result,
)

__all__ = ["BAD_INPUT", "CHECKS", "DEFAULT_GATE", "INCONCLUSIVE", "LEAKED", "PASSED", "SCHEMA"]
__all__ += ["Assumption", "Attack", "Check", "Curves", "Cycles", "Finding", "Gate", "Order"]
__all__ += ["Place", "Report", "Result", "Step", "Verdict", "parse_gate"]
