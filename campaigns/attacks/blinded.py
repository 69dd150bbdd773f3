"""The private key of ECDSA that blinds its nonce. The attack gets samples and public values only.

The inversion gives away the product of the nonce and its mask. What is left is to find the mask.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from leaklab.analysis.profiling.profile import Profile
from leaklab.analysis.profiling.reading import Found
from leaklab.analysis.spa import secret
from leaklab.analysis.spa.ecdsa import Signature
from leaklab.analysis.spa.failure import Failure
from leaklab.campaigns.attacks import masks, spa
from leaklab.campaigns.attacks.profile import attack, scheme_for
from leaklab.campaigns.attacks.profile_traces import Example
from leaklab.targets.operations.curves import EllipticCurve, Point
from leaklab.targets.support.errors import LeaklabError, UnsupportedError

MASK_BITS = 32

_TWOS = 16  # A nonce is taken to have at most so many zeros at its bottom, and at its top.


@dataclass(frozen=True)
class Key:
    secret: int
    signature: int
    """The number of the one that gave it."""
    nonce: int


@dataclass(frozen=True)
class Blinding:
    """What the attacker knows of the signer's design."""

    curve: EllipticCurve
    mask_bits: int = MASK_BITS
    unreduced: bool = False
    profile: Profile | None = None
    """Without one, the inversion is read by simple power analysis."""
    rate: int | None = None
    """Samples per cycle for that, which otherwise finds them itself."""

    def __post_init__(self) -> None:
        most = self.curve.order.bit_length() if self.unreduced else masks.LONGEST_SEARCH
        if not 1 <= self.mask_bits <= most:
            raise LeaklabError(f"The search takes masks of 1 to {most} bits.")
        if self.unreduced and self.profile:
            raise LeaklabError("An unreduced product is read without a profile.")

    def key(self, examples: Iterable[Example], public_key: Point | None) -> Key | Failure:
        """From the first signature that gives it. A failure is the one that got furthest."""
        is_key, failure = spa.key_test(self.curve, public_key), None
        for number, example in enumerate(examples):
            signature = spa.signature_of(example.values)
            point = self._nonce_point(signature, public_key, number)
            products = self._products(example)
            if isinstance(products, Failure):
                failure = failure or products
                continue
            for product in products:
                for mask in self._masks(product, point):
                    nonce = product * pow(mask, -1, self.curve.order) % self.curve.order
                    if is_key(key := signature.key(nonce, self.curve.order)):
                        return Key(key, number, nonce)
            read = products[0] if len(products) == 1 and not self.unreduced else None
            failure = Failure("factors" if self.unreduced else "long mask", product=read)
        return failure or Failure("no steps")

    def _products(self, example: Example) -> list[int] | Failure:
        """What the inverted number can be."""
        if self.profile:
            found = attack(self.profile, [example]).outcome
            return [found.secret] if isinstance(found, Found) else found
        if self.unreduced:
            odd = secret.attack_longer(example.trace, self.curve.order, self.mask_bits, self.rate)
            return odd if isinstance(odd, Failure) else [each << _TWOS for each in odd]
        read = secret.attack(example.trace, self.curve.order, self.rate)
        return (read.candidates or read) if isinstance(read, Failure) else [read.secret]

    def _masks(self, product: int, point: Point) -> Iterable[int]:
        """The nonce times the generator is `point`, so product G = mask point."""
        if self.unreduced:
            least = product // self.curve.order + 1
            return masks.divisors(product, least, least << _TWOS)
        return masks.logarithms(self.curve, point, self.curve.multiple(product), self.mask_bits)

    def _nonce_point(self, signature: Signature, public_key: Point | None, number: int) -> Point:
        """As a verifier computes it."""
        curve, (digest, r, s) = self.curve, signature
        if 0 < r < curve.order and 0 < s < curve.order:
            scale = pow(s, -1, curve.order)
            point = curve.add(
                curve.multiple(digest * scale), masks.times(curve, r * scale, public_key)
            )
            if point and point[0] % curve.order == r:
                return point
        raise LeaklabError(f"Signature {number} is not valid under this public key.")


def needs_profile(name: str) -> bool:
    """Whether code of that name is known to take other steps than a binary GCD that branches."""
    try:
        return scheme_for(name) != "beea"
    except UnsupportedError:
        return False


def searched_bits(mask_bits: int, unreduced: bool) -> int:
    """Where a mask is too long to search, the usual search is still made, and fails."""
    return mask_bits if unreduced or mask_bits <= masks.LONGEST_SEARCH else MASK_BITS
