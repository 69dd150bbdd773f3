"""Recover the input of a binary GCD or inversion from one trace and the modulus."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from leaklab.analysis.spa import flow
from leaklab.analysis.spa.clocks import stretches
from leaklab.analysis.spa.cofactors import twos_by_cofactors
from leaklab.analysis.spa.events import Learner, studies
from leaklab.analysis.spa.landmarks import Times
from leaklab.analysis.spa.lead import leading_halvings
from leaklab.analysis.spa.prepare import per_cycle
from leaklab.analysis.spa.reading import Reading, readings

SMALLEST_MODULUS_BITS = 128
"""Below this, too few bits are left to check a guess with."""

_REPAIRS = 3  # Readings to search around, for each round of learning after the first.


@dataclass(frozen=True)
class Recovery:
    """A secret and the steps that gave it away."""

    secret: int
    flow: str
    """One letter for each step, as in `leaklab.analysis.spa.flow`."""
    samples: Times
    """From the first subtraction on, a sample in each step, or soon after its subtraction."""
    corrections: int
    """How many misread steps the search put right."""


@dataclass(frozen=True)
class _Match:
    """A reading whose steps from `first` on are the flow of an odd secret."""

    odd: int
    reading: Reading
    first: int
    corrections: int = 0


def recover(
    trace: ArrayLike,
    modulus: int,
    samples_per_cycle: int | None = None,
    confirm: Callable[[int], bool] | None = None,
) -> Recovery | None:
    """The secret that a binary GCD with `modulus` ran on somewhere in the trace, or None.

    Nothing is assumed about the code or the leakage: both are learnt from this trace. The modulus
    confirms the secret's odd part. Its power of two is counted on the trace, unless `confirm` can
    test a secret against other public values. Raises ValueError for an even or too small modulus.
    """
    bits = modulus.bit_length()
    if modulus % 2 == 0 or modulus < 1 << (SMALLEST_MODULUS_BITS - 1):
        raise ValueError(f"SPA needs an odd modulus of {SMALLEST_MODULUS_BITS} bits or more")
    cycles, period = per_cycle(trace, samples_per_cycle)
    matches: dict[Learner, _Match | None] = {}
    for start, learner in studies(cycles, bits):
        guesses = readings(learner, range(bits, bits * 13 // 8))
        match = matches.get(learner) or _match(guesses, modulus, _REPAIRS * (learner.rounds - 1))
        matches[learner] = match
        if match is None:
            continue
        letters = "".join(flow.steps(match.odd, modulus))
        times = match.reading.times[match.first :][: len(letters)]
        possible = range((modulus // match.odd).bit_length())
        if confirm:
            lead = next((twos for twos in possible if confirm(match.odd << twos)), None)
        elif (lead := twos_by_cofactors(match.odd, modulus, letters, times)) is None:
            lead = leading_halvings(learner, letters, times)
        if lead is not None and lead in possible:
            samples = (times + start) * period
            return Recovery(match.odd << lead, "." * lead + letters, samples, match.corrections)
    return None


def _match(guesses: Iterator[Reading], modulus: int, repairs: int) -> _Match | None:
    """The first reading that replays; failing any, a likely one with one step put right."""
    length = modulus.bit_length()
    failed: dict[str, tuple[Reading, int]] = {}
    support: dict[str, float] = {}
    for reading in guesses:
        for rank, first, letters in _openings(reading, length):
            if letters not in failed and (odd := flow.rebuild(letters, modulus)):
                return _Match(odd, reading, first)
            failed.setdefault(letters, (reading, first))
            if rank == 0:
                support[letters] = max(reading.support, support.get(letters, 0))
    for letters in sorted(support, key=lambda letters: -support[letters])[:repairs]:
        if odd := flow.repair(letters, modulus):
            return _Match(odd, *failed[letters], corrections=1)
    return None


def _openings(reading: Reading, length: int) -> Iterator[tuple[int, int, str]]:
    """Flows from each of the first few subtractions. The true first is from the modulus."""
    for part in stretches(reading.times):
        for rank, first in enumerate(np.flatnonzero(reading.subtracts[part])[:3] + part.start):
            if first + length <= part.stop:
                steps = slice(first, min(first + length + 1, part.stop))
                yield rank, int(first), reading.flow(steps, not reading.side[first])
