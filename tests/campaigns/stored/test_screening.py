"""Damaged traces never pass with a leak in them, and sound ones do without."""

import os

import numpy as np
import pytest

import leaklab
from leaklab.campaigns.stored import scan
from leaklab.campaigns.stored.alignment import align_store
from support.trace_files import make_store, noise, published

N, S, AT = 640, 64, 30
ROUNDS = int(os.environ.get("LEAKLAB_ROUNDS", 1))  # More give the rates in docs/statistics.md.
TRACE, SAMPLE = np.arange(N)[:, None], np.arange(S)
HERE, PATTERN = SAMPLE == AT, 20 * noise(S)
CLASSES = np.random.default_rng(1).permutation(N) % 2

DISTURBED = {
    "one offset": lambda t, rng: t + 300 * (TRACE == 7),
    "offsets": lambda t, rng: t + rng.normal(0, 20, (N, 1)),
    "glitch": lambda t, rng: t + 5 * PATTERN + 400 * (TRACE == 7) * HERE,
    "glitches": lambda t, rng: t + PATTERN + 10 * (rng.random((N, 1)) < 0.1) * HERE,
    "drift at one sample": lambda t, rng: t + 30 * TRACE / N * HERE,
    "two days": lambda t, rng: t + (TRACE > 250) * PATTERN,
    "sine": lambda t, rng: t + 20 * np.sin(TRACE / 30),
    "gain step": lambda t, rng: (t + PATTERN) * (1 + 0.3 * (TRACE > 300)),
    "gains": lambda t, rng: (t + 5 * PATTERN) * rng.normal(1, 0.1, (N, 1)),
    "bursts": lambda t, rng: t + rng.normal(0, 9, (N, S)) * (abs(SAMPLE - TRACE * 7 % S) < 3),
}
BLINDED = {
    "clipped at sample 30": lambda t, rng: (8 * t + 999 * HERE).clip(-128, 127).astype("i1"),
    "clipped at 4 samples (29 to 32)": lambda t, rng: (
        (8 * t + 2048 - 3000 * (abs(SAMPLE - 30.5) < 2)).round().clip(0, 4095) / 4096 - 0.5
    ),
    "clipped at 2 samples": lambda t, rng: (t + 9 * (SAMPLE % 32 == AT)).clip(-6.1, 6.1),
    "same value at 10 samples": lambda t, rng: np.where((TRACE > 99) & (SAMPLE // 10 == 3), 0, t),
    "left out trace 8 as": lambda t, rng: t[np.where(TRACE[:, 0] == 8, 7, TRACE[:, 0])],
    "left out 576 traces": lambda t, rng: t[TRACE[:, 0] // 10 * 10],
    "left out 319 traces": lambda t, rng: np.where(CLASSES[:, None], t, t[CLASSES.argmin()]),
    "positive control failed": lambda t, rng: t + (TRACE > 200) * rng.normal(0, 6, (N, S)),
    "not aligned": lambda t, rng: np.array([np.roll(it, rng.integers(4)) for it in t + PATTERN]),
}
SOUND = {
    "normal": lambda t, rng: t,
    "little noise": lambda t, rng: (rng.normal(0, 20, S) + 0.2 * t).round().astype("i2"),
    "hardly any noise": lambda t, rng: (100 + 0.25 * t).round().astype("u1"),
    "constant samples": lambda t, rng: t * (SAMPLE > 15),
    "weights": lambda t, rng: rng.binomial(8, 0.5, t.shape) * (SAMPLE % 3 > 0),
    "no noise": lambda t, rng: PATTERN.round() + rng.binomial(32, 0.5, (N, 1)) * (SAMPLE % 2),
    "two levels": lambda t, rng: t + 20 * rng.integers(0, 2, (N, 1)) * (SAMPLE % 10 == 0),
    "heavy tails": lambda t, rng: rng.laplace(size=t.shape),
    "correlated": lambda t, rng: t.cumsum(axis=1),
    "one sample": lambda t, rng: t[:, :1],
}


def power(damage, seed=0, order=0, classes=CLASSES):
    """With a leak at that order, whose |t| would be about 12 in sound traces."""
    rng = np.random.default_rng(seed)
    traces = rng.normal(size=(N, S))
    traces[classes == 0, AT] *= 3 if order == 2 else 1
    traces[classes == 0, AT] += order == 1
    return leaklab.tvla(damage(traces, rng), classes).results[0].checks["power"]


@pytest.mark.parametrize("name", DISTURBED)
def test_a_leak_is_found_in_spite_of_disturbances_and_none_is_made_up(name):
    for seed in range(ROUNDS):
        for order in (1, 2):
            test = power(DISTURBED[name], seed, order).orders[str(order)]
            assert (test.verdict, test.max_at) == ("leak", AT)
        assert power(DISTURBED[name], seed).verdict != "leak"


@pytest.mark.parametrize("cause", BLINDED)
def test_a_blinded_test_is_inconclusive_and_names_the_cause(cause):
    check = power(BLINDED[cause])
    assert [it.verdict for it in check.orders.values()] == ["inconclusive"] * 2
    assert cause in check.reason


@pytest.mark.parametrize("name", SOUND)
def test_sound_traces_pass(name):
    checks = [power(SOUND[name], seed) for seed in range(ROUNDS)]
    failed = [it.reason for it in checks if it.verdict != "pass"]
    assert len(failed) <= ROUNDS // 100, failed


def test_measured_traces_pass_under_random_labels():
    traces = np.load(published("sam4s_aes/random_plaintext.npz"))["traces"]
    for seed in range(ROUNDS):
        assert leaklab.tvla(traces, np.random.default_rng(seed).integers(0, 2, 1000)).status == 0


def test_a_disturbance_is_named():
    assert "outliers in trace 7" in power(DISTURBED["glitch"]).reason
    assert "drifts or steps" in power(DISTURBED["sine"], order=1).reason


def test_cleaning_is_of_no_use_unless_the_classes_are_mixed():
    assert power(SOUND["normal"], classes=np.sort(CLASSES)).verdict == "pass"
    check = power(DISTURBED["offsets"], order=1, classes=np.sort(CLASSES))
    assert check.verdict == "inconclusive" and "random order" in check.reason


def test_drift_within_runs_of_a_class_is_no_leak():
    check = power(lambda t, rng: t + 0.06 * TRACE * HERE, classes=np.arange(N) // 16 % 2)
    assert check.verdict == "inconclusive" and "random order" in check.reason


def test_a_glitch_outside_the_excerpt_and_the_first_window(monkeypatch):
    monkeypatch.setattr(scan, "STATE_BYTES", 512 * 10)
    traces, classes = noise(5000, 20), np.random.default_rng(0).integers(0, 2, 5000)
    traces[:, 0] += 100
    traces[:, 15] += 0.3 * classes
    traces[200, 15] = 300
    assert leaklab.tvla(traces, classes).results[0].checks["power"].orders["1"].verdict == "leak"


@pytest.mark.parametrize("value", [np.nan, 1000.5, -1])
def test_a_damaged_cycle_count_keeps_the_time_gate(tmp_path, value):
    def judged(name, cycles):
        cycles = np.where(TRACE[:, 0] == 9, value, cycles)
        return leaklab.tvla(
            make_store(tmp_path / name, noise(N, 4), classes=CLASSES, cycles=cycles)
        )

    assert judged("a", 1000 + CLASSES).status == 1
    assert judged("b", np.full(N, np.nan)).status == 3
    report = judged("c", np.full(N, 1000))
    assert report.status == 3 and "trace 9" in report.results[0].checks["time"].reason


@pytest.mark.parametrize("methods", [["static"], ["elastic"], ["static", "static"]])
@pytest.mark.parametrize(("delays", "status"), [(CLASSES, 3), (np.roll(CLASSES, 1), 0)])
def test_a_delay_that_follows_the_class_outlives_alignment(tmp_path, methods, delays, status):
    traces = np.array([np.roll(np.pad(PATTERN, 9), 3 * it) for it in delays]) + noise(N, S + 18)
    store = make_store(tmp_path / "raw", traces, classes=CLASSES)
    for step, method in enumerate(methods):
        store = align_store(store, tmp_path / str(step), method)
    found = leaklab.tvla(store).status
    assert found in (1, 3) if status else found == 0


@pytest.mark.parametrize("kind", ["drift", "delays"])
def test_traces_that_fall_out_of_step_never_pass(kind):
    """The noise is as large as the waveform, so no static shift would lessen it much."""
    rng, classes, times = np.random.default_rng(0), np.arange(400) % 2, np.arange(2000)
    wave = np.convolve(rng.normal(size=2400), np.ones(4) / 2, "same")
    if kind == "drift":
        places = (times * rng.uniform(0.98, 1.02, (400, 1))).astype(int)
    else:
        places = times + 20 * (rng.random((400, 2000)) < 0.002).cumsum(axis=1)

    def power(places, leak):
        leaks = leak * classes[:, None] * (places == 1800)
        traces = wave[places] + leaks + rng.normal(size=(400, 2000))
        return leaklab.tvla(traces, classes).results[0].checks["power"]

    assert (power(times, 0).verdict, power(times, 1.5).verdict) == ("pass", "leak")
    assert (found := power(places, 1.5)).verdict == "inconclusive" and "out of step" in found.reason
