import json
import math
import shutil
import sys
from itertools import count
from pathlib import Path
from random import Random

import numpy as np
import pytest

import leaklab as lab
from leaklab.campaigns.runner import spa_trials
from leaklab.campaigns.runner.run import run_campaign
from leaklab.capture.record import CaptureSettings, Plan, Target, record
from leaklab.targets.operations.protocols import EcdsaSign
from support.audits import need_gcc
from support.programs import leaklab
from support.trace_files import make_store, noise, published

FORMS = Path(spa_trials.__file__).parents[1] / "ready/euclid"


def capture(path, name, traces, compiler=None, values=(), **settings):
    target = Target.load(name, compiler=compiler)
    plan = Plan(target.operation, 1, "given" if values else "random", values)
    return record(target, path, traces, plan=plan, settings=CaptureSettings(**settings))


def prime(seed):
    start = Random(seed).getrandbits(1024) | 3 << 1022 | 1
    small = math.prod(range(3, 2000, 2))
    return next(n for n in count(start, 2) if math.gcd(n, small) == 1 and pow(2, n - 1, n) == 1)


def attack(capsys, *arguments):
    done = leaklab(capsys, "attack", *arguments, "--json")
    assert done.status == 0, done.err
    return done.json()


def campaign(tmp_path, text):
    (tmp_path / "spa.toml").write_text(f'format = 1\nkind = "spa"\n{text}')
    finished = run_campaign(tmp_path / "spa.toml", tmp_path / "out", threads=1)
    return finished.status, json.loads((tmp_path / "out/report.json").read_text())["results"]


@pytest.mark.parametrize(
    ("name", "compiler", "rate"),
    [("beea", "clang", 4), ("bea", None, 1), ("kaliski", "clang", 1)],
)
def test_secrets_come_from_the_samples_alone(tmp_path, capsys, name, compiler, rate):
    store = capture(tmp_path / "full", name, 2, compiler, samples_per_cycle=rate)
    secrets = [int.from_bytes(row.tobytes(), "little") for row in store.field("inputs/x")]
    make_store(tmp_path / "bare", list(store))
    found = attack(capsys, "spa", tmp_path / "bare")
    assert [row["secret"] for row in found] == [f"{secret:x}" for secret in secrets]


def test_constant_time_code_gives_no_secret(tmp_path, capsys):
    capture(tmp_path / "store", "fast", 1)
    [row] = attack(capsys, "spa", tmp_path / "store", "--plot", tmp_path / "found.png")
    assert (row["secret"], row["failure"]["stage"]) == (None, "steps")
    assert "attack profile" in row["failure"]["advice"]
    assert (tmp_path / "found.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("form", "board", "level", "model"),
    [
        ("signed", "stm32f3", "2", "generic"),
        ("pointers", "cortex-m33", "s", "stm32f3"),
        ("contents", "stm32f0", "2", "generic"),
        ("negate", "stm32f3", "3", "stm32f3"),
        ("zeros", "sam4s", "2", "stm32f3"),
        ("difference", "stm32f3", "0", "stm32f3"),
    ],
)
def test_every_form_gives_its_secret_and_the_twos_in_it(tmp_path, form, board, level, model):
    secret, manifest = (Random(form).getrandbits(250) | 1) << 2, FORMS / f"{form}.toml"
    build = {"board": board, "opt": level, "model": model}
    store = lab.record(manifest, tmp_path / "store", traces=1, value=secret, **build)
    assert lab.attack_spa(store)[0].secret == secret


@pytest.mark.parametrize(
    ("form", "board", "compiler", "least"),
    [("difference", "stm32f3", "clang", 10), ("contents", "cortex-m33", "gcc", 1)],
)
def test_without_cofactors_the_twos_are_never_miscounted(tmp_path, form, board, compiler, least):
    """In the first a halving's length misleads, and in the second other loops look like one."""
    need_gcc()
    build = f"board = '{board}'\ncompilers = ['{compiler}']\nmodel = 'stm32f3-husky'"
    _, [row] = campaign(tmp_path, f"targets = ['{FORMS / form}.toml']\n{build}\nattempts = 10")
    assert row["wrong"] == 0 and row["recovered"] >= least
    assert row["recovered"] + row["partial"] == 10


def test_halvings_in_code_of_their_own_are_never_passed_over(tmp_path):
    secret = (Random(1).getrandbits(250) | 1) << 1
    store = lab.record(
        FORMS / "stein.toml", tmp_path / "store", traces=1, value=secret, compiler="clang"
    )
    found = lab.attack_spa(store)
    assert secret in ([found[0].secret] if found[0] else found.failures[0].candidates)


def test_a_late_trigger_gives_candidates_and_no_secret(tmp_path, capsys):
    secret = (Random(0).getrandbits(248) | 1) << 6
    capture(tmp_path / "store", "bea", 1, values=(secret,), first_cycle=450)
    [row] = attack(capsys, "spa", tmp_path / "store")
    assert (row["secret"], row["failure"]["stage"]) == (None, "twos")
    assert f"{secret:x}" in row["failure"]["candidates"]


def test_all_effects_together_need_no_option(tmp_path):
    effects = ["adc=4.24", "drift=0.005", "jitter=0.01", "bandwidth=1", "hum=30", "interrupt=7000"]
    store = lab.record("beea", tmp_path / "store", traces=1, value=3**150, effect=effects)
    [found] = lab.attack_spa(store)
    assert (found.secret, found.samples_per_cycle) == (3**150, pytest.approx(4.24, 0.01))


def test_one_command_attacks_the_published_package(tmp_path, capsys, monkeypatch):
    known = json.loads(published("stm32f3_p256/modinv.json").read_text())
    (tmp_path / "site/cwtraces/sca205").mkdir(parents=True)
    (tmp_path / "site/cwtraces/__init__.py").write_text("raise SystemExit('it must not run')")
    trace = np.load(published("stm32f3_p256/modinv.npy")).ravel()
    np.savez(
        tmp_path / "site/cwtraces/sca205/uecc_7.npz", np.array([[trace, {}, {}, None]], object)
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    [row] = attack(capsys, "spa", "cwtraces", "--plot", tmp_path / "flow.png")
    assert (row["secret"], row["steps"], row["corrections"]) == (known["inversion_input"], 346, 0)
    assert (tmp_path / "flow.png").read_bytes().startswith(b"\x89PNG")
    shutil.rmtree(tmp_path / "site/cwtraces/sca205")
    assert "pip install cwtraces" in leaklab(capsys, "attack", "spa", "cwtraces").err


def test_ecdsa_key_from_one_signature_and_its_public_key(tmp_path, capsys):
    store = capture(tmp_path / "store", "ecdsa-sign:beea", 1)
    signer = EcdsaSign(int(store.provenance["modulus"], 16))
    names = {"z": "inputs/z", "r": "inputs/r", "s": "outputs/out"}
    fields = {name: store.field(field)[:, ::-1] for name, field in names.items()}
    make_store(tmp_path / "public", list(store), **fields)
    public = "04{:064x}{:064x}".format(*signer.curve.multiple(signer.key))
    found = attack(capsys, "ecdsa", tmp_path / "public", "--public-key", public)
    assert found == {"secret": f"{signer.key:x}", "failure": None}
    assert "public key is needed" in leaklab(capsys, "attack", "ecdsa", tmp_path / "public").err
    error = leaklab(capsys, "attack", "ecdsa", tmp_path / "public", "--public-key", "1,2").err
    assert "not a point" in error


def test_ecdsa_key_from_twenty_buffers(tmp_path, capsys):
    pytest.importorskip("fpylll")
    store = capture(tmp_path / "store", "ecdsa-sign:beea", 20, stop_cycle=24_400)
    key = EcdsaSign(int(store.provenance["modulus"], 16)).key
    assert store.longest == 24_400
    assert attack(capsys, "ecdsa", tmp_path / "store") == {"secret": f"{key:x}", "failure": None}


def test_the_missing_lattice_extra_is_named(tmp_path, capsys, monkeypatch):
    capture(tmp_path / "store", "ecdsa-sign:beea", 2, stop_cycle=100)
    monkeypatch.setitem(sys.modules, "fpylll", None)
    done = leaklab(capsys, "attack", "ecdsa", tmp_path / "store")
    assert done.status == 2
    assert "[lattice]" in done.err


def test_factors_of_a_real_rsa_2048_key(tmp_path, capsys):
    p, q = prime(1), prime(2)
    store = capture(tmp_path / "store", "rsa-gcds:bea", 1, values=(p | q << 1024,))
    make_store(tmp_path / "bare", list(store))
    found = attack(capsys, "rsa", tmp_path / "bare", "--modulus", f"{p * q:X}")
    assert found == [{"secret": f"{min(p, q):x}", "cofactor": f"{max(p, q):x}", "failure": None}]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["spa", "absent"], "absent"),
        (["spa", "store", "--modulus", "10001"], "128 bits"),
        (["spa", "store", "--traces", "0"], "at least 1"),
        (["spa", "store", "--plot", "flow.txt"], ".png"),
        (["ecdsa", "store"], "no signatures"),
        (["ecdsa", "store", "--modulus", "P-256"], "order of one of the curves"),
        (["ecdsa", "store", "--public-key", "12"], "X,Y"),
        (["rsa", "store"], "modulus is needed"),
        (["rsa", "store", "--modulus", "f", "--modulus", "f"], "needs a modulus"),
    ],
)
def test_bad_usage_is_named(tmp_path, capsys, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    make_store("store", noise(1, 100))
    done = leaklab(capsys, "attack", *arguments)
    assert (done.status, done.out) == (2, "")
    assert cause in done.err


def test_a_campaign_scores_simulated_and_stored_traces(tmp_path):
    make_store(tmp_path / "quiet", noise(1, 100))
    status, results = campaign(tmp_path, 'targets = ["kaliski"]\nstores = ["quiet"]\nattempts = 2')
    assert status == 0
    assert [(it["recovered"], it["failed"], it["wrong"]) for it in results] == [
        (2, 0, 0),
        (0, 1, 0),
    ]
    assert "data:image/png" in (tmp_path / "out/report.html").read_text()


def test_a_campaign_counts_a_wrong_key_as_wrong(tmp_path, monkeypatch):
    monkeypatch.setattr(spa_trials.ecdsa, "key_from_trace", lambda *_: 1)
    _, [result] = campaign(tmp_path, 'goal = "ecdsa"\ntargets = ["ecdsa-sign:beea"]\nattempts = 2')
    assert (result["recovered"], result["wrong"]) == (0, 2)


def test_a_campaign_sweeps_an_effect_beside_a_control(tmp_path):
    text = 'targets = ["bea"]\ncontrols = ["fast"]\nattempts = 1\n[sweeps]\nnoise = [1, 200]'
    _, results = campaign(tmp_path, text)
    assert [(it["recovered"], it["stages"], it["control"]) for it in results] == [
        (1, {}, False),
        (0, {"routine": 1}, False),
        (0, {"steps": 1}, True),
    ]
    assert "Success against each effect" in (tmp_path / "out/report.html").read_text()
