"""Power samples against sums worked out here, and the statistics of their noise."""

import numpy as np
import pytest
from scipy import stats

from leaklab.targets.emulator.machine import WINDOW
from leaklab.targets.models import LeakageModel, load_model
from leaklab.targets.support.errors import LeaklabError
from support.oracle import CODE, RAM, RAM_SIZE, assemble, machine_for

VALUES = np.random.default_rng(0).integers(1 << 32, size=(3, 40))
A, B, C = VALUES
SPIN = "1: adds r0, r0, r1; b 1b"


def ones(values):
    return np.array([int(value).bit_count() for value in values])


def samples(folder, text, model, windows=(64,), seed=0, traces=range(40), **options):
    machine = machine_for(assemble(folder, f"{text}\nbx lr"), model=model, **options)
    machine.start(CODE, RAM + RAM_SIZE, lanes=len(traces))
    machine.registers[:3] = VALUES[:, : len(traces)]
    parts = []
    for cycles in windows:
        machine.run(cycles)
        parts.append(machine.samples(seed, traces).copy())
    return np.concatenate(parts, axis=1).astype(int)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ({"weight": {"a": 1}}, [ones(A), ones(C)]),
        ({"weight": {"b": 2}}, [2 * ones(B), 2 * ones(B)]),
        ({"weight": {"result": 1}}, [ones(A ^ B), ones(C & B)]),
        ({"distance": {"a": 1}}, [ones(A), ones(A ^ C)]),
        ({"distance": {"result": 1}}, [ones(A ^ B), ones(A ^ B ^ (C & B))]),
        ({"overwrite": 1}, [ones(B), ones(C ^ (C & B))]),
    ],
)
def test_terms_of_a_computation(tmp_path, terms, expected):
    found = samples(tmp_path, "eors r0, r1; ands r2, r1", LeakageModel(**terms))
    assert np.array_equal(found[:, :2].T, expected)


def test_memory_bus(tmp_path):
    text = "str r0, [sp, #-4]; str r1, [sp, #-8]; ldr r3, [sp, #-4]"
    found = samples(tmp_path, text, LeakageModel(distance={"data": 1}))
    assert np.array_equal(found[:, :4].T, [ones(A), ones(A ^ B), 0 * A, ones(A ^ B)])


def test_a_skipped_instruction_idles(tmp_path):
    model = LeakageModel(weight={"result": 1}, activity={"idle": 3, "computing": 50})
    found = samples(tmp_path, "cmp r0, r1; it hi; movhi r3, r2", model)
    assert np.array_equal(found[:, 1], np.where(A > B, 50 + ones(C), 3))


def test_plain_models(tmp_path):
    weight = samples(tmp_path, "eors r0, r1", load_model("weight", noise=0))[:, 0]
    distance = samples(tmp_path, "eors r0, r1", load_model("distance", noise=0))[:, 0]
    assert np.ptp(weight - ones(A ^ B)) == 0
    assert np.ptp(distance - ones(B)) == 0


def test_filter_and_clipping(tmp_path):
    plain = samples(tmp_path, SPIN, LeakageModel(overwrite=1), (300,))
    model = LeakageModel(overwrite=1, filter=(9, 0, -12), offset=20, adc_bits=7)
    found = samples(tmp_path, SPIN, model, (7, 150, 143))
    exact = [np.convolve(row, [9, 0, -12])[:300] + 20 for row in plain]
    assert np.array_equal(found, np.clip(exact, 0, 127))
    assert (found.min(), found.max()) == (0, 127)


def test_samples_per_cycle(tmp_path):
    model = LeakageModel(overwrite=8)
    once, four = (samples(tmp_path, SPIN, model, samples_per_cycle=n) for n in (1, 4))
    assert np.array_equal(four[:, ::4], once)
    assert np.abs(four[:, 2::4] - once / 2).max() <= 0.5


NOISY = LeakageModel(weight={"data": 1}, noise=1000, offset=16000, adc_bits=15)


def test_noise_is_white_and_gaussian(tmp_path):
    noise = (samples(tmp_path, SPIN, NOISY, (WINDOW,) * 3) - 16000) / 1000
    bound = 4.5 / np.sqrt(noise.size)
    assert abs(noise.mean()) < bound
    assert abs(noise.std() - 1) < bound
    assert abs(stats.kurtosis(noise, axis=None)) < 5 * bound
    assert stats.kstest(noise.ravel()[:200_000], "norm").pvalue > 1e-3
    assert np.mean(np.abs(noise) > 3.5) == pytest.approx(2 * stats.norm.sf(3.5), rel=0.15)
    for moment in (noise, (noise**2 - 1) / np.sqrt(2)):
        for lag in (*range(1, 70), 128, 256, 1024, WINDOW):
            assert abs(np.mean(moment[:, lag:] * moment[:, :-lag])) < 1.3 * bound, lag
        between = np.corrcoef(moment) - np.eye(len(moment))
        assert np.abs(between).max() < 5 / np.sqrt(noise.shape[1])


def test_noise_depends_on_seed_trace_and_sample_alone(tmp_path):
    whole = samples(tmp_path, SPIN, NOISY, (500,), seed=7)
    pieces = samples(tmp_path, SPIN, NOISY, (33, 400, 67), seed=7, traces=[5], single=True)
    assert np.array_equal(whole[5], pieces[0])
    assert not np.array_equal(whole, samples(tmp_path, SPIN, NOISY, (500,), seed=8))


def test_a_model_that_sees_no_data_is_refused(tmp_path):
    (tmp_path / "blind.toml").write_text("noise = 1\n[activity]\nloading = 5\n")
    with pytest.raises(LeaklabError, match="no term depends on data"):
        load_model(str(tmp_path / "blind.toml"))
