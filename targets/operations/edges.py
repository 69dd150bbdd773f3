"""Edge values below a modulus."""

import math
from random import Random


def edge_values(m: int) -> list[int]:
    """Distinct values in [0, m), the plainest first."""
    n = m.bit_length()
    rng = Random(m)
    lengths = sorted({1, 2, 8, 16, 31, 32, 33, 64, n // 2, n - 33, n - 32, n - 2, n - 1})
    lengths = [k for k in lengths if 0 < k < n]
    values = [0, 1, m - 1, 2, 3, m - 2, m - 3, m // 2, m // 2 + 1]
    values += [1 << k for k in lengths]
    values += [(1 << k) - 1 for k in lengths]
    values += [1 << (k - 1) | rng.getrandbits(k) for k in lengths]
    values += [rng.randrange(m) & ~(0xFFFFFFFF << k) for k in (0, n // 64 * 32)]
    values += [rng.randrange(m) | 0xFFFFFFFF << k for k in (0, n // 64 * 32)]
    values += [m ^ 1 << k for k in lengths]
    values += _worst_cases(m, rng)
    values += [d * rng.randrange(1, m // d + 1) for d in range(2, 256) if m % d == 0][:4]
    return list(dict.fromkeys(value for value in values if 0 <= value < m))


def _worst_cases(m: int, rng: Random) -> list[int]:
    """Inputs that take GCD algorithms to their bounds, or down their rarest paths."""
    n = m.bit_length()
    values = [(math.isqrt(5 * m * m) - m) // 2]  # Most divisions: m over the golden ratio.
    values += [m // 3, m // 6, 2 * m // 5]  # An approximated comparison goes wrong.
    values += [(top << n) >> top.bit_length() for top in (3, 31)]  # The result settles late.
    values += [m - ((1 << n) >> 3)]  # Most steps for SICT.
    # One step leaves a short value whose low bits mislead an approximation of k bits.
    for k in (15, 16, 31, 32):
        for gap in (1, 2, 3):
            short = 7 << (k - 3) | rng.getrandbits(k - 3) | 1
            values.append(m - ((short << n) >> (k + gap)))
    return values
