"""Spreads work that is partly Python over the cores, which threads cannot do."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_work: Callable[[Any], Any]  # In a child.


def forks_for(cores: int) -> int:
    """1 where forking will not do: it is safe only on Linux, and a daemon may have no children."""
    return cores if sys.platform == "linux" and not multiprocessing.current_process().daemon else 1


def forked_map(
    work: Callable[[Item], Outcome], items: Iterable[Item], processes: int
) -> Iterator[Outcome]:
    """As `map`, a few items ahead. `work` is inherited, so only items and outcomes must pickle."""
    if processes == 1:
        yield from map(work, items)
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _adopt, (work,))
    pending: deque[Future[Outcome]] = deque()
    try:
        for item in items:
            with warnings.catch_warnings():  # The children use no lock of the progress bar's.
                warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
                pending.append(pool.submit(_do, item))
            if len(pending) > 3 * processes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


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
