"""The built-in hardware designs compute rightly, in a fixed number of cycles."""

import subprocess
from random import Random

import pytest

from leaklab.targets.rtl.design import Design
from leaklab.targets.rtl.device import RtlDevice
from leaklab.targets.rtl.verilator import build_design
from support.rtl import needs_verilator
from support.sizes import large
from support.vectors import MODULI

pytestmark = needs_verilator

WIDTHS = [f"rtl-sequential:WIDTH={width}" for width in (16, 32, 64, 128, 256)]
UNITS = ["rtl-elgamal-fermat", "rtl-elgamal-gcd"]
SIKE = 2**216 * 3**137 - 1


def device(name, m):
    return RtlDevice(build_design(Design.load(name, m)))


def sizes(always, everything):
    return [*always, *(pytest.param(*it, marks=large) for it in everything if it not in always)]


@pytest.mark.parametrize(
    ("name", "bits"),
    sizes(
        [("rtl-full-width", 255), ("rtl-full-width", 256), (WIDTHS[0], 255), (WIDTHS[4], 256)],
        [(name, bits) for name in WIDTHS for bits in (2, 11, 255, 256, 384, 1279, 2048)]
        + [(f"rtl-full-width:CHUNKS={n}", bits) for n in (2, 4, 8) for bits in (2, 11, 384)],
    ),
)
def test_the_vectors(name, bits):
    moduli = [each for each in MODULI if each.m.bit_length() == bits and each.m % 2]
    cycles = set()
    for each in moduli:
        runs = device(name, each.m).run([{"x": x} for x in each.values], check=False)
        assert [run.result for run in runs] == [case.inverse for case in each.cases], each.name
        cycles |= {run.cycles for run in runs}
    assert len(cycles) == 1


@pytest.mark.parametrize(
    ("name", "m"),
    sizes([("rtl-full-width", SIKE), (WIDTHS[2], SIKE)], [(name, SIKE) for name in WIDTHS]),
    ids=lambda value: value if isinstance(value, str) else "434",
)
def test_random_inputs_and_missing_inverses_at_434_bits(name, m):
    rng = Random(name)
    for modulus, factor in ((m, 1), (m - m % 210 + 105, 21)):
        values = [rng.randrange(modulus // factor) * factor for _ in range(20)]
        runs = device(name, modulus).run([{"x": x} for x in values], check=False)
        wanted = [pow(x, -1, modulus) if factor == 1 else None for x in values]
        assert [run.result for run in runs] == wanted
        assert len({run.cycles for run in runs}) == 1


@pytest.mark.parametrize(
    ("name", "bits"), sizes([(name, 127) for name in UNITS], [(name, 1279) for name in UNITS])
)
def test_elgamal_decrypts(name, bits):
    m, rng = 2**bits - 1, Random(bits)
    numbers = [1, 2, m - 1, m - 2, m // 2 + 1, *(rng.randrange(m) for _ in range(5))]
    cases = [[rng.choice(numbers) for _ in range(3)] for _ in range(60 if bits == 127 else 1)]
    cases += [[rng.randrange(m) for _ in range(3)], [0, 5, 7], [3, 5, 0], [3, 0, 7]]
    inputs = [dict(zip(("key", "c1", "c2"), case, strict=True)) for case in cases]
    runs = device(name, m).run(inputs, check=False)
    wanted = [c2 * pow(c1, -key, m) % m if c1 else None for key, c1, c2 in cases]
    assert [run.result for run in runs] == wanted
    assert len({run.cycles for run in runs}) == 1


@pytest.mark.parametrize(
    ("name", "modulus"),
    [
        *(("rtl-full-width", m) for m in ("P-256", SIKE)),
        *((name, m) for name in WIDTHS[::2] for m in ("2^255-19", "MODP-2048")),
        *((name, m) for name in UNITS for m in ("2^127-1", "2^1279-1")),
    ],
    ids=lambda value: value if isinstance(value, str) else "434",
)
def test_lint_finds_nothing(name, modulus):
    design = Design.load(name, modulus)
    command = ["verilator", "--lint-only", "-Wall", "--top-module", design.manifest.module]
    command += [f"-G{key}={value}" for key, value in design.parameters.items()]
    done = subprocess.run(
        [*command, *design.implementation.sources], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
