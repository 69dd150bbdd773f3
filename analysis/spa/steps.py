"""Where each recovered step lies in its trace, and what it does, for plots."""

import re

import numpy as np
from numpy.typing import NDArray

OPERATIONS = {"A": "u = (u - v) / 2", "a": "u = u / 2", "B": "v = (v - u) / 2", "b": "v = v / 2"}


def placed_steps(flow: str, ends: NDArray[np.int64]) -> tuple[str, NDArray[np.int64]]:
    """From the first subtraction on: each step's key in OPERATIONS, and the samples between them.

    `ends` has a sample near the end of each that was read. The first is given a usual length.
    """
    letters = re.sub(r"(.)(\.*)", lambda it: it[1] + it[1].lower() * len(it[2]), flow.lstrip("."))
    first = max(ends[0] - int(np.quantile(np.diff(ends), 0.7)), 0)
    return letters[: len(ends)], np.concatenate([[first], ends])
