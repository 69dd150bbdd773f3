"""The right answer of an AES (FIPS 197), against which a target's ciphertexts are checked."""

from functools import cache, lru_cache


def encrypt(key: bytes, block: bytes) -> bytes:
    """One block, under a key of 16, 24 or 32 bytes."""
    first, *others = _round_keys(key)
    state = _xor(block, first)
    for number, round_key in enumerate(others, 1):
        state = bytes(state[5 * at % 16] for at in range(16)).translate(_sbox())
        state = _xor(state if number == len(others) else _mixed(state), round_key)
    return state


@lru_cache(maxsize=1)
def _round_keys(key: bytes) -> list[bytes]:
    schedule, constant = key, 1
    while len(schedule) < 4 * len(key) + 112:
        word, place = schedule[-4:], len(schedule) % len(key)
        if place == 0:
            word = _xor((word[1:] + word[:1]).translate(_sbox()), bytes([constant, 0, 0, 0]))
            constant = _doubled(constant)
        elif (place, len(key)) == (16, 32):
            word = word.translate(_sbox())
        schedule += _xor(word, schedule[-len(key) :][:4])
    return [schedule[at : at + 16] for at in range(0, len(schedule), 16)]


def _mixed(state: bytes) -> bytes:
    rows = ([state[at // 4 * 4 + (at + row) % 4] for row in range(4)] for at in range(16))
    return bytes(_doubled(a ^ b) ^ b ^ c ^ d for a, b, c, d in rows)


@cache
def _sbox() -> bytes:
    powers = [1]
    for _ in range(254):
        powers.append(powers[-1] ^ _doubled(powers[-1]))
    inverses = {0: 0} | {power: powers[-exponent] for exponent, power in enumerate(powers)}
    spread = (x ^ x << 1 ^ x << 2 ^ x << 3 ^ x << 4 for _, x in sorted(inverses.items()))
    return bytes((x ^ x >> 8 ^ 0x63) & 0xFF for x in spread)


def _doubled(byte: int) -> int:
    return byte << 1 ^ 0x11B * (byte >> 7)


def _xor(left: bytes, right: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(left, right, strict=True))
