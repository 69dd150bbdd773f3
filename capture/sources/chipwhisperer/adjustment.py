"""What is due before the first trace: the right clock, and a signal within the ADC's range."""

import math
from collections.abc import Callable

import numpy as np

from leaklab.capture.sources.base import clips
from leaklab.capture.sources.chipwhisperer.bench import Bench
from leaklab.capture.sources.chipwhisperer.retries import CaptureError, Fault
from leaklab.capture.sources.chipwhisperer.scopes import DEFAULT_GAIN_DB, Codes, Scope
from leaklab.targets.support.errors import LeaklabError

PULSE_SECONDS = 2.0
TRIGGER_CYCLES = range(-7, 26)
"""By how much a trigger may outlast its call. About 9 are modelled."""
HEADROOM_DB = 6
"""For the extremes that a few traces do not reach."""
LARGEST_STEP_DB = 12
ATTEMPTS = 12


def check_clock(bench: Bench) -> float | None:
    """Have both sides time one long trigger, and refuse a target that runs on another clock.

    Returns the cycles that the scope counts beyond the call's, or None if either cannot count.
    """
    scope = bench.scope
    if not bench.device.counts_cycles or scope.trigger_cycles() is None:
        return None
    scope.arm(0, 1, PULSE_SECONDS)
    try:
        counted = bench.device.pulse(PULSE_SECONDS)
    finally:
        captured = scope.wait()
    timed = scope.trigger_cycles()
    if not (captured and counted and timed):
        raise CaptureError(Fault.MISSED_TRIGGER)
    if round(timed - counted) not in TRIGGER_CYCLES:
        raise LeaklabError(
            f"The target does not run on the scope's clock: it counted {counted:,} cycles while "
            f"the scope gave {timed:,.0f}, so it has about {counted / timed * scope.clock_hz:,.0f} "
            f"Hz in place of {scope.clock_hz:,.0f}. Samples would drift against its cycles. "
            "On a CW308, move the jumper J3 from the crystal to HS2/OUT."
        )
    return timed - counted


def adjust(scope: Scope, sample: Callable[[], Codes], reset: Callable[[], None]) -> float | None:
    """Bring the codes that `sample` captures into the ADC's range, if possible. Gives the gain."""
    if scope.kit.gains:
        return _choose_gain(scope, sample, *scope.kit.gains)
    for _ in range(ATTEMPTS):
        if not (clips(sample(), scope.kit.bits) and scope.shift_phase()):
            break
        reset()
    return None


def _choose_gain(scope: Scope, sample: Callable[[], Codes], low: float, high: float) -> float:
    """Each step is tried, since the amplifier's scale is only roughly in decibels."""
    gain = DEFAULT_GAIN_DB
    for _ in range(ATTEMPTS):
        step = _step(sample(), scope.kit.bits)
        if step < 0:
            high = gain - 1
        wanted = max(low, min(high, gain + step))
        if gain <= wanted <= gain + 1:
            break
        scope.set_gain(gain := wanted)
    return gain


def _step(codes: Codes, bits: int) -> int:
    """The decibels that would leave HEADROOM_DB between the extremes and the rails."""
    if clips(codes, bits):
        return -LARGEST_STEP_DB
    low, middle, high = np.percentile(codes, (0, 50, 100))
    share = max((high - middle) / ((1 << bits) - 1 - middle), (middle - low) / middle, 1e-9)
    return min(LARGEST_STEP_DB, math.floor(-20 * math.log10(share)) - HEADROOM_DB)
