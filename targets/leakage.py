"""Leakage models: what each event in the core adds to a power sample, in ADC codes."""

import math
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from leaklab.targets.documents import Document, read_document
from leaklab.targets.errors import LeaklabError, suggestion

FOLDER = Path(__file__).with_name("models")
MAX_TAPS = 16
MAX_SAMPLES_PER_CYCLE = 16

# Both in the emulator's order.
Activity = Literal[
    "idle",
    "computing",
    "multiplying",
    "dividing",
    "addressing",
    "loading",
    "storing",
    "branching",
    "refilling",
]
Bus = Literal["a", "b", "result", "result_high", "address", "data"]


class LeakageModel(Document):
    """A cycle's level is the sum of the terms below. It is filtered, then noise is added."""

    format: int = 1
    name: str = ""
    summary: str = ""
    activity: dict[Activity, float] = Field(default_factory=dict)
    fetch: tuple[float, float, float] = (0, 0, 0)
    """For each bit that toggles between fetched words, one, two and three words ahead."""
    weight: dict[Bus, float] = Field(default_factory=dict)
    """For each bit set on a bus."""
    distance: dict[Bus, float] = Field(default_factory=dict)
    """For each bit that toggles on a bus."""
    overwrite: float = 0
    """For each bit that toggles in a written register."""
    filter: tuple[float, ...] = Field(default=(1,), min_length=1, max_length=MAX_TAPS)
    """The share of a cycle's level in its own sample, and in those after it."""
    noise: float = Field(default=0, ge=0)
    """The standard deviation."""
    offset: float = 0
    adc_bits: int = Field(default=10, ge=2, le=15)

    @model_validator(mode="after")
    def _sees_data(self) -> Self:
        terms = [self.overwrite, *self.weight.values(), *self.distance.values()]
        if not any(terms) or not any(self.filter):
            raise ValueError("no term depends on data, so everything would pass under this model.")
        return self

    @property
    def delay(self) -> int:
        """Cycles from an event to the sample that shows it best."""
        return max(range(len(self.filter)), key=lambda lag: abs(self.filter[lag]))


def load_model(name: str, noise: float | None = None) -> LeakageModel:
    """A built-in model or a model file, with its own noise or with the given one."""
    path = Path(name)
    if path.suffix.lower() != ".toml":
        known = [path.stem for path in FOLDER.glob("*.toml")]
        if name not in known:
            raise LeaklabError(f"There is no leakage model {name!r}. {suggestion(name, known)}")
        path = FOLDER / f"{name}.toml"
    model = read_document(path, LeakageModel)
    if noise is not None and not 0 <= noise < math.inf:
        raise LeaklabError(f"The noise must be a finite number, zero or more, not {noise}.")
    changes = {"name": path.stem, "noise": model.noise if noise is None else noise}
    return model.model_copy(update=changes)
