"""Recover an ECDSA private key from traces of the nonces' inversions."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, islice
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from leaklab.analysis.spa.events import Events, Times
from leaklab.analysis.spa.failure import Failure, Listener, unheard
from leaklab.analysis.spa.flow import low_bits, rounds_of
from leaklab.analysis.spa.hypotheses import Hypothesis, hypotheses
from leaklab.analysis.spa.lattice import Hint, hidden_numbers
from leaklab.analysis.spa.paths import Follower, Samples, standardised
from leaklab.analysis.spa.prepare import per_cycle
from leaklab.analysis.spa.secret import attack
from leaklab.analysis.spa.segmentation import segmentations
from leaklab.analysis.spa.votes import per_halving

_SILENCE = 2048  # Cycles for each word between joined traces: a pause, even for slow code.
_EVIDENCE = 5  # A hypothesis with less is not worth a lattice.
_SEGMENTATIONS, _HYPOTHESES = 6, 6  # On each path.
_PATHS = 8
_FEWEST_ROUNDS = 3  # In one trace.
_SUBSETS = 12  # Random sets of signatures to try, in the hope that one has no misread flow.
_FEWEST_BITS = 4  # A shorter flow is dropped.
_HINT_COST, _SPARE = 1.5, 8  # Bits that a lattice loses on each hint, and needs to spare.
_EARLY = 8  # Half of the nonces are odd, so surely one in so many starts with a subtraction.
_BLOCK = 256  # Cycles over which traces are compared, to see where they part.
_DIVERGED = 12  # Steps within which the flows of two nonces part.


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
    failed: Listener = unheard,
) -> int | None:
    """The private key from one whole inversion, or None. `is_key` tests it with the public key."""
    _check([signature], order)
    found = attack(trace, order, samples_per_cycle, lambda k: is_key(signature.key(k, order)))
    if isinstance(found, Failure):
        failed(found)
        return None
    return signature.key(found.secret, order)


def key_from_starts(
    traces: Sequence[ArrayLike],
    signatures: Sequence[Signature],
    order: int,
    is_key: Callable[[int], bool],
    samples_per_cycle: int | None = None,
    failed: Listener = unheard,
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
    ways = [next(per_cycle(trace, samples_per_cycle), None) for trace in traces]
    cycles = [standardised(it.values) if it else silence[:0] for it in ways]
    if not any(map(len, cycles)):
        failed(Failure("short"))
        return None
    shared = _shared_opening([trace for trace in cycles if len(trace)], len(silence) // 16)
    parts = [trace[shared:] for trace in cycles]
    joints = np.cumsum([len(part) for part in parts])
    ends = joints + len(silence) * np.arange(1, len(parts) + 1)
    rng, cause = Random(0), "routine"
    tried: set[tuple[str, ...]] = set()
    for path in islice(Follower().paths(np.concatenate(parts)), _PATHS):
        cause, states = "steps", np.insert(path.states, np.repeat(joints, len(silence)), 0)
        events = Events.of(states, bits // 32, 4 * bits * len(traces))
        guesses = (_flows(events, it, ends, bits) for it in _hypotheses(events, bits))
        fresh = (flows for flows in guesses if flows not in tried and _enough(flows, bits))
        for flows in islice(fresh, _HYPOTHESES):
            tried.add(flows)
            known = [pair for pair in zip(signatures, flows, strict=True) if pair[1]]
            if key := next(filter(is_key, _keys(known, order, rng)), None):
                return key
    failed(Failure("lattice" if tried else cause))
    return None


def _check(signatures: Sequence[Signature], order: int) -> None:
    for index, signature in enumerate(signatures):
        if not (0 < signature.r < order and 0 < signature.s < order):
            raise ValueError(f"signature {index} has an r or s outside 1 to the order less one")


def _shared_opening(traces: list[Samples], margin: int) -> int:
    """The cycles, less a margin, in which all traces still run the same code: no inversion's."""
    blocks = min(map(len, traces)) // _BLOCK
    if blocks == 0:
        return 0
    rows = np.stack([trace[: blocks * _BLOCK] for trace in traces])
    spread = rows.var(axis=0).reshape(blocks, -1).mean(axis=1)
    parted = int(np.argmax(spread >= (spread.min() + spread.max()) / 2))
    return max(parted * _BLOCK - margin, 0)


def _hypotheses(events: Events, bits: int) -> list[Hypothesis]:
    """Best first. Together, the traces must show a round for every two bits of the key."""
    guesses = segmentations(events, range(_FEWEST_ROUNDS, bits), _SEGMENTATIONS, bits // 2)
    found = (each for runs in guesses for each in hypotheses(events, runs))
    return sorted((each for each in found if each.evidence > _EVIDENCE), key=lambda it: -it.score)


def _flows(events: Events, hypothesis: Hypothesis, ends: Times, bits: int) -> tuple[str, ...]:
    """Each trace's flow, from its longest run of rounds; empty where there is none."""
    runs = sorted(hypothesis.flows(), key=lambda run: len(run[0]))
    found = {int(np.searchsorted(ends, marks[0])): (flow, marks) for flow, marks in runs}
    twos = _twos(events, [*found.values()], np.append(0, ends)[[*found]])
    flows = {trace: "." * count + found[trace][0] for trace, count in zip(found, twos, strict=True)}
    usable = (flows.get(trace, "")[: bits // 2] for trace in range(len(ends)))
    return tuple(flow if len(flow) >= _FEWEST_BITS else "" for flow in usable)


def _twos(events: Events, runs: list[tuple[str, Times]], starts: Times) -> list[int]:
    """The halvings before each run, by the event that best counts those of the secret's side."""
    rounds = [it for flow, _ in runs for it in rounds_of(flow)]
    own = np.array([it[0] == "A" for it in rounds])
    halvings = np.array([*map(len, rounds)])[own]
    if not {1, 2} <= set(halvings):
        return [0] * len(runs)
    tables = [events.counts(np.append(at, run[1])) for at, run in zip(starts, runs, strict=True)]
    calls, _ = per_halving(np.hstack([table[:, 2:-1] for table in tables])[:, own], halvings)
    before = np.array([table[:, 1] for table in tables]) // calls.clip(1)
    # What precedes nearly every first subtraction is no halving.
    before = (before - np.sort(before, axis=0)[len(runs) // _EARLY]).clip(0)
    votes = (np.bincount(row, events.weights * calls) for row in before)
    return [int(vote.argmax()) for vote in votes]


def _enough(flows: tuple[str, ...], bits: int) -> bool:
    """Whether they could hold a key. Constant-flow code reads the same in most traces."""
    different = {flow[:_DIVERGED] for flow in flows}
    return sum(map(len, flows)) > bits and 2 * len(different) > sum(map(bool, flows))


def _keys(known: list[tuple[Signature, str]], order: int, rng: Random) -> Iterator[int]:
    """Keys that fit all the flows, or a random few that are just enough."""
    hints = [(signature.hint(flow, order), len(flow)) for signature, flow in known]
    for attempt in range(_SUBSETS):
        totals = accumulate(bits - _HINT_COST for _, bits in hints)
        enough = [n for n, total in enumerate(totals, 1) if total > order.bit_length() + _SPARE]
        if enough or attempt == 0:
            chosen = hints[: enough[0]] if enough else hints
            yield from hidden_numbers([hint for hint, _ in chosen], order)
        rng.shuffle(hints)
