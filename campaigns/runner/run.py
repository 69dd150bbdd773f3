"""Runs a campaign from its file to its report."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from leaklab.campaigns.report import clear_report, prepare_folder
from leaklab.campaigns.results import BAD_INPUT
from leaklab.campaigns.runner.checkpoints import KeptWork
from leaklab.campaigns.runner.files import find_campaign, read_campaign
from leaklab.campaigns.runner.model import Campaign, Cell, Outcome
from leaklab.campaigns.runner.workers import Failure, Shard, Workers, attempt, open_workers
from leaklab.targets.support.errors import LeaklabError
from leaklab.targets.support.files import lock
from leaklab.targets.support.progress import Progress, quiet


@dataclass(frozen=True)
class Finished:
    campaign: Campaign
    outcomes: list[Outcome]
    status: int  # For the command line.


def run_campaign(
    campaign: str | Path,
    out: Path,
    *,
    scheduler: str | None = None,
    threads: int | None = None,
    progress: Progress = quiet,
) -> Finished:
    """Run a campaign file, or a ready-made campaign by name, and write its report into `out`.

    Work that an earlier run left in `out` is not repeated. With `scheduler`, the address of a Dask
    scheduler, the shards run on its workers. The results are the same either way.
    """
    clear_report(out)
    path = find_campaign(campaign)
    document = read_campaign(path)
    try:
        cells = list(document.cells(path.parent))
    except LeaklabError as error:
        raise LeaklabError(f"{path} has mistakes:\n  {error}") from None
    with open_workers(scheduler, threads, fork=document.fork) as workers:
        prepare_folder(folder := out / "work")
        with lock(folder):
            outcomes = run_cells(cells, folder, workers, progress)
            status = document.report(outcomes, out)
    failed = any(each.failed for each in outcomes) or all(each.error for each in outcomes)
    return Finished(document, outcomes, status or (BAD_INPUT if failed else 0))


def run_here(
    cells: Sequence[Cell],
    threads: int | None = None,
    progress: Progress = quiet,
    fork: bool = False,
) -> list[Outcome]:
    """`run_cells` on this machine, keeping no work. With `fork`, see `Campaign.fork`."""
    with open_workers(None, threads, fork=fork) as workers:
        return run_cells(cells, None, workers, progress)


def run_cells(
    cells: Sequence[Cell], folder: Path | None, workers: Workers, progress: Progress
) -> list[Outcome]:
    """An outcome for each cell. Shards run side by side and are added in one fixed order."""
    runs = [_CellRun(cell, folder) for cell in cells]
    under_way: deque[int] = deque()  # The cell of each shard that the workers have taken.

    def show(number: int, share: float, doing: str) -> None:
        progress((number + share) / len(cells), f"{doing} ({number + 1} of {len(cells)})")

    def shards() -> Iterator[Shard]:
        for number, run in enumerate(runs):
            for shard in run.missing_shards(partial(show, number)):
                under_way.append(number)
                yield shard

    for result in workers(shards()):
        number = under_way.popleft()
        show(number, runs[number].add(result), cells[number].name)
    return [run.outcome for run in runs if run.outcome]


class _CellRun:
    """One cell on its way to an outcome. It holds its work, which can be large, until then."""

    def __init__(self, cell: Cell, folder: Path | None) -> None:
        self._cell, self._folder = cell, folder
        self._kept: KeptWork | None = None
        self.outcome: Outcome | None = None

    def missing_shards(self, progress: Progress) -> Iterator[Shard]:
        """Each is made when it is asked for, until one fails."""
        kept = self._kept = self._try(lambda: KeptWork(self._cell.prepare(), self._folder))
        if kept and self._folder:
            self._try(partial(kept.work.attend, self._folder.parent, progress))
        self._try(self._end_if_complete)
        for index in range(kept.added, kept.work.shards) if kept else ():
            if shard := self._try(partial(kept.work.shard, index)):
                yield shard

    def add(self, result: Any) -> float:
        """Take in what the next shard gave, and say which share of the cell is done."""
        if isinstance(result, Failure):
            self._try(lambda: result)
        elif self._kept:
            self._try(partial(self._kept.add, result))
            self._try(self._end_if_complete)
        return self._kept.added / self._kept.work.shards if self._kept else 1

    def _end_if_complete(self) -> None:
        if self._kept and self._kept.added == self._kept.work.shards:
            self.outcome, self._kept = Outcome(self._cell, self._kept.work.result()), None

    def _try(self, step: Shard) -> Any:
        """What the step gives, or None once the cell has ended. A failure ends it."""
        result = None if self.outcome else attempt(step)
        if not isinstance(result, Failure):
            return result
        self.outcome, self._kept = Outcome(self._cell, None, result.error, result.unsupported), None
        return None
