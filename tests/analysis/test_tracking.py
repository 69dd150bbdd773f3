"""Pairing modelled cycles with samples, when the slips are known."""

import numpy as np

from leaklab.analysis.calibration.fit import pair
from leaklab.analysis.calibration.observations import Observation
from leaklab.analysis.calibration.tracking import track_set

RNG = np.random.default_rng(0)
SIGNAL = RNG.normal(size=10_000)


def paired(measured):
    run = Observation(None, None, None, measured[None, :, None], len(SIGNAL))
    return pair(SIGNAL[None, :, None], run)


def test_finds_the_start_and_follows_slips_either_way():
    steps = np.ones(len(SIGNAL), int)
    steps[300::300], steps[450::900] = 2, 0
    truth = 700 + steps.cumsum()
    measured = RNG.normal(size=12_000)
    measured[truth] = SIGNAL + 0.3 * RNG.normal(size=len(SIGNAL))
    found = paired(5 + 3 * measured)
    assert np.mean(found == truth) > 0.98
    assert np.abs(found - truth).max() == 1


def test_goes_on_past_the_end_of_a_trace():
    found = paired(SIGNAL[:5000])
    assert found[:5000].tolist() == list(range(5000))
    assert found[5010:].min() >= 5000


def test_a_set_is_found_within_its_call_by_its_data_alone():
    data = RNG.normal(size=(40, 2000, 1))
    truth = np.arange(700, 1300).repeat([2 if i % 50 == 25 else 1 for i in range(600)])
    measured = (
        100 * RNG.normal(size=(len(truth), 2)) - data[:, truth] + RNG.normal(size=(40, 612, 2))
    )
    found = track_set(data, measured)[700:1300]
    assert np.mean(truth[found.clip(0, 611)] == np.arange(700, 1300)) > 0.97


def test_does_not_make_unrelated_signals_agree():
    measured = RNG.normal(size=12_000)
    assert np.corrcoef(SIGNAL, measured.take(paired(measured), mode="clip"))[0, 1] < 0.25
