"""Loads the compiled kernels and picks their vector width."""

import ctypes
import os
from functools import cache
from pathlib import Path


@cache
def _library() -> tuple[ctypes.CDLL, tuple[str, ...]]:
    """With the vector widths that this processor runs, narrowest first."""
    library = ctypes.CDLL(str(Path(__file__).with_name("_kernels.so")))
    return library, ("portable", "avx2", "avx512")[: library.widest_vectors() + 1]


def call(name: str, *words: int) -> int:
    """Run a kernel, at the width that LEAKLAB_VECTORS asks for or else the widest.

    Kernels take only addresses and sizes, so there is no C struct to mirror.
    """
    library, widths = _library()
    width = os.environ.get("LEAKLAB_VECTORS") or widths[-1]
    if width not in widths:
        raise ValueError(
            f"LEAKLAB_VECTORS is {width!r}, but this processor runs {', '.join(widths)}"
        )
    return int(getattr(library, f"{name}_{width}")(*map(ctypes.c_size_t, words)))
