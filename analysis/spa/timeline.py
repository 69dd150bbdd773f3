"""Say when each step of a flow ran, from the times of its rounds."""

import numpy as np

from leaklab.analysis.spa.events import Counts, Events, Times
from leaklab.analysis.spa.flow import rounds_of
from leaklab.analysis.spa.paths import Path
from leaklab.analysis.spa.votes import per_halving

_CALLS = 2  # Of a routine in one step, at most.
_ONSET = 0.6  # The share of the strongest correlation at which a step counts as lengthened.


def step_times(path: Path, flow: str, marks: Times) -> Times:
    """A cycle near the end of each step: that of an event which all halvings share, if any."""
    halvings = np.array([*map(len, rounds_of(flow))])
    events = Events.of(path.states, len(flow) // 2, 2 * _CALLS * len(flow))
    if not len(events.sizes) or not {1, 2} <= set(halvings):
        return _shared_out(halvings, marks)
    calls, every = per_halving(events.counts(marks)[:, 1:-1], halvings)
    weights = events.weights * (every & (calls > 0) & (calls <= _CALLS))
    if not weights.any():
        return _shared_out(halvings, marks)
    times, stride = events.each[weights.argmax()], calls[weights.argmax()]
    # A round's mark may follow its first halving. A subtraction is in the first step it delays.
    places = np.searchsorted(times, marks[0]) + stride * np.arange(len(flow)) + stride - 1
    ways = [times.take(places - early, mode="clip") for early in (stride, 0)]
    subtracts = np.array([step != "." for step in flow[1:]])
    delays = [np.cov(np.diff(way), subtracts)[0, 1] for way in ways]
    return np.asarray(ways[int(delays[0] < _ONSET * delays[1])])


def _shared_out(halvings: Counts, marks: Times) -> Times:
    """Each round's time, with the same share for each halving after the first."""
    durations = np.diff(marks)
    turns = np.minimum(np.polyfit(halvings, durations, 1)[0], durations / halvings).clip(0)
    to_come = np.repeat(halvings.cumsum(), halvings) - np.arange(halvings.sum()) - 1
    ends = np.repeat(marks[1:], halvings) - to_come * np.repeat(turns, halvings)
    return np.asarray(ends, np.int64)
