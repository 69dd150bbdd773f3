"""What a subject shows to the judges."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.statistics.pairs import PairAssessment
from leaklab.analysis.statistics.tvla import Assessment
from leaklab.campaigns.results import Assumption, Finding
from leaklab.campaigns.results.curves import FIXED_AND_RANDOM
from leaklab.campaigns.results.view import Peaks
from leaklab.targets.emulator.follow import Trail
from leaklab.targets.emulator.runs import Run
from leaklab.targets.program.source import SourceMap


@dataclass(frozen=True)
class Gap:
    """Something that a check could not see. The reason says what, and how to supply it."""

    reason: str
    findings: Sequence[Finding] = ()


@dataclass(frozen=True)
class Timing:
    durations: Counter[int]
    """How many runs took each time. Empty if that is unknown."""
    tried: str
    """The secrets of those runs, such as "edge and random secrets"."""
    unit: str = "cycles"
    extremes: Sequence[Run] = ()
    """The fastest run and the slowest, where their inputs are known."""
    causes: Sequence[Finding] = ()
    """What is to blame if the durations differ."""
    gaps: Sequence[Gap] = ()


@dataclass(frozen=True)
class Secrets:
    names: list[str]
    """Those that must take part."""
    read: set[str]
    kept: set[str]
    """Those that also reached a result, or outlived the call."""
    advice: str
    """What to do about one that did not."""


@dataclass(frozen=True)
class Execution:
    """What replay and taint found in a subject that runs instructions."""

    branches: list[Finding]
    addresses: list[Finding]
    latencies: list[Finding]
    predicates: list[Finding]
    unexplored: list[Finding]
    """The secret branches that can go a way which no tried input took."""
    undecided: list[Finding]
    """Tests of what secret branches passed on, whose other way no run took."""
    varying: frozenset[int]
    """The parts of the signature in which runs differ; see `survey`."""
    declassifies: bool
    addresses_excused: bool
    """Whether differing addresses were put down to declassified values."""
    secrets: Secrets
    source: SourceMap
    function: str
    trails: Sequence[Trail]
    """The runs that taint followed, natural and forced."""
    gaps: Sequence[Gap] = ()
    """Code that could matter and was not followed, which no check can answer for."""

    def varies(self, part: int, but: int | None = None) -> bool:
        """Whether runs differ in `part` and not in `but`, with nothing declassified to blame."""
        return part in self.varying and but not in self.varying and not self.declassifies


@dataclass(frozen=True)
class Power:
    assessment: Assessment
    length: int
    """Of the longest trace."""
    findings: list[Finding]
    unit: str = "cycles"
    caveats: Sequence[str] = ()
    gaps: Sequence[Gap] = ()
    peaks: dict[int, Peaks] = field(default_factory=dict)
    classes: Sequence[str] = FIXED_AND_RANDOM
    examples: Sequence[NDArray[Any]] = ()
    """A stored trace of each class."""


@dataclass(frozen=True)
class Selection:
    """The samples that are paired with each other, of traces in so many `Groups.parts`."""

    samples: NDArray[np.int64]
    parts: int
    how: str = ""
    """How they were chosen, unless they are all."""
    advice: str = ""
    """How to get a trace that is short enough for all."""


@dataclass(frozen=True)
class Pairs:
    assessment: PairAssessment
    selection: Selection
    findings: list[Finding]


@dataclass(frozen=True)
class Masking:
    findings: list[Finding]
    runs: int
    secrets: int
    varying: int
    """The values and switches that differed between runs, and were tested."""
    threshold: int
    left_out: Sequence[int] = ()
    """Secrets that the return value gives away."""
    gaps: Sequence[Gap] = ()


@dataclass(frozen=True)
class Evidence:
    """Of one scenario. A check is judged only where its part is present."""

    timing: Timing
    execution: Execution | None = None
    power: Power | None = None
    setup: dict[str, Any] = field(default_factory=dict)
    """Figures for `Result.setup`, which takes the largest of all scenarios."""
    assumptions: Sequence[Assumption] = ()
    scenario: str = ""
    unmeasured: Sequence[Gap] = ()
    """Why there is no `power`, though it was asked for."""
    pairs: Pairs | None = None
    masking: Masking | None = None
