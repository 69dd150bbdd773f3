"""One verified trace for each input, however long the call and whatever goes wrong."""

import struct
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from leaklab.capture.plan import Trial
from leaklab.capture.provenance import Acquisition
from leaklab.capture.sources.base import CaptureSettings, Trace, clips
from leaklab.capture.sources.chipwhisperer.adjustment import adjust, check_clock
from leaklab.capture.sources.chipwhisperer.bench import Bench
from leaklab.capture.sources.chipwhisperer.client import Reply
from leaklab.capture.sources.chipwhisperer.retries import REMEDIES, CaptureError, Fault
from leaklab.capture.sources.chipwhisperer.scopes import Codes
from leaklab.targets.emulator.runs import Run
from leaklab.targets.operations import Values
from leaklab.targets.support.errors import FirmwareError, LeaklabError

T = TypeVar("T")

PREFERRED_SAMPLES_PER_CYCLE = 4
SHORTEST_WAIT = 2.0
PILOT_TRACES, PILOT_SAMPLES = 8, 20_000
"""The gain is set on so many traces, or on fewer that have so many samples."""
SCOPE_CAUSES = (Fault.MISSED_TRIGGER, Fault.CLIPPING, Fault.OVERFLOW)


class Recorder:
    """Boots the target, and times it on the `pilot` input to choose how to capture."""

    def __init__(self, bench: Bench, settings: CaptureSettings, pilot: Values) -> None:
        self.retries: Counter[str] = Counter()
        self.resets = 0
        self._bench, self._scope, self._settings = bench, bench.scope, settings
        self._operation = bench.device.operation
        self._lead = bench.device.lead_cycles
        self._is_set_up = False
        self._allowance = 0
        """The cycles that a capture provides for: the longest call so far, or a little more."""
        self._trigger_overhead: float | None = None
        """The cycles by which a trigger outlasts its call. Without them, no segments are taken."""

        bench.configure(1, settings.gain_db)
        bench.boot()
        self._allowance = self._retry(0, 0, partial(self._time, pilot)).cycles
        rate = settings.samples_per_cycle or self._best_rate()
        self._gain_db = bench.configure(rate, settings.gain_db)
        self._reset()
        if self._window_cycles() > self._scope.reach(self._lead + settings.first_cycle):
            self._refuse_randomised(pilot)

    def prepare(self, pilots: Sequence[Values]) -> None:
        """Check the target's clock, and choose a gain or a phase at which `pilots` do not clip."""
        self._trigger_overhead = self._retry(0, 0, lambda _, __: check_clock(self._bench))
        samples = self._window_cycles() * self._scope.samples_per_cycle
        pilots = pilots[: min(PILOT_TRACES, -(-PILOT_SAMPLES // samples))]

        def sample() -> Codes:
            return np.concatenate([self._joined(0, inputs, True)[0] for inputs in pilots])

        if self._settings.gain_db is None:
            self._gain_db = adjust(self._scope, sample, self._reset)

    def describe(self) -> Acquisition:
        """The settings in force."""
        return Acquisition(
            scope=self._scope.kit.name,
            serial_number=self._scope.serial_number,
            clock_hz=self._scope.clock_hz,
            adc_bits=self._scope.kit.bits,
            gain_db=self._gain_db,
            samples_per_cycle=self._scope.samples_per_cycle,
            first_cycle=self._settings.first_cycle,
            stop_cycle=self._settings.stop_cycle,
            lead_cycles=self._lead,
            latency_samples=self._scope.kit.latency,
            keep_clipped=self._settings.keep_clipped,
        )

    def take_tally(self) -> dict[str, Any]:
        tally = {"retries": dict(self.retries), "resets": self.resets}
        self.retries, self.resets = Counter(), 0
        return tally

    @property
    def method(self) -> str:
        """How the longest call so far is recorded."""
        cycles = self._window_cycles()
        if self._segments > 1:
            return f"in segments, {self._segments} calls to a buffer"
        if cycles <= self._scope.buffer_cycles:
            return "in one buffer"
        if self._scope.streams:
            return "streamed"
        return f"joined from about {-(-cycles // self._scope.buffer_cycles)} runs"

    def records(self, trials: Iterable[Trial]) -> Iterator[Trace]:
        """As `record`, with several calls in one capture where the scope takes segments."""
        remaining = iter(trials)
        while batch := list(islice(remaining, self._segments)):
            taken = self._segmented(batch) if len(batch) > 1 else {}
            for trial in batch:
                codes, run = taken.get(trial.index) or self.record(trial.index, trial.inputs)
                yield Trace(trial, run, codes)

    def record(self, index: int, inputs: Values) -> tuple[Codes, Run]:
        """The trace of the window, in raw ADC codes. `index` makes its requests unique."""
        return self._joined(index, inputs, self._settings.keep_clipped)

    def _joined(self, index: int, inputs: Values, may_clip: bool) -> tuple[Codes, Run]:
        def piece(first: int) -> tuple[Codes, Run]:
            return self._retry(index, first, partial(self._capture, inputs, first, may_clip))

        first = self._settings.first_cycle
        codes, run = piece(first)
        pieces, stop = [codes], self._stop(run.cycles)
        while (first := first + len(codes) // self._scope.samples_per_cycle) < stop:
            self._refuse_randomised(inputs)
            codes, again = piece(first)
            if again != run:
                raise self._cannot_join("two runs on the same input differ in cycles or output")
            pieces.append(codes)
        return np.concatenate(pieces), run

    @property
    def _segments(self) -> int:
        known = self._trigger_overhead is not None
        return self._scope.most_segments(self._window_cycles()) if known else 1

    def _segmented(self, trials: Sequence[Trial]) -> dict[int, tuple[Codes, Run]]:
        """The sound traces of one capture, by index. After any fault there are none."""
        try:
            rows, runs = self._capture_segments(trials)
        except CaptureError as failed:
            self.retries[self._recover(failed.cause)] += 1
            return {}
        high, rate = self._scope.trigger_cycles() or 0, self._scope.samples_per_cycle
        expected = sum(run.cycles + (self._trigger_overhead or 0) for run in runs)
        if abs(high - expected) > len(runs) / rate:
            # The code moves the trigger itself, so a segment may belong to another call.
            self._trigger_overhead = None
            return {}
        taken = {}
        for trial, row, run in zip(trials, rows, runs, strict=True):
            self._provide_for(run)
            needed = len(self._settings.window(run.cycles)) * rate
            if not self._settings.keep_clipped and clips(row[:needed], self._scope.kit.bits):
                self.retries[Fault.CLIPPING] += 1
            elif needed <= len(row):
                taken[trial.index] = row[:needed], run
        return taken

    def _capture_segments(self, trials: Sequence[Trial]) -> tuple[Codes, list[Run]]:
        scope, first, seconds = self._scope, self._settings.first_cycle, self._timeout(0)
        self._set_up()
        scope.arm(self._lead + first, self._window_cycles(), seconds, len(trials))
        try:
            runs = [self._run(it.inputs, _tag(it.index, first, 0), seconds) for it in trials]
        finally:
            captured = scope.wait()  # Nothing else disarms it.
        if not captured:
            raise CaptureError(Fault.MISSED_TRIGGER)
        return scope.codes(), runs

    def _capture(
        self, inputs: Values, first: int, may_clip: bool, tag: int, seconds: float
    ) -> tuple[Codes, Run]:
        """As much of the window from cycle `first` as one capture holds."""
        scope, device = self._scope, self._bench.device
        reach = scope.reach(self._lead + first)
        while True:
            provided = min(reach, self._stop(self._allowance) - first)
            device.load(inputs)
            device.start(tag, scope.arm(self._lead + first, provided, seconds))
            run = self._captured(inputs, tag, seconds)
            self._provide_for(run)
            needed = min(reach, self._stop(run.cycles) - first)
            if needed <= provided:
                break
        if needed <= 0:
            raise self._cannot_join("two runs on the same input differ in cycles")
        codes = scope.codes()[0, : needed * scope.samples_per_cycle]
        if not may_clip and clips(codes, scope.kit.bits):
            raise CaptureError(Fault.CLIPPING)
        return codes, run

    def _provide_for(self, run: Run) -> None:
        if run.cycles > self._allowance:
            self._allowance = run.cycles + run.cycles // 8

    def _run(self, inputs: Values, tag: int, seconds: float) -> Run:
        self._bench.device.load(inputs)
        self._bench.device.start(tag)
        return self._verified(inputs, self._bench.device.finish(tag, seconds))

    def _time(self, inputs: Values, tag: int, seconds: float) -> Run:
        """The scope is armed only if the firmware does not count its own cycles."""
        if self._bench.device.counts_cycles:
            return self._run(inputs, tag, seconds)
        self._bench.device.load(inputs)
        self._bench.device.start(tag, self._scope.arm(0, 1, seconds))
        return self._captured(inputs, tag, seconds)

    def _captured(self, inputs: Values, tag: int, seconds: float) -> Run:
        """The end of a call under an armed scope."""
        captured, reply = self._scope.wait(), self._bench.device.finish(tag, seconds)
        if not captured:
            raise CaptureError(Fault.MISSED_TRIGGER)
        if not self._bench.device.counts_cycles:
            reply = replace(reply, cycles=self._trigger_cycles())
        return self._verified(inputs, reply)

    def _trigger_cycles(self) -> int | None:
        """A scope that cannot time them takes the call to last as long as the window."""
        if (cycles := self._scope.trigger_cycles()) is None:
            return self._settings.stop_cycle
        if round(cycles) < 1:
            raise CaptureError(Fault.MISSED_TRIGGER)
        return round(cycles)

    def _verified(self, inputs: Values, reply: Reply) -> Run:
        result = self._operation.result(reply.outputs, reply.returned)
        if not self._operation.is_right(inputs, result):
            raise CaptureError(Fault.WRONG_RESULT)
        if reply.cycles is None:
            raise LeaklabError(
                "The target cannot count the cycles of this call: a Cortex-M0 counts up to "
                "16,777,215. Choose a smaller modulus or another board."
            )
        return Run(inputs, reply.outputs, reply.returned, result, reply.cycles, signature=())

    def _retry(self, index: int, first: int, attempt: Callable[[int, float], T]) -> T:
        """Try until nothing goes wrong. Each attempt has its own tag, and a longer time-out."""
        for failures in range(self._settings.retries + 1):
            try:
                self._set_up()
                return attempt(_tag(index, first, failures), self._timeout(failures))
            except CaptureError as failed:
                cause = self._recover(failed.cause)
                self.retries[cause] += 1
        error = FirmwareError if cause in (Fault.WRONG_RESULT, Fault.HANG) else LeaklabError
        raise error(f"Trace {index} failed {failures + 1} times ({cause}). {REMEDIES[cause]}")

    def _set_up(self) -> None:
        if not self._is_set_up:
            self._bench.device.set_up(self._timeout(None))
            self._is_set_up = True

    def _reset(self) -> None:
        self._bench.reset()
        self._is_set_up = False

    def _timeout(self, failures: int | None) -> float:
        """Seconds to wait for a call. One never timed gets as long as the simulator allows it."""
        cycles = self._operation.cycle_limit
        if self._allowance and failures is not None:
            cycles = min(cycles, self._allowance * 4 ** (failures + 1))
        return SHORTEST_WAIT + cycles / self._scope.clock_hz

    def _recover(self, cause: Fault) -> Fault:
        """Bring the target back, resetting it if need be. Returns the cause, now better known."""
        if cause in SCOPE_CAUSES:
            return cause
        self._is_set_up = False
        heard = self._bench.link.resynchronise()
        if not self._bench.link.answers():
            cause = Fault.HANG
        elif cause == Fault.TIME_OUT and self._bench.link.ack in heard:
            cause = Fault.LATE_REPLY
        if cause in (Fault.HANG, Fault.WRONG_RESULT):
            self._reset()
            self.resets += 1
        return cause

    def _stop(self, cycles: int) -> int:
        return self._settings.window(cycles).stop

    def _window_cycles(self) -> int:
        return len(self._settings.window(self._allowance))

    def _best_rate(self) -> int:
        """The most samples per cycle, up to the usual four, that need no joining."""
        kit, clock_hz = self._scope.kit, self._scope.clock_hz
        cycles = self._window_cycles()
        unjoined = [
            rate
            for rate in kit.rates(clock_hz)
            if rate <= PREFERRED_SAMPLES_PER_CYCLE
            and (cycles * rate <= kit.buffer or kit.streams(rate * clock_hz))
        ]
        return max(unjoined, default=1)

    def _refuse_randomised(self, inputs: Values) -> None:
        if self._bench.device.is_randomised(inputs):
            raise self._cannot_join("this implementation is randomised")

    def _cannot_join(self, reason: str) -> LeaklabError:
        first = self._settings.first_cycle
        stop = first + self._scope.reach(self._lead + first)
        return LeaklabError(
            f"The call outlasts the buffer of the {self._scope.kit.name}, and windows of repeated "
            f"runs cannot be joined: {reason}. Record a part, such as --window {first}:{stop}, "
            "or let a Pro or a Husky stream at 1 sample per cycle."
        )


def _tag(index: int, first: int, failures: int) -> int:
    return zlib.crc32(struct.pack("<QQQ", index, first, failures))
