"""Pairing modelled cycles with samples, when the slips are known."""

import numpy as np

from leaklab.analysis.calibration.fit import pair

RNG = np.random.default_rng(0)
SIGNAL = RNG.normal(size=10_000)


def test_finds_the_start_and_follows_slips_either_way():
    steps = np.ones(len(SIGNAL), int)
    steps[300::300], steps[450::900] = 2, 0
    truth = 700 + steps.cumsum()
    measured = RNG.normal(size=12_000)
    measured[truth] = SIGNAL + 0.3 * RNG.normal(size=len(SIGNAL))
    found = pair(SIGNAL, measured, 0.1)
    assert np.mean(found == truth) > 0.98
    assert np.abs(found - truth).max() == 1


def test_stops_where_the_trace_ends():
    assert pair(SIGNAL, SIGNAL[:5000], 0.1).tolist() == list(range(5000))


def test_does_not_make_unrelated_signals_agree():
    measured = RNG.normal(size=12_000)
    found = pair(SIGNAL, measured, 1)
    assert np.corrcoef(SIGNAL[: len(found)], measured[found])[0, 1] < 0.25
