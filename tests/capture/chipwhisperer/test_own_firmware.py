"""A user's own SimpleSerial firmware, through the library's classes on the virtual bench."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("chipwhisperer")

import leaklab
from leaklab.capture.sources.chipwhisperer.retries import Fault
from leaklab.capture.sources.instrument import Instrument
from leaklab.capture.sources.virtual import faults
from leaklab.targets.build.simpleserial import SimpleSerialTarget
from leaklab.targets.operations.aes import encrypt
from leaklab.targets.operations.simpleserial import stock_manifests
from leaklab.targets.support.errors import FirmwareError, LeaklabError, Note
from support.bench import no_waiting  # noqa: F401
from support.user_firmware import user_elf, user_hex

pytestmark = pytest.mark.filterwarnings("ignore::leaklab.targets.support.errors.Note")

KEY = bytes(range(0xF0, 0x100))
MANIFEST = """
platform = "simpleserial"
timeout = 0.05
arguments = [
    { name = "key", role = "secret", bytes = 16 },
    { name = "block", role = "public", bytes = 16, value = "00112233445566778899aabbccddeeff" },
    { name = "result", role = "output", bytes = 16 },
]
commands = [
    { command = "k", sends = ["key"] },
    { command = "p", sends = ["block"], replies = ["result"] },
]
"""
PASSWORD = MANIFEST.replace(
    '"p", sends = ["block"], replies',
    '"c", sends = ["block"], trigger = true },\n{ command = "q", replies',
)


@pytest.fixture
def capture(tmp_path):
    def run(manifest="simpleserial-aes", traces=2, out="store.zarr", **options):
        if "\n" in manifest:
            (tmp_path / "mine.toml").write_text(manifest)
            manifest = tmp_path / "mine.toml"
        options = {"gain": 25} | options  # Choosing it takes most of a short capture.
        return leaklab.record(manifest, tmp_path / out, scope="virtual", traces=traces, **options)

    return run


@pytest.fixture
def flashed(monkeypatch):
    """Gives the virtual target an image before the capture begins, and forbids erasing it."""

    def preload(*build):
        target = SimpleSerialTarget.load(
            stock_manifests()["simpleserial-aes"], image=user_hex(*build)
        )
        blank = Instrument._virtual

        def virtual(*arguments):
            raw = blank(*arguments)
            raw.target.preload(target.flash)
            raw.target.flash.erase = lambda: pytest.fail("The target was erased.")
            return raw

        monkeypatch.setattr(Instrument, "_virtual", virtual)

    return preload


def assert_all_right(store, key):
    keys, blocks, results = (store.field(name) for name in ("key", "plaintext", "ciphertext"))
    assert {bytes(row) for row in keys} == {key}
    assert len({bytes(row) for row in blocks}) == len(store)
    assert [encrypt(key, bytes(row)) for row in blocks] == [bytes(row) for row in results]


@pytest.mark.parametrize(
    ("board", "version"),
    [("stm32f0", "1.1"), ("stm32f3", "2.1"), ("stm32f4", "1.1"), ("sam4s", "1.1")],
)
def test_an_image_boots_on_each_chip_and_encrypts(capture, board, version):
    store = capture(image=user_hex(board, version), fixed=KEY.hex(), gain=None)
    assert_all_right(store, KEY)
    assert (store.metadata.board, store.provenance["simpleserial"]["version"]) == (board, version)
    assert (store.metadata.model.name == "stm32f3-lite") == (board == "stm32f3")
    rate = store.metadata.settings.samples_per_cycle
    if board == "stm32f0":  # The Nano cannot time a call, and must not seem to have.
        assert "cycles" not in store.fields
        assert store.longest == rate * store.metadata.settings.stop_cycle > 5000
    else:
        assert store.longest == rate * store.field("cycles")[0] > 5000


def test_the_key_falls_and_the_peak_has_its_line(capture):
    options = {"window": (0, 500), "samples_per_cycle": 1, "noise": 0, "model": "default"}
    store = capture(image=user_elf("sam4s", "2.1"), traces=60, fixed=KEY.hex(), **options)
    guess = leaklab.correlate(store, guess=True)
    assert guess.key == KEY
    sources = [peak["source"] for peak in guess.to_json()["bytes"]]
    (((file, line), count),) = Counter((it["file"], it["line"]) for it in sources).most_common(1)
    assert count > 12  # The next step handles the same bytes, so a few peaks may lie there.
    assert "state[i] = sbox(" in Path(file).read_text().split("\n")[line - 1]


def test_without_an_image_nothing_is_erased(capture, flashed):
    flashed()
    assert_all_right(capture(), bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c"))


def test_a_blank_target_is_told_of_the_image_flag(capture):
    with pytest.raises(LeaklabError, match=r"Nothing was flashed.*--image"):
        capture()


def test_a_fixed_class_gets_fresh_noise_and_resumes_exactly(capture, flashed):
    flashed()
    options = {"window": (0, 50), "value": KEY.hex()}
    whole = capture(MANIFEST, 3, **options)
    capture(MANIFEST, 2, "parts.zarr", **options)
    resumed = capture(MANIFEST, 3, "parts.zarr", resume=True, **options)
    assert len(np.unique(whole.samples[:], axis=0)) == 3
    np.testing.assert_array_equal(resumed.samples[:], whole.samples[:])


def test_the_scope_times_each_call_and_a_status_can_be_a_result(capture):
    right = "00112233445566778899aabbccddeeff"
    secrets = ["ff" + right[2:], right[:16] + "ff" + right[18:], right]
    with pytest.warns(Note, match="no source lines.*different paths"):
        store = capture(f"returns = true\n{PASSWORD}", 3, image=user_elf(), value=secrets)
    assert store.field("returned").tolist() == [0x20, 0x28, 0]
    assert (np.diff(store.field("cycles")) > 8).all()
    assert bytes(store.field("result")[0]).hex() == right


def test_a_nano_never_guesses_the_length_of_a_call(capture, flashed):
    flashed("stm32f0")
    with pytest.raises(LeaklabError, match=r"cannot time the trigger.*--window"):
        capture(MANIFEST, kit="nano", gain=None)
    with pytest.raises(LeaklabError, match="no offset"):
        capture(MANIFEST, kit="nano", gain=None, window=(100_000, 101_000))


@pytest.mark.parametrize("version", ["1.1", "2.1"])
def test_no_fault_reaches_the_store(capture, flashed, monkeypatch, version):
    flashed("stm32f3", version)
    causes = ["time-out", "late-reply", "hang", "restart", "bad-crc", "wrong-input", "wrong-result"]
    manifest = stock_manifests()["simpleserial-aes"].read_text() + "timeout = 0.05\n"
    schedule = [None, None, *(step for cause in causes for step in (Fault(cause), None))]
    monkeypatch.setattr(faults, "random_faults", lambda texts, seed: schedule)
    store = capture(manifest, 8, fixed=KEY.hex(), window=(0, 50))
    assert_all_right(store, KEY)
    assert sum(store.tally["retries"].values()) == len(causes)


MISTAKES = [
    ("1.1", "timeout", 'version = "2.1"\ntimeout', "speaks SimpleSerial 1.1 at 38,400 baud, and"),
    ("1.1", "timeout", "baud = 115200\ntimeout", "asks for SimpleSerial 1.1 at 115,200.*= 38400"),
    ("1.1", '"p"', '"z"', "has no command 'z'. It has 'v', 'w'"),
    ("2.1", "", "", "has no command 'k'.*as command 1, with subcommands"),
    (
        "1.1",
        '"secret", bytes = 16',
        '"secret", bytes = 32',
        "'k' takes 16 bytes, and mine sends 32",
    ),
    ("1.1", '"output", bytes = 16', '"output", bytes = 8', "reply of 16 bytes in place of 8"),
    ("1.1", '"p"', '"c"', r"'c' gets the status 32 \(if that is a result"),
]


@pytest.mark.parametrize(("version", "right", "wrong", "message"), MISTAKES)
def test_a_manifest_that_misdescribes_the_target(capture, flashed, version, right, wrong, message):
    flashed("stm32f3", version)
    with pytest.raises(LeaklabError, match=message):
        capture(MANIFEST.replace(right, wrong))


def test_a_wrong_result_is_an_error(capture, flashed):
    flashed()
    key, wrong = bytes(range(16)).hex(), "69c4e0d86a7b0430d8cdb78070b4c55b"
    vector = f'vectors = [{{ key = "{key}", result = "{wrong}" }}]'
    with pytest.raises(FirmwareError, match=r"(?s)result = \w+c55a.*expected: result = \w+c55b"):
        capture(MANIFEST + vector)


def test_another_baud_rate(capture, flashed):
    flashed("stm32f3", "1.1", 9600)
    assert capture(f"baud = 9600\n{MANIFEST}", 1).provenance["simpleserial"]["baud"] == 9600
