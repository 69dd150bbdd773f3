import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leaklab.analysis.statistics.moments import Moments
from leaklab.targets.emulator.native import supported_vectors

DTYPES = ["?", "i1", "u1", "i2", ">i2", "u2", "i4", "u4", "i8", "f2", "f4", "f8", np.longdouble]


def moments_of(traces, order=2, rows=None):
    moments = Moments(traces.shape[1], order)
    moments.update(traces, rows)
    return moments


def assert_describes(moments, traces, tolerance=1e-10):
    exact = traces.astype(np.longdouble)
    deviations = exact - exact.mean(axis=0)
    scale = float(deviations.std()) or 1.0
    assert moments.count == len(traces)
    np.testing.assert_allclose(moments.mean(), exact.mean(axis=0), 1e-14, tolerance * scale)
    for power in range(2, 2 * moments.order + 1):
        expected = (deviations**power).mean(axis=0)
        np.testing.assert_allclose(moments.central(power), expected, 0, tolerance * scale**power)


def full_range(shape, seed=0):
    return np.random.default_rng(seed).integers(-32768, 32768, shape, dtype=np.int16)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_real_type(dtype, order):
    traces = np.random.default_rng(1).integers(0, 120, (300, 37)).astype(dtype)
    moments = moments_of(traces, order)
    assert_describes(moments, traces)
    np.testing.assert_allclose(moments.variance(), traces.astype(float).var(axis=0, ddof=1))


@pytest.mark.parametrize("order", [1, 2])
def test_extreme_int16_does_not_overflow(order):
    traces = full_range((600, 1100))
    traces[:, 0], traces[:, 1] = -32768, 32767
    traces[:, 2] = np.where(np.arange(600) == 0, 32767, -32768)
    moments = moments_of(traces, order)
    assert_describes(moments, traces)
    assert not moments.variance()[:2].any()


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("reach", [4095, -4095, 4096, -4096, -32768])
@pytest.mark.parametrize("samples", [15, 16, 37])
def test_codes_at_the_edge_of_the_narrow_kernel(order, reach, samples):
    traces = np.random.default_rng(0).integers(min(0, reach), max(0, reach), (301, samples), "i2")
    traces[:, ::3], traces[::256] = reach, 0
    codes, doubles = Moments(samples, order), Moments(samples, order)
    codes.update(traces)
    doubles.update(traces.astype(float))
    np.testing.assert_allclose(codes.to_array(), doubles.to_array(), rtol=1e-7)


def test_codes_at_opposite_rails_are_not_taken_for_near_ones():
    traces = np.repeat([[32767], [-32768], [32767], [-32768]], 16, axis=1).astype("i2")
    moments = Moments(16)
    moments.update(traces)
    np.testing.assert_allclose(moments.central(2), 32767.5**2)


def test_large_offset_is_stable():
    traces = 1e9 + np.random.default_rng(2).normal(size=(3000, 20))
    assert_describes(moments_of(traces), traces, tolerance=1e-6)


def test_constants_stay_exact_across_merges():
    moments = moments_of(np.full((301, 3), 0.1))
    moments.merge(moments_of(np.full((7, 3), 0.1)))
    assert moments.mean().tolist() == [0.1] * 3
    assert not moments.to_array()[1:].any()


@pytest.mark.parametrize(
    "view", [np.s_[::3, 5:40], np.s_[::-1], np.s_[:, ::2], np.s_[:, ::-1], np.s_[:, 3:4]]
)
def test_views(view):
    traces = full_range((90, 50))[view]
    assert_describes(moments_of(traces), traces)


def test_chosen_rows():
    traces = full_range((90, 50))
    for rows in (traces[:, 0] > 0, [5, -1, 5, 8]):
        assert_describes(moments_of(traces, rows=rows), traces[rows])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.integers(0, 300), max_size=5), st.sampled_from([1, 2]))
def test_any_split_merges_to_the_whole(cuts, order):
    traces = np.random.default_rng(3).exponential(size=(300, 9)) + np.arange(300)[:, None] / 50
    merged = Moments(9, order)
    for part in np.split(traces, sorted(cuts)):
        merged.merge(moments_of(part, order))
    assert_describes(merged, traces)


def test_merging_with_itself_doubles():
    traces = full_range((20, 9))
    moments = moments_of(traces)
    moments.merge(moments)
    assert_describes(moments, np.vstack([traces, traces]))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
def test_every_vector_width_gives_the_same_bits(monkeypatch, dtype, order):
    traces = (full_range((333, 1061)) / 1.1).astype(dtype)
    results = set()
    for vectors in supported_vectors():
        monkeypatch.setenv("LEAKLAB_VECTORS", vectors)
        moments = moments_of(traces, order)
        moments.merge(moments_of(traces[:50], order))
        results.add(moments.to_array().tobytes())
    assert len(results) == 1


def test_unknown_vector_width(monkeypatch):
    monkeypatch.setenv("LEAKLAB_VECTORS", "sse9")
    with pytest.raises(ValueError, match="LEAKLAB_VECTORS is 'sse9'"):
        moments_of(full_range((2, 2)))


def test_copies_are_equal_and_independent():
    traces = full_range((40, 12))
    moments = moments_of(traces)
    for copy in (
        pickle.loads(pickle.dumps(moments)),
        Moments.from_array(moments.count, moments.to_array()),
        moments.head(12),
    ):
        assert_describes(copy, traces)
        copy.update(traces // 2)
    assert_describes(moments, traces)
    assert_describes(moments.head(5), traces[:, :5])


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda m: m.update(np.zeros(4)), "shape"),
        (lambda m: m.update(np.zeros((2, 5))), "shape"),
        (lambda m: m.update(np.zeros((2, 4), complex)), "real numbers"),
        (lambda m: m.update(np.zeros((2, 4)), [2]), "rows do not fit"),
        (lambda m: m.merge(Moments(5)), "cannot merge"),
        (lambda m: m.merge(Moments(4, 1)), "cannot merge"),
        (lambda m: m.head(5), "cannot take"),
        (lambda m: m.mean(), "needs 1"),
        (lambda m: m.variance(), "needs 2"),
        (lambda m: m.central(5), "no central moment"),
        (lambda m: m.from_array(1, np.zeros((3, 4))), "no moments"),
    ],
)
def test_misuse_is_refused_and_adds_nothing(misuse, message):
    moments = Moments(4)
    with pytest.raises(ValueError, match=message):
        misuse(moments)
    assert moments.count == 0
