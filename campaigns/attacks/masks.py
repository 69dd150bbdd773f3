"""Two ways to take a short mask out of its product with an ECDSA nonce."""

from collections.abc import Iterator
from itertools import accumulate, islice
from math import gcd, isqrt

from leaklab.targets.operations.curves import EllipticCurve, Point
from leaklab.targets.operations.moduli import is_prime

LONGEST_SEARCH = 40
"""Bits of a mask that `logarithms` takes. Time and memory double with every two bits."""
RHO_STEPS = 1 << 19
"""These find most primes below 2^36, in about a second."""

_BLOCK = 256  # Additions that share one inversion, and steps that share one GCD.
_TRIAL = 1 << 12
_MOST_DIVISORS = 1 << 20


def times(curve: EllipticCurve, k: int, point: Point | None) -> Point | None:
    total = None
    for bit in f"{k % curve.order:b}":
        total = curve.add(curve.add(total, total), point if bit == "1" else None)
    return total


def logarithms(curve: EllipticCurve, base: Point, target: Point | None, bits: int) -> Iterator[int]:
    """Baby-step giant-step. If target = m base for an m below 2^bits, m is among these few.

    Points are compared by x alone, so one baby step serves on both sides of a giant step.
    """
    reach = isqrt(1 << bits) // 2 + 1
    babies = {x: step for step, x in enumerate(islice(_walk(curve, base, base), reach), 1)}
    babies[None], stride = 0, 2 * reach + 1
    back = times(curve, -stride, base)
    giants = zip(range(0, (1 << bits) + stride, stride), _walk(curve, target, back), strict=False)
    for at, x in giants:
        if x in babies:
            yield from (m for m in (at - babies[x], at + babies[x]) if m > 0)


def divisors(number: int, least: int, most: int) -> list[int]:
    """Those in the range that are made of the factors that a brief search finds, smallest first."""
    found = {1}
    for factor in _factors(number):
        found |= {each * factor for each in found if each * factor <= most}
        if len(found) > _MOST_DIVISORS:
            break
    return sorted(each for each in found if each >= least)


def _walk(curve: EllipticCurve, point: Point | None, step: Point | None) -> Iterator[int | None]:
    """The x of point, point + step, and so on. None stands for infinity."""
    p = curve.p
    *steps, leap = filter(None, accumulate([step] * _BLOCK, curve.add))
    while True:
        x, y = point or (0, 0)
        yield point and x
        products = list(accumulate((u - x for u, _ in steps), lambda a, b: a * b % p, initial=1))
        if point and products[-1]:
            inverse, sums = pow(products.pop(), -1, p), []
            for (u, v), earlier in zip(reversed(steps), reversed(products), strict=True):
                slope, inverse = (v - y) * inverse * earlier % p, inverse * (u - x) % p
                sums.append((slope * slope - x - u) % p)
            yield from reversed(sums)
        else:
            yield from ((it := curve.add(point, each)) and it[0] for each in steps)
        point = curve.add(point, leap)


def _factors(number: int) -> Iterator[int]:
    """Numbers whose product it is: those that trial division and Pollard's rho find, and the rest.

    All but the last are prime, unless two primes fall into one step of the rho method.
    """
    for prime in range(2, _TRIAL):
        while number % prime == 0:
            yield prime
            number //= prime
    x, kept, whole = 2, 2, number == 1 or is_prime(number)
    for block in range(1, RHO_STEPS // _BLOCK + 1):
        if whole:
            break
        differences, product = [], 1
        for _ in range(_BLOCK):
            x = (x * x + 1) % number
            product = product * (x - kept) % number
            differences.append(x - kept)
        for difference in differences if gcd(product, number) > 1 else ():
            if (factor := gcd(difference, number)) > 1:
                yield factor
                number //= factor
                whole = number == 1 or is_prime(number)
        kept = x if block & (block - 1) == 0 else kept  # Brent's way to find the cycle.
    yield number
