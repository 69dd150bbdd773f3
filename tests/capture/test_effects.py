import numpy as np
import pytest

import leaklab
from leaklab.analysis.signal.matching import Matcher
from leaklab.targets.support.errors import LeaklabError

CYCLES = 1500
UNLOCKED = "adc=5.3", "jitter=0.02", "drift=0.01"


@pytest.fixture
def record(tmp_path):
    def run(*effect, name="store", **options):
        options = {"traces": 2, "window": (0, CYCLES), "model": "generic"} | options
        return leaklab.record("fast", tmp_path / name, effect=effect, overwrite=True, **options)

    return run


def test_each_effect_does_what_it_says(record):
    def trace(*effects):
        return record(*effects, noise=0, samples_per_cycle=4).trace(1).astype(float)

    clean = trace()
    assert len(trace("adc=8.5")) == pytest.approx(8.5 * CYCLES, abs=1)
    assert 4 < abs(len(trace("drift=0.1")) - len(clean)) < 0.11 * len(clean)
    assert Matcher(trace("jitter=0.1")).correlation(clean[:3000]).max() < 0.7
    assert Matcher(trace("adc=4")).correlation(clean[4:3000]).max() > 0.7
    assert np.diff(trace("bandwidth=0.1")).std() < np.diff(clean).std() / 4
    hum = trace("hum=20:100") - clean
    assert (hum.max(), abs(np.fft.rfft(hum)).argmax()) == (20, CYCLES // 100)
    assert len(trace("interrupt=500:10")) == len(clean) + 3 * 10 * 4
    moved = trace("trigger=50")
    assert 0 < abs(len(moved) - len(clean)) <= 200
    assert (moved[-1000:] == clean[-1000:]).all()


def test_the_seed_decides_a_trace_and_the_store_names_its_effects(record, tmp_path):
    effects = "hum=5", "jitter=0.02", "trigger=9"
    whole = record(*effects, traces=3)
    record(*effects, name="parts")
    options = {"window": (0, CYCLES), "model": "generic", "resume": True, "traces": 3}
    resumed = leaklab.record("fast", tmp_path / "parts", effect=effects, **options)
    assert np.array_equal(resumed.trace(2), whole.trace(2))
    assert whole.provenance["effects"] == ["jitter=0.02", "trigger=9", "hum=5:147456"]
    assert whole.metadata.settings.samples_per_cycle is None
    with pytest.raises(LeaklabError, match="effects"):
        leaklab.record("fast", tmp_path / "parts", **options)


@pytest.mark.parametrize("effect", ["adc", "adc=0", "adc=nan", "hum=1:2:3", "jitter=x", "wobble=1"])
def test_a_bad_effect_is_named(record, effect):
    with pytest.raises(LeaklabError, match=effect.partition("=")[0]):
        record(effect)


def test_effects_are_for_the_simulator_only(record):
    with pytest.raises(LeaklabError, match="--effect does not apply"):
        record("hum=1", scope="virtual")


def test_blurred_traces_earn_no_pass_and_no_false_time_leak(record):
    options = {"traces": 400, "window": (0, 40), "noise": 30, "random": True}
    classes = np.arange(400) % 2
    clean = leaklab.tvla(record(**options), classes=classes).results[0].checks
    assert clean["power"].verdict == "pass"
    blurred = leaklab.tvla(record("bandwidth=0.05", **options), classes=classes).results[0].checks
    assert blurred["power"].verdict == "inconclusive"
    assert "bandwidth=0.05" in blurred["power"].reason
    assert (
        leaklab.tvla(record("trigger=5", **options), classes=classes)
        .results[0]
        .checks["time"]
        .verdict
        != "leak"
    )


def test_the_clock_step_puts_unlocked_traces_back_in_step(record, tmp_path):
    store = record(*UNLOCKED, traces=6, value=5, model="stm32f3-lite")
    locked = leaklab.prepare(store, "clock=2")
    assert locked.metadata.settings.samples_per_cycle == 2
    assert abs(locked.lengths() - 2 * CYCLES).max() <= 4
    assert np.corrcoef(locked.read(0, 6, (2000, 2900))).min() > 0.8
    assert np.corrcoef(store.read(0, 6, (5300, 7600))).min() < 0.2
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).normal(size=(2, 5000)))
    with pytest.raises(LeaklabError, match="no clock was found"):
        leaklab.prepare(tmp_path / "noise.npy", "clock")


def test_a_clock_that_slips_is_doubted(record):
    locked = leaklab.prepare(record(*UNLOCKED, traces=6, value=5), "clock=2")
    assert abs(locked.lengths() - 2 * CYCLES).max() > 4
    assert "hard to follow" in locked.metadata.preparation[0].doubts[0]
