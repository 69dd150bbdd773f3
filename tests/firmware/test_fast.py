"""fast: right on the host and in the emulator, constant in time, and ahead of its peers."""

import math
import re
import shutil
from ctypes import c_int32, c_size_t
from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leaklab.targets.build.packages import Packages
from leaklab.targets.operations.moduli import NAMED
from leaklab.targets.support.documents import read_document
from leaklab.targets.support.errors import FirmwareError
from support.programs import device_for
from support.shipped import (
    Words,
    behaviours,
    each_build,
    each_multiply,
    host_library,
    run_secrets,
)
from support.vectors import MODULI

ROOT = Path(__file__).parents[2]
ODD = [modulus for modulus in MODULI if modulus.m % 2]


def invert(long_multiply, x, m, words=None):
    """In place, on the host. None when there is no inverse."""
    words = words or (m.bit_length() + 31) // 32
    value = Words(x, words)
    found = host_library(long_multiply).fast_invert(value, value, Words(m, words), c_size_t(words))
    assert found == 1 or (found, int(value)) == (0, 0)
    return int(value) if found else None


def inverse(x, m):
    return pow(x, -1, m) if math.gcd(x, m) == 1 else None


def peer(folder, name, **options):
    examples = shutil.copytree(ROOT / "examples" / "libraries", folder / "examples" / "libraries")
    listing = read_document(examples / "packages.toml", Packages)
    listing.copy_to(name, folder / "build" / "third-party")
    return device_for(examples / f"{name}.toml", **options)


def cycles(device):
    return run_secrets(device, [3])[0].cycles


@each_multiply
def test_vectors_on_the_host(long_multiply):
    for name, m, _, cases in ODD:
        for case in cases:
            assert invert(long_multiply, case.x, m) == case.inverse, name


@pytest.mark.parametrize("zeta", [-1, -9, 4])
def test_fifteen_steps_give_their_matrix_for_every_ratio(zeta):
    g = np.arange(2**15)
    f = np.random.default_rng(0).integers(2**14, size=g.size) * 2 + 1
    ends = zip(f.tolist(), (g * f % 2**15).tolist(), strict=True)
    matrix, steps = (c_int32 * 4)(), host_library(0).fast_divsteps
    found = [(steps(matrix, *pair, zeta), *matrix) for pair in ends]

    top, low = np.array([f, f**0, 0 * f]), np.array([g * f % 2**15, 0 * f, f**0])
    zetas = np.full(g.size, zeta)
    for _ in range(15):
        swap = (low[0] % 2 == 1) & (zetas < 0)
        top, low = np.where(swap, low, top), np.where(swap, -top, low)
        zetas = np.where(swap, -zetas - 2, zetas - 1)
        low = low + low[0] % 2 * top
        low[0] //= 2
        top[1:] *= 2
    assert np.array_equal(np.transpose(found), [zetas, *top[1:], *low[1:]])


def test_the_checking_build_stops_where_a_range_is_too_small(tmp_path):
    folder = shutil.copytree(ROOT / "firmware" / "fast", tmp_path / "fast")
    with (folder / "checked.toml").open("w") as file:
        file.write("function = 'fast_invert'\nsources = ['fast_invert.c', 'fast_kernels.c']\n")
        file.write("defines.FAST_CHECKED = 1")
    assert cycles(device_for(folder / "checked.toml", board="m3"))
    source = folder / "fast_invert.c"
    source.write_text(source.read_text().replace("top->d, top->m + 1", "top->d, 0"))
    with pytest.raises(FirmwareError, match="failed assertion"):
        run_secrets(device_for(folder / "checked.toml", board="m3"), range(3, 40))


@each_multiply
def test_every_input_of_every_small_modulus(long_multiply):
    for m in range(1, 130, 2):
        for x in range(m):
            assert invert(long_multiply, x, m) == inverse(x, m)


@each_multiply
def test_every_length_with_the_largest_and_the_smallest_modulus(long_multiply):
    rng = Random(1)
    for words in range(1, 65):
        for m in (2 ** (32 * words) - 1, 2 ** (32 * words - 32) + 1 | 3, 3):
            for x in (1, m - 1, m // 2, rng.randrange(m)):
                assert invert(long_multiply, x, m, words) == inverse(x, m)


# Long runs of equal bits, at any offset from the digits.
runs_of_bits = st.lists(st.integers(0, 900), max_size=8).map(
    lambda ends: abs(sum((-1) ** i << end for i, end in enumerate(ends)))
)
numbers = runs_of_bits | st.binary(max_size=128).map(int.from_bytes)


@each_multiply
@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(numbers, numbers, st.just(0) | numbers)
def test_any_pair_with_any_common_factor(long_multiply, a, b, common):
    m = (a | 3) * (common | 1)
    x = b * (common | 1) % m
    assert invert(long_multiply, x, m) == inverse(x, m)


@each_multiply
def test_a_gcd_that_is_one_in_all_digits_but_one_is_no_unit(long_multiply):
    for bit in range(1, 250):
        common = 2**bit + 1
        assert invert(long_multiply, 5 * common, 7 * common) is None


@each_multiply
def test_an_even_modulus_never_gives_a_number(long_multiply):
    for m in (2, 40, 2**64, 2**256 - 2):
        assert {invert(long_multiply, x % m, m) for x in range(40)} == {None}


@pytest.mark.parametrize("words", [0, 65, 2**31])
def test_a_length_out_of_range_is_refused(words):
    out = Words(9, 65)
    assert host_library(1).fast_invert(out, Words(2, 65), Words(7, 65), c_size_t(words)) == 0
    assert int(out) == 9


@pytest.mark.parametrize(
    ("board", "compiler"), [("m4", "gcc"), ("m4", "clang"), ("m3", "gcc"), ("m0", "gcc")]
)
def test_vectors_in_the_emulator(board, compiler):
    for name, m, _, cases in ODD:
        device = device_for("fast", modulus=m, board=board, compiler=compiler)
        runs = run_secrets(device, [case.x for case in cases])
        assert [run.result for run in runs] == [case.inverse for case in cases], name


@each_build
def test_constant_time_in_the_secret_and_the_modulus(board, compiler, level):
    options = {"board": board, "compiler": compiler, "level": level}
    moduli = (NAMED["P-256-order"], 3**142, 2**256 - 1)
    devices = [device_for("fast", modulus=m, **options) for m in moduli]
    assert len(set().union(*map(behaviours, devices))) == 1


def test_the_same_probe_sees_long_multiplies_on_the_m3(tmp_path):
    sources = [str(path) for path in (ROOT / "firmware" / "fast").glob("*.c")]
    manifest = tmp_path / "long.toml"
    manifest.write_text(
        f"function = 'fast_invert'\nsources = {sources}\ndefines.FAST_LONG_MULTIPLY = 1"
    )
    assert len(behaviours(device_for(manifest, board="m3"))) > 1


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_it_takes_the_cycles_that_the_readme_claims(compiler):
    """To within what one compiler's version differs from another's."""
    claimed = re.search(r"`fast`.*\| ([\d,]+) cycles", (ROOT / "README.md").read_text())[1]
    found = cycles(device_for("fast", compiler=compiler))
    assert found == pytest.approx(int(claimed.replace(",", "")), rel=0.02)


@pytest.mark.parametrize(("board", "most"), [("m4", 15_000), ("m3", 38_000), ("m0", 54_000)])
def test_it_keeps_within_its_cycles(board, most):
    assert cycles(device_for("fast", board=board, compiler="gcc")) <= most


def test_the_m0_works_without_its_assembly(tmp_path):
    sources = [str(path) for path in (ROOT / "firmware" / "fast").glob("*.c")]
    (tmp_path / "plain.toml").write_text(f"function = 'fast_invert'\nsources = {sources}")
    assert len(behaviours(device_for(tmp_path / "plain.toml", board="m0"))) == 1


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_assembly_has_line_numbers(compiler):
    device = device_for("fast", board="m4", compiler=compiler)
    for function in ("fast_divsteps", "fast_transform"):
        entry = device.source.frames(device.firmware.program.functions[function])[0]
        assert "push" in Path(entry.file).read_text().splitlines()[entry.line - 1]


@pytest.mark.parametrize("name", ["libsecp256k1", "p256-cortex-m4"])
def test_it_takes_half_the_cycles_of_a_constant_time_peer(tmp_path, name):
    device = peer(tmp_path, name, compiler="gcc")
    assert len(behaviours(device)) == 1
    assert cycles(device_for("fast", compiler="gcc")) < 0.45 * cycles(device)


@pytest.mark.parametrize(("name", "board"), [("micro-ecc", "m4"), ("libsecp256k1", "m0")])
def test_the_examples_that_leak(tmp_path, name, board):
    assert len(behaviours(peer(tmp_path, name, board=board, compiler="gcc"))) > 1
