"""What firmware and hardware designs share as subjects: leaklab chooses and runs their inputs."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.statistics.control import Instrument
from leaklab.analysis.statistics.tiles import MAX_SAMPLES, Batch
from leaklab.analysis.statistics.tvla import Groups
from leaklab.campaigns.audit.driver import UNJUDGED, Subject
from leaklab.campaigns.audit.selection import SEARCHED, select
from leaklab.campaigns.audit.settings import DEFAULT_TRACES, Settings
from leaklab.campaigns.checks.evidence import Selection
from leaklab.campaigns.checks.instruments import simulated_instrument
from leaklab.campaigns.checks.measurement import Measurement, cut
from leaklab.campaigns.checks.survey import Survey
from leaklab.campaigns.results import Gate, Result, Verdict
from leaklab.campaigns.results.gates import highest_order
from leaklab.capture.plan import BLOCK, SECRETS, Trial
from leaklab.targets.build.platforms import AnyTarget
from leaklab.targets.emulator.device import Device
from leaklab.targets.emulator.machine import WINDOW
from leaklab.targets.emulator.runs import Run
from leaklab.targets.models import LeakageModel, Toggles
from leaklab.targets.operations.custom import Custom
from leaklab.targets.operations.manifest import Acceptance
from leaklab.targets.rtl.device import RtlDevice
from leaklab.targets.support.progress import Share, quiet

TRIED = "edge and random secrets"

_PASS_MOMENTS = 4096  # Of a window each, held at once: 2 GiB. Longer traces are simulated again.
_SURVEYED, _SURVEYED_APART = 500_000_000, 40_000_000  # Cycles, for runs side by side and apart.
_BATCH, _FEWEST = 64, 3  # Runs. They are the same for any number of lanes, and so is the result.
_PAIRED, _PILOT = 8192, 16  # Traces in a batch of the pairs check, and for its selection.

Consumer = Callable[[Sequence[Trial], int, NDArray[np.int16]], None]
"""Takes some trials, the number of a window, and their samples in it, (trace, sample)."""


class SimulatedSubject(Subject):
    """A `Subject` that pickles, and that threads may share."""

    checks: tuple[Gate, ...]
    """Those that apply, besides power."""
    model: LeakageModel | Toggles

    def __init__(self, target: AnyTarget, settings: Settings) -> None:
        self.target, self.settings = target, settings
        self.manifest = target.implementation.manifest
        operation, vectors = target.operation, self.manifest.vectors
        known = operation.vector_secrets(vectors) if isinstance(operation, Custom) else []
        self.plan = settings.plan(operation, tuple(known[:SECRETS]))
        self.fixed_inputs = self.plan.fixed_inputs(Random(settings.seed))

    @property
    @abstractmethod
    def built(self) -> Any:
        """The firmware, or the design's model."""

    @property
    @abstractmethod
    def device(self) -> Device | RtlDevice: ...

    @property
    @abstractmethod
    def identity(self) -> str:
        """What decides its traces and findings, besides its manifest, model and settings."""

    @abstractmethod
    def simulate(
        self, trials: Iterable[Trial], consume: Consumer, windows: range, threads: int | None
    ) -> Iterator[Sequence[Run]]:
        """Give those windows of each trace to `consume`, in one fixed order, and yield the runs."""

    @cached_property
    def length(self) -> int:
        """Of trace 0, in cycles. The part that all traces have in common is no longer."""
        return self.device.run([trial.inputs for trial in self.plan.trials(0, 1)])[0].cycles

    @property
    def rate(self) -> int:
        """Samples per cycle."""
        return self.model.samples_per_cycle

    @property
    def scenarios(self) -> Sequence["SimulatedSubject"]:
        return [self]

    @property
    def traces(self) -> int:
        return (self.settings.traces or self._usual_traces()) if self.settings.power else 0

    @property
    def samples(self) -> range:
        groups = self._groups(0)
        windows = _PASS_MOMENTS * 2 // groups.order // len(groups.parts) // self.rate
        return range(0, self.length * self.rate, max(1, windows) * self._window)

    @property
    def instrument(self) -> Instrument:
        return simulated_instrument(self.model)

    @property
    def shard(self) -> int | None:
        return None

    @cached_property
    def selection(self) -> Selection | None:
        if Gate.PAIRS not in self.settings.require or not self.traces:
            return None
        parts = len(self._groups(0).parts)
        if self.samples.stop <= MAX_SAMPLES:
            return Selection(np.arange(self.samples.stop), parts)
        cycles = min(self.length, SEARCHED // self.rate)
        noiseless = object.__new__(type(self))  # `copy` would go the way of a pickle.
        vars(noiseless).update(vars(self), model=self.model.model_copy(update={"noise": 0.0}))
        (pilot,) = noiseless.batches(range(_PILOT), np.arange(cycles * self.rate))
        return Selection(
            select(np.ptp(pilot.traces, axis=0) > 0, self._visits(cycles).repeat(self.rate)),
            parts,
            "the earliest in each piece of code that secrets, shares or masks reach",
            "Audit a smaller function, or bound the part that matters with triggers.",
        )

    @property
    def accepted(self) -> Sequence[Acceptance]:
        return self.manifest.accept

    def outline(self) -> Result:
        settings = self.settings
        checks = (*self.checks, Gate.POWER) if settings.power else self.checks
        checks += (Gate.PAIRS,) * (Gate.PAIRS in settings.require)
        simulation = {"seed": settings.seed, "model": self.model.name, "noise": self.model.noise}
        measured = isinstance(self.model, LeakageModel) and bool(self.model.measured)
        simulation["measured_bench"] = measured and settings.noise is None
        return Result(
            name=self.target.name,
            file=str(self.target.implementation.file),
            checks=dict.fromkeys(checks, UNJUDGED),
            setup=self.built.provenance() | simulation,
            expected={name: Verdict(it) for name, it in self.manifest.expect.items()},
        )

    def survey(self, progress: Share = quiet) -> Survey:
        """Runs of the fixed secret, and of edge and random ones. Long code gets fewer."""
        survey, plan = Survey(), self.plan
        survey.add(self.device.run([self.fixed_inputs]))
        samples, edges, step = plan.sample_inputs(), plan.edge_inputs(), _BATCH
        (cycles,) = survey.cycles
        if cycles * (len(samples) + len(edges)) > _SURVEYED:
            survey.add(self.device.run(samples[:1]))
            count = max(_BATCH, _SURVEYED // cycles)
            if survey.varying:  # Lanes that part ways take turns, so each costs as much as a run.
                count, step = max(_FEWEST, _SURVEYED_APART // cycles), 1
            edges = edges[: count * 3 // 4]
            samples = samples[1 : 1 + count - len(edges)]
        inputs = [*samples, *edges]
        for first in range(0, len(inputs), step):
            runs, random = (
                self.device.run(inputs[first : first + step]),
                max(0, len(samples) - first),
            )
            survey.add(runs[:random])
            # Edge secrets reach other code than random ones do, so they get witnesses of their own.
            survey.add(runs[random:], witnesses=16)
            progress(min(1, (first + step) / len(inputs)))
        return survey

    def measure(
        self, traces: range, samples: range, threads: int | None = 1, progress: Share = quiet
    ) -> Measurement:
        size = self._window
        windows = {at // size: self._groups(min(size, samples.stop - at)) for at in samples[::size]}

        def add(batch: Sequence[Trial], number: int, rows: NDArray[np.int16]) -> None:
            groups = windows[number]
            if (missing := groups.samples - rows.shape[1]) > 0:
                rows = np.pad(rows, ((0, 0), (0, missing)))  # Cut off below.
            labels = zip(*((trial.fixed, trial.half, trial.secret) for trial in batch), strict=True)
            groups.update(rows[:, : groups.samples], *labels)

        survey, numbers, lengths = Survey(), range(min(windows), max(windows) + 1), set[int]()
        for runs in self.simulate(self._by_class(traces), add, numbers, threads):
            survey.add(runs)
            lengths.update(run.traced * self.rate for run in runs)
            progress(survey.cycles.total() / len(traces))
        survey.traced = {min(lengths), max(lengths)}
        return Measurement(survey, cut([*windows.values()], min(survey.traced) - samples.start))

    def batches(
        self, traces: range, samples: NDArray[np.int64], threads: int | None = 1
    ) -> Iterator[Batch]:
        for first in traces[::_PAIRED]:
            yield self._batch(range(first, min(first + _PAIRED, traces.stop)), samples, threads)

    def _batch(self, traces: range, samples: NDArray[np.int64], threads: int | None) -> Batch:
        rows, trials = np.zeros((len(traces), len(samples)), np.int16), [*self._by_class(traces)]

        def keep(batch: Sequence[Trial], number: int, window: NDArray[np.int16]) -> None:
            start = number * self._window
            here = slice(*samples.searchsorted([start, start + window.shape[1]]))
            rows[[it.index - traces.start for it in batch], here] = window[:, samples[here] - start]

        windows = range(samples[0] // self._window, samples[-1] // self._window + 1)
        for _ in self.simulate(trials, keep, windows, threads):
            pass
        trials.sort(key=lambda it: it.index)
        labels = np.array([(it.fixed, it.half, it.secret) for it in trials]).T
        return Batch(rows, self._groups(0).places(*labels))

    @property
    def _window(self) -> int:
        """In samples."""
        return WINDOW * self.rate

    @property
    def _together(self) -> int:
        """The traces in a batch."""
        return _BATCH

    def _visits(self, cycles: int) -> NDArray[np.int64]:
        """See `selection.visits`. A design has no instructions."""
        return np.zeros(cycles, np.int64)

    def _groups(self, samples: int) -> Groups:
        return Groups(samples, highest_order(self.settings.require), self.plan.secrets)

    def _usual_traces(self) -> int:
        return DEFAULT_TRACES

    def _by_class(self, traces: range) -> Iterator[Trial]:
        """So that batches are of one class where possible: runs of one secret never part ways."""
        size = max(BLOCK, 2 * self._together)
        for first in traces[::size]:
            block = self.plan.trials(first, min(first + size, traces.stop))
            yield from sorted(block, key=lambda trial: (trial.fixed, trial.secret, trial.half))
