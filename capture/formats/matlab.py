"""MATLAB files up to version 7. Version 7.3 is HDF5."""

import faulthandler
import math
import warnings
from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import numpy as np

from leaklab.capture.formats.model import Format, Named, Options, TraceSet, check_loadable
from leaklab.capture.formats.objects import flatten
from leaklab.capture.formats.selection import select

_ITEM_BYTES = {"int8": 1, "uint8": 1, "logical": 1, "int16": 2, "uint16": 2, "single": 4}
_DAMAGED = "it is truncated, damaged or no MATLAB file"


def read_matlab(path: Path, options: Options) -> Iterator[TraceSet]:
    """scipy parses version 5 in C, which a damaged file can crash, so a child process does it."""
    from loky import get_reusable_executor
    from scipy.io.matlab import matfile_version  # Slow to import.

    if _parsed(matfile_version, path)[0] == 0:  # Version 4.
        arrays = _arrays(path)
    else:
        # multiprocessing would need fork, or else run the user's script again.
        child = get_reusable_executor(1, initializer=faulthandler.disable)
        try:
            arrays = child.submit(_arrays, path.absolute()).result()
        except BrokenProcessPool:
            raise ValueError(f"{_DAMAGED} (the parser crashed, or ran out of memory)") from None
    yield select(arrays, options)


def _arrays(path: Path) -> Named:
    from scipy.io import loadmat, whosmat
    from scipy.sparse import issparse

    listed = _parsed(whosmat, path)
    check_loadable(sum(math.prod(shape) * _ITEM_BYTES.get(kind, 8) for _, shape, kind in listed))
    try:
        # Without mat_dtype, whole-numbered doubles come back in whatever type packed them.
        variables = _parsed(loadmat, path, simplify_cells=True, mat_dtype=True)
    except np.exceptions.ComplexWarning:  # With it, imaginary parts are dropped.
        variables = _parsed(loadmat, path, simplify_cells=True)
    for name, value in variables.items():
        if issparse(value):
            variables[name] = value.toarray()
        elif isinstance(value, np.ndarray) and value.dtype == "U1":  # Text saved as a column.
            variables[name] = "".join(value.ravel())
    return flatten("", {name: it for name, it in variables.items() if not name.startswith("__")})


def _parsed(parser: Any, path: Path, **options: bool) -> Any:
    """scipy only warns of some damage, and its errors do not say that they mean damage."""
    with path.open("rb") as file, warnings.catch_warnings(action="error", category=UserWarning):
        warnings.simplefilter("error", np.exceptions.ComplexWarning)
        try:
            return parser(file, **options)
        except ValueError as error:
            raise ValueError(f"{_DAMAGED} ({error})") from None


MATLAB = Format((".mat",), read_matlab, rb"MATLAB 5\.0")
