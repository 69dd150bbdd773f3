"""MATLAB files up to version 7. Version 7.3 is HDF5."""

import math
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from leaklab.capture.formats.model import Options, TraceSet, check_loadable
from leaklab.capture.formats.objects import flatten
from leaklab.capture.formats.selection import select

_ITEM_BYTES = {"int8": 1, "uint8": 1, "logical": 1, "int16": 2, "uint16": 2, "single": 4}


def read_matlab(path: Path, options: Options) -> Iterator[TraceSet]:
    from scipy.io import loadmat, whosmat  # Slow to import.

    with path.open("rb") as file:
        listed = _parsed(whosmat, file)
        check_loadable(
            sum(math.prod(shape) * _ITEM_BYTES.get(kind, 8) for _, shape, kind in listed)
        )
        # Without mat_dtype, whole-numbered doubles come back in whatever type packed them.
        variables = _parsed(loadmat, file, simplify_cells=True, mat_dtype=True)
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.dtype == "U1":  # Text saved as a column.
            variables[name] = "".join(value.ravel())
    wanted = {name: value for name, value in variables.items() if not name.startswith("__")}
    yield select(flatten("", wanted), options)


def _parsed(parser: Callable[..., Any], file: BinaryIO, **options: bool) -> Any:
    """scipy only warns of some damage, and its errors do not say that they mean damage."""
    with warnings.catch_warnings(action="error", category=UserWarning):
        try:
            return parser(file, **options)
        except ValueError as error:
            raise ValueError(f"it is truncated, damaged or no MATLAB file ({error})") from None
