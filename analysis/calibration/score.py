"""How well a model's traces agree with measured ones that it was not fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from leaklab.analysis.calibration.fit import follow
from leaklab.analysis.calibration.observations import NEAR, Paired
from leaklab.analysis.calibration.tracking import Floats

STRONG = 0.2
"""The correlation with one term from which a place is said to leak."""

_FALSE_ALARMS = 0.01  # Among all places.
_CONTROL = 1 << 15  # Cycles.


@dataclass(frozen=True)
class Score:
    correlation: float
    """Of the simulator's output, without noise, with the samples."""
    control: float
    """The same with those samples backwards: what alignment alone achieves."""
    data_correlation: float
    data_slope: float
    """These two are of the data's share alone. At a slope of 1, it has the right size."""
    simulated_snr: float
    measured_snr: float
    """The variance of the data's share, over that of the noise."""
    leaks_measured: int
    leaks_predicted: int
    leaks_confirmed: int
    """The places in the code that leak in the traces, in simulated ones, and in both."""
    tested_cycles: int
    slips: int
    """How often the alignment moved by a cycle."""


def score(paired: Paired, predicted: Sequence[Floats], noise: float) -> Score:
    """`predicted` has (trace, cycle, phase) for each run, without the model's `noise`.

    Phases are taken less their means, so that following the clock earns nothing.
    """
    used, ours, theirs = paired.contexts >= 0, paired.join(predicted), paired.samples
    simulated, measured = (it[used] - it[used].mean(axis=0) for it in (ours, theirs))
    start, backwards = simulated[:_CONTROL].mean(axis=1), measured[:_CONTROL][::-1]
    chance = backwards.take(follow(start, backwards.mean(axis=1), 0), 0, mode="clip")
    our_data, their_data = paired.within(ours), paired.within(theirs)
    slope = float(np.vdot(our_data, their_data) / (np.vdot(our_data, our_data) or np.inf))
    freedom = max(1, int((paired.counts - 1).sum())) * ours.shape[1]
    floor = paired.noise(slope * our_data)
    noisy = our_data + np.random.default_rng(0).normal(0, noise, ours.shape)
    expected, found = _leaking(paired, paired.within(noisy)), _leaking(paired, their_data)
    both = zip(paired.runs, paired.pairings, strict=True)
    return Score(
        correlation=_correlation(simulated, measured),
        control=_correlation(simulated[:_CONTROL], chance),
        data_correlation=_correlation(our_data, their_data),
        data_slope=slope,
        simulated_snr=_ratio(float(np.sum(our_data**2)) / freedom, noise**2),
        measured_snr=_ratio(float(np.sum(their_data**2)) / freedom - floor**2, floor**2),
        leaks_measured=int(found.sum()),
        leaks_predicted=int(expected.sum()),
        leaks_confirmed=int((found & expected).sum()),
        tested_cycles=int(used.sum()),
        slips=sum(np.count_nonzero(np.diff(it[run.holds(it)]) != 1) for run, it in both),
    )


def _leaking(paired: Paired, samples: Floats) -> NDArray[np.bool_]:
    """The contexts in which some sample follows some term."""
    shares = paired.explained(samples) / (paired.means(samples**2) + 1e-12)
    freedom = (paired.counts - 2).clip(1)
    t = stdtrit(freedom, _FALSE_ALARMS / 2 / (shares.size * len(paired.data) * len(NEAR)))
    least = np.maximum(t**2 / (t**2 + freedom), STRONG**2)
    return np.asarray((paired.counts > 8) & (shares.max(axis=1) > least))


def _correlation(first: Floats, second: Floats) -> float:
    size = first.std() * second.std()
    return float(np.mean((first - first.mean()) * second) / size) if size else 0.0


def _ratio(signal: float, noise: float) -> float:
    return float(np.clip(signal / max(noise, 1e-12), 0, 1e6))
