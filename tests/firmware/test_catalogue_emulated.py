"""The catalogue and its callers as Cortex-M firmware: right answers, and constant time."""

from random import Random

import pytest

from leaklab.targets.build.firmware import Target, build
from leaklab.targets.emulator.device import Device
from leaklab.targets.emulator.follow import follow
from leaklab.targets.emulator.taint import Use
from leaklab.targets.support.errors import FirmwareError, LeaklabError, UnsupportedError
from support.catalogue import CATALOGUE, PROTOCOLS, SOUND, answer, takes
from support.sizes import large
from support.vectors import MODULI

SMALL_PRIME = 2**160 - 47  # Five limbs: a loop unrolled four times runs its body and its tail.
CORES = ("m0", "m3", "m4", "m33")
BUILDS = [
    (core, compiler, "2s"[(row + column) % 2])
    for row, core in enumerate(CORES)
    for column, compiler in enumerate(("clang", "gcc"))
]
OTHER_LEVELS = [
    pytest.param(core, compiler, "s" if level == "2" else "2", marks=large)
    for core, compiler, level in BUILDS
]
CONSTANT_TIME = [
    name
    for name, each in (CATALOGUE | PROTOCOLS).items()
    if each.manifest.expect.get("address") == "pass" and "montgomery" not in name
]
SMALLEST_MODULUS = {
    "chain25519": "2^255-19",
    **dict.fromkeys(["ecdsa-sign", "ecdsa-blinded", "ecdsa-unreduced"], "P-224-order"),
    **dict.fromkeys(["ec-add", "ec-double", "ec-multiply"], "P-224"),
}


def device_for(name, modulus=None, **options):
    caller = name.partition(":")[0]
    modulus = modulus or SMALLEST_MODULUS.get(caller, SMALL_PRIME)
    return Device(build(Target.load(name, modulus=modulus, **options)))


def probe(device, count=16):
    """Checked runs on the plainest edge secrets, on others, and on two random ones."""
    operation, rng = device.operation, Random(1)
    edges = operation.edge_secrets()
    secrets = edges[:4] + rng.sample(edges[4:], count - 6)
    secrets += [operation.random_secret(rng) for _ in range(2)]
    return device.run([operation.inputs(secret, rng) for secret in secrets])


def variety(runs):
    """How many different cycle counts, flows and address sequences there were."""
    return tuple(
        map(len, map(set, zip(*((r.cycles, *r.signature[:2]) for r in runs), strict=True)))
    )


@pytest.mark.parametrize(
    "name", [pytest.param(it, marks=[large] * it.endswith("-montgomery")) for it in SOUND]
)
def test_vectors(name):
    """Above 384 bits, only the largest modulus that it takes, on its last few cases."""
    implementation = SOUND[name]
    moduli = [each for each in MODULI if takes(implementation, each.m, each.prime)]
    largest = max(moduli, key=lambda each: each.m)
    chosen = [(each, each.cases) for each in moduli if each.m < 2**384]
    if largest.m > 2**384 and name in ("eea", "beea", "hdby-gcd", "pornin", "rsa-exponent"):
        chosen.append((largest, largest.cases[-1:]))
    for modulus, cases in chosen:
        device = device_for(name, modulus.m)
        runs = device.run([device.operation.given(case.x, Random()) for case in cases])
        right = [answer(implementation, modulus.m, case.inverse, case.gcd) for case in cases]
        assert [run.result for run in runs] == right, modulus.name


@pytest.mark.parametrize(("core", "compiler", "level"), BUILDS + OTHER_LEVELS)
def test_constant_time(core, compiler, level):
    """The Montgomery inverses are left out: they differ by one public argument."""
    for name in CONSTANT_TIME:
        if name != "ec-multiply":
            device = device_for(name, board=core, compiler=compiler, level=level)
            runs = probe(device)
            assert variety(runs) == (1, 1, 1), name
            assert {site.use for site in follow(device, runs[0].inputs).sites} <= {Use.PREDICATE}, (
                name
            )


@pytest.mark.parametrize(("core", "compiler", "level"), BUILDS[::3])
def test_scalar_multiplication_is_constant_time(core, compiler, level):
    device = device_for("ec-multiply", board=core, compiler=compiler, level=level)
    assert variety(probe(device, count=8)) == (1, 1, 1)


@pytest.mark.parametrize("name", [n for n, each in SOUND.items() if each.claims == "variable-time"])
def test_the_same_probe_sees_variable_time(name):
    cycles, flows, _ = variety(probe(device_for(name)))
    assert cycles > 1 and flows > 1


def test_the_table_look_up_shows_in_the_addresses_alone():
    cycles, flows, addresses = variety(probe(device_for("sict-table")))
    assert (cycles, flows) == (1, 1) and addresses > 1


def test_the_faulty_exhibit_fails_on_the_edge_values():
    device = device_for("pornin-faulty", "P-256-order")
    with pytest.raises(FirmwareError, match="wrong result"):
        device.run([{"x": x} for x in device.operation.edge_secrets()])


def test_bos_has_a_table_only_where_it_fits():
    roomy, cramped = (device_for("bos", "P-256", board=board) for board in ("m0", "stm32f0"))
    with_table, with_halvings = probe(roomy), probe(cramped)
    assert variety(with_table) == variety(with_halvings) == (1, 1, 1)
    assert with_table[0].cycles < with_halvings[0].cycles


@pytest.mark.parametrize(
    "name",
    [
        "ec-add:fermat",
        "ec-double:masked",
        "ecdsa-sign:bos",
        "ecdsa-sign:masked",
        "elgamal-decrypt:fast",
        "rsa-gcds:sict-gcd",
        "rsa-key:bos",
        "rsa-key:masked",
    ],
)
def test_a_caller_stays_constant_time_with_another_such_inversion(name):
    assert variety(probe(device_for(name))) == (1, 1, 1)


@pytest.mark.parametrize(
    "name", ["ecdsa-sign:beea", "ecdsa-blinded:eea:32", "ecdsa-unreduced:33", "rsa-gcds:bea"]
)
def test_a_caller_leaks_with_a_leaking_inversion(name):
    assert min(variety(probe(device_for(name)))) > 1


@pytest.mark.parametrize(
    ("name", "modulus", "value", "reason"),
    [
        ("ec-add", "P-521", 2, "P-224, P-256, P-384"),
        ("ecdsa-sign", "P-256", 2, "P-256-order"),
        ("ecdsa-blinded:257", "P-256-order", 2, "from 1 to 256 bits"),
        ("ecdsa-blinded:0", "P-256-order", 2, "from 1 to 256 bits"),
        ("rsa-exponent", "P-256", 3, "even modulus"),
        ("rsa-key", "ffff", 3, "19 bits"),
    ],
)
def test_a_caller_refuses_a_modulus_with_the_reason(name, modulus, value, reason):
    with pytest.raises(UnsupportedError, match=reason):
        Target.load(name, modulus=modulus).operation.given(value, Random())


@pytest.mark.parametrize(("name", "reason"), [("ec-add", "the order"), ("rsa-gcds", "odd")])
def test_a_caller_refuses_a_value_with_the_reason(name, reason):
    with pytest.raises(LeaklabError, match=reason):
        Target.load(name).operation.given(0, Random())
