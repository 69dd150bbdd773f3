"""Input plans: which class and which inputs each trace gets, from a seed and its number alone."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Literal, Self

from leaklab.targets.operations import Operation, Values
from leaklab.targets.operations.base import SEED
from leaklab.targets.support.errors import LeaklabError

BLOCK = 256
"""Traces that share one generator."""

SECRETS = 8
"""Fixed secrets in a test. One alone may give a value just the average weight."""

_CANDIDATES = 4  # For each of those.
_LONGEST_TURN = 128  # Traces before the next secret. The fixed ones among them fill 64 lanes.
_SAMPLED = 128
_SHUFFLE = 32  # Each run of so many traces holds every class and half equally often.


@dataclass(slots=True)
class Trial:
    """The plan for one trace. `half` splits each class in two, for the control tests."""

    index: int
    fixed: bool
    half: int
    inputs: Values
    secret: int = 0
    """Which of several fixed secrets has its turn."""


@dataclass(frozen=True)
class Plan:
    """Fixed against random secrets, interleaved at random; random ones alone; or given ones.

    `values` are the given secrets, used in turn, or else the fixed class's one secret. Without
    them, `several` gives the fixed class SECRETS secrets that take turns, and those in `extra`.
    A turn lasts for many traces, which suits the emulator's lanes. With `alternating` it lasts for
    one, so that a bench's drift cannot set a secret apart.
    """

    operation: Operation
    seed: int = 0
    kind: Literal["fixed-vs-random", "random", "given"] = "fixed-vs-random"
    values: tuple[int, ...] = ()
    several: bool = False
    extra: tuple[int, ...] = ()
    alternating: bool = False

    @classmethod
    def for_capture(cls, operation: Operation, seed: int = 0, fixed: int | None = None) -> Self:
        """As `for_test`, but with one secret for all traces if there is a `standing_secret`."""
        if (standing := operation.standing_secret) is None:
            return cls.for_test(operation, seed, fixed)
        return cls(operation, seed, "given", (standing if fixed is None else fixed,))

    @classmethod
    def for_test(cls, operation: Operation, seed: int = 0, fixed: int | None = None) -> Self:
        """Fixed against random secrets on a bench, with several fixed ones unless one is given."""
        values = () if fixed is None else (fixed,)
        return cls(operation, seed, values=values, several=True, alternating=True)

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 1 << 64:
            raise LeaklabError("The seed must be from 0 to 2^64 - 1.")

    @cached_property
    def fixed_secret(self) -> int:
        """The fixed class's secret, unless one is given."""
        return self.operation.fixed_secret(Random(f"{self.seed} fixed"))

    @property
    def secrets(self) -> int:
        """How many the fixed class has."""
        return SECRETS + len(self.extra) if self.several and not self.values else 1

    def fixed_inputs(self, rng: Random, secret: int = 0) -> Values:
        """For the fixed secret of that number."""
        if self.values or secret >= SECRETS:
            return self.operation.given((self.values or self.extra[secret - SECRETS :])[0], rng)
        return self.operation.inputs(self._drawn[secret] if secret else self.fixed_secret, rng)

    def edge_inputs(self) -> list[Values]:
        rng = Random(f"{self.seed} edges")
        return [self.operation.inputs(secret, rng) for secret in self.operation.edge_secrets()]

    def sample_inputs(self) -> list[Values]:
        """Random secrets to try besides the edge ones, however few the traces."""
        plan = Plan(self.operation, self.seed, "random")
        return [trial.inputs for trial in plan.trials(0, _SAMPLED * self.operation.varies)]

    def trials(self, start: int, stop: int) -> Iterator[Trial]:
        """The traces numbered from `start` up to `stop`."""
        for first in range(start // BLOCK * BLOCK, stop, BLOCK):
            rng = Random(f"{self.seed} block {first}")
            groups, earlier = [group % 4 for group in range(_SHUFFLE)], first // 2
            for index in range(first, min(first + BLOCK, stop)):
                if index % _SHUFFLE == 0:
                    rng.shuffle(groups)
                trial = self._trial(index, groups[index % _SHUFFLE], earlier, rng)
                earlier += trial.fixed
                if index >= start:
                    yield trial

    @cached_property
    def _drawn(self) -> list[int]:
        """Each takes byte values that the others lack, since a table may stand before the leak."""
        rng = Random(f"{self.seed} several")
        drawn = [self.fixed_secret, self._neighbour(rng)]
        while len(drawn) < SECRETS:
            seen = set[tuple[int, int]]().union(*map(_bytes, drawn))
            candidates = [self.operation.fixed_secret(rng) for _ in range(_CANDIDATES)]
            drawn.append(min(candidates, key=lambda it: (it in drawn, len(_bytes(it) & seen))))
        return drawn

    def _neighbour(self, rng: Random) -> int:
        """One bit away from the first secret in every byte, where the operation allows that.

        Whatever constant is XORed to such a byte, it cannot have the average weight in both.
        """
        operation = self.operation
        bits = max(operation.random_secret(rng) for _ in range(16)).bit_length()
        for _ in range(16):
            flips = sum(1 << rng.randrange(low, min(low + 8, bits)) for low in range(0, bits, 8))
            secret = self.fixed_secret ^ flips
            with suppress(LeaklabError):
                if secret and operation.given(secret, Random(0)) == operation.inputs(
                    secret, Random(0)
                ):
                    return secret
        return operation.fixed_secret(rng)

    def _turn(self, index: int) -> int:
        """Turns start short, so that even a few traces have every secret, and double each round."""
        length = _SHUFFLE
        while length < _LONGEST_TURN and index >= 2 * length * self.secrets:
            length *= 2
        return index // length % self.secrets

    def _trial(self, index: int, group: int, earlier: int, rng: Random) -> Trial:
        """So many `earlier` traces are of the fixed class."""
        operation, fixed = self.operation, self.kind == "fixed-vs-random" and group < 2
        secret = 0
        if fixed and self.several:
            secret = earlier % self.secrets if self.alternating else self._turn(index)
        if fixed:
            inputs = self.fixed_inputs(rng, secret)
        elif self.kind == "given":
            inputs = operation.given(self.values[index % len(self.values)], rng)
        else:
            inputs = operation.inputs(operation.random_secret(rng), rng)
        if operation.seeded:
            inputs.setdefault(SEED, rng.getrandbits(128))
        return Trial(index, fixed, group % 2, inputs, secret)


def _bytes(secret: int) -> set[tuple[int, int]]:
    """Each byte with its place."""
    return set(enumerate(secret.to_bytes(-(-secret.bit_length() // 8), "little")))
