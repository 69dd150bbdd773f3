"""Calibration from a set of short traces, its check, and the traces that a bench needs."""

import json

import numpy as np
import pytest

import leaklab as lab
from leaklab.analysis.statistics.family import traces_needed
from leaklab.capture.plan import Plan
from leaklab.capture.sources.simulator import Simulator
from leaklab.targets.build.firmware import Target, build
from leaklab.targets.emulator.device import Device
from leaklab.targets.models import LeakageModel, load_model, save_model
from leaklab.targets.program.elf import symbol_values
from leaklab.targets.support.errors import LeaklabError
from support.programs import leaklab

CIPHER = f"""
#include <stdint.h>
const uint8_t stored[256] = {{{",".join(map(str, np.random.default_rng(0).permutation(256)))}}};
uint8_t table[256], round_key[16], state[16];
void set_key(const uint8_t *key) {{
    for (int i = 0; i < 16; i++) round_key[i] = key[i] ^ stored[i];
}}
void encrypt(void) {{
    for (int i = 0; i < 16; i++) state[i] = table[state[i] ^ round_key[i]];
    for (int i = 0; i < 15; i++) state[i] += 3 * state[i + 1];
}}
"""
TRUTH = LeakageModel(
    samples_per_cycle=2, lead=2, noise=2, offset=300, filter=(1, 0.5),
    distance={"read": 1}, weight={"stored": 2},
    lags={"distance.read": (0, 0, 0, 1), "weight.stored": (0, 0, 0, 0, 0, 1)},
    echo={"loading": (9, 0, -8), "word1": (0, 0, 0, 0, 0, 25), "branching": (-12, 20)},
)  # fmt: skip


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """A manifest that knows only addresses, and traces of its code from the middle of the call."""
    folder = tmp_path_factory.mktemp("image")
    (folder / "cipher.c").write_text(CIPHER)
    (folder / "named.toml").write_text(
        'sources = ["cipher.c"]\nfunction = "encrypt"\nprepare = "set_key"\n'
        'prepare_arguments = ["key"]\n'
        'arguments = [{ name = "key", role = "secret", bytes = 16, passed = false }]\n'
    )
    elf = build(Target.load(folder / "named.toml")).program.path
    (folder / "cipher.elf").write_bytes(elf.read_bytes())
    at = symbol_values(elf)
    (folder / "cipher.toml").write_text(
        f"""sources = ["cipher.elf"]
function = {at["encrypt"]:#x}
prepare = {at["set_key"]:#x}
prepare_arguments = ["key"]
initialised = [{{ flash = {at["stored"]:#x}, ram = {at["table"]:#x}, bytes = 256 }}]
[[arguments]]
name = "key"
role = "secret"
bytes = 16
passed = false
[[arguments]]
name = "plaintext"
role = "secret"
bytes = 16
passed = false
in_place = true
address = {at["state"]:#x}
"""
    )
    device = Device(build(Target.load(folder / "cipher.toml")))
    traces = list(
        Simulator(device, TRUTH).traces(Plan(device.operation, 0, "random").trials(0, 80))
    )
    fields = {
        name: np.array([[*it.trial.inputs[name].to_bytes(16, "little")] for it in traces], np.uint8)
        for name in ("key", "plaintext")
    }
    samples = np.array([it.samples[41:] for it in traces]) / 1024
    np.savez(folder / "right.npz", traces=samples, **fields)
    np.savez(folder / "wrong.npz", traces=samples[::-1], **fields)
    np.savez(folder / "keyless.npz", traces=samples, plaintext=fields["plaintext"])
    save_model(TRUTH, folder / "truth.toml")
    return folder, traces[0]


def test_an_image_runs_by_address_after_its_set_up(image):
    run, table = image[1].run, np.random.default_rng(0).permutation(256)
    key, text = (np.array([*run.inputs[it].to_bytes(16, "little")]) for it in ("key", "plaintext"))
    state = table[text ^ key ^ table[:16]]
    state[:15] += 3 * state[1:]
    assert [*run.outputs["plaintext"].to_bytes(16, "little")] == (state % 256).tolist()


def test_a_set_gives_back_each_terms_own_response(image):
    folder = image[0]
    found = lab.calibrate(
        folder / "right.npz", firmware=folder / "cipher.toml", samples_per_cycle=2
    )
    model = found.model
    read, stored = (
        np.convolve(model.terms[name], model.filter) * 1024 / found.gain
        for name in ("distance.read", "weight.stored")
    )
    assert (read.max(), stored.max()) == pytest.approx((1, 2), rel=0.25)
    assert stored.argmax() - read.argmax() == 2
    assert model.noise * 1024 / found.gain == pytest.approx(2, rel=0.1)
    assert {"distance.read", "weight.stored"} <= set(model.measured)
    assert "distance.factor_a" in found.assumed
    assert all(any(taps) for taps in model.terms.values())
    assert found.correlation > 0.9


def test_a_check_scores_a_model_both_ways(image, capsys):
    folder = image[0]
    options = "--firmware", folder / "cipher.toml", "--check", "--model", folder / "truth.toml"
    right, wrong = (
        leaklab(capsys, "calibrate", folder / f"{name}.npz", *options, "--json")
        for name in ("right", "wrong")
    )
    assert (right.status, wrong.status) == (0, 1)
    right, wrong = json.loads(right.out), json.loads(wrong.out)
    assert right["leaks_confirmed"] > 0.8 * max(right["leaks_measured"], right["leaks_predicted"])
    assert right["simulated_snr"] == pytest.approx(right["measured_snr"], rel=0.2)
    assert right["data_slope"] == pytest.approx(1, abs=0.1)
    assert wrong["leaks_confirmed"] < 3 < 30 < wrong["leaks_predicted"]
    with pytest.raises(LeaklabError, match="no field for key"):
        lab.calibrate(folder / "keyless.npz", firmware=folder / "cipher.toml", check=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("prepare = 0x", 'prepare = "set_key" # ', "all by address"),
        ("ram = 0x2", "ram = 0x3", "not in the RAM"),
        ("flash = 0x8", "flash = 0x9", "is outside"),
        ("address = 0x2", "address = 0x3", "not in the RAM"),
    ],
)
def test_a_wrong_address_is_named(image, old, new, message):
    path = image[0] / "changed.toml"
    path.write_text((image[0] / "cipher.toml").read_text().replace(old, new))
    with pytest.raises(LeaklabError, match=message):
        build(Target.load(path))


@pytest.mark.parametrize(
    "name", ["stm32f3-husky", "stm32f3-lite", "stm32f3-lite-x1", "sam4s-husky"]
)
def test_a_bench_is_blind_to_no_element(name):
    model = load_model(name)
    assert load_model("generic").terms.keys() | {"distance.ram"} <= model.terms.keys()
    sizes = [sum(taps) for taps in model.terms.values()]
    assert max(sizes) < min(sizes) / 25 < 0
    assert "distance.destination" in model.assumed
    assert {"weight.data", "weight.stored"} & set(model.measured)


def test_the_traces_needed_find_a_leak_nine_times_in_ten():
    needed = traces_needed(0.1 * np.sqrt(50_000 / 4), 50_000, 1000)
    assert needed == pytest.approx(4 * ((5.73 + 1.28) / 0.1) ** 2, rel=0.04)
    assert traces_needed(1e6, 2000, 1000) == 100


def test_power_says_how_many_traces_a_bench_needs(tmp_path, capsys):
    (tmp_path / "code.c").write_text("unsigned twice(unsigned x) { return x ^ x << 1; }")
    (tmp_path / "code.toml").write_text(
        'sources = ["code.c"]\nfunction = "twice"\n'
        'arguments = [{ name = "x", role = "secret", by_value = true, bytes = 1 }]\n'
    )

    def audit(*options):
        done = leaklab(capsys, "audit", tmp_path / "code.toml", "--out", tmp_path, *options)
        (result,) = json.loads((tmp_path / "report.json").read_text())["results"]
        return done.out, result["checks"]["power"]["orders"]["1"]

    text, order = audit("--traces", 8000, "--model", "stm32f3-husky")
    sentence = f"a bench like stm32f3-husky needs about {order['traces_needed']:,} traces"
    assert sentence in text
    assert sentence in (tmp_path / "report.html").read_text()
    text, order = audit("--traces", 400, "--noise", 70)
    assert (order["verdict"], order["traces_needed"], order["traces_passed"]) == ("pass", None, 400)
    assert "needs more than 400 traces" in text
    assert "no measured bench" in text
