"""The interface between one kind of function and everything that runs it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from random import Random
from typing import ClassVar, Literal

from leaklab.targets.operations.edges import edge_values
from leaklab.targets.operations.moduli import DEFAULT_MODULUS, modulus_name

Values = dict[str, int]
"""Arguments' contents, by name."""

SEED = "leaklab_seed"
"""Among a run's inputs, the seed of the runtime's random source; see `Operation.seeded`."""
SEED_BYTES = 16


@dataclass(frozen=True)
class Argument:
    """A buffer of `size` bytes that is passed by address, or a 32-bit `value` passed as it is."""

    name: str
    kind: Literal["input", "output", "value"]
    size: int = 4
    byteorder: Literal["little", "big"] = "little"
    in_place: bool = False
    """An input that the function overwrites with a result."""
    passed: bool = True
    """If not, only a call before the measured one takes it."""

    @property
    def is_written(self) -> bool:
        return self.kind == "output" or self.in_place

    def encode(self, value: int) -> bytes:
        return value.to_bytes(self.size, self.byteorder)

    def decode(self, data: bytes) -> int:
        return int.from_bytes(data, self.byteorder)


class Operation(ABC):
    """One kind of function. A secret and a result are each one integer."""

    seeded = False
    """Whether the firmware uses the runtime's random source. Only the build can tell."""
    secret_is_seed = False
    """Whether its secrets come from that source, or from its own code, and not from arguments."""
    shared = False
    """Whether some argument comes in shares."""
    unhidden: tuple[int, ...] = ()
    """Secrets that its return value gives away, so that masking need not hide them."""
    randomness: bool | None = None
    """Whether its masks are random. None if it has none that could be switched off."""
    standing_secret: int | None = None
    """What all traces of a capture have by default, as in an attack on one key."""
    secret_words: int
    """The limbs of its widest secret number, which a manifest calls `{words}`."""

    @property
    @abstractmethod
    def arguments(self) -> tuple[Argument, ...]:
        """The function's parameters, in order."""

    @property
    @abstractmethod
    def setup_arguments(self) -> tuple[str, ...]:
        """Which of them a set-up call takes."""

    @property
    @abstractmethod
    def public(self) -> Values:
        """The inputs that are the same in every run. All others count as secret."""

    @property
    def varies(self) -> bool:
        """Whether another secret gives the firmware anything else to work on."""
        return self.seeded or not self.secret_is_seed

    @property
    def cycle_limit(self) -> int:
        """A run that takes longer is taken for an endless loop."""
        return 200_000_000

    def provenance(self) -> dict[str, str | None]:
        return {"modulus": None, "modulus_name": None}

    def known_bits(self, name: str) -> int:
        """The bits of a secret input that are the same in every run. Taint leaves them out."""
        return 0

    @abstractmethod
    def random_secret(self, rng: Random) -> int: ...

    def fixed_secret(self, rng: Random) -> int:
        """For the fixed class of a power test."""
        return self.random_secret(rng)

    @abstractmethod
    def edge_secrets(self) -> list[int]:
        """Secrets that show leaks and faults which random ones miss."""

    @abstractmethod
    def inputs(self, secret: int, rng: Random) -> Values:
        """Contents for the inputs that are not `public`. Masks and the like come from `rng`."""

    @abstractmethod
    def given(self, value: int, rng: Random) -> Values:
        """As `inputs`, for a value that the user typed."""

    def result(self, outputs: Values, returned: int) -> int | None:
        """What a run produced, or None when the function says that there is no result."""
        return outputs["out"] if returned else None

    @abstractmethod
    def expected(self, inputs: Values) -> int | None:
        """The right result."""

    def is_right(self, inputs: Values, result: int | None) -> bool:
        """Override where a result is cheaper to check than to compute."""
        return result == self.expected(inputs)


class Modular(Operation):
    """An operation that is bound to a modulus. The defaults suit a secret below the modulus."""

    name: ClassVar[str]
    default_modulus: ClassVar[str] = DEFAULT_MODULUS

    def __init__(self, modulus: int) -> None:
        """Raises UnsupportedError for a modulus that the operation has no meaning for."""
        self.modulus = modulus
        self.words = self.secret_words = words_of(modulus)

    @property
    def setup_arguments(self) -> tuple[str, ...]:
        return ("m", "words")

    @property
    def public(self) -> Values:
        return {"m": self.modulus, "words": self.words}

    @property
    def cycle_limit(self) -> int:
        return 50_000_000 * max(1, self.words // 8) ** 2

    def provenance(self) -> dict[str, str | None]:
        return {"modulus": f"{self.modulus:x}", "modulus_name": modulus_name(self.modulus)}

    def random_secret(self, rng: Random) -> int:
        return rng.randrange(1, self.modulus)

    def edge_secrets(self) -> list[int]:
        return edge_values(self.modulus)

    def given(self, value: int, rng: Random) -> Values:
        return self.inputs(value % self.modulus, rng)

    def number(self, name: str, kind: Literal["input", "output"]) -> Argument:
        """An argument as wide as the modulus, in little-endian limbs."""
        return Argument(name, kind, 4 * self.words)


def words_of(number: int) -> int:
    return (number.bit_length() + 31) // 32
