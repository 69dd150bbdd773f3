import tracemalloc

import numpy as np
import pytest
from scipy import signal

import leaklab
from leaklab.analysis.aes import WEIGHTS, aes_sbox
from leaklab.capture.store import reader
from support import programs
from support.trace_files import make_store, noise

pytestmark = pytest.mark.filterwarnings("ignore::leaklab.Note")

CLASSES = np.random.default_rng(0).integers(0, 2, 600)


@pytest.fixture
def store(tmp_path):
    return make_store(tmp_path / "s", noise(600, 60), "measured", classes=CLASSES, n=range(600))


def verdicts(report):
    return {name: str(check.verdict) for name, check in report.results[0].checks.items()}


def test_steps_pick_what_indexing_would(store):
    view = leaklab.prepare(store, ["drop=0,5:590", "select=n!=0x251", "crop=10:40", "crop=5:"])
    rows = [1, 2, 3, 4, 590, 591, 592, *range(594, 600)]
    assert view.fields["n"].tolist() == rows
    np.testing.assert_array_equal(view.samples[:], store.samples[:][rows, 15:40])
    centred = store.samples[:] - store.samples[:].mean(axis=0)
    products = leaklab.prepare(store, "product=3,7:9").samples[:]
    np.testing.assert_allclose(products, centred[:, [3]] * centred[:, 7:9])


@pytest.mark.parametrize(
    ("step", "gains"),
    [
        ("lowpass=0.1", [1, 0, 0]),
        ("highpass=50e6/500e6", [0, 1, 1]),
        ("bandpass=0.1:0.3", [0, 1, 0]),
        ("bandstop=0.1:0.3", [1, 0, 1]),
    ],
)
def test_a_filter_passes_its_band_without_delay(tmp_path, step, gains):
    tones = np.sin(2 * np.pi * np.outer([0.02, 0.2, 0.4], np.arange(400)))
    found = leaklab.prepare(make_store(tmp_path, tones + 2048), step).read(0, 3, (50, 350))
    expected = np.c_[gains] * tones[:, 50:350] + 2048 * gains[0]
    np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize(("step", "up", "down"), [("decimate=4", 1, 4), ("resample=1.5", 3, 2)])
def test_resampling_agrees_with_scipy(store, step, up, down):
    expected = signal.resample_poly(store.samples[:], up, down, axis=1, padtype="reflect")
    np.testing.assert_allclose(leaklab.prepare(store, step).samples[:], expected, atol=0.005)


@pytest.mark.parametrize("step", ["lowpass=0.05", "resample=2/7", "resample=5/3", "crop=3:150"])
def test_any_window_is_part_of_the_whole_trace_at_its_own_length(tmp_path, step):
    store = make_store(tmp_path / "s", [noise(n, seed=n) for n in (300, 20, 141, 300, 142)])
    view = leaklab.prepare(store, ["drop=1", step])
    saved = leaklab.prepare(store, ["drop=1", step], out=tmp_path / "t")
    assert saved.provenance == view.provenance and saved.shortest == view.shortest < view.longest
    for first, last in [(0, 1), (7, 30), (view.shortest - 2, view.shortest)]:
        np.testing.assert_allclose(view.read(0, 4, (first, last)), saved.read(0, 4, (first, last)))


def test_memory_does_not_follow_the_store(tmp_path, monkeypatch):
    store = make_store(tmp_path / "s", noise(2000, 2000))
    monkeypatch.setattr(reader, "BATCH_SAMPLES", 1 << 16)
    view = leaklab.prepare(store, ["drop=7", "decimate=50"])
    tracemalloc.start()
    assert sum(len(batch.samples) for batch in view.batches()) == 1999
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 32e6 / 5


def test_every_analysis_warns_of_faulty_traces_and_can_drop_them(tmp_path):
    texts = np.random.default_rng(0).integers(0, 256, (300, 16), np.uint8)
    traces = 2048 + 3 * noise(300, 60)
    traces[:, :16] += 3 * WEIGHTS[aes_sbox()[texts]]
    traces[50], traces[60], traces[70, 30], traces[80] = 0, traces[59], 1e5, noise(60)
    store = make_store(tmp_path / "s", traces, "measured", plaintext=texts, key=0 * texts)
    for analyse in (leaklab.snr, leaklab.correlate, lambda it: leaklab.align(it, tmp_path / "t")):
        with pytest.warns(leaklab.Note) as notes:
            analyse(store)
        text = " ".join(str(it.message) for it in notes)
        assert all(it in text for it in ("empty trace 50", "repeated trace 60", "(70, 80)"))
    assert leaklab.correlate(store, guess=True).key != bytes(16)
    guess = leaklab.correlate(store, guess=True, prepare="drop=bad")
    assert guess.key == bytes(16) and guess.to_json()["notes"] == [
        "The step drop=bad left out 4 traces (50, 60, 70, 80) of 300."
    ]


def test_each_step_stands_beside_the_verdict(tmp_path, capsys):
    traces = noise(600, 60)
    traces[:, 50] += CLASSES
    store = make_store(tmp_path / "s", traces, "measured", classes=CLASSES)
    assert leaklab.tvla(store).status == 1
    steps = ["drop=:10", "crop=:40", "lowpass=0.3"]
    assert not programs.leaklab(
        capsys, "prepare", store.path, *steps, "--out", tmp_path / "t"
    ).status
    for report in (leaklab.tvla(tmp_path / "t"), leaklab.tvla(traces, CLASSES, prepare=steps)):
        shown = [it.message for it in report.results[0].assumptions if it.kind == "preparation"]
        assert report.status == 0 and [it.split()[2] for it in shown] == steps


@pytest.mark.parametrize("step", ["crop=:50", "drop=7", "decimate=7", "product=0:3"])
@pytest.mark.parametrize("by", ["length", "cycles"])
def test_no_step_lets_a_time_leak_pass(tmp_path, step, by):
    traces, cycles = [*noise(600, 60)], np.full(600, 60)
    if by == "length":
        traces[7] = traces[7][:59]
    cycles[7] -= by == "cycles"
    store = make_store(tmp_path / "s", traces, "measured", classes=CLASSES, cycles=cycles)
    report = leaklab.tvla(leaklab.prepare(store, ["drop=0", step], out=tmp_path / "t"))
    assert (report.status, verdicts(report)["time"]) == (1, "leak")


def test_no_pass_where_a_step_hid_clipping_or_went_by_the_class(tmp_path):
    traces = 20 * noise(600, 60)
    traces[:, 30] += 200 + 9 * CLASSES
    store = make_store(tmp_path / "s", traces.clip(-128, 127).astype(np.int8), "imported")
    report = leaklab.tvla(store, CLASSES, prepare="lowpass=0.2")
    assert report.status == 3 and "clipped at sample 30" in report.results[0].checks["power"].reason
    traces = noise(600, 60)
    traces[np.flatnonzero(CLASSES)[:40], 9] = 500
    report = leaklab.tvla(traces, CLASSES, prepare="drop=wild")
    assert report.status == 3 and "may be the leak" in report.results[0].checks["power"].reason


def test_a_crop_keeps_the_source_lines(tmp_path):
    store = leaklab.record("hdby", tmp_path, modulus="fffffffb", traces=220, window=":900", fixed=5)
    whole, part = (leaklab.tvla(store, prepare=it).results[0] for it in (None, "crop=101:"))
    lines = [it.checks["power"].findings[0].line for it in (whole, part)]
    assert lines[0] == lines[1] and np.allclose(whole.t()[101:], part.t())


def test_max_t_against_the_number_of_traces(tmp_path):
    from scipy.stats import ttest_ind

    traces = noise(600, 60)
    traces[:, 50] += CLASSES
    power = leaklab.tvla(traces, CLASSES).results[0].checks["power"]
    curve = {point["traces"]: point["max_t"]["1"] for point in power.evidence["curve"]}
    t = ttest_ind(*(traces[:200][CLASSES[:200] == it] for it in (0, 1)), equal_var=False)
    assert curve[200] == pytest.approx(np.abs(t.statistic).max())
    assert curve[600] == power.orders["1"].max_t and 50 < power.evidence["detected_after"] < 400


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("lowpas=0.1", "Did you mean lowpass"),
        ("lowpass=20e6", "share of the sample rate"),
        ("bandpass=0.3:0.1", "LOW:HIGH"),
        ("decimate=0", "above zero"),
        ("resample=1e99", "1 to 1000"),
        ("crop=50:70", "within the 60"),
        ("crop", "no range"),
        ("select=600", "only 600"),
        ("drop=:", "no traces"),
        ("drop=ugly", "any of bad"),
        ("select=m>3", "no 'm'"),
        ("product=0:9999", "at most"),
    ],
)
def test_bad_steps(store, step, message):
    with pytest.raises(leaklab.LeaklabError, match=message):
        leaklab.prepare(store, step)
