"""Factor an RSA modulus from a trace of gcd(e, p - 1) during key generation.

The exponent is tiny, so every subtraction is from p - 1 until that has nearly vanished. The
steps spell out the low bits of p, and two thirds of those give the rest.
"""

from dataclasses import replace
from fractions import Fraction
from itertools import product

from numpy.typing import ArrayLike

from leaklab.analysis.spa.events import Events
from leaklab.analysis.spa.failure import Listener, unheard
from leaklab.analysis.spa.flow import low_bits
from leaklab.analysis.spa.hypotheses import hypotheses
from leaklab.analysis.spa.prepare import Search
from leaklab.analysis.spa.segmentation import segmentations

_MARGIN = 16  # Bits beyond two thirds of the factor.
_TWOS = range(1, 17)  # In p - 1. One odd number in 2^16 has more.
_STARTS = 2  # Rounds to try as the first.
_SEGMENTATIONS = 4  # Guesses of each kind, on each path.

Vector = tuple[int, int]


def factor(
    trace: ArrayLike,
    n: int,
    exponent: int = 65537,
    samples_per_cycle: int | None = None,
    failed: Listener = unheard,
) -> tuple[int, int] | None:
    """Two factors of n that are equally long, smaller first, or None."""
    bits = (n.bit_length() + 1) // 2
    if n % 2 == 0 or bits < 128:
        raise ValueError("an RSA modulus is odd and has 256 bits or more")
    if exponent % 2 == 0 or not 1 < exponent < 1 << bits // 5:
        raise ValueError(f"the public exponent must be odd, from 3 to 2^{bits // 5}")
    length = 2 * bits // 3 + _MARGIN
    tried: set[str] = set()
    search = Search(trace, samples_per_cycle, bits)
    for _, path in search:
        # A GCD takes a round for every two bits. The trace holds those of p and of q, or one.
        events = Events.of(path.states, bits // 8, 8 * bits)
        for runs in segmentations(events, range(length // 3, 3 * bits // 2), _SEGMENTATIONS):
            for hypothesis in hypotheses(events, runs, sides=False):
                read = (it for skip in range(_STARTS) for it, _ in hypothesis.flows(skip))
                flows = {it[:length].replace("B", "A") for it in read if len(it) >= length} - tried
                tried |= flows
                for odd, twos in product((low_bits(flow, exponent) for flow in flows), _TWOS):
                    if p := factor_from_low_bits(n, odd << twos | 1, length + twos):
                        return min(p, n // p), max(p, n // p)
    failed(replace(search.failure(), cause="public") if tried else search.failure())
    return None


def factor_from_low_bits(n: int, low: int, known: int) -> int | None:
    """The factor of n that is `low` modulo 2^known, given over two thirds of its bits.

    With p = low + x 2^known and q = other + y 2^known, n fixes other, and also
    x * other + y * low modulo 2^known. The solutions form a shifted lattice in the plane, whose
    point nearest to the origin is (x, y).
    """
    power = 1 << known
    inverse = pow(low, -1, power)
    other = n * inverse % power
    y = (n - low * other >> known) * inverse % power
    (a, b), (c, d) = _reduced((1, -other * inverse % power), (0, power))
    area = a * d - b * c
    x = a * round(Fraction(y * c, area)) - c * round(Fraction(y * a, area))
    p = low + (x << known)
    return p if 1 < p < n and n % p == 0 else None


def _reduced(u: Vector, v: Vector) -> tuple[Vector, Vector]:
    """A short basis, by Euclid's algorithm on the second coordinates until the first catch up."""
    while abs(u[0]) < abs(u[1]):
        quotient = v[1] // u[1]
        u, v = (v[0] - quotient * u[0], v[1] - quotient * u[1]), u
    return u, v
