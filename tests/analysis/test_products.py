"""The statistic of the pairs check. LEAKLAB_ROUNDS=8 gives the rates in docs/statistics.md."""

import os

import numpy as np
import pytest
from scipy import stats

from leaklab.analysis.statistics import tiles, welch
from leaklab.analysis.statistics.products import Products
from leaklab.analysis.statistics.tiles import Batch, PairTests
from leaklab.targets.emulator.native import supported_vectors

ROUNDS = int(os.environ.get("LEAKLAB_ROUNDS", 1))


def all_pairs(traces, parts):
    tests = PairTests(np.arange(traces.shape[1]), parts.max() + 1)
    for tile in tests.tiles:
        groups = tile.accumulate([Batch(traces[:, tile.samples], parts)])
        tests.add(tile, groups, tests.state["usable"])
    return tests


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e7, 1), (0, 1e-15), (1e16, 1e14)])
def test_products_equal_numpys_whatever_the_units_and_the_first_trace(offset, scale):
    traces = offset + scale * np.random.default_rng(0).gamma(2, size=(5000, 7)).cumsum(axis=1)
    traces[0] += 300 * scale
    products = Products(3, 4)
    for batch in np.split(traces, [1, 400]):
        products.update(batch)
    centred = traces - traces.mean(axis=0)
    plain = centred[:, :3, None] * centred[:, None, 3:]
    np.testing.assert_allclose(products.estimate().mean, plain.mean(axis=0), rtol=1e-4)
    np.testing.assert_allclose(products.estimate().variance, plain.var(axis=0, ddof=1), rtol=1e-4)


def codes(kind, rng, shape):
    noise = rng.normal(size=shape) + rng.normal(size=(shape[0], 1))
    spike = np.arange(shape[0])[:, None] == 77
    kinds = {
        "narrow": 1000 + 4 * noise,
        "wide": 300 * noise,
        "skewed": -20000 + 20 * noise**2,
        "two levels": 4000 * (noise > 0),
        "beyond 12 bits": 4000 * noise,
        "a spike": 3 * noise + 2000 * spike * (np.arange(shape[1]) % 2),
        "constant": 0 * noise + 7,
    }
    return kinds[kind].astype("i2")


@pytest.mark.parametrize("vectors", supported_vectors())
@pytest.mark.parametrize(("left", "right", "count"), [(45, 0, 4999), (1, 20, 257), (33, 16, 1000)])
@pytest.mark.parametrize(
    "kind", ["narrow", "wide", "skewed", "two levels", "beyond 12 bits", "a spike", "constant"]
)
def test_products_of_codes_equal_numpys(monkeypatch, vectors, left, right, count, kind):
    monkeypatch.setenv("LEAKLAB_VECTORS", vectors)
    traces = codes(kind, np.random.default_rng(count), (count + 300, left + right))
    products = Products(left, right)
    for batch in np.split(np.asfortranarray(traces), [count]):
        products.update(batch)
        found = products.estimate()
    centred = traces - traces.mean(axis=0)
    plain = centred[:, :left, None] * centred[:, None, left if right else 0 :]
    np.testing.assert_allclose(found.mean, plain.mean(axis=0), atol=1e-5 * plain.std())
    expected = np.maximum(plain.var(axis=0, ddof=1), 1e-4 * plain.mean(axis=0) ** 2)
    np.testing.assert_allclose(found.variance, expected, rtol=2e-3, atol=1e-4 * expected.mean())


def test_every_tile_equals_scalib(monkeypatch):
    metrics = pytest.importorskip("scalib.metrics")
    monkeypatch.setattr(tiles, "_WIDEST", 7)
    rng = np.random.default_rng(0)
    traces, parts = rng.integers(0, 200, (4000, 20), "i2"), rng.integers(0, 4, 4000)
    traces[parts < 2, 17] = 200 - traces[parts < 2, 2]
    pairs = np.array(np.triu_indices(20), "u4")
    peer = metrics.MTtest(d=2, pois=pairs)
    peer.fit_u(traces, (parts >= 2).astype("u2"))
    tests, theirs = all_pairs(traces, parts), peer.get_ttest()
    assert (len(tests.tiles), tests.pairs) == (6, len(theirs))
    np.testing.assert_allclose(tests.state["heat"][*pairs], abs(theirs), rtol=1e-3, atol=1e-4)
    assert tests.state["peaks"].tolist() == [(2, 17, pytest.approx(theirs.min(), rel=1e-3), -1)]


def test_leaks_that_cancel_between_secrets_are_found():
    rng = np.random.default_rng(0)
    traces, parts = rng.normal(size=(6000, 5)), rng.integers(0, 6, 6000)
    traces[:, 3] = 0.8 * traces[:, 3] + 0.6 * np.where(
        parts < 4, (-1) ** parts * traces[:, 1], rng.normal(size=6000)
    )
    ((first, second, _, secret),) = all_pairs(traces, parts).state["peaks"].tolist()
    assert (first, second) == (1, 3)
    assert secret >= 0


@pytest.mark.parametrize("parts", [4, 10])
@pytest.mark.parametrize("kind", ["normal", "skewed", "two levels", "rare", "constant"])
def test_false_alarms_stay_under_the_rate(monkeypatch, kind, parts):
    monkeypatch.setattr(welch, "FALSE_ALARM_RATE", 0.02)
    rng, alarms, sets = np.random.default_rng(0), 0, 25 * ROUNDS
    labels = np.r_[np.arange(320) % (parts - 2), parts - 2 + np.arange(320) % 2]
    for _ in range(sets):
        draw = {"normal": rng.normal, "skewed": rng.exponential}.get(kind, rng.random)
        values = draw(size=(640, 40))
        kinds = {"two levels": values < 0.5, "rare": values < 0.05, "constant": 0 * values + 0.1}
        traces = kinds.get(kind, values)
        traces[:, 1] = traces[:, 0]
        alarms += bool(all_pairs(traces, labels).state["significant"])
    print(f"{alarms} of {sets}")
    assert alarms <= stats.binom.ppf(0.99, sets, 0.02)
