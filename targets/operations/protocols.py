"""The elliptic-curve and ElGamal callers of `firmware/protocols/protocols.h`."""

from abc import abstractmethod
from functools import cached_property
from random import Random

from leaklab.targets.operations.base import Argument, Modular, Values, words_of
from leaklab.targets.operations.curves import CURVES, Point
from leaklab.targets.operations.edges import edge_values
from leaklab.targets.support.errors import LeaklabError, UnsupportedError


def random_argument(modulus: int) -> Argument:
    """What a caller passes on to an inversion on shares. Other inversions ignore it."""
    return Argument("random", "input", 4 * (3 * words_of(modulus) + 4))


def draw_random(modulus: int, rng: Random) -> int:
    """Contents for `random_argument`: a share, then the inversion's own random limbs."""
    words = words_of(modulus)
    return rng.randrange(modulus) | rng.getrandbits(64 * (words + 2)) << 32 * words


class _Caller(Modular):
    """`int f(out, operands..., random, m, words)`."""

    @property
    @abstractmethod
    def operands(self) -> tuple[Argument, ...]:
        """The parameters before `random`."""

    @cached_property
    def arguments(self) -> tuple[Argument, ...]:
        shared = random_argument(self.modulus), self.number("m", "input")
        return (*self.operands, *shared, Argument("words", "value"))

    @property
    def cycle_limit(self) -> int:
        return 10 * super().cycle_limit


class _OnCurve(_Caller):
    """The modulus is a curve's prime, the secret a scalar, and the result x + y * 2^(32 words)."""

    default_modulus = "P-256"

    def __init__(self, modulus: int) -> None:
        super().__init__(modulus)
        curves = [curve for curve in CURVES.values() if curve.p == modulus]
        if not curves:
            raise UnsupportedError(f"{self.name} needs one of the moduli {', '.join(CURVES)}.")
        self.curve = curves[0]

    def random_secret(self, rng: Random) -> int:
        return rng.randrange(1, self.curve.order)

    def edge_secrets(self) -> list[int]:
        return edge_values(self.curve.order)

    def given(self, value: int, rng: Random) -> Values:
        return self.inputs(value % self.curve.order, rng)

    def _pack(self, point: Point) -> int:
        return point[0] | point[1] << 32 * self.words

    def _unpack(self, packed: int) -> Point:
        y, x = divmod(packed, 1 << 32 * self.words)
        return x, y

    def _as_result(self, point: Point | None) -> int | None:
        return None if point is None else self._pack(point)

    def _point(self, name: str) -> Argument:
        return Argument(name, "input", 8 * self.words)

    @property
    def _out(self) -> Argument:
        return Argument("out", "output", 8 * self.words)


class _Affine(_OnCurve):
    """Works on the point that is the secret multiple of the generator."""

    def edge_secrets(self) -> list[int]:
        return [k for k in super().edge_secrets() if k]

    def inputs(self, secret: int, rng: Random) -> Values:
        point = self.curve.multiple(secret)
        if point is None:
            raise LeaklabError(f"{self.name} needs a scalar that is not a multiple of the order.")
        return {"point": self._pack(point), "random": draw_random(self.modulus, rng)}


class EcAdd(_Affine):
    name = "ec-add"

    @property
    def operands(self) -> tuple[Argument, ...]:
        return self._out, self._point("point"), self._point("generator")

    @property
    def public(self) -> Values:
        return super().public | {"generator": self._pack(self.curve.generator)}

    def expected(self, inputs: Values) -> int | None:
        point, generator = self._unpack(inputs["point"]), self.curve.generator
        if point[0] == generator[0]:
            return None
        return self._as_result(self.curve.add(point, generator))


class EcDouble(_Affine):
    name = "ec-double"

    @property
    def operands(self) -> tuple[Argument, ...]:
        return self._out, self._point("point")

    def expected(self, inputs: Values) -> int | None:
        point = self._unpack(inputs["point"])
        return self._as_result(self.curve.add(point, point))


class EcMultiply(_OnCurve):
    name = "ec-multiply"

    @property
    def operands(self) -> tuple[Argument, ...]:
        k, b = self.number("k", "input"), self.number("b", "input")
        return self._out, k, self._point("generator"), b

    @property
    def public(self) -> Values:
        return super().public | {"generator": self._pack(self.curve.generator), "b": self.curve.b}

    def inputs(self, secret: int, rng: Random) -> Values:
        return {"k": secret, "random": draw_random(self.modulus, rng)}

    def expected(self, inputs: Values) -> int | None:
        return self._as_result(self.curve.multiple(inputs["k"]))


class EcdsaSign(_Caller):
    """The modulus is a curve's order, the secret the nonce `k`, and the result `s`.

    Each run signs a fresh digest `z` with `key`, which by default is a fixed test key.
    """

    name = "ecdsa-sign"

    def __init__(self, modulus: int, key: int | None = None) -> None:
        super().__init__(modulus)
        curves = [curve for curve in CURVES.values() if curve.order == modulus]
        if not curves:
            orders = ", ".join(f"{name}-order" for name in CURVES)
            raise UnsupportedError(f"{self.name} needs one of the moduli {orders}.")
        self.curve = curves[0]
        self.key = Random(modulus).randrange(1, modulus) if key is None else key

    @property
    def operands(self) -> tuple[Argument, ...]:
        return self.number("out", "output"), *(self.number(name, "input") for name in "kdzr")

    def inputs(self, secret: int, rng: Random) -> Values:
        x, _ = self.curve.multiple(secret) or (0, 0)
        n = self.modulus
        signed = {"z": rng.randrange(n), "r": x % n}
        return {"k": secret, "d": self.key, **signed, "random": draw_random(n, rng)}

    def expected(self, inputs: Values) -> int | None:
        k, d, z, r = (inputs[name] for name in "kdzr")
        if k == 0 or r == 0:
            return None
        return (z + r * d) * pow(k, -1, self.modulus) % self.modulus or None


class EcdsaBlinded(EcdsaSign):
    """Signs likewise, but inverts the nonce times a fresh `mask`. By default that is any number
    below the order, and with `mask_bits` it has at most so many bits."""

    name = "ecdsa-blinded"

    def __init__(self, modulus: int, key: int | None = None, mask_bits: int | None = None) -> None:
        super().__init__(modulus, key)
        self.mask_bits = modulus.bit_length() if mask_bits is None else mask_bits
        if not 1 <= self.mask_bits <= modulus.bit_length():
            raise UnsupportedError(f"A mask has from 1 to {modulus.bit_length()} bits here.")

    @property
    def operands(self) -> tuple[Argument, ...]:
        return *super().operands, self.number("mask", "input")

    def inputs(self, secret: int, rng: Random) -> Values:
        mask = rng.randrange(1, min(1 << self.mask_bits, self.modulus))
        return super().inputs(secret, rng) | {"mask": mask}


class EcdsaUnreduced(EcdsaBlinded):
    """The product is inverted as a whole number, without being reduced first."""

    name = "ecdsa-unreduced"


class ElGamalDecrypt(_Caller):
    """The secret is the private key. Every run decrypts the same ciphertext."""

    name = "elgamal-decrypt"

    def __init__(self, modulus: int) -> None:
        super().__init__(modulus)
        rng = Random(modulus)
        self.c1, self.c2 = rng.randrange(1, modulus), rng.randrange(1, modulus)

    @property
    def operands(self) -> tuple[Argument, ...]:
        inputs = (self.number(name, "input") for name in ("key", "c1", "c2"))
        return self.number("out", "output"), *inputs

    @property
    def public(self) -> Values:
        return super().public | {"c1": self.c1, "c2": self.c2}

    def inputs(self, secret: int, rng: Random) -> Values:
        return {"key": secret, "random": draw_random(self.modulus, rng)}

    def expected(self, inputs: Values) -> int:
        return self.c2 * pow(self.c1, -inputs["key"], self.modulus) % self.modulus
