"""Opens any traces, and reads the numbers that are stored beside them."""

import importlib.util
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from leaklab.capture.formats import import_traces
from leaklab.capture.store import Store
from leaklab.capture.store.record import is_store
from leaklab.targets.operations import Values
from leaklab.targets.operations.moduli import DEFAULT_MODULUS, parse_modulus
from leaklab.targets.support.errors import LeaklabError
from leaklab.targets.support.progress import Progress, quiet

PUBLISHED = "cwtraces"
"""Stands for NewAE's measured P-256 scalar multiplication, in the package of that name."""

_PUBLISHED_FILE = Path("sca205", "uecc_7.npz")


@contextmanager
def open_traces(source: str | Path, **options: Any) -> Iterator[Store]:
    """A store; or, imported for the time being, trace files or `PUBLISHED`."""
    path = Path(source)
    if str(source) == PUBLISHED and not path.exists():
        path = published_file(_PUBLISHED_FILE)
    if not path.exists() or (is_store(path) and not options):
        yield Store(path)
        return
    with tempfile.TemporaryDirectory(prefix="leaklab-") as folder:
        yield import_traces(path, Path(folder) / "store", **options)


def modulus_of(store: Store, given: str | int | None = None) -> int:
    """The given modulus, else the store's own, else the default."""
    if given is not None:
        return parse_modulus(given)
    published = Path(store.metadata.source).name == _PUBLISHED_FILE.name
    return parse_modulus(store.metadata.modulus or ("P-256" if published else DEFAULT_MODULUS))


def rate_of(store: Store, given: int | None = None) -> int | None:
    """Samples per cycle, as given or as recorded. With None, the attack finds them."""
    return store.metadata.settings.samples_per_cycle if given is None else given


def first_traces(store: Store, traces: int | None, progress: Progress = quiet) -> Iterator[int]:
    """The indices of so many traces at most, or of all."""
    if len(store) == 0:
        raise LeaklabError(f"The store {store.path} holds no traces.")
    if traces is not None and traces < 1:
        raise LeaklabError("The number of traces must be at least 1.")
    count = min(len(store), traces or len(store))
    for index in range(count):
        progress(index / count, "Reading the operations")
        yield index


def numbers(store: Store, index: int) -> Values:
    """A trace's numbers by name. A capture's are little-endian, and imported ones big-endian."""
    found = {}
    for name in store.fields:
        row, (group, _, short) = store.field(name, index, index + 1)[0], name.rpartition("/")
        if row.dtype == np.uint8 and row.ndim == 1:
            captured = group in ("inputs", "outputs") and store.metadata.firmware_sha256
            found[short] = int.from_bytes(row.tobytes(), "little" if captured else "big")
    return found


def published_file(name: Path) -> Path:
    """A file of NewAE's measured traces, by its path within the package `PUBLISHED`."""
    package = importlib.util.find_spec(PUBLISHED)  # Not imported: only its file is wanted.
    for folder in (package and package.submodule_search_locations) or ():
        if (folder / name).is_file():
            return folder / name
    raise LeaklabError(
        f"NewAE's measured traces are in the file {name.as_posix()} of the package {PUBLISHED}, "
        f"which was not found. Install it with: pip install {PUBLISHED}"
    )


def file_beside(folder: Path, name: str) -> Path:
    """A name that starts with `cwtraces/` is a file of NewAE's package."""
    if not name.startswith(f"{PUBLISHED}/") or (folder / name).exists():
        return folder / name
    return published_file(Path(name).relative_to(PUBLISHED))
