"""One interface over the library's scopes. This is the only module that touches their settings."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.capture.sources.chipwhisperer.kits import Kit, find_kit
from leaklab.capture.sources.chipwhisperer.retries import CaptureError, Fault
from leaklab.targets.support.errors import LeaklabError

DEFAULT_GAIN_DB = 25.0
FEWEST_SAMPLES = 16
"""The Husky misbehaves below 7."""
MOST_SEGMENTS = 64
"""More would save little, and one fault spoils them all."""

Codes = NDArray[np.integer[Any]]


class Scope:
    """A Lite or a Pro. Times are in cycles of the target, counted from the trigger's store."""

    def __init__(self, raw: Any, kit: Kit) -> None:
        self.raw = raw
        self.kit = kit
        self.clock_hz = self._asked_hz = 0.0
        self.samples_per_cycle = 1
        self._wanted = slice(0)
        self._segments = self._samples = 1

    def start(self, clock_hz: float) -> None:
        """Connect the pins and give the target its clock."""
        self.raw.default_setup(verbose=False)
        self.raw.adc.decimate = 1  # default_setup leaves these as their last user did.
        self.raw.adc.presamples = 0
        self.raw.clock.clkgen_freq = self._asked_hz = clock_hz
        self.clock_hz = self.raw.clock.clkgen_freq  # The nearest that it can make.

    def configure(self, samples_per_cycle: int, gain_db: float | None) -> float | None:
        """Returns the gain in force. The target's clock may stumble, so reset it afterwards."""
        rates = self.kit.rates(self._asked_hz)
        if samples_per_cycle not in rates:
            choices = f"1 to {rates[-1]}" if len(rates) > 2 else " or ".join(map(str, rates))
            raise LeaklabError(
                f"The {self.kit.name} takes {choices} samples per cycle, not {samples_per_cycle}."
            )
        self.samples_per_cycle = samples_per_cycle
        self._set_rate()
        return self.set_gain(gain_db)

    def set_gain(self, gain_db: float | None) -> float | None:
        if self.kit.gains is None:
            if gain_db is not None:
                raise LeaklabError(f"The {self.kit.name} has a fixed gain. Leave --gain out.")
            return None
        low, high = self.kit.gains
        gain_db = DEFAULT_GAIN_DB if gain_db is None else gain_db
        if not low <= gain_db <= high:
            raise LeaklabError(
                f"The gain of the {self.kit.name} runs from {low} to {high} dB, not {gain_db}."
            )
        self.raw.gain.db = gain_db
        return gain_db

    @property
    def serial_number(self) -> str:
        return str(self.raw.sn)

    @property
    def buffer_cycles(self) -> int:
        return self.kit.buffer // self.samples_per_cycle

    @property
    def streams(self) -> bool:
        return self.kit.streams(self.clock_hz * self.samples_per_cycle)

    def reach(self, first: int) -> int:
        """The most cycles that one capture can hold, if it starts at cycle `first`."""
        return (1 << 31) // self.samples_per_cycle if self.streams else self.buffer_cycles

    def most_segments(self, cycles: int) -> int:
        """How many calls one capture can hold, with so many cycles of each."""
        padded = cycles * self.samples_per_cycle + FEWEST_SAMPLES
        return max(1, min(MOST_SEGMENTS, self.kit.segment_buffer // padded))

    def arm(self, first: int, cycles: int, seconds: float, segments: int = 1) -> int:
        """Get ready for these cycles. Returns how long the target must hold back its trigger."""
        samples = self._want(0, cycles, segments)
        if self.kit.stream_rate:
            self.raw.adc.stream_mode = samples > self.kit.buffer
        self.raw.adc.samples = samples
        self.raw.adc.offset = first * self.samples_per_cycle + self.kit.latency
        self.raw.adc.timeout = seconds
        self.raw.arm()
        return 0

    def wait(self) -> bool:
        """Let the capture end; False if it failed, when the scope holds stale or void samples."""
        return not self.raw.capture()

    def codes(self) -> Codes:
        """The raw samples of the capture that just succeeded, (segment, sample)."""
        codes = np.asarray(self.raw.get_last_trace(as_int=True))
        if len(codes) < (total := self._segments * self._samples):
            raise CaptureError(Fault.OVERFLOW)
        wanted = codes[:total].reshape(self._segments, -1)[:, self._wanted]
        return wanted.astype(np.uint8 if self.kit.bits == 8 else np.int16)

    def trigger_cycles(self) -> float | None:
        """How long the trigger was high since arming, by the scope's clock. Ask once it is low."""
        return int(self.raw.adc.trig_count) / self.samples_per_cycle

    def shift_phase(self) -> bool:
        """Sample at another point of the cycle, if it can. Reset the target afterwards."""
        return False

    def hold_reset(self, held: bool) -> None:
        self.raw.io.nrst = "low" if held else "high_z"

    def _want(self, skip: int, cycles: int, segments: int) -> int:
        """Note which cycles of the next capture to keep; return the samples to ask for."""
        stop = (skip + cycles) * self.samples_per_cycle
        self._wanted = slice(skip * self.samples_per_cycle, stop)
        self._segments, self._samples = segments, max(stop, FEWEST_SAMPLES)
        return self._samples

    def _set_rate(self) -> None:
        self.raw.clock.adc_src = f"clkgen_x{self.samples_per_cycle}"
        self._await_lock()

    def _await_lock(self) -> None:
        for _ in range(10):
            if self.raw.clock.adc_locked:
                return
            self.raw.clock.reset_adc()
            time.sleep(0.1)
        raise LeaklabError("The scope's sample clock does not lock. Plug the scope in again.")


class Husky(Scope):
    def start(self, clock_hz: float) -> None:
        super().start(clock_hz)
        self.raw.adc.bits_per_sample = self.kit.bits
        self.raw.adc.lo_gain_errors_disabled = True  # A quiet window is no fault.
        self.raw.adc.segment_cycle_counter_en = False  # Each segment waits for a trigger.

    def arm(self, first: int, cycles: int, seconds: float, segments: int = 1) -> int:
        self.raw.errors.clear()
        if segments != self._segments:
            self.raw.adc.segments = segments
        return super().arm(first, cycles, seconds, segments)

    def wait(self) -> bool:
        return not self.raw.capture(poll_done=self._wanted.stop <= self.kit.buffer)

    def codes(self) -> Codes:
        """Its error flags do not make a capture fail. The codes say better what has clipped."""
        if (self.raw.adc.errors or "").replace("ADC clipped", "").strip(", "):
            raise CaptureError(Fault.OVERFLOW)
        return super().codes()

    def _set_rate(self) -> None:
        """One PLL makes both clocks, so the target's moves with the multiplier."""
        self.raw.clock.adc_mul = self.samples_per_cycle
        self._await_lock()
        self.clock_hz = self.raw.clock.clkgen_freq


class Nano(Scope):
    """It has no offset. The target delays the trigger instead, in whole steps."""

    CLOCK_HZ = 7.5e6
    DELAY_STEP = 1024

    def start(self, clock_hz: float) -> None:
        """It divides 240 MHz by powers of two; 7.5 MHz is within a UART's tolerance of 7.37."""
        self.raw.default_setup()
        self.raw.io.clkout = self.clock_hz = self._asked_hz = self.CLOCK_HZ

    def reach(self, first: int) -> int:
        return self.buffer_cycles - first % self.DELAY_STEP

    def arm(self, first: int, cycles: int, seconds: float, segments: int = 1) -> int:
        skip = first if first + cycles <= self.buffer_cycles else first % self.DELAY_STEP
        self.raw.adc.samples = self._want(skip, cycles, segments)
        self.raw._timeout = seconds
        self.raw.arm()
        return first - skip

    def trigger_cycles(self) -> None:
        """It has no such counter, and its target has no other clock to choose."""

    def shift_phase(self) -> bool:
        """Its two clocks start in any phase, and in some of them every trace clips."""
        self.raw.reset_clock_phase()
        return True

    def _set_rate(self) -> None:
        self.raw.adc.clk_src = "int"
        self.raw.adc.clk_freq = self.clock_hz * self.samples_per_cycle


def kit_of(raw: Any) -> Kit:
    """Of what `chipwhisperer.scope()` returned."""
    return find_kit(raw._getCWType())


def drive(raw: Any) -> Scope:
    kit = kit_of(raw)
    return {"nano": Nano, "husky": Husky, "husky-plus": Husky}.get(kit.name, Scope)(raw, kit)
