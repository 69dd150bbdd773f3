"""The file-system guarantees that the store rests on."""

import fcntl
import os
from pathlib import Path
from typing import BinaryIO

from leaklab.targets.errors import LeaklabError

LOCK = ".lock"
PARTIAL = ".partial"


def replace_file(path: Path, *parts: bytes) -> None:
    """Give `path` its whole new content or leave it as it was. `sync_folder` makes that last."""
    partial = path.with_name(PARTIAL)
    try:
        with partial.open("wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def lock(folder: Path) -> BinaryIO:
    """Be the folder's only writer until the returned file closes or the process dies."""
    file = (folder / LOCK).open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise LeaklabError(f"another process is writing to {folder}") from None
    return file
