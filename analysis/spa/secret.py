"""Recover the input of a binary GCD or inversion from one trace and the modulus."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, product

import numpy as np
from numpy.typing import ArrayLike

from leaklab.analysis.spa import flow
from leaklab.analysis.spa.cofactors import sides_by_cofactors, twos_by_cofactors
from leaklab.analysis.spa.events import Events, Times
from leaklab.analysis.spa.failure import Failure
from leaklab.analysis.spa.hypotheses import additions, hypotheses
from leaklab.analysis.spa.paths import Path
from leaklab.analysis.spa.prepare import Search
from leaklab.analysis.spa.segmentation import Runs, segmentations
from leaklab.analysis.spa.timeline import step_times
from leaklab.analysis.spa.votes import began_before, twos_by_vote

LEAST_BITS = 128
"""Below this, too few bits are left to check a guess with."""

_ROUNDS_PER_BIT = 0.4, 0.9  # The secret takes 0.5 to fix, and a whole flow has 0.71.
_SEGMENTATIONS = 5  # Guesses of each kind, on each path.
_SIDELESS = 4  # Of those, the first so many are also tried without sides, on every third path.
_STARTS = 3  # Rounds to try as the first.
_REPAIRS, _REPAIRED = 2, (1, 2, 5)  # Flows to search around, and on which paths.
_EVIDENCE = 0.025  # For each bit. A flow with less is worth neither a search nor a mention.
_SETTLED = 3  # Paths whose likeliest flow is the same. More would not read it otherwise.
_SWAPPED = str.maketrans("AB", "BA")
_COUNTS = 3  # Paths on which to try to count the twos.


@dataclass(frozen=True)
class Recovery:
    """A secret and the steps that gave it away."""

    secret: int
    flow: str
    """One letter for each step, as in `leaklab.analysis.spa.flow`."""
    samples: Times
    """From the first subtraction on, a sample near the end of each step."""
    corrections: int
    """How many misread steps the search put right."""
    twos_from: str = ""
    """What gave the secret's power of two: `size`, `cofactors`, `count` or `public values`."""
    samples_per_cycle: float = 1


@dataclass(frozen=True)
class _Reading:
    """A flow that starts with a subtraction from the modulus, and the times of its rounds."""

    letters: str
    marks: Times
    score: float


def recover(
    trace: ArrayLike,
    modulus: int,
    samples_per_cycle: int | None = None,
    confirm: Callable[[int], bool] | None = None,
) -> Recovery | None:
    """As `attack`, with None for any failure."""
    found = attack(trace, modulus, samples_per_cycle, confirm)
    return found if isinstance(found, Recovery) else None


def attack(
    trace: ArrayLike,
    modulus: int,
    samples_per_cycle: int | None = None,
    confirm: Callable[[int], bool] | None = None,
) -> Recovery | Failure:
    """The secret that a binary GCD with `modulus` ran on somewhere in the trace, or why not.

    Nothing is assumed about the code or the leakage: both are learnt from this trace. The modulus
    confirms the secret's odd part. Its power of two is read from the trace, unless `confirm` can
    test a secret against other public values. Raises ValueError for an even or too small modulus.
    """
    bits = modulus.bit_length()
    if modulus % 2 == 0 or modulus < 2 ** (LEAST_BITS - 1):
        raise ValueError(f"SPA needs an odd modulus of {LEAST_BITS} bits or more")
    search, best, partial, counts = Search(trace, samples_per_cycle, bits), None, None, 0
    likeliest: Counter[str] = Counter()
    voiced: set[int] = set()
    for attempt, (cycles, path) in enumerate(search):
        failed: list[_Reading] = []
        for odd, reading, corrections in islice(_matches(path, modulus, failed, attempt), 1):
            letters = "".join(flow.steps(odd, modulus))
            steps = cycles.samples(step_times(path, reading.letters, reading.marks))[: len(letters)]
            twos, source = _twos(odd, modulus, letters, reading, path, confirm, voiced)
            if twos is not None:
                whole = "." * twos + letters
                return Recovery(odd << twos, whole, steps, corrections, source, cycles.period)
            stage = "public" if confirm else "twos" if began_before(path, reading.marks) else "late"
            partial = Failure(
                stage, cycles.period, steps, letters, odd, (modulus // odd).bit_length() - 1
            )
            counts += 1
            if counts == _COUNTS or confirm:
                return partial
        if failed:
            reading = max(failed, key=lambda it: it.score)
            if best is None or reading.score > best[0]:
                cause = "modulus" if began_before(path, reading.marks) else "start"
                steps = cycles.samples(step_times(path, reading.letters, reading.marks))
                best = reading.score, Failure(cause, cycles.period, steps, reading.letters)
            likeliest[reading.letters[bits // 4 : bits]] += 1
            if not partial and max(likeliest.values()) == _SETTLED:
                break
    # Chance gives likely flows too, but not the same one twice.
    return partial or (best[1] if best and max(likeliest.values()) > 1 else search.failure())


def attack_longer(
    trace: ArrayLike, modulus: int, longer: int, samples_per_cycle: int | None = None
) -> list[int] | Failure:
    """Guesses at the odd part of a secret that is above the modulus, by up to `longer` bits.

    Its flow opens with many subtractions from the secret. With one more or less of them it is
    another secret's flow, so the caller must test each guess against public values.
    """
    search = Search(trace, samples_per_cycle, modulus.bit_length() + longer)
    for attempt, (_, path) in enumerate(search):
        if found := [*islice(_matches(path, modulus, [], attempt, longer), _STARTS)]:
            return [*dict.fromkeys(odd for odd, _, _ in found)]
    return search.failure()


def _matches(
    path: Path, modulus: int, failed: list[_Reading], attempt: int, longer: int = 0
) -> Iterator[tuple[int, _Reading, int]]:
    """Odd secrets whose flow was read, with the number of steps that had to be put right."""
    bits, tried = modulus.bit_length() + longer, set()
    rounds = range(*(int(share * bits) for share in _ROUNDS_PER_BIT))
    events = Events.of(path.states, bits // 32, 8 * bits)
    events = events.split(path.trace, rounds.stop) if attempt else events
    guesses = []
    for runs in segmentations(events, rounds, _SEGMENTATIONS):
        guesses.append(runs)
        for hypothesis in hypotheses(events, runs):
            for skip in range(_STARTS):
                for letters, marks in hypothesis.flows(skip):
                    if letters[:bits] not in tried:
                        tried.add(letters[:bits])
                        reading = _Reading(letters, marks, hypothesis.score - skip)
                        sides = letters.translate(_SWAPPED) if longer else letters
                        if odd := flow.rebuild(sides, modulus, longer):
                            yield odd, reading, 0
                        if hypothesis.evidence > _EVIDENCE * bits and len(letters) >= bits:
                            failed.append(reading)
    sideless = [] if longer or attempt % 3 else guesses[:_SIDELESS]
    yield from _without_sides(events, sideless, modulus)
    failed.sort(key=lambda reading: -reading.score)
    for reading in failed[: _REPAIRS * (attempt in _REPAIRED)]:
        if odd := flow.repair(reading.letters, modulus):
            yield odd, reading, 1


def _without_sides(
    events: Events, guesses: list[Runs], modulus: int
) -> Iterator[tuple[int, _Reading, int]]:
    """As `_matches`, from the halvings and the cofactors alone."""
    for marks in chain.from_iterable(guesses):
        for hypothesis in islice(hypotheses(events, [marks], sides=False), _STARTS):
            halvings = hypothesis.halvings
            for row, skip in product(additions(events, marks, halvings), range(_STARTS)):
                for letters in sides_by_cofactors(halvings[skip:], row[skip:], modulus):
                    if odd := flow.rebuild(letters, modulus):
                        rounds = flow.rounds_of("".join(flow.steps(odd, modulus)))
                        rounds = rounds[: len(marks) - skip - 1]
                        yield odd, _Reading("".join(rounds), marks[skip:][: len(rounds) + 1], 0), 0


def _twos(
    odd: int,
    modulus: int,
    letters: str,
    reading: _Reading,
    path: Path,
    confirm: Callable[[int], bool] | None,
    voiced: set[int],
) -> tuple[int | None, str]:
    """The power of two in the secret, if it can be known, and from what."""
    most = (modulus // odd).bit_length() - 1
    if confirm:
        return next(
            (twos for twos in range(most + 1) if confirm(odd << twos)), None
        ), "public values"
    if most == 0:
        return 0, "size"
    true, read = flow.rounds_of(letters), flow.rounds_of(reading.letters)
    wrong = [i for i, (a, b) in enumerate(zip(true, read, strict=False)) if len(a) != len(b)]
    true = true[: wrong[1] if len(wrong) > 1 else len(read)]  # After two, they are out of step.
    sides, halvings = np.array([it[0] == "A" for it in true]), np.array([len(it) for it in true])
    events, marks = (
        Events.of(path.states, len(true) // 8, len(path.states)),
        reading.marks[: len(true) + 1],
    )
    twos, source = (
        twos_by_cofactors(odd, modulus, sides, halvings, events.counts(marks)[:, 1:-1]),
        "cofactors",
    )
    if twos is None:
        twos, source = twos_by_vote(path, events, marks, sides, halvings, most, voiced), "count"
    return None if twos is None or twos > most else twos, source
