"""A campaign that names a scope. No test here opens a real one."""

import itertools

import numpy as np
import pytest

pytest.importorskip("chipwhisperer")

import leaklab
from leaklab.analysis.statistics import welch
from leaklab.analysis.statistics.tvla import Groups, assess
from leaklab.campaigns.runner import capture_work
from leaklab.campaigns.runner.capture_work import looks
from leaklab.campaigns.runner.kinds import audit
from leaklab.capture.record import Instrument, Plan, Target, open_capture
from leaklab.capture.sources.chipwhisperer.library import library
from leaklab.targets.support.errors import LeaklabError
from support import programs
from support.bench import LOAD_LINE, byte_load, no_waiting  # noqa: F401

START = 'implementations = "load.toml"\nscope = "virtual"\n'


@pytest.fixture(autouse=True)
def without_plots_or_usb(monkeypatch):
    def absent(sn):
        raise OSError("Could not find ChipWhisperer.")

    def write_json(report, out):
        leaklab.campaigns.report.write_files(out, report.to_json(), "")

    monkeypatch.setattr(library(), "scope", absent)
    monkeypatch.setattr(audit, "write_report", write_json)


def run(folder, text):
    (folder / "bench.toml").write_text(text)
    done = leaklab.campaign(folder / "bench.toml", out=folder / "out", threads=1)
    return done.status, *done.to_json()["results"]


def stores(folder):
    return [leaklab.open(path) for path in folder.glob("out/stores/*")]


def test_it_outlives_an_unplugged_cable_and_stops_at_a_certain_leak(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(capture_work, "FIRST_LOOK", 64)
    target = Target.load(byte_load(tmp_path))
    text = f'{START}kit = "lite"\ngain = 35\nnoise = 0.2\nfixed = "0"\nrequire = "power1"\n'
    text += 'traces = 500\nfaults = "unplugged:0.11"\n'
    status, captured, simulated = run(tmp_path, text + "wait = 0")
    assert (status, "Lost the ChipWhisperer" in captured["error"]) == (2, True)
    assert (captured["origin"], simulated["error"]) == ("virtual", None)
    (before,) = stores(tmp_path)
    kept = before.samples[:]
    assert 0 < len(kept) < 32

    status, captured, simulated = run(tmp_path, text)
    (store,) = stores(tmp_path)
    np.testing.assert_array_equal(store.samples[: len(kept)], kept)
    planned = Plan.for_capture(target.operation, fixed=0).trials(0, 64)
    assert store.field("inputs/k")[:, 0].tolist() == [trial.inputs["k"] for trial in planned]
    assert (status, captured["name"]) == (1, "load.toml, virtual bench")
    assert captured["checks"]["power"]["findings"][0]["line"] == LOAD_LINE
    assert captured["setup"]["simulated"]["power1"] == "leak"
    notes = " ".join(captured["notes"])
    assert all(it in notes for it in ("after 64 of 500", "found again: 1", "agrees in power1"))

    monkeypatch.delattr(Instrument, "open")  # The store answers, until the code changes.
    done = programs.leaklab(capsys, "campaign", tmp_path / "bench.toml", "--out", tmp_path / "out")
    assert (done.status, "nothing here was measured" in done.out) == (1, True)
    byte_load(tmp_path, "ldrb r2, [r0]")
    assert "open" in run(tmp_path, text + "simulate = false")[1]["error"]


@pytest.fixture
def quick_bench(monkeypatch):
    """The simulator fills the campaign's stores, a hundred times as fast."""

    def simulated(target, path, plan, instrument, settings, resume):
        instrument = Instrument(model=instrument.model, noise=instrument.noise)
        return open_capture(target, path, plan, instrument, settings, resume=resume)

    monkeypatch.setattr(capture_work, "open_capture", simulated)
    return f'{START}models = "weight"\ntraces = 1500\nsimulate = false\n'


def test_a_lucky_secret_hides_no_leak_and_a_stop_leaves_no_pass(tmp_path, quick_bench):
    operation = Target.load(byte_load(tmp_path)).operation
    seed = next(n for n in itertools.count() if Plan(operation, n).fixed_secret.bit_count() == 4)
    status, captured = run(tmp_path, f"{quick_bench}noise = 2\nseed = {seed}")
    orders = captured["checks"]["power"]["orders"]
    assert (status, orders["1"]["verdict"], orders["2"]["verdict"]) == (1, "leak", "inconclusive")
    assert "stop_early" in orders["2"]["reason"] and captured["setup"]["traces"] < 1500


def test_clean_code_gets_all_traces_and_pays_for_the_early_looks(tmp_path, quick_bench):
    byte_load(tmp_path, "nop")
    early, once = (run(tmp_path, f"{quick_bench}stop_early = {it}") for it in ("true", "false"))
    assert early[0] == once[0] == 0 and early[1]["setup"]["traces"] == 1500
    plain = leaklab.tvla(*stores(tmp_path)).results[0].checks["power"].orders["1"].threshold
    thresholds = [it[1]["checks"]["power"]["orders"]["1"]["threshold"] for it in (early, once)]
    assert thresholds[0] > thresholds[1] == plain


def test_looking_early_raises_no_more_false_alarms(monkeypatch):
    """Each sample is a leak-free campaign of its own, with the rate raised so that alarms count."""
    rate, runs, rng = 0.05, 4000, np.random.default_rng(0)
    monkeypatch.setattr(welch, "FALSE_ALARM_RATE", rate * runs)
    groups, alarms = Groups(runs, order=1), np.zeros((2, runs), bool)
    for look in looks(4096, stop_early=True):
        count = look.traces - groups.count
        groups.update(rng.standard_normal((count, runs), np.float32), np.arange(count) % 2)
        tests = (assess([groups], comparisons=it).orders[1] for it in (look.comparisons, 1))
        alarms |= [np.abs(test.t) > test.threshold for test in tests]
    spending, naive = alarms.mean(axis=1)
    assert rate / 2 < spending <= rate < naive / 2
    assert all(sum(1 / it.comparisons for it in looks(10**k, True)) <= 1 for k in range(13))


def test_without_a_scope_it_fails_at_once(tmp_path):
    byte_load(tmp_path)
    status, captured, _ = run(tmp_path, START.replace("virtual", "chipwhisperer"))
    assert (status, captured["origin"]) == (2, "measured") and "USB data cable" in captured["error"]


def test_firmware_that_is_built_already_needs_an_image_and_is_not_simulated(tmp_path):
    text = START.replace("load.toml", "simpleserial-aes")
    status, captured = run(tmp_path, text)
    assert (status, "needs an `image`" in captured["error"]) == (2, True)
    with pytest.raises(LeaklabError, match="only the simulator answers address"):
        run(tmp_path, text + 'require = ["address", "power"]')


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('require = "flow"', "name time, power or pairs"),
        ('require = ["flow", "power"]\nsimulate = false', "only the simulator answers flow"),
        ('window = "9:3"', "before it ends"),
        ('window = "9"', "window"),
        ('kit = "huksy"', "Did you mean husky"),
        ('serial = "5"', "does not apply"),
    ],
)
def test_a_mistake_is_named_before_any_work(tmp_path, keys, message):
    byte_load(tmp_path)
    with pytest.raises(LeaklabError, match=message):
        run(tmp_path, START + keys)
