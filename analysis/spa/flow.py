"""The operational flow of a binary GCD, and what it says about the inputs.

BEA, BEEA, Kaliski's almost inverse and micro-ecc's loop all take the same steps on the pair
(secret, modulus). A flow is a string with one letter for each halving:

    A   secret side = (secret side - modulus side) / 2
    B   modulus side = (modulus side - secret side) / 2
    .   the side that was halved last is halved again; at the start, the secret side
"""

import re
from collections.abc import Iterator
from itertools import accumulate

_Row = tuple[int, int]
_State = tuple[_Row, _Row, str]
"""After t steps: each side as (x * secret + y * modulus) / 2^t, and which was halved last."""

_OPENING = 40  # Steps that `repair` leaves alone.
_START: _State = ((1, 0), (0, 1), "A")


def steps(secret: int, modulus: int) -> Iterator[str]:
    """The flow of a positive secret and an odd modulus, until both sides are equal."""
    if secret <= 0 or modulus <= 0 or modulus % 2 == 0:
        raise ValueError("a flow needs a positive secret and a positive odd modulus")
    a, b = secret, modulus
    while a != b:
        if not a & 1:
            a >>= 1
            yield "."
        elif not b & 1:
            b >>= 1
            yield "."
        elif a > b:
            a = (a - b) >> 1
            yield "A"
        else:
            b = (b - a) >> 1
            yield "B"


def rounds_of(flow: str) -> list[str]:
    """Each subtraction, with the halvings that follow it."""
    return re.findall(r"[AB]\.*", flow)


def low_bits(flow: str, modulus: int) -> int:
    """The secret modulo 2^len(flow), given the start of its flow and the odd modulus."""
    x, y = (0, 1) if flow.rstrip(".").endswith("B") else (1, 0)  # The side that was halved last.
    halvings = 0
    for step in reversed(flow):
        halvings += 1
        if step == "A":
            y, halvings = (y << halvings) - x, 0
        elif step == "B":
            x, halvings = (x << halvings) - y, 0
    return _solve((x, y << halvings), modulus, len(flow))


def rebuild(flow: str, modulus: int, longer: int = 0) -> int | None:
    """The secret below the modulus whose flow starts like this one, or None.

    The first bitlen(modulus) steps fix the secret. Their sides depend on its high bits, which
    took no part in that, so a replay is an independent check of about 0.4 bits a step. It
    cannot check the number of leading dots: secret and 2 * secret differ in nothing else.

    The secret may be `longer` than the modulus by so many bits, and then takes as many more steps.
    """
    flow = flow[: modulus.bit_length() + longer]
    secret = low_bits(flow, modulus)
    return secret if _replays(secret, flow, modulus, longer) else None


def repair(flow: str, modulus: int) -> int | None:
    """Like `rebuild`, for a flow in which one step is wrong, missing or extra.

    The opening is left alone. Related secrets, such as x and (modulus - x) / 2, have flows that
    merge after a few steps, so a change there can turn a misread flow into another secret's.
    """
    bits = modulus.bit_length()
    flow = flow[: bits + 1]
    states = list(accumulate(flow, _after, initial=_START))
    # The last side halved, as a mix of the two sides before step `resume`, which subtracts.
    mix, resume = (1, 0) if states[-1][2] == "A" else (0, 1), len(flow)
    for i in range(len(flow) - 1, _OPENING - 1, -1):
        if resume < len(flow):
            here = flow[i]
            for patch in {"", *".AB", *(step + here for step in ".AB")} - {here}:
                a, b, _ = _after(states[i], patch + flow[i + 1 : resume])
                secret = _solve(_mixed(mix, a, b), modulus, bits)
                if _replays(secret, (flow[:i] + patch + flow[i + 1 :])[:bits], modulus):
                    return secret
        if flow[i] != ".":
            a, b, _ = _after(_START, flow[i:resume])
            mix, resume = _mixed(mix, a, b), i
    return None


def _after(state: _State, flow: str) -> _State:
    (x, y), (other_x, other_y), side = state if state[2] == "A" else (state[1], state[0], "B")
    for step in flow:
        if step != ".":
            if step != side:
                x, y, other_x, other_y, side = other_x, other_y, x, y, step
            x -= other_x
            y -= other_y
        other_x <<= 1
        other_y <<= 1
    halved, other = (x, y), (other_x, other_y)
    return (halved, other, side) if side == "A" else (other, halved, side)


def _mixed(mix: _Row, a: _Row, b: _Row) -> _Row:
    return mix[0] * a[0] + mix[1] * b[0], mix[0] * a[1] + mix[1] * b[1]


def _solve(row: _Row, modulus: int, bits: int) -> int:
    """The secret for which x * secret + y * modulus ends in that many zero bits; x is odd."""
    x, y = row
    mask = (1 << bits) - 1
    inverse = x & 7  # Each of Newton's steps doubles its right bits; pow() is ten times slower.
    for _ in range((bits // 3).bit_length()):
        inverse = inverse * (2 - x * inverse) & mask
    return -y * modulus * inverse & mask


def _replays(secret: int, flow: str, modulus: int, longer: int = 0) -> bool:
    if len(flow) < modulus.bit_length() + longer or not 0 < secret < modulus << longer:
        return False
    replay = steps(secret, modulus)
    return all(step == next(replay, None) for step in flow)
