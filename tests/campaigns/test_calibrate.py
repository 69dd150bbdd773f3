"""Calibration gives back a known model, and refuses traces that are not the firmware's."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from leaklab.campaigns.stored.calibration import calibrate, check
from leaklab.capture.record import CaptureSettings, Instrument, Plan, Target, record
from leaklab.capture.sources.simulator import Simulator
from leaklab.capture.store.firmware import stored_firmware
from leaklab.targets.build.firmware import firmware_at
from leaklab.targets.build.image import build_image
from leaklab.targets.models import LeakageModel, load_model, save_model
from leaklab.targets.program.intel_hex import read_hex
from released.outputs import lost
from support.programs import leaklab
from support.trace_files import make_store, published

MODULUS, SECRET = "2^127-1", 0x5EC2E75EC2E75EC2E75EC2E712345679


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """A HEX file, and a trace of it in volts that starts late and drops a cycle in every 500."""
    folder, image = (
        tmp_path_factory.mktemp("bench"),
        build_image(Target.load("beea", modulus=MODULUS)),
    )
    device = image.simulated()
    trials = Plan(device.operation, 0, "given", (SECRET,)).trials(0, 1)
    ((_, _, samples),) = Simulator(device, load_model("stm32f3")).traces(trials)
    before = np.random.default_rng(0).normal(512, 12, 3000)
    np.save(folder / "trace.npy", np.r_[before, np.delete(samples, np.s_[::500])] / 1024)
    entry = f"{device.firmware.program.functions['beea_invert']:x}"
    return (
        folder / "trace.npy",
        "--firmware",
        image.save(folder),
        "--entry",
        entry,
        "--modulus",
        MODULUS,
    )


def test_gives_back_the_model_of_a_capture(tmp_path):
    truth = LeakageModel(
        weight={"data": 0.5}, distance={"result": 0.3}, filter=(1, 0.5), noise=3, offset=300,
        echo={"loading": (10, 0, -8), "word1": (0, 0, 0, 15), "branching": (-12,)},
    )  # fmt: skip
    save_model(truth, tmp_path / "truth.toml")
    target, instrument = Target.load("fast"), Instrument(model=str(tmp_path / "truth.toml"))
    plan = Plan(target.operation, 0, "random")
    store = record(
        target, tmp_path / "store", 2, plan=plan, instrument=instrument, settings=CaptureSettings()
    )
    found = calibrate(store, stored_firmware(store), taps=2)
    model = found.model
    assert found.correlation > 0.85
    response = np.convolve(model.terms["weight.data"], model.filter)[model.own :] / found.gain
    assert response[:2] == pytest.approx((0.5, 0.25), abs=0.1)
    assert model.noise / found.gain == pytest.approx(3, rel=0.05)
    assert "weight.data" not in found.assumed
    assert "weight.address" in found.assumed
    assert not model.measured
    assert model.weight["address"] > model.weight["data"] / 20


def test_fits_a_hex_file_to_a_drifting_trace(bench, tmp_path, capsys):
    out, plot = tmp_path / "mine.toml", tmp_path / "overlay.png"
    options = "--value", f"{SECRET:x}", "--out", out, "--plot", plot, "--json"
    found = leaklab(capsys, "calibrate", *bench, *options).json()
    assert not lost("calibrate", found)
    assert found["correlation"] > 0.95 > 0.6 > found["control"]
    assert found["slips"] == pytest.approx(found["tested_cycles"] / 500, abs=3)
    assert found["noise"] * 1024 / found["gain"] == pytest.approx(2, rel=0.15)
    assert found["data_slope"] == pytest.approx(1, abs=0.15)
    assert plot.read_bytes().startswith(b"\x89PNG")
    audited = leaklab(
        capsys,
        "audit",
        "fast",
        "--model",
        out,
        "--traces",
        256,
        "--require",
        "power1",
        "--out",
        tmp_path,
    )
    assert audited.status == 1


def test_refuses_the_wrong_input_and_writes_nothing(bench, tmp_path, capsys):
    done = leaklab(
        capsys, "calibrate", *bench, "--value", f"{SECRET // 3:x}", "--out", tmp_path / "m.toml"
    )
    assert (done.status, list(tmp_path.iterdir())) == (2, [])
    assert "No model fits" in done.err


@pytest.mark.parametrize(
    ("kept", "more", "message"),
    [
        (1, [], "Name it with --firmware"),
        (3, [], "with --entry"),
        (3, ["--entry", "20000000"], "is outside"),
        (7, [], "with --value"),
        (7, ["--value", "3", "--value", "5"], "holds 1 traces, for 2 values"),
        (7, ["--value", "3", "--taps", "17"], "from 1 to 16 taps"),
    ],
)
def test_names_what_is_missing(bench, tmp_path, capsys, kept, more, message):
    done = leaklab(capsys, "calibrate", *bench[:kept], *more, "--out", tmp_path / "m.toml")
    assert done.status == 2
    assert message in done.err


def test_reads_hex_as_editors_save_it_and_refuses_damage(bench, tmp_path):
    text, path = bench[2].read_text(), tmp_path / "saved.hex"
    path.write_bytes(b"\xef\xbb\xbf" + text.lower().replace("\n", " \r\n\r\n").encode())
    assert list(read_hex(path)) == list(read_hex(bench[2]))
    for damaged, message in ((text.replace(":08", ":09", 1), "line 2"), (text[:-12], "cut short")):
        path.write_text(damaged)
        with pytest.raises(Exception, match=message):
            list(read_hex(path))


def test_the_stm32f3s_bench_holds_to_newaes_inversion(tmp_path):
    if "LEAKLAB_NEWAE_HEX" not in os.environ:
        pytest.skip("LEAKLAB_NEWAE_HEX does not name NewAE's firmware; see docs/calibration.md")
    facts = json.loads(published("stm32f3_p256/modinv.json").read_text())
    firmware = firmware_at(Path(os.environ["LEAKLAB_NEWAE_HEX"]), 0x08000E60, "P-256", "stm32f3")
    store = make_store(tmp_path / "s", np.load(published("stm32f3_p256/modinv.npy"))[None])
    found = check(store, firmware, load_model("stm32f3-husky"), [int(facts["inversion_input"], 16)])
    assert found.fits
    assert found.data_correlation > 0.3
