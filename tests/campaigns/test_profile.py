"""Profiled attacks on the built-in firmware, with their controls."""

import json
import shutil

import numpy as np
import pytest

import leaklab as lab
from leaklab.analysis.profiling.masked import Rounds, product_of
from leaklab.campaigns.attacks import profile_trials
from leaklab.campaigns.attacks.profile import Training, train_for
from leaklab.campaigns.attacks.profile_traces import Simulation
from leaklab.campaigns.runner.run import run_campaign
from leaklab.capture.record import CaptureSettings, Instrument, Plan, Target, record
from leaklab.capture.traces import numbers
from leaklab.targets.build.firmware import Firmware, build
from leaklab.targets.models import load_model
from leaklab.targets.operations.manifest import FIRMWARE
from support.programs import leaklab
from support.trace_files import make_store, published

SMALL = "2^127-1"


def trials(name, attempts, modulus=SMALL, **training):
    source = Simulation(build(Target.load(name, modulus=modulus)), load_model("stm32f3"))
    return profile_trials.on_simulation(source, name, Training(**training), attempts)


def capture(path, seed, traces, name="hdby", **options):
    target = Target.load(name, modulus=SMALL)
    plan, settings = Plan(target.operation, seed, "random"), CaptureSettings(samples_per_cycle=4)
    return record(target, path, traces, plan=plan, settings=settings, **options)


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    return capture(folder / "attacked", 1, 2), capture(folder / "known", 2, 6)


def secrets(store):
    return [f"{numbers(store, index)['x']:x}" for index in range(len(store))]


def test_hdby_gives_90_of_100_secrets_at_the_calibrated_noise():
    found = trials("hdby", 100, modulus=None, traces=8)
    assert found["recovered"] >= 90
    assert found["wrong"] == 0


@pytest.mark.parametrize(
    ("name", "count"), [("beea", 4), ("bos", 8), ("by", 8), ("sict", 8), ("pornin", 64)]
)
def test_the_other_inversions_give_their_secrets(name, count):
    found = trials(name, 3, traces=count)
    assert found["recovered"] >= 2
    assert found["wrong"] == 0


@pytest.fixture(scope="module")
def fast(tmp_path_factory):
    """Four traces of one secret, and a profile that was saved from attacking the first."""
    folder, bench = tmp_path_factory.mktemp("fast"), {"modulus": SMALL, "model": "stm32f3-lite"}
    store = lab.record("fast", out=folder / "s", traces=4, value=3**80, **bench)
    found = lab.attack_profile(store, traces=1, training_traces=200, save=folder / "p.npz")
    assert found[0].secret == 3**80
    return store, folder / "p.npz"


def test_fast_is_read_from_a_shifted_trace(fast, tmp_path):
    trace = fast[0].trace(0)
    moved = make_store(
        tmp_path / "s", np.array([trace[3:], np.r_[trace[:5], trace[:-8]]]), "measured"
    )
    found = lab.attack_profile(moved, profile=fast[1], samples_per_cycle=4)
    assert [each.secret for each in found] == [3**80] * 2


def test_traces_of_fast_give_more_evidence_together(fast, capsys):
    command = "attack", "profile", fast[0].path, "--profile", fast[1], "--json"
    (alone,) = leaklab(capsys, *command, "--traces", 1).json()
    (together,) = leaklab(capsys, *command, "--together").json()
    assert alone["secret"] == together["secret"] == f"{3**80:x}"
    assert alone["evidence"] < together["evidence"]


def test_masked_hides_its_secret_but_shows_the_product(monkeypatch):
    """The search for its mask takes too long to be run here."""
    monkeypatch.setattr(Rounds, "word", lambda *_: None)
    source = Simulation(build(Target.load("masked", modulus=SMALL)), load_model("stm32f3-lite"))
    *known, attacked = source.examples(1, 201)
    as_fast, in_earnest = (Training(it).on(known, "masked", 2**127 - 1, 0) for it in ("lda", None))
    found = profile_trials.tally(as_fast, [attacked])
    assert found["accuracy"] < found["chance"] + 0.1 and found["failed_at"] == {"decisions": 1}
    failure = in_earnest.read([attacked.trace], attacked.rate).outcome
    product = product_of(attacked.secret, attacked.values["random"], 2**127 - 1)
    assert (failure.stage, failure.product) == ("mask", product)


def test_shuffled_labels_give_chance():
    found = trials("hdby", 4, traces=16, shuffled=True)
    assert found["accuracy"] < found["chance"] + 0.05
    assert (found["recovered"], found["wrong"]) == (0, 0)


def test_measured_traces_need_no_secrets_and_no_simulator(stores, tmp_path, capsys):
    """Bare samples at another gain and offset, as another tool would have recorded them."""
    attacked, known = stores
    junk = np.full((2, attacked.longest), [[np.nan], [7]])
    bare = make_store(
        tmp_path / "bare", np.r_[attacked.read(0, 2) / 300 - 2, junk], "measured"
    ).path
    command, saved = (
        ("attack", "profile", bare, "--samples-per-cycle", 4, "--json"),
        tmp_path / "p.npz",
    )
    assert "--train" in leaklab(capsys, *command).err
    for how in (("--train", known.path, "--save", saved), ("--profile", saved)):
        rows = leaklab(capsys, *command, *how).json()
        assert [row["secret"] for row in rows] == [*secrets(attacked), None, None]
    assert (
        "another modulus" in leaklab(capsys, *command, "--profile", saved, "--modulus", "P-256").err
    )
    assert (
        "need their secrets" in leaklab(capsys, *command, "--train", bare, "--algorithm", "by").err
    )


def test_a_virtual_capture_is_attacked_with_simulated_training(tmp_path, capsys):
    pytest.importorskip("chipwhisperer")
    target = Target.load("hdby", modulus=SMALL)
    store = record(target, tmp_path / "s", 1, instrument=Instrument("virtual"))
    rows = leaklab(capsys, "attack", "profile", store.path, "--training-traces", 8, "--json").json()
    assert [row["secret"] for row in rows] == secrets(store)


def test_training_must_be_of_the_same_firmware_and_other_secrets(stores, tmp_path, capsys):
    attacked, known = stores
    other = capture(tmp_path / "other", 3, 1, "fermat").path
    for arguments, message in (
        ((known.path, "--train", known.path), "among the training secrets"),
        ((attacked.path, "--train", other), "different firmware"),
        ((other,), "does not know the steps of fermat"),
        ((attacked.path, "--method", "forrest"), "forest"),
        ((attacked.path, "--method", "state"), "not for hdby"),
        ((attacked.path, "--train", known.path, "--together"), "these have several"),
    ):
        done = leaklab(capsys, "attack", "profile", *arguments)
        assert (done.status, done.out) == (2, "")
        assert message in done.err


def test_a_campaign_sweeps_noise_and_reads_stores(stores, tmp_path):
    (tmp_path / "sweep.toml").write_text(
        f'kind = "profile"\ntargets = ["hdby"]\nmodulus = "{SMALL}"\nnoise = [1, 30]\n'
        f"model = 'stm32f3'\ntraining = [6]\nattempts = 2\n[[stores]]\n"
        f"attack = '{stores[0].path}'\ntrain = '{stores[1].path}'\n"
    )
    assert run_campaign(tmp_path / "sweep.toml", tmp_path).status == 0
    quiet, loud, stored = json.loads((tmp_path / "report.json").read_text())["results"]
    assert [each["recovered"] for each in (quiet, loud, stored)] == [2, 0, 2]
    assert quiet["interval"] == pytest.approx([0.342, 1], abs=0.001)
    assert "Success against noise" in (tmp_path / "report.html").read_text()


def test_a_campaign_adds_traces_until_it_succeeds(tmp_path):
    (tmp_path / "more.toml").write_text(
        f'kind = "profile"\ntargets = ["hdby"]\nmodulus = "{SMALL}"\nmodel = "stm32f3"\n'
        "noise = [1, 12]\ntraining = [16]\ntogether = 16\nattempts = 1\n"
    )
    run_campaign(tmp_path / "more.toml", tmp_path)
    quiet, loud = json.loads((tmp_path / "report.json").read_text())["results"]
    assert quiet["needed"] == {"1": 1} and loud["recovered"] == 1 and "1" not in loud["needed"]
    assert "Traces needed against noise" in (tmp_path / "report.html").read_text()


def test_the_measured_ladder_of_one_scalar_teaches_that_of_another(tmp_path):
    known, attacked = (
        published(f"stm32f3_p256/ladder_{k}_scalar.npz") for k in ("patterned", "random")
    )
    pairs = (
        f"[[ladders]]\ntrain = '{each}'\nattack = '{attacked}'\n" for each in (known, attacked)
    )
    (tmp_path / "ladder.toml").write_text('kind = "profile"\n' + "".join(pairs))
    run_campaign(tmp_path / "ladder.toml", tmp_path)
    fair, unfair = json.loads((tmp_path / "report.json").read_text())["results"]
    assert fair["accuracy"] > 0.64 > 0.55 > fair["chance"]
    assert fair["accuracy_together"] > 0.98
    assert "training must not have" in unfair["error"]


def own_manifest(folder, like, algorithm):
    """A built-in's code under another name, as a user would have it."""
    shutil.copytree(FIRMWARE, folder / "code", dirs_exist_ok=True)
    path = folder / "code" / "inversion" / f"my-{algorithm or 'unnamed'}.toml"
    line = f'algorithm = "{algorithm}"' if algorithm else ""
    path.write_text(path.with_stem(like).read_text().replace(f'algorithm = "{like}"', line))
    return path


def test_a_users_manifest_chooses_the_audits_attack(tmp_path, capsys):
    manifests = [own_manifest(tmp_path, "beea", each) for each in ("beea", None, "typo")]
    options = "--no-power", "--attacks", 1, "--modulus", "P-224", "--out", tmp_path
    leaklab(capsys, "audit", *manifests, *options)
    named, unnamed, typo = json.loads((tmp_path / "report.json").read_text())["results"]
    assert [(a["method"], a["recovered"]) for a in named["attacks"]] == [("SPA", 1)]
    assert unnamed["attacks"] == typo["attacks"] == []
    assert "does not know the steps of typo" in " ".join(typo["notes"])


def test_a_users_manifest_chooses_the_steps_to_profile(tmp_path, capsys):
    manifest = own_manifest(tmp_path, "hdby", "hdby")
    attacked, known = (capture(tmp_path / f"{n}", n, n, manifest) for n in (1, 6))
    for how in (("--train", known.path), ("--target", manifest, "--training-traces", 6)):
        rows = leaklab(capsys, "attack", "profile", attacked.path, *how, "--json").json()
        assert [row["secret"] for row in rows] == secrets(attacked)


def test_a_store_that_holds_only_a_built_in_name_is_attacked_and_resumed(tmp_path, monkeypatch):
    def released(firmware, whole=Firmware.provenance):
        return {key: value for key, value in whole(firmware).items() if key != "algorithm"}

    with monkeypatch.context() as patch:
        patch.setattr(Firmware, "provenance", released)
        store = capture(tmp_path / "s", 1, 2, "sict-table")
    assert train_for(store, store).scheme == "sict"
    assert len(capture(store.path, 1, 3, "sict-table", resume=True)) == 3


def test_attacks_join_the_verdicts(tmp_path, capsys):
    options = "--no-power", "--attacks", 1, "--modulus", "P-224", "--out", tmp_path
    done = leaklab(capsys, "audit", "beea", "pornin", "fermat", *options)
    spa, profiled, none = json.loads((tmp_path / "report.json").read_text())["results"]
    assert [(a["method"], a["recovered"]) for a in spa["attacks"] + profiled["attacks"]] == [
        ("SPA", 1),
        ("profiling", 1),
    ]
    assert none["attacks"] == []
    assert "1 of 1, SPA" in done.out
    assert "1 of 1, profiling" in (tmp_path / "report.html").read_text()
