"""ECDSA keys from behind a mask, with the controls."""

import json

import pytest

import leaklab as lab
from leaklab.campaigns.runner.run import run_campaign
from leaklab.capture.traces import numbers
from leaklab.targets.operations.curves import CURVES
from support.programs import leaklab

BENCH = {"modulus": "P-224-order", "model": "stm32f3-lite", "random": True}


@pytest.fixture(scope="module")
def euclid(tmp_path_factory):
    """Signatures behind 12 bits and behind a whole mask, and a profile that reads both."""
    folder = tmp_path_factory.mktemp("euclid")
    short, whole = (
        lab.record(f"ecdsa-blinded:eea:{bits}", out=folder / f"{bits}", traces=1, **BENCH)
        for bits in (12, 224)
    )
    found = lab.attack_profile(whole, training_traces=24, save=folder / "p.npz")
    return short, whole, folder / "p.npz", found[0].secret


def test_the_quotients_give_the_product_and_a_short_mask_the_key(euclid, capsys):
    short, _, profile, _ = euclid
    options = "--profile", profile, "--mask-bits", 12, "--json"
    found, truth = (
        leaklab(capsys, "attack", "blinded", short.path, *options).json(),
        numbers(short, 0),
    )
    assert (found["secret"], found["nonce"]) == (f"{truth['d']:x}", f"{truth['k']:x}")


def test_a_whole_mask_holds_although_the_product_is_read(euclid):
    _, whole, profile, product = euclid
    found, truth = lab.attack_blinded(whole, profile=profile, mask_bits=16), numbers(whole, 0)
    assert (found.secret, found.failure.stage) == (None, "mask")
    assert found.failure.product == product == truth["k"] * truth["mask"] % CURVES["P-224"].order


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--mask-bits", 64), "1 to 40 bits"),
        (("--public-key", "1,2"), "not a point"),
        (("--unreduced",), "without a profile"),
        (("--algorithm", "eea"), "leave out training"),
    ],
)
def test_bad_options_are_named(euclid, capsys, options, message):
    done = leaklab(capsys, "attack", "blinded", euclid[0].path, "--profile", euclid[2], *options)
    assert done.status == 2 and message in done.err


def test_another_public_key_is_refused(euclid):
    generator = CURVES["P-224"].generator
    with pytest.raises(lab.LeaklabError, match="not valid under this public key"):
        lab.attack_blinded(euclid[0], profile=euclid[2], public_key=generator)


def test_a_campaign_reads_beea_without_training(tmp_path):
    (tmp_path / "masks.toml").write_text(
        'kind = "blinding"\ntargets = ["ecdsa-blinded:16", "ecdsa-unreduced:24", "ecdsa-sign"]\n'
        'modulus = "P-224-order"\nattempts = 1\n'
    )
    run_campaign(tmp_path / "masks.toml", tmp_path)
    *blinded, plain = json.loads((tmp_path / "report.json").read_text())["results"]
    assert {(it["method"], it["recovered"], it["wrong"]) for it in blinded} == {("SPA", 1, 0)}
    assert "blinded nonce" in plain["error"]
