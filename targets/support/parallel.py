"""The one parallel map, over threads or forked processes."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_AHEAD = 3  # Items in flight for each worker. Their outcomes wait in memory for their turn.

_work: Callable[[Any], Any]  # In a child.


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(
    work: Callable[[Item], Outcome],
    items: Iterable[Item],
    workers: int | None = None,
    *,
    fork: bool = False,
    stop: threading.Event | None = None,
) -> Iterator[Outcome]:
    """As `map`, on `workers` threads (one for each core), and only a few items ahead.

    `fork` asks for processes, for work that is mostly Python. They inherit `work`, so only items
    and outcomes must pickle. Where this process may not fork, it is threads all the same. `stop`
    is set when the map ends, for whatever reason, so that long work on a thread can give up.
    """
    workers = workers or core_count()
    if workers == 1:
        yield from map(work, items)
        return
    fork = fork and _may_fork()
    pool: Executor = (
        ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _adopt, (work,))
        if fork
        else ThreadPoolExecutor(workers)
    )

    def submit(item: Item) -> Future[Outcome]:
        if not fork:
            return pool.submit(work, item)
        with warnings.catch_warnings():  # The children use no lock of the progress bar's.
            warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
            return pool.submit(_do, item)

    try:
        for pending in look_ahead(map(submit, items), lambda: workers):
            yield pending.result()
    finally:
        if stop:
            stop.set()
        pool.shutdown(cancel_futures=True)


def look_ahead(submitted: Iterable[Item], workers: Callable[[], int]) -> Iterator[Item]:
    """Yield each item once enough later ones have been drawn to keep the workers busy."""
    pending: deque[Item] = deque()
    for item in submitted:
        pending.append(item)
        while len(pending) > _AHEAD * workers():
            yield pending.popleft()
    while pending:
        yield pending.popleft()


def _may_fork() -> bool:
    """It is safe only on Linux. A program may ask for spawn, and a daemon may have no children."""
    spawns = multiprocessing.get_start_method(allow_none=True) == "spawn"
    return sys.platform == "linux" and not spawns and not multiprocessing.current_process().daemon


def _adopt(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent winds the pool up,
    threading.Thread(target=_follow_parent, daemon=True).start()  # unless it is killed.


def _follow_parent() -> None:
    parent = os.getppid()
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _do(item: Any) -> Any:
    return _work(item)
