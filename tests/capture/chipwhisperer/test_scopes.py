"""What each scope does in its own way: clock, phase, gain, latency and segments."""

import numpy as np
import pytest

pytest.importorskip("chipwhisperer")

import leaklab
from leaklab.capture.plan import Plan
from leaklab.capture.sources.base import clips
from leaklab.capture.sources.chipwhisperer.library import library
from leaklab.capture.sources.chipwhisperer.retries import Fault
from leaklab.capture.sources.virtual import adc
from leaklab.capture.sources.virtual.faults import Defect
from leaklab.capture.sources.virtual.scope import VirtualScope
from leaklab.targets.support.errors import LeaklabError
from support import programs
from support.bench import (  # noqa: F401
    LOAD_LINE,
    byte_load,
    image_of,
    no_waiting,
    recorder_of,
    virtual_scope,
)

PILOTS = [{"k": 0}, {"k": 255}]


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return byte_load(tmp_path_factory.mktemp("short"))


def test_a_nano_is_brought_out_of_a_phase_in_which_it_clips(short):
    recorder = recorder_of(image_of(short, "stm32f0", None), defects={Defect.CLOCK_PHASE: 0.8})
    with pytest.raises(LeaklabError, match=r"clipping.*--keep-clipped"):
        recorder.record(0, {"k": 1})
    recorder.prepare(PILOTS)
    assert not clips(recorder.record(0, {"k": 1})[0], 8)


def test_clipped_traces_are_kept_and_flagged_on_request(short, tmp_path, capsys):
    options = ["--scope", "virtual", "--fault", "clipping:0.3", "--keep-clipped", "--gain", 25]
    done = programs.leaklab(capsys, "capture", short, *options, "--traces", 16, "--out", tmp_path)
    store = leaklab.open(tmp_path)
    flags = store.field("clipped").tolist()
    assert flags == [clips(trace, 10) for trace in store] and 0 < sum(flags) < 16
    assert f"{sum(flags)} of them are clipped" in done.out and "traces a second" in done.out


@pytest.mark.parametrize(("weaker_db", "gains"), [(-30, range(-6, 20)), (10, range(40, 57))])
def test_the_gain_is_set_from_the_signal(short, monkeypatch, weaker_db, gains):
    monkeypatch.setattr(adc, "REFERENCE_GAIN_DB", 25 + weaker_db)
    recorder = recorder_of(image_of(short, "stm32f3", None))
    recorder.prepare(PILOTS)
    codes, _ = recorder.record(0, {"k": 15})
    assert recorder.describe().gain_db in gains
    assert not clips(codes, 10) and np.ptp(codes) > 100


@pytest.mark.parametrize(("board", "kit"), [("stm32f0", "nano"), ("sam4s", "husky")])
def test_capture_takes_the_board_from_the_scope(short, tmp_path, monkeypatch, board, kit):
    image = image_of(short, board, None)
    monkeypatch.setattr(library(), "scope", lambda sn: virtual_scope(image, kit))
    assert leaklab.record(short, tmp_path, scope="chipwhisperer", traces=1).metadata.board == board


@pytest.mark.parametrize(("kit", "rate"), [("lite", 4), ("husky", 1)])
def test_a_target_on_its_crystal_is_refused_however_short_its_call(short, kit, rate):
    image = image_of(short, "stm32f3", None)
    recorder = recorder_of(image, kit, defects={Defect.CRYSTAL: 1}, samples_per_cycle=rate)
    with pytest.raises(LeaklabError, match=r"about 7,37[23],\d+ Hz.*J3"):
        recorder.prepare(PILOTS)


def test_the_baud_rate_follows_the_clock_that_a_husky_really_gives(short):
    recorder = recorder_of(image_of(short, "sam4s", None), samples_per_cycle=26)
    assert recorder.describe().clock_hz / 7.37e6 == pytest.approx(1.044, abs=0.001)
    codes, run = recorder.record(0, {"k": 1})
    assert (len(codes), recorder.retries) == (26 * run.cycles, {})


@pytest.mark.parametrize(
    "options",
    [
        {"samples_per_cycle": 4},
        {"scope": "virtual", "kit": "husky", "board": "stm32f3", "samples_per_cycle": 1},
    ],
)
def test_neither_latency_nor_spill_blames_a_later_line(short, tmp_path, options):
    store = leaklab.record(short, tmp_path, traces=96, fixed=0, noise=0.2, **options)
    check = leaklab.tvla(store).results[0].checks["power"]
    assert check.orders["1"].above_threshold > store.metadata.settings.samples_per_cycle
    assert {found.line for found in check.findings if found.order == 1} == {LOAD_LINE}


def test_a_response_that_begins_before_the_trace_still_names_its_line(tmp_path):
    code = byte_load(tmp_path).with_suffix(".S")
    code.write_text(code.read_text().replace("nop\n", "\n", 6))
    store = leaklab.record(code.with_suffix(".toml"), tmp_path / "s", fixed=0, model="stm32f3-lite")
    assert [it.line for it in leaklab.tvla(store).results[0].findings("power1")] == [LOAD_LINE]


def batch_and_singles(monkeypatch, image, faults=()):
    """How often the scope is armed for 8 traces, which must be those of single captures."""
    schedule, armed, arm = [], [], VirtualScope.arm
    recorder = recorder_of(image, "husky", iter(lambda: schedule and schedule.pop(), 0), gain_db=25)
    recorder.prepare(PILOTS)
    trials = list(Plan(image.target.operation, kind="random").trials(0, 8))
    singles = [recorder.record(it.index, it.inputs)[0] for it in trials]
    monkeypatch.setattr(VirtualScope, "arm", lambda self: armed.append(arm(self)))
    schedule += faults
    np.testing.assert_array_equal([it.samples for it in recorder.records(trials)], singles)
    assert len({codes.tobytes() for codes in singles}) > 2
    return len(armed), recorder


@pytest.mark.parametrize(
    ("fault", "armed", "retries"),
    [(None, 1, 0), (Fault.HANG, 9, 1), (Fault.OVERFLOW, 9, 1), (Fault.CLIPPING, 9, 8)],
)
def test_a_husky_takes_short_calls_in_segments(short, monkeypatch, fault, armed, retries):
    count, recorder = batch_and_singles(monkeypatch, image_of(short, "sam4s", None), [fault])
    assert (count, recorder.retries[fault]) == (armed, retries)
    assert recorder.method == "in segments, 64 calls to a buffer"


def test_code_that_pulses_the_trigger_itself_gets_no_segments(tmp_path, monkeypatch):
    pulse = "ldr r1, =0x400e0e30; movs r2, #128; str r2, [r1, #4]; nop; str r2, [r1]"
    image = image_of(byte_load(tmp_path, f"ldrb r3, [r0]; {pulse}"), "sam4s", None)
    assert batch_and_singles(monkeypatch, image)[1].method == "in one buffer"
