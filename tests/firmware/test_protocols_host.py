"""The callers, built for the host with hdby, against `cryptography` and plain integers."""

import ctypes
import math
from random import Random

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa, utils

from leaklab.targets.operations.curves import CURVES
from leaklab.targets.operations.moduli import NAMED

NO_RANDOM = None  # Only an inversion on shares reads it.
THEIRS = {"P-224": ec.SECP224R1(), "P-256": ec.SECP256R1(), "P-384": ec.SECP384R1()}
each_curve = pytest.mark.parametrize("name", CURVES)


class Device:
    """The firmware's curve operations, on pairs of integers."""

    def __init__(self, host, name):
        self.host, self.name, self.curve = host, name, CURVES[name]
        self.words = self.curve.p.bit_length() // 32

    def multiple(self, k):
        """k times the generator, by `cryptography`."""
        numbers = ec.derive_private_key(k, THEIRS[self.name]).public_key().public_numbers()
        return numbers.x, numbers.y

    def __call__(self, function, *operands):
        passed = [self._limbs(a) if isinstance(a, tuple) else a for a in operands]
        out = self.host.result(function, self.words, *passed, NO_RANDOM, self.curve.p, outputs=2)
        return None if out is None else divmod(out, 1 << 32 * self.words)[::-1]

    def _limbs(self, point):
        return b"".join(self.host.limbs(coordinate, self.words) for coordinate in point)


@each_curve
def test_affine_addition_and_doubling(host, name):
    device, rng = Device(host, name), Random(1)
    n = device.curve.order
    for j, k in [(1, 2), (n - 1, 2), *((rng.randrange(n), rng.randrange(n)) for _ in range(5))]:
        first, second = device.multiple(j), device.multiple(k)
        assert device("ec_add", first, second) == device.multiple((j + k) % n)
        assert device("ec_double", first) == device.multiple(2 * j % n)
    assert device("ec_add", device.multiple(5), device.multiple(5)) is None
    assert device("ec_add", device.multiple(5), device.multiple(n - 5)) is None


@each_curve
def test_scalar_multiplication_and_its_python_reference(host, name):
    device = Device(host, name)
    curve = device.curve
    for k in (0, 1, 2, curve.order - 1, curve.order, Random(2).randrange(curve.order)):
        right = device.multiple(k) if k % curve.order else None
        assert device("ec_multiply", k, curve.generator, curve.b) == right
        assert curve.multiple(k) == right


@each_curve
def test_ecdsa_signatures_verify(host, name):
    device, rng = Device(host, name), Random(3)
    curve, n, words = device.curve, device.curve.order, device.words
    d, k, digest = rng.randrange(n), rng.randrange(n), rng.randbytes(28)
    z = int.from_bytes(digest, "big") % n
    r = device("ec_multiply", k, curve.generator, curve.b)[0] % n
    s = host.result("ecdsa_sign", words, k, d, z, r, NO_RANDOM, n)
    public = ec.derive_private_key(d, THEIRS[name]).public_key()
    algorithm = ec.ECDSA(utils.Prehashed(hashes.SHA224()))
    public.verify(utils.encode_dss_signature(r, s), digest, algorithm)

    for bad_k, bad_z, bad_r in [(0, z, r), (k, z, 0), (k, -r * d % n, r)]:
        assert host.result("ecdsa_sign", words, bad_k, d, bad_z, bad_r, NO_RANDOM, n) is None


@each_curve
def test_a_mask_does_not_change_the_signature(host, name):
    n, words, rng = CURVES[name].order, Device(host, name).words, Random(6)
    signed = [rng.randrange(n) for _ in "kdzr"]
    plain = host.result("ecdsa_sign", words, *signed, NO_RANDOM, n)
    for mask in (0, 1, 2**32 - 1, n - 1, rng.randrange(n)):
        blinded = host.result("ecdsa_blinded", words, *signed, mask, NO_RANDOM, n)
        assert blinded == (plain if mask else None)


@pytest.mark.parametrize("p", [23, NAMED["P-256"], NAMED["2^1279-1"]], ids=int.bit_length)
def test_elgamal_recovers_the_message(host, p):
    rng, words = Random(4), -(-p.bit_length() // 32)
    key, ephemeral, message = (rng.randrange(1, p - 1) for _ in range(3))
    c1, c2 = pow(5, ephemeral, p), message * pow(5, key * ephemeral, p) % p
    assert host.result("elgamal_decrypt", words, key, c1, c2, NO_RANDOM, p) == message
    assert host.result("elgamal_decrypt", words, key, 0, c2, NO_RANDOM, p) is None


def next_prime(start):
    return next(n for n in range(start | 1, 2 * start, 2) if pow(2, n - 1, n) == 1)


def test_rsa_key_is_one_that_cryptography_accepts(host):
    rng, e = Random(5), 65537
    p, q = (next_prime(3 << 510 | rng.getrandbits(510)) for _ in range(2))
    d = host.result("rsa_key", 16, p, q, ctypes.c_uint32(e), NO_RANDOM, outputs=2)
    crt = d % (p - 1), d % (q - 1), pow(q, -1, p)
    rsa.RSAPrivateNumbers(p, q, d, *crt, rsa.RSAPublicNumbers(e, p * q)).private_key()
    assert d == pow(e, -1, (p - 1) * (q - 1))


@pytest.mark.parametrize("e", [3, 15, 65537])
def test_rsa_steps_agree_on_which_primes_suit_e(host, e):
    rng, refused = Random(e), 0
    odd = [2 * e * (2**62 // e + 1) + 1, *(1 << 63 | rng.getrandbits(63) | 1 for _ in range(20))]
    for p, q in zip(odd, reversed(odd), strict=True):
        gcds = host.result("rsa_gcds", 2, p, q, ctypes.c_uint32(e))
        assert divmod(gcds, 2**32) == (math.gcd(e, q - 1), math.gcd(e, p - 1))
        d = host.result("rsa_key", 2, p, q, ctypes.c_uint32(e), NO_RANDOM, outputs=2)
        assert d == (pow(e, -1, (p - 1) * (q - 1)) if gcds == 2**32 + 1 else None)
        refused += d is None
    assert 0 < refused < len(odd)
