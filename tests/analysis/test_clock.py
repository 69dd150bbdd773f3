import numpy as np
import pytest

from leaklab.analysis.signal.clock import find_lines
from leaklab.analysis.signal.matching import Matcher


def sampled(rate, drift=0.0, jitter=0.0, cycles=4000):
    """A pulse in each cycle, of a random height. Gives those, and an unlocked scope's trace."""
    rng = np.random.default_rng(1)
    heights = 2 + rng.normal(size=cycles)
    periods = 1 + drift * np.sin(np.arange(cycles) / 1500) + jitter * rng.normal(size=cycles)
    edges = rate * np.append(0, periods.cumsum())
    phase = np.interp(np.arange(0.3, edges[-1]), edges, np.arange(cycles + 1))
    trace = heights[phase.astype(int)] * np.sin(np.pi * phase) ** 2
    return heights, trace + 0.1 * rng.normal(size=len(trace))


@pytest.mark.parametrize(
    "bench",
    [(2.5,), (3.01,), (4,), (100,), (4.24, 0.02), (8.48, 0, 0.05)],
    ids=str,
)
def test_every_cycle_is_found_and_none_slips(bench):
    heights, trace = sampled(*bench)
    line = find_lines(trace)[0]
    assert line.convincing
    clock = line.follow(trace)[0]
    assert clock.period == pytest.approx(len(trace) / len(heights), rel=1e-3)
    values = clock.resampled(trace, 4).ravel()
    fits = [np.corrcoef(values[at::4][:3900], heights[2:3902])[0, 1] for at in range(4, 16)]
    assert max(fits) > 0.9


@pytest.mark.parametrize(
    "trace",
    [np.random.default_rng(2).normal(size=30_000), np.zeros(9000), np.full(9000, np.nan), []],
)
def test_there_is_no_clock_in_noise(trace):
    assert not any(line.convincing for line in find_lines(trace))


def test_the_sliding_correlation_is_pearsons():
    rng = np.random.default_rng(3)
    traces, pattern = 1000 + rng.normal(size=(2, 50)), rng.normal(size=7)
    expected = [
        [np.corrcoef(row[at : at + 7], pattern)[0, 1] for at in range(44)] for row in traces
    ]
    np.testing.assert_allclose(Matcher(traces).correlation(pattern), expected, atol=1e-9)
