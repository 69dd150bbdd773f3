"""Reads pickled numpy arrays and plain containers without running anything that they name.

Even numpy's own constructors are kept out: given a forged dtype they treat the file's bytes as
pointers. Inert stand-ins collect the arguments, and the arrays are built from checked parts.
"""

import io
import pickle
import pickletools
import re
from collections.abc import Callable
from typing import Any

import numpy as np


class _Dtype:
    def __init__(self, code: object, *_: object) -> None:
        self.code = code
        self.order: Any = "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = state[1]

    def build(self) -> np.dtype[Any]:
        if not isinstance(self.code, str) or not re.fullmatch(r"[biufcOSU]\d{1,6}", self.code):
            raise ValueError("it holds a pickled array that is neither numbers, text nor objects")
        return np.dtype("O" if self.code[0] == "O" else self.code).newbyteorder(self.order)


class _Array:
    def __init__(self, *_: object) -> None:
        self.state: tuple[Any, ...] = ()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state[-4:]


def _bytes(data: str | bytes = b"", *_: object) -> bytes:
    """Old protocols spell bytes as Latin-1 text."""
    return data.encode("latin-1") if isinstance(data, str) else bytes(memoryview(data))


def _scalar(dtype: _Dtype, data: bytes) -> Any:
    return np.frombuffer(_bytes(data), _Dtype.build(dtype))[0]  # Refuses the object type.


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: str) -> _Array:
    array = _Array()
    array.state = shape, dtype, order == "F", data
    return array


_STAND_INS: dict[tuple[str, str], Callable[..., Any]] = {
    ("numpy", "ndarray"): _Array,
    ("numpy", "dtype"): _Dtype,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    ("builtins", "bytearray"): _bytes,
    ("builtins", "bytes"): _bytes,
    ("_codecs", "encode"): _bytes,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        usual = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        if (usual, name) not in _STAND_INS:
            raise ValueError(
                f"it holds a pickled {module}.{name}, and loading that could run code; "
                "only numpy arrays and plain containers are read"
            )
        return lambda *arguments: _STAND_INS[usual, name](*arguments)


def unpickle(data: bytes) -> Any:
    """The pickled value, with arrays of objects as nested lists."""
    for operation, argument, _ in pickletools.genops(data):
        # The unpickler allocates a table as long as the largest index.
        if operation.name.endswith("PUT") and int(argument or 0) > len(data):
            raise ValueError("its pickle is damaged")
    budget = iter(range(64 * len(data)))  # Shared references can multiply without end.

    def build(value: Any) -> Any:
        if next(budget, None) is None:
            raise ValueError("its pickle expands to far more than its size")
        if isinstance(value, _Array):
            shape, dtype, fortran, content = value.state
            kind = _Dtype.build(dtype)
            if kind.hasobject:
                items = build(list(content))
                return np.fromiter(items, object, len(items)).reshape(shape).tolist()
            return np.frombuffer(_bytes(content), kind).reshape(
                shape, order="F" if fortran else "C"
            )
        if isinstance(value, dict):
            return {str(key): build(part) for key, part in value.items()}
        return [build(part) for part in value] if isinstance(value, list | tuple) else value

    return build(_Unpickler(io.BytesIO(data), encoding="latin-1").load())
