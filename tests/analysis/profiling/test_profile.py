"""Training on made-up traces, whose steps and points of interest are known."""

import pickle
from functools import cache
from random import Random

import numpy as np
import pytest

from leaklab.analysis.profiling.classifiers import METHODS
from leaklab.analysis.profiling.files import load_profile, save_profile
from leaklab.analysis.profiling.ladder import read_bits
from leaklab.analysis.profiling.profile import opening_for, train
from leaklab.analysis.profiling.schemes import SCHEMES

M, STEPS = 2**127 - 1, 255
WAVE = np.random.default_rng(0).normal(size=37)
PLACES = 500 + len(WAVE) * np.arange(STEPS)
SECRETS = [Random(seed).randrange(M) for seed in range(9)]


def trace(secret, noise=0.3):
    decisions = SCHEMES["hdby"].decisions(M, secret, STEPS)
    samples = np.random.default_rng(secret).normal(0, noise, 500 + 300 * len(WAVE))
    samples[500:] += 3 * np.tile(WAVE, 300)
    samples[PLACES + 5] += 4 * (decisions > 0)
    samples[PLACES + 20] += 2 * (decisions == 2)
    return samples


@cache
def trained(method="lda", noise=0.3):
    opening = opening_for("hdby", method, trace(SECRETS[1]), 1)
    traces = [opening.matched(trace(secret, noise), 1) for secret in SECRETS[1:]]
    return train("hdby", M, opening, traces, SECRETS[1:], method, points=4)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_finds_the_leaks_and_survives_saving(tmp_path, method):
    profile = trained(method)
    assert profile.reader.locator.places.tolist() == (PLACES + 5)[:253].tolist()
    assert {0, 15} <= set(profile.reader.offsets)
    save_profile(profile, tmp_path / "p.npz")
    loaded = load_profile(tmp_path / "p.npz")
    found = loaded.read([trace(SECRETS[0])], 1).outcome
    assert found == profile.read([trace(SECRETS[0])], 1).outcome
    assert found.secret == SECRETS[0]
    assert [loaded.has_seen(secret) for secret in SECRETS[:2]] == [False, True]


@pytest.mark.parametrize("shift", [-300, -37, -3, 1, 3, 74, 900])
def test_a_trace_may_start_early_or_late(shift):
    """Four samples a cycle, so most shifts also move the cycle's boundary. A step has 37 cycles."""
    samples = np.repeat(trace(SECRETS[0]), 4)
    moved = np.r_[np.zeros(max(0, shift)), samples[max(0, -shift) :]]
    assert trained().read([7 * moved + 500], 4).outcome.secret == SECRETS[0]


def test_traces_that_are_each_too_noisy_give_the_secret_together():
    profile, rng = trained(noise=1.5), np.random.default_rng(1)
    clean = trace(SECRETS[0], noise=0)
    noisy = clean + rng.normal(0, 1.5, (12, len(clean)))
    assert profile.read(noisy[:1], 1).outcome.stage == "decisions"
    assert profile.read(noisy, 1).outcome.secret == SECRETS[0]


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_file_is_refused_unless_it_is_an_intact_profile(tmp_path):
    path, witness = tmp_path / "p.npz", tmp_path / "ran"
    save_profile(trained("forest"), path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    children = arrays["classifier.children"].copy()
    children[-1] = 10**6
    for change, message in (
        ({"format": 3}, "has format 3"),
        ({"scale": np.array([Payload(witness)])}, "not an intact"),
        ({"scale": np.full(4, np.nan)}, "finite"),
        ({"prior": np.ones(7)}, "do not fit"),
        ({"offsets": np.zeros(4)}, "not an intact"),
        ({"classifier.children": children}, "not an intact"),
        ({"classifier": "eval"}, "not an intact"),
    ):
        np.savez(path, **arrays | change)
        with pytest.raises(ValueError, match=message):
            load_profile(path)
    for data in (whole[:-50], b"", pickle.dumps(Payload(witness))):
        path.write_bytes(data)
        with pytest.raises(ValueError, match="not an intact"):
            load_profile(path)
    assert not witness.exists()


def test_ladders_of_other_widths_and_levels_are_matched():
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(2, 20, 100))
    known, unknown = (
        5 * WAVE + rng.normal(size=(*bits.shape, 37)) + 4 * bits[..., None] * np.eye(37)[12]
    )
    assert np.mean((read_bits(known, bits[0], unknown[..., 10:18] + 50) > 0) == bits[1]) > 0.95
    assert np.mean((read_bits(known, bits[0], unknown[..., 20:28]) > 0) == bits[1]) < 0.55
