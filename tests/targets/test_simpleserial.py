"""Manifests and images of SimpleSerial targets. None of this reaches a scope."""

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given, settings
from hypothesis import strategies as st

import leaklab
from leaklab.targets.build.platforms import load_recordable
from leaklab.targets.operations.aes import encrypt
from leaklab.targets.operations.simpleserial import stock_manifests
from leaklab.targets.program.intel_hex import format_hex
from leaklab.targets.support.errors import LeaklabError, Note

STOCK = stock_manifests()["simpleserial-aes"].read_text()


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.sampled_from([16, 24, 32]), st.binary(min_size=48, max_size=48))
def test_the_reference_is_aes(size, data):
    key, block = data[:size], data[32:]
    assert encrypt(key, block) == Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(block)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (
            '"k", sends = ["key"]',
            '"k", sends = ["kee"]',
            "no input is called kee. Did you mean key",
        ),
        ('"k", sends = ["key"]', '"k"', "none up to the measured one sends key"),
        ('"k", sends', '"k", trigger = true, sends', "up to the measured one sends plaintext"),
        (', replies = ["ciphertext"]', "", "replies ciphertext"),
        ('"k"', '"key"', "give one letter"),
        ('"k"', '"k", subcommand = 1', "1.1 has only letters and no subcommand"),
        ('"secret", bytes = 16', '"secret", bytes = 256', "takes up to 255"),
        ('"secret", bytes = 16', '"secret", bytes = 20', "aes needs a key of 16, 24 or 32"),
        ('"secret"', '"random"', "none has the role secret"),
        ('"key", role', '"cycles", role', "its own field cycles"),
        ('"secret", bytes = 16', '"secret", by_value = true', "not for a command"),
        ("cycles =", 'version = "2.0"\ncycles =', "version: Input should be '1.1' or '2.1'"),
        ('platform = "simpleserial"', "", "platform: this key is required"),
        ('"simpleserial"', '"SimpleSerial"', "platform: Input should be 'simpleserial'"),
        ("cycles =", "bauds =", "Did you mean baud"),
    ],
)
def test_a_mistake_in_a_manifest_is_named(tmp_path, right, wrong, message):
    (path := tmp_path / "mine.toml").write_text(STOCK.replace(right, wrong))
    with pytest.raises(LeaklabError, match=message):
        load_recordable(path)


def image(folder, start, stack, entry=None):
    words = (stack, start + 9 if entry is None else entry, 0xE7FE)
    data = b"".join(word.to_bytes(4, "little") for word in words)
    (path := folder / "image.hex").write_text(format_hex(start, data[:10]))
    return path


@pytest.mark.parametrize(
    ("start", "stack", "board"),
    [
        (0x08000000, 0x20001000, "stm32f0"),
        (0x08000000, 0x20003000, "stm32f3"),
        (0x08000000, 0x20020000, "stm32f4"),
        (0x00400000, 0x20001000, "sam4s"),
    ],
)
def test_an_image_tells_its_board(tmp_path, start, stack, board):
    with pytest.warns(Note, match=board):
        target = load_recordable("simpleserial-aes", image=image(tmp_path, start, stack))
    assert (target.board.name, len(target.flash)) == (board, 12)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((0x00400000, 0x20001000), "flash runs from 0x08000000.*Try --board sam4s"),
        ((0x08000000, 0x20020000), "stack starts at 0x20020000.*Try --board stm32f4"),
        ((0x08004000, 0x20001000), "no vector table"),
        ((0x08000000, 0x20001000, 0x08000008), "no vector table"),
    ],
)
def test_an_image_that_would_not_start_is_refused(tmp_path, words, message):
    with pytest.raises(LeaklabError, match=message):
        load_recordable("simpleserial-aes", image=image(tmp_path, *words), board="stm32f3")


def test_a_manifest_finds_its_image_beside_it(tmp_path):
    image(tmp_path, 0x08000000, 0x20001000)
    (path := tmp_path / "mine.toml").write_text(f'image = "image.hex"\nboard = "stm32f4"\n{STOCK}')
    assert load_recordable(path).flash.startswith(bytes.fromhex("00100020"))


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("simpleserial-aes", {}, "needs --scope chipwhisperer"),
        ("simpleserial-aes", {"opt": 2}, "--opt does not apply"),
        ("simpleserial-aes", {"image": __file__}, "neither an ELF file nor"),
        ("simpleserial-aes", {"image": "absent.hex"}, "Cannot read"),
        ("simpleserial-ase", {}, "Did you mean simpleserial-aes"),
        ("fast", {"image": "x.hex"}, "builds the image of fast itself"),
        ("x.hex", {}, "Give it as --image x.hex"),
    ],
)
def test_wrong_usage(tmp_path, target, options, message):
    with pytest.raises(LeaklabError, match=message):
        leaklab.record(target, tmp_path / "store.zarr", **options)


def test_only_capture_takes_it():
    for target in ("simpleserial-aes", stock_manifests()["simpleserial-aes"]):
        with pytest.raises(LeaklabError, match="only `leaklab capture` takes it"):
            leaklab.run(target, 1)
