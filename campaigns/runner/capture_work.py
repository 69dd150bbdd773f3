"""One target on the bench: captured, and judged each time that its traces have doubled."""

import hashlib
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from leaklab.campaigns.audit.driver import drive
from leaklab.campaigns.checks.evidence import Gap
from leaklab.campaigns.checks.verdicts import earned
from leaklab.campaigns.results import Gate, Result, Verdict
from leaklab.campaigns.runner.model import Job
from leaklab.campaigns.stored.classes import find_classes
from leaklab.campaigns.stored.tvla import StoreSubject
from leaklab.campaigns.stored.views import first_of
from leaklab.capture.plan import Plan
from leaklab.capture.record import Capture, CaptureSettings, Instrument, open_capture, provenance_of
from leaklab.capture.sources.chipwhisperer.library import ScopeLostError
from leaklab.capture.sources.instrument import firmware_identity
from leaklab.capture.store import Store
from leaklab.targets.build.platforms import Recordable
from leaklab.targets.rtl.design import Design
from leaklab.targets.support.progress import Progress

FIRST_LOOK = 256
RETRY_SECONDS = 2


@dataclass(frozen=True)
class Look:
    """A judgement of the first `traces`, with the false-alarm rate divided by `comparisons`."""

    traces: int
    comparisons: int


def looks(traces: int, stop_early: bool) -> list[Look]:
    """The last gets half of the rate, and the early ones a quarter, an eighth and so on."""
    doubling = (Look(FIRST_LOOK << k, 4 << k) for k in range(traces.bit_length()))
    early = [look for look in doubling if look.traces < traces] if stop_early else []
    return [*early, Look(traces, 2 if early else 1)]


@dataclass(frozen=True)
class Session:
    """All that decides a store's traces, and how many seconds to `wait` for a lost scope."""

    target: Recordable
    plan: Plan
    instrument: Instrument
    settings: CaptureSettings
    wait: float

    def store_name(self) -> str:
        """It changes with the code and the settings, so no store answers for another."""
        scope, settings = self.instrument, replace(self.settings, retries=0)
        code, model = firmware_identity(self.target), None
        if scope.scope == "virtual" and not isinstance(self.target, Design):
            model = scope.leakage(self.target.board)
        facts = code, [*self.plan.trials(0, 32)], scope.scope, scope.kit, scope.serial, model
        digest = hashlib.sha256(repr((facts, settings)).encode()).hexdigest()
        return f"{re.sub(r'[^A-Za-z0-9]+', '-', self.target.name)}-{digest[:12]}.zarr"


class CaptureWork(Job):
    """It has no shards and needs no checkpoint: its store is what a later run goes on from."""

    shards = 0

    def __init__(self, session: Session, schedule: list[Look], required: tuple[Gate, ...]) -> None:
        self._session, self._looks, self._required = session, schedule, required

    def attend(self, out: Path, progress: Progress) -> None:
        path, most = out / "stores" / self._session.store_name(), self._looks[-1].traces
        with _Filler(self._session, path) as filler:
            for look in self._looks:

                def show(share: float, doing: str, reach: float = look.traces / most) -> None:
                    progress(share * reach, doing)

                store = first_of(filler.fill(look.traces, show), look.traces)
                show(1, f"Testing {self._session.target.name}")
                subject = StoreSubject(store, find_classes(store), require=self._required)
                result = subject.with_growth(drive(subject, comparisons=look.comparisons))
                if result.outcome(self._required) is Verdict.LEAK:
                    break
        if look.traces < most:
            _stopped_early(result, f"{look.traces:,} of {most:,} traces")
        result.setup |= {"traces_planned": most, "traces_per_second": filler.speed}
        result.notes += filler.notes()
        self._result = result


def _stopped_early(result: Result, after: str) -> None:
    """A pass in power needs all the traces that were asked for."""
    reason = f"The capture stopped after {after}, since a required check leaks for certain."
    result.notes.append(reason)
    for gate in result.checks.keys() - {Gate.TIME}:
        earned(result.checks[gate], [Gap(f"{reason} Set stop_early = false to take them all.")])


class _Filler(ExitStack):
    """Opens the scope when traces are first missing, and again whenever it was lost."""

    def __init__(self, session: Session, path: Path) -> None:
        super().__init__()
        self._session, self._path = session, path
        self._capture: Capture | None = None
        self._losses = 0
        self.speed: float | None = None

    def fill(self, traces: int, progress: Progress) -> Store:
        tries = 0
        while (stored := self._stored()) < traces:
            try:
                self._capture = self._capture or self._open(progress)
                self.speed = self._capture.fill(traces, progress).traces_per_second
            except ScopeLostError:
                self._losses += self._capture is not None
                self._capture, tries = None, 1 if self._stored() > stored else tries + 1
                self.close()
                if not self._losses or tries * RETRY_SECONDS > self._session.wait:
                    raise
                progress(self._stored() / traces, "Waiting for the scope to be plugged in again")
                time.sleep(RETRY_SECONDS)
        return Store(self._path)

    def notes(self) -> Iterator[str]:
        if self.speed:
            yield f"The bench gave {self.speed:,.1f} traces a second."
        if self._losses:
            yield f"Times that the scope was lost and found again: {self._losses:,}."

    def _stored(self) -> int:
        return len(Store(self._path)) if provenance_of(self._path) else 0

    def _open(self, progress: Progress) -> Capture:
        it = self._session
        progress(0, f"Preparing {it.target.name}")
        opening = open_capture(
            it.target, self._path, it.plan, it.instrument, it.settings, resume=True
        )
        return self.enter_context(opening)
