"""From the emulator's leakage to ADC codes."""

import numpy as np
from numpy.typing import NDArray

from leaklab.capture.sources.virtual.target import VirtualTarget
from leaklab.targets.models import LeakageModel

REFERENCE_GAIN_DB = 25
"""The gain at which the scope shows the leakage model as the simulator does."""


class Recording:
    """Keeps leakage, (segment, cycle, phase), from `offset` cycles after each rising edge."""

    def __init__(self, target: VirtualTarget, offset: int, shape: tuple[int, int, int]) -> None:
        self.leakage = np.zeros(shape, np.float32)
        self.requests: list[bytes] = []
        """For each segment that was triggered, what the target had last heard."""
        self._target, self._chip, self._offset = target, target.chip, offset
        self._filled = 0
        if self._chip:
            self._chip.rises, self._chip.high_cycles = [], 0

    @property
    def high_cycles(self) -> int:
        return self._chip.high_cycles if self._chip else 0

    def __call__(self, first: int, samples: NDArray[np.float32]) -> None:
        rises = self._chip.rises if self._chip and self._chip is self._target.chip else []
        for number in range(self._filled, min(len(rises), len(self.leakage))):
            if rises[number] > first + len(samples):
                return
            if number == len(self.requests):
                self.requests.append(self._target.last_heard)
            row, shift = self.leakage[number], rises[number] + self._offset - first
            part = samples[max(shift, 0) : max(shift + len(row), 0)]
            row[max(-shift, 0) :][: len(part)] = part
            if shift + len(row) <= len(samples):
                self._filled = number + 1


def digitise(
    leakage: NDArray[np.float32],
    model: LeakageModel,
    samples_per_cycle: int,
    rng: np.random.Generator,
    gain_db: float,
    bits: int,
) -> NDArray[np.float32]:
    """Whole codes with the model's noise and offset, clipped to the ADC's range."""
    phases, gains = zip(*model.sampled(samples_per_cycle), strict=True)
    signal = (leakage[:, phases] * np.array(gains, np.float32)).ravel()
    signal += model.noise * rng.standard_normal(len(signal), np.float32)
    signal *= 10 ** ((gain_db - REFERENCE_GAIN_DB) / 20)
    codes: NDArray[np.float32] = np.rint((signal + model.offset) * 2 ** (bits - model.adc_bits))
    return codes.clip(0, (1 << bits) - 1)
