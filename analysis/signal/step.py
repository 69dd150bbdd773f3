"""Finds where traces are out of step, as a free-running scope or random delays leave them.

A stretch of one trace is sought in the others. If they are in step, no other place can fit better
than the same one. The place is chosen on the samples around the stretch and scored on the stretch
itself, so that noise gains nothing from the choice.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.signal.faults import bounded
from leaklab.analysis.signal.matching import Floats, Matcher

# The samples that are averaged, since a cycle may have many, and the averages in a stretch. Long
# stretches stand out from the noise, and short ones fit between frequent delays.
_LOOKS = (1, 96), (1, 32), (8, 96), (8, 32)
_PLACES, _REACH = 8, 512
_GROUP = 32  # Traces that share the one whose stretch is sought.
_SURE = 5  # In standard errors.


def out_of_step(traces: NDArray[Any], loss: float) -> int | None:
    """A sample near which shifts make the traces correlate `loss` times as well, if any."""
    rows = bounded(traces)
    for step, size in _LOOKS:
        if (length := rows.shape[1] // step) < 8 * size:
            continue
        means = rows[:, : length * step].reshape(len(rows), length, step).mean(axis=2)
        for at in np.linspace(0, length - 3 * size, _PLACES, dtype=int).tolist():
            first = max(0, at - _REACH)
            near = means[:, first : at + 3 * size + _REACH]
            if any(_gains(view, at - first, size, loss) for view in (near, _whitened(near))):
                return int((at + size) * step)
    return None


def _whitened(rows: Floats) -> Floats:
    """Without the clock's ripple and the slow swings, which can stay in step when leaks do not."""
    spectra = np.fft.rfft(rows - rows.mean(axis=1, keepdims=True))
    usual = np.sqrt(np.square(np.abs(spectra)).mean(axis=0))
    return np.fft.irfft(spectra / (usual + 1e-30), rows.shape[1])


def _gains(rows: Floats, at: int, size: int, loss: float) -> bool:
    same, best, places = [], [], rows.shape[1] - 3 * size + 1
    for group in np.array_split(rows, max(1, len(rows) // _GROUP)):
        matcher = Matcher(group[1:])
        before, stretch, after = (
            matcher.correlation(group[0, at + start :][:size])[:, start : start + places]
            for start in (0, size, 2 * size)
        )
        same += stretch[:, at].tolist()
        best += stretch[np.arange(len(stretch)), (before + after).argmax(axis=1)].tolist()
    gains = np.subtract(best, same)
    sure = len(gains) > 1 and gains.mean() * len(gains) ** 0.5 > _SURE * gains.std()
    return bool(sure and np.mean(best) > loss * np.mean(same))
