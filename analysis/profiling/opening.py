"""Brings a trace to a profile's offset, sampling rate and gain."""

from dataclasses import dataclass

import numpy as np

from leaklab.analysis.profiling.beam import Floats
from leaklab.analysis.signal.align import find_shifts

CYCLES = 4096
REACH = 1024
"""The cycles by which a trace may start early or late."""

_ALIKE = 0.3  # A shift must bring the correlation to this,
_GAIN = 0.9  # and leave less than this share of what the unshifted trace lacks of 1.


@dataclass(frozen=True)
class Opening:
    """How traces of constant-time code begin."""

    waveform: Floats
    """Empty for variable time, where a landmark finds each step wherever it lies."""
    rate: int
    """The profile's samples per cycle."""

    def matched(self, trace: Floats, rate: int, reach: int = REACH) -> Floats:
        """The trace as the training traces would show it. It has `rate` samples a cycle."""
        if rate % self.rate:
            raise ValueError(
                f"The profile has {self.rate} samples a cycle, and the traces have {rate}."
            )
        size, missing = rate // self.rate, 0
        if reach and len(self.waveform) and len(trace) > rate:
            # What came before the trace is stood in for by the average cycle.
            cycle = trace[: len(trace) // rate * rate].reshape(-1, rate).mean(axis=0)
            padded = np.concatenate([np.tile(cycle, reach), trace, np.tile(cycle, reach)])
            shift = self._shift(padded, size, reach * self.rate)
            trace, missing = padded[reach * rate + shift : -reach * rate], max(0, -shift // size)
        trace = folded(trace, size)
        seen = trace[missing : len(self.waveform) or None]
        return (trace - seen.mean()) / (seen.std() or 1) if len(seen) else seen

    def _shift(self, padded: Floats, size: int, at: int) -> int:
        """In samples, of which `size` make one of the waveform's."""
        length = min(len(self.waveform) + 2 * at, len(padded) // size) - 1
        phases = np.array([folded(padded[k:][: length * size], size) for k in range(size)])
        pattern = self.waveform[: length - 2 * at]
        if len(pattern) < 2 or not pattern.std():
            return 0
        shifts, scores = find_shifts(phases, pattern, at)
        unshifted = find_shifts(phases[:1, at:][:, : len(pattern)], pattern, 0).score[0]
        best = int(scores.argmax())
        better = scores[best] > _ALIKE and 1 - scores[best] < _GAIN * (1 - unshifted)
        return int(shifts[best]) * size + best if better else 0


def folded(trace: Floats, size: int) -> Floats:
    """The sum of each `size` samples."""
    if size == 1:
        return trace
    rows = trace[: len(trace) // size * size].reshape(-1, size)
    return np.asarray(rows @ np.ones(size, np.float32))
