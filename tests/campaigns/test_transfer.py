"""Training under one model, and attacking traces of a bench that it only resembles."""

import json
from pathlib import Path

import numpy as np
import pytest
import tomli_w

import leaklab
from leaklab.analysis.profiling.transfer import Pairing
from leaklab.campaigns.cli import main
from leaklab.targets.models import load_model

AES = Path(__file__).parents[2] / "examples/functions/aes.c"
KEY = bytes(range(17, 33))
TRAINED = "stm32f3-husky"
AES_MANIFEST = """
function = "aes_encrypt_with_table"
sources = ["aes.c"]
setup = "aes_make_table"
arguments = [
    { name = "plaintext", role = "secret", bytes = 16, byteorder = "big", in_place = true },
    { name = "key", role = "secret", bytes = 16, byteorder = "big" },
]
"""
LADDER = """
#include <stdint.h>
__attribute__((noinline)) void step(volatile uint32_t *a, volatile uint32_t *b, uint32_t bit)
{
    uint32_t mask = 0u - bit;
    for (int i = 0; i < 3; i++) {
        uint32_t apart = (a[i] ^ b[i]) & mask;
        a[i] ^= apart;
        b[i] ^= apart;
    }
    a[0] = a[1] * a[2] + b[0], a[1] += a[0] >> 7, a[2] ^= a[1] << 3, b[1] -= b[2], b[2] += a[0];
}
void ladder(const uint32_t *k, uint32_t *points)
{
    for (int i = 127; i >= 0; i--)
        step(points, points + 3, k[i / 32] >> i % 32 & 1);
}
"""
LADDER_MANIFEST = """
function = "ladder"
sources = ["ladder.c"]
arguments = [
    { name = "k", role = "secret", bytes = 16 },
    { name = "points", role = "secret", bytes = 24, in_place = true },
]
"""


def resembling(rng):
    """The trained model, with every term and every echo off by a third or so."""
    model = load_model(TRAINED).model_dump(mode="json")
    for key in ("weight", "distance", "echo"):
        model[key] = {
            name: (np.array(size) * rng.uniform(0.5, 1.5, np.shape(size))).tolist()
            for name, size in model[key].items()
        }
    return tomli_w.dumps(model)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Traces as a scope would give them: late, with a slip, and in another unit."""
    folder, rng = tmp_path_factory.mktemp("transfer"), np.random.default_rng(0)
    files = {"aes.toml": AES_MANIFEST, "ladder.c": LADDER, "ladder.toml": LADDER_MANIFEST}
    for name, text in (files | {"aes.c": AES.read_text(), "bench.toml": resembling(rng)}).items():
        (folder / name).write_text(text)

    def record(name, **options):
        bench = folder / "bench.toml"
        return leaklab.record(folder / f"{name}.toml", folder / name, model=bench, **options)

    texts = rng.integers(0, 256, (300, 16), np.uint8)
    values = [int.from_bytes(it.tobytes() + KEY) for it in texts]
    store = record("aes", traces=300, value=values, window="0:900", noise=0.2)
    late = np.hstack([rng.normal(512, 9, (300, 37)), np.delete(store.samples[:], 20, axis=1)])
    results = store.fields["outputs/plaintext"][:, ::-1]
    np.savez(folder / "aes.npz", traces=late / 1024 - 0.5, plaintext=texts, ciphertext=results)
    np.savez(folder / "blind.npz", traces=late, plaintext=texts)
    np.savez(folder / "other.npz", traces=late[:, ::-1], plaintext=texts)

    store = record("ladder", traces=12, random=True, seed=5)
    period = store.shortest // 128
    steps = store.samples[:][:, 3 : 3 + 128 * period].reshape(12, 128, period) / 7
    k = store.fields["inputs/k"][:, ::-1]
    np.savez(folder / "wide.npz", traces=steps.reshape(12, -1), k=k)
    np.savez(folder / "narrow.npz", traces=steps[:, :, 15:45].reshape(12, -1), k=k)
    np.savez(folder / "unknown.npz", traces=steps.reshape(12, -1))
    return folder


def attack(lab, traces, target, **options):
    options = {"model": TRAINED, "training_traces": 500} | options
    return leaklab.attack_transfer(lab / f"{traces}.npz", lab / f"{target}.toml", **options)


def test_a_simulated_store_gives_the_key(lab, capsys):
    options = {"traces": 500, "random": True, "window": "0:900", "model": TRAINED}
    known = leaklab.record(lab / "aes.toml", lab / "known", **options)
    with pytest.raises(SystemExit) as stop:
        main(["attack", "transfer", f"{lab}/aes.npz", f"--train={known.path}", "--group=100"])
    text = capsys.readouterr().out
    assert not stop.value.code and f"{KEY.hex()}. It turns" in text and "offset of 36" in text
    assert "in 3 of 3 attempts" in text and "in 0 of 3 attempts" in text


def test_the_key_only_scores(lab):
    blind, misled = attack(lab, "blind", "aes"), attack(lab, "blind", "aes", key="00" * 16)
    assert blind["guess"] == misled["guess"] == KEY.hex()
    assert blind["confirmed"] is None and "attack" not in blind
    assert not misled["right"] and not misled["attack"]["recovered"]


def test_a_ladder_is_read_without_its_scalar(lab):
    known, blind = (attack(lab, it, "ladder", step="step") for it in ("wide", "unknown"))
    assert known["attack"]["interval"][0] > 0.8 and known["control"]["failed"]
    assert known["bits"] == blind["bits"] and "guesses" in str(blind)


@pytest.mark.parametrize(
    ("traces", "target", "options", "message"),
    [
        ("other", "aes", {}, "was not found in the traces"),
        ("aes", "ladder", {"training_traces": 64}, "needs an AES"),
        ("aes", "aes", {"group": 2}, "at least 5"),
        ("narrow", "ladder", {"step": "step"}, "--guide"),
        ("wide", "ladder", {"step": "ladder"}, "runs 1 times"),
        ("wide", "ladder", {"step": "step", "scalar": "micro-ecc"}, "has 255 steps"),
        ("aes", "ladder", {"step": "step"}, "128 segments"),
    ],
)
def test_what_cannot_work_is_refused(lab, traces, target, options, message):
    with pytest.raises(leaklab.LeaklabError, match=message):
        attack(lab, traces, target, **options)


def test_either_trace_may_begin_within_the_other():
    wave = np.random.default_rng(0).normal(size=600)
    assert Pairing.of(wave[100:], 3 * wave[:400] + 9).offset == 100
    assert Pairing.of(wave[:400], wave[100:]).offset == -100


def test_a_campaign(lab):
    (lab / "both.toml").write_text(
        f'kind = "transfer"\ntraining_traces = 500\n[[attacks]]\nattack = "narrow.npz"\n'
        f'guide = "unknown.npz"\ntrain = "ladder.toml"\nstep = "step"\nmodel = "{TRAINED}"\n'
    )
    assert leaklab.campaign(lab / "both.toml", out=lab / "out").status == 0
    [result] = json.loads((lab / "out/report.json").read_text())["results"]
    assert result["attack"]["interval"][0] > 0.7 and result["control"]["failed"]
    assert "<img" in (lab / "out/report.html").read_text()


def test_the_ready_campaign_says_where_the_images_are(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = leaklab.campaign("transfer")
    assert done.status == 2
    assert all("Copy it" in it.error and "newaetech/" in it.error for it in done.outcomes)
