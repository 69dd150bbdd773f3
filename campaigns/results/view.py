"""What the report's linked view shows of one scenario: its traces, its code, and the links.

Everything here has its full resolution. The report thins it to fit.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from leaklab.campaigns.results.findings import Place

WITH_ARRAYS = ConfigDict(arbitrary_types_allowed=True)


class Instruction(NamedTuple):
    address: int
    text: str
    place: int
    """The one of `Listing.places` that a peak here is put on."""
    frames: tuple[int, ...]
    """The places from the function that it was compiled into, inwards through inlining."""
    tainted: bool


class Timeline(BaseModel):
    """One run. For each cycle, the number of its instruction and of its call stack."""

    model_config = WITH_ARRAYS

    label: str
    instructions: NDArray[Any]
    stacks: NDArray[Any]
    whole: bool = True
    """False if the run goes on."""


class Peaks(BaseModel):
    """Samples above the threshold, the highest first, and the instruction behind each."""

    model_config = WITH_ARRAYS

    samples: NDArray[Any]
    pcs: NDArray[Any]
    buses: dict[int, str] = {}
    """For a few of the samples, the elements whose contents make the peak. It is empty where runs
    are at different instructions, which is cause enough."""


class Witness(BaseModel):
    """Some cycles of a run, around the instruction at which it parts from another."""

    cycle: int
    """Of that instruction, from the start of the call."""
    before: int
    """How many of the cycles here come before it."""
    samples: list[float]
    """Without noise, equally many for each cycle."""
    pcs: list[int]
    access: int
    """The address that it accesses, or 0."""


class Parting(BaseModel):
    visit: int
    """The instruction has run this often, counting this time."""
    witnesses: tuple[Witness, Witness]


class Listing(BaseModel):
    """The code that ran, in the order of addresses."""

    model_config = WITH_ARRAYS

    instructions: list[Instruction]
    places: list[Place]
    sources: dict[str, dict[int, str]]
    """For each file, the lines around its code, by number."""
    stacks: list[tuple[int, ...]]
    """The numbers of the call instructions, the outermost first."""
    timelines: list[Timeline]
    rate: int = 1
    """Samples in a cycle."""
    partings: dict[str, Parting] = {}
    """By the `id` of a finding."""


class View(BaseModel):
    model_config = WITH_ARRAYS

    scenario: str | None = None
    """Which one, if there are several."""
    means: dict[str, NDArray[Any]] = {}
    """By the name of the class."""
    examples: dict[str, NDArray[Any]] = {}
    """One stored trace of each class."""
    t: dict[int, NDArray[Any]] = {}
    thresholds: dict[int, float] = {}
    peaks: dict[int, Peaks] = {}
    """These three are by order."""
    listing: Listing | None = None


class Steps(BaseModel):
    """The steps of a binary GCD that SPA read from one trace."""

    model_config = WITH_ARRAYS

    trace: NDArray[Any]
    secret: str
    letters: str
    """For each step, its key in `analysis.spa.steps.OPERATIONS`."""
    edges: NDArray[Any]
    """The samples between them."""

    @property
    def view(self) -> View:
        return View(examples={"the attacked one": self.trace})
