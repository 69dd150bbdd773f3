"""What every streaming statistic can do, and how several are saved as one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, Protocol, Self, TypeVar

from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]


class Accumulator(Protocol):
    """Sums up traces in memory that is independent of their number."""

    @property
    def count(self) -> int:
        """Number of traces added so far."""

    def update(self, *batch: Any, **options: Any) -> None:
        """Add a batch: the traces first, then whatever labels the statistic needs."""

    def merge(self, other: Self) -> None:
        """Add everything `other` has seen. The order of merges changes only the rounding."""

    def to_arrays(self) -> Arrays:
        """The whole state, as arrays that `np.savez` writes without pickling."""

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """The inverse of `to_arrays`."""


A = TypeVar("A", bound=Accumulator)


def pack(parts: Iterable[Accumulator]) -> dict[str, NDArray[Any]]:
    """The states of several accumulators, side by side."""
    states = enumerate(part.to_arrays() for part in parts)
    return {f"{n}/{name}": array for n, state in states for name, array in state.items()}


def unpack(kind: type[A], arrays: Arrays) -> list[A]:
    """The inverse of `pack`. It ignores arrays that were stored beside those."""
    states: dict[int, dict[str, NDArray[Any]]] = {}
    for key, array in arrays.items():
        number, _, name = key.partition("/")
        if name:
            states.setdefault(int(number), {})[name] = array
    return [kind.from_arrays(states[number]) for number in sorted(states)]


class Composite(ABC, Generic[A]):
    """An accumulator whose whole state is its `parts`, which are all of one `kind`."""

    kind: type[A]

    @property
    @abstractmethod
    def parts(self) -> Sequence[A]: ...

    @classmethod
    @abstractmethod
    def of(cls, parts: Sequence[A]) -> Self:
        """Adopt these `parts`, without copying them."""

    def merge(self, other: Self) -> None:
        """Add everything `other` has seen."""
        for mine, theirs in zip(self.parts, other.parts, strict=True):
            mine.merge(theirs)

    def to_arrays(self) -> Arrays:
        return pack(self.parts)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls.of(unpack(cls.kind, arrays))
