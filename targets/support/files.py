"""Files that are whole or absent, and folders with one writer."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from leaklab.targets.support.errors import LeaklabError

LOCK = ".lock"
PARTIAL = ".partial"
"""Starts the name of a file that is still being written."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file to write, which then takes the place of `path`, whole or not at all.

    Its content is on the disk by then. `sync_folder` makes its name last too.
    """
    partial = path.with_name(f"{PARTIAL}-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def replace_file(path: Path, *parts: bytes) -> None:
    """`replacing`, for content that is at hand."""
    with replacing(path) as partial, partial.open("wb") as file:
        file.writelines(parts)


def sync_folder(folder: Path) -> None:
    """Windows cannot open a folder. Its file system keeps changes of names in order by itself."""
    if not hasattr(os, "O_DIRECTORY"):
        return
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def lock(folder: Path) -> Iterator[None]:
    """Be the folder's only writer until the block ends or the process dies."""
    held = FileLock(folder / LOCK, thread_local=False)
    try:
        held.acquire(blocking=False)
    except Timeout:
        raise LeaklabError(f"another process is writing to {folder}") from None
    try:
        yield
    finally:
        held.release()
