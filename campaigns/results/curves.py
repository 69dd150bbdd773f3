"""The numbers behind a result's plots. They are no part of report.json."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from leaklab.campaigns.results.view import WITH_ARRAYS, Steps, View

FIXED_AND_RANDOM = "fixed secret", "random secret"


class HeatMap(BaseModel):
    """The largest |t| among the pairs of each cell. A row is the earlier sample."""

    samples: list[int]
    """The first of each row, and of each column."""
    t: list[list[float]]


class Curves(BaseModel):
    model_config = WITH_ARRAYS

    durations: dict[int, int] = {}
    """How many runs took each time."""
    unit: str = "cycles"
    pairs: HeatMap | None = None
    t: dict[int, NDArray[np.float32]] = {}
    """By order, each from the scenario that decides it."""
    view: View = Field(default_factory=View)
    steps: Steps | None = None
    """Of the first secret that SPA recovered."""

    def split(self) -> tuple[Any, dict[str, NDArray[Any]]]:
        """Data for JSON, and the arrays that it names."""
        arrays: dict[str, NDArray[Any]] = {}

        def named(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                arrays[name := str(len(arrays))] = value
                return {"$array": name}
            if isinstance(value, dict):
                return {key: named(each) for key, each in value.items()}
            return [*map(named, value)] if isinstance(value, list) else value

        return named(self.model_dump()), arrays

    @classmethod
    def joined(cls, data: Any, arrays: dict[str, NDArray[Any]]) -> Self:
        """The inverse of `split`."""

        def filled(value: Any) -> Any:
            if isinstance(value, dict) and isinstance(name := value.get("$array"), str):
                return arrays[name]
            if isinstance(value, dict):
                return {key: filled(each) for key, each in value.items()}
            return [*map(filled, value)] if isinstance(value, list) else value

        return cls.model_validate(filled(data))
