"""A capture earns no pass by a lucky secret, by clipping or by a loose cable."""

import itertools

import numpy as np
import pytest

import leaklab
from leaklab.capture.record import Instrument, Plan, Target, record
from leaklab.capture.store import StoreWriter
from support.bench import byte_load

TRACES, SAMPLES = 1024, 32
OPERATION = Target.load("fast", modulus="fb").operation
TRIALS = list(Plan.for_capture(OPERATION).trials(0, TRACES))
FIXED = np.array([trial.fixed for trial in TRIALS])
NUMBERS = np.array([trial.secret for trial in TRIALS], np.uint8)


def test_a_secret_of_average_weight_hides_no_leak(tmp_path):
    target, model = Target.load(byte_load(tmp_path)), Instrument(model="weight", noise=4)
    plans = (Plan(target.operation, seed) for seed in itertools.count())
    lucky = next(plan for plan in plans if plan.fixed_secret.bit_count() == 4)
    record(target, tmp_path / "one", 500, plan=lucky, instrument=model)
    options = {"traces": 1000, "seed": lucky.seed, "model": "weight", "noise": 4}
    one = leaklab.record(target.implementation.file, tmp_path / "one", resume=True, **options)
    report = leaklab.tvla(one, require="power1")
    assert (report.status, "one secret" in report.results[0].reason("power1")) == (3, True)
    eight = leaklab.record(target.implementation.file, tmp_path / "eight", **options)
    assert leaklab.tvla(eight, require="power1").status == 1


def measured(folder, change=0, signal=20, tally=None, origin="measured", **fields):
    rng = np.random.default_rng(0)
    traces = signal * rng.normal(size=SAMPLES) + rng.normal(size=(TRACES, SAMPLES)) + change
    made = {"plan": {"kind": "fixed-vs-random", "secrets": 8}, "settings": {"scope": "lite"}}
    with StoreWriter(folder, {"origin": origin, **made}, overwrite=True) as writer:
        writer.append(
            traces, {"classes": (~FIXED).astype(np.uint8), "secret_number": NUMBERS} | fields
        )
        writer.tally = tally or {}
    return leaklab.open(folder)


@pytest.mark.parametrize("origin", ["measured", "imported"])
@pytest.mark.parametrize("drift", [0, 40])
def test_leaks_that_cancel_in_the_pool_are_found_and_drift_is_none(tmp_path, origin, drift):
    change = np.zeros((TRACES, SAMPLES)) + np.linspace(0, drift, TRACES)[:, None]
    assert leaklab.tvla(measured(tmp_path, change, origin=origin), require="power1").status == 0
    change[:, 5] += 1.5 * FIXED * ((NUMBERS == 2) * 1 - (NUMBERS == 5))
    assert leaklab.tvla(measured(tmp_path, change, origin=origin), require="power1").status == 1


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"clipped": np.zeros(TRACES, np.uint8), "tally": {"retries": {"clipping": 9}}}, None),
        ({"clipped": (np.arange(TRACES) == 7).astype(np.uint8)}, "clipped in trace 7"),
        ({"tally": {"retries": {"clipping": 200}}}, "lack their extremes"),
        ({"signal": 0}, "measuring cable"),
    ],
)
def test_what_keeps_a_capture_from_a_pass(tmp_path, options, reason):
    report = leaklab.tvla(measured(tmp_path, **options), prepare="crop=2:30", require="power,pairs")
    assert report.status == (3 if reason else 0)
    assert all((reason or "No diff") in report.results[0].reason(it) for it in ("power", "pairs"))
    leak = np.outer(FIXED, np.arange(SAMPLES) == 9)
    assert leaklab.tvla(measured(tmp_path, leak, **options)).status == 1
