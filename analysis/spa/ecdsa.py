"""Recover an ECDSA private key from traces of the nonces' inversions."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain, zip_longest
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from leaklab.analysis.lattice import Hint, hidden_numbers
from leaklab.analysis.spa.clocks import stretches
from leaklab.analysis.spa.events import ROUNDS, Learner
from leaklab.analysis.spa.flow import low_bits
from leaklab.analysis.spa.landmarks import Times
from leaklab.analysis.spa.prepare import per_cycle, standardised
from leaklab.analysis.spa.reading import Reading, readings
from leaklab.analysis.spa.secret import recover

_SILENCE = 512  # Cycles for each word between joined traces: a pause, even for slow code.
_EVIDENCE = 0.02  # For each step. A true reading has about 0.05; one with less gets no lattice.
_SUBSETS = 12
_FEWEST_BITS = 4


class Signature(NamedTuple):
    """s = (digest + r * key) / nonce, modulo the curve's order."""

    digest: int
    r: int
    s: int

    def key(self, nonce: int, order: int) -> int:
        return (self.s * nonce - self.digest) * pow(self.r, -1, order) % order

    def hint(self, flow: str, order: int) -> Hint:
        """What the start of the nonce's flow says about the key."""
        shift = pow(2, -len(flow), order)
        scale = shift * pow(self.s, -1, order)
        offset = self.digest * scale - low_bits(flow, order) * shift
        return Hint(self.r * scale % order, offset % order, (order >> len(flow)) + 1)


def key_from_trace(
    trace: ArrayLike,
    signature: Signature,
    order: int,
    is_key: Callable[[int], bool],
    samples_per_cycle: int | None = None,
) -> int | None:
    """The private key from one whole inversion, or None. `is_key` tests it with the public key."""
    _check([signature], order)
    found = recover(trace, order, samples_per_cycle, lambda k: is_key(signature.key(k, order)))
    return signature.key(found.secret, order) if found else None


def key_from_starts(
    traces: Sequence[ArrayLike],
    signatures: Sequence[Signature],
    order: int,
    is_key: Callable[[int], bool],
    samples_per_cycle: int | None = None,
) -> int | None:
    """The private key from the start of each signature's inversion, or None. Needs fpylll.

    Every step that a trace shows is one low bit of its nonce. The traces are studied together,
    and a few may be misread or show no inversion at all.
    """
    if len(traces) != len(signatures):
        raise ValueError(f"there are {len(traces)} traces for {len(signatures)} signatures")
    _check(signatures, order)
    bits = order.bit_length()
    silence = np.zeros(_SILENCE * -(-bits // 32), np.float32)
    parts = [
        np.concatenate([standardised(per_cycle(trace, samples_per_cycle)[0]), silence])
        for trace in traces
    ]
    if not any(part.any() for part in parts):
        return None
    ends = np.cumsum([len(part) for part in parts])
    learner = Learner(np.concatenate(parts), bits)
    rng = Random(0)
    tried: set[tuple[str, ...]] = set()
    for _ in range(ROUNDS):
        learner.learn()
        for reading in _readings(learner, bits):
            flows = _flows(reading, ends, bits)
            if flows not in tried:
                tried.add(flows)
                pairs = zip(signatures, flows, strict=True)
                known = [(signature, flow) for signature, flow in pairs if flow]
                if key := next(filter(is_key, _keys(known, order, rng)), None):
                    return key
    return None


def _check(signatures: Sequence[Signature], order: int) -> None:
    for index, signature in enumerate(signatures):
        if not (0 < signature.r < order and 0 < signature.s < order):
            raise ValueError(f"signature {index} has an r or s outside 1 to the order less one")


def _readings(learner: Learner, bits: int) -> Iterator[Reading]:
    """Well-supported readings of any length, since nothing says how long a step takes."""
    most = max(map(len, learner.events), default=0)
    sizes = [size for size in (bits * 3**k // 2**k for k in range(16)) if size <= most]
    searches = [readings(learner, range(size, 2 * size)) for size in sizes]
    guesses = chain.from_iterable(zip_longest(*searches))
    return (guess for guess in guesses if guess and guess.evidence > _EVIDENCE * len(guess.times))


def _flows(reading: Reading, ends: Times, bits: int) -> tuple[str, ...]:
    """Each trace's flow, from its longest stretch of steps; empty where there is none."""
    found: dict[int, tuple[int, str]] = {}
    for part in sorted(stretches(reading.times), key=lambda part: part.stop - part.start):
        first = part.start + int(reading.subtracts[part].argmax())
        # The last step's context is cut off.
        flow = reading.flow(slice(first, part.stop - 1), not reading.side[first])
        if len(flow) >= _FEWEST_BITS and reading.subtracts[first]:
            found[int(np.searchsorted(ends, reading.times[first]))] = first - part.start, flow
    # Half of the nonces are odd, so ticks that precede every first subtraction are no halvings.
    extra = sorted(lead for lead, _ in found.values())[len(found) // 8] if found else 0
    flows = {trace: "." * (lead - extra) + flow for trace, (lead, flow) in found.items()}
    return tuple(flows.get(trace, "")[: bits // 2] for trace in range(len(ends)))


def _keys(known: list[tuple[Signature, str]], order: int, rng: Random) -> Iterator[int]:
    """Keys that fit all the flows, or a random few that are just enough."""
    hints = [(signature.hint(flow, order), len(flow)) for signature, flow in known]
    for attempt in range(_SUBSETS):
        totals = accumulate(bits - 1.5 for _, bits in hints)
        enough = [count for count, total in enumerate(totals, 1) if total > order.bit_length() + 8]
        if enough or attempt == 0:
            chosen = hints[: enough[0]] if enough else hints
            yield from hidden_numbers([hint for hint, _ in chosen], order)
        rng.shuffle(hints)
