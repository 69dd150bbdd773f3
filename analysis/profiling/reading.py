"""What every kind of profile gives for a trace."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leaklab.analysis.profiling.schemes import Integers
from leaklab.analysis.spa.failure import Failure


@dataclass(frozen=True)
class Found:
    secret: int
    rank: int
    """How many likelier sequences of decisions were tried first."""
    evidence: float


class Reading(NamedTuple):
    outcome: Found | Failure
    decisions: Integers
    """The likeliest ones, unchecked. They serve to score the attack."""


NO_STEPS = Reading(Failure("no steps"), np.zeros(0, np.intp))
