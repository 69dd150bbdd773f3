"""What a kind of campaign gives the runner: cells, each cut into shards, and a report on them."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from numpy.typing import NDArray
from rich.console import Console

from leaklab.targets.support.documents import Document
from leaklab.targets.support.progress import Progress

Arrays = dict[str, NDArray[Any]]


class Work(ABC):
    """The computation of one cell. Shards run anywhere; their results are added here, in order."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """All that decides the result, apart from leaklab itself. Kept work must match it."""

    @property
    @abstractmethod
    def shards(self) -> int: ...

    def attend(self, out: Path, progress: Progress) -> None:  # noqa: B027
        """The part that needs the user's bench. It runs there before the shards, a cell at a time.

        It may keep files of its own in `out`, the campaign's folder.
        """

    @abstractmethod
    def shard(self, index: int) -> Callable[[], Any]:
        """A picklable call that gives the same result wherever and however often it runs."""

    @abstractmethod
    def add(self, index: int, result: Any) -> None:
        """Take in a shard's result. Called once for each index, in rising order."""

    @abstractmethod
    def save(self) -> tuple[Any, Arrays]:
        """What has been added so far, as JSON and arrays of numbers."""

    @abstractmethod
    def restore(self, data: Any, arrays: Arrays) -> None:
        """Continue from what `save` gave."""

    @abstractmethod
    def result(self) -> Any:
        """The cell's result, after the last shard."""


class Job(Work):
    """Work whose state is its result, as JSON. By default that is one `function(*arguments)`.

    The function lies at the top of a module. The arguments are picklable, and their `repr` shows
    all that decides the result, unless a subclass sets another `identity`.
    """

    identity: str = ""
    shards: int = 1

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = partial(function, *arguments)
        self.identity = f"{function.__module__}.{function.__qualname__}{arguments!r}"
        self._result: Any = None

    def shard(self, index: int) -> Callable[[], Any]:
        return self._call

    def add(self, index: int, result: Any) -> None:
        self._result = json.loads(json.dumps(result))  # As a resumed run would read it.

    def save(self) -> tuple[Any, Arrays]:
        return self._result, {}

    def restore(self, data: Any, arrays: Arrays) -> None:
        self._result = data

    def result(self) -> Any:
        return self._result


@dataclass(frozen=True)
class Cell:
    """One entry of a campaign. It fails or succeeds on its own."""

    name: str
    prepare: Callable[[], Work]  # Runs on the user's machine, when the cell's turn comes.
    labels: dict[str, Any] = field(default_factory=dict)  # For the report; the runner ignores it.


@dataclass(frozen=True)
class Outcome:
    cell: Cell
    result: Any = None
    error: str | None = None  # Why there is no result.
    unsupported: bool = False  # The error says that this combination cannot be, which is no fault.

    @property
    def failed(self) -> bool:
        return bool(self.error) and not self.unsupported


class Campaign(Document, ABC):
    """The keys of every campaign file. A kind subclasses this and adds its own."""

    format: int = 1
    kind: str = "audit"
    summary: str = ""

    fork: ClassVar[bool] = False
    """Shards that are mostly Python ask for processes in place of threads."""

    @abstractmethod
    def cells(self, folder: Path) -> Iterable[Cell]:
        """What to compute. Paths in the file are relative to `folder`."""

    @abstractmethod
    def report(self, outcomes: Sequence[Outcome], out: Path) -> int:
        """Write report.json and report.html into `out`, and return the exit status.

        There is an outcome for each cell, in their order. The runner itself turns a status of 0
        into 2 when a cell failed.
        """

    def show(self, outcomes: Sequence[Outcome], terminal: Console) -> None:
        """Print the results in the terminal, if there is a short way to."""


def beside(folder: Path, name: str) -> str:
    """`name`, or each part of `caller:callee`, with files found from the campaign's folder."""
    parts = name.replace("\\", "/").split(":")
    return ":".join(
        str(folder / p) if Path(p).suffix or (folder / p).is_file() else p for p in parts
    )
