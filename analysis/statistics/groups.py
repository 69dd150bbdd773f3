"""The moments that a fixed-against-random test needs."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leaklab.analysis.statistics.accumulator import Composite
from leaklab.analysis.statistics.moments import Moments


class Groups(Composite[Moments]):
    """Moments of the fixed and the random class, each in two independent halves.

    With three or more `secrets`, the fixed class has a part for each instead. The even ones are
    then its first half, and the odd ones its second.
    """

    kind = Moments

    def __init__(self, samples: int, order: int = 2, secrets: int = 1) -> None:
        if secrets != 1 and secrets < 3:
            raise ValueError(f"the fixed class has one secret, or three or more, not {secrets}")
        self.fixed = tuple(Moments(samples, order) for _ in range(max(2, secrets)))
        self.random = (Moments(samples, order), Moments(samples, order))

    @classmethod
    def of(cls, parts: Sequence[Moments]) -> Self:
        """Adopt moments, in the order of `parts`, without copying them."""
        if len(parts) < 4 or len({(part.samples, part.order) for part in parts}) != 1:
            raise ValueError("groups consist of four or more moments of one length and order")
        groups = cls(0)
        groups.fixed, groups.random = tuple(parts[:-2]), (parts[-2], parts[-1])
        return groups

    @property
    def parts(self) -> tuple[Moments, ...]:
        """Those of the fixed class, then the two random halves."""
        return (*self.fixed, *self.random)

    @property
    def secrets(self) -> tuple[Moments, ...]:
        """The part of each fixed secret, if there are several."""
        return self.fixed if len(self.fixed) > 2 else ()

    @property
    def samples(self) -> int:
        return self.fixed[0].samples

    @property
    def order(self) -> int:
        return self.fixed[0].order

    @property
    def counts(self) -> tuple[int, int]:
        """The numbers of fixed and of random traces."""
        return sum(part.count for part in self.fixed), sum(half.count for half in self.random)

    @property
    def count(self) -> int:
        return sum(self.counts)

    def update(
        self,
        traces: ArrayLike,
        fixed: ArrayLike,
        half: ArrayLike | None = None,
        secret: ArrayLike = 0,
    ) -> None:
        """Add a (traces, samples) batch; `fixed` is true for each trace of the fixed class.

        `half` gives each trace's half, 0 or 1. Without it, each class's traces take turns.
        `secret` gives the number of each fixed trace's secret, if there are several.
        """
        batch = np.asarray(traces)
        is_fixed = _flags(fixed, batch, "class")
        if half is None:
            turns = [np.cumsum(is_fixed), np.cumsum(~is_fixed)]
            fixed_before, random_before = self.counts
            half = np.where(is_fixed, fixed_before + turns[0], random_before + turns[1]) % 2 == 0
        halves, numbers = _flags(half, batch, "half"), np.asarray(secret)
        if ((numbers < 0) | (numbers >= max(1, len(self.secrets)))).any():
            raise ValueError("a trace has a secret that these groups have no part for")
        places = self.places(is_fixed, halves, numbers)
        for place in set(places.tolist()):
            self.parts[place].update(batch, places == place)

    def places(
        self, fixed: NDArray[Any], half: NDArray[Any], secret: ArrayLike = 0
    ) -> NDArray[Any]:
        """The number of each trace's part."""
        return np.where(fixed, secret if self.secrets else half, len(self.fixed) + half)

    def head(self, samples: int) -> Self:
        """A copy that holds the first `samples` samples."""
        return self.of([part.head(samples) for part in self.parts])

    def classes(self) -> tuple[Moments, Moments]:
        """The whole fixed class, and the whole random one."""
        return joined(self.fixed), joined(self.random)


def joined(parts: Sequence[Moments]) -> Moments:
    whole = parts[0].head(parts[0].samples)
    for part in parts[1:]:
        whole.merge(part)
    return whole


def _flags(labels: ArrayLike, batch: NDArray[np.generic], name: str) -> NDArray[np.bool_]:
    values = np.asarray(labels)
    if values.shape != batch.shape[:1] or not ((values == 0) | (values == 1)).all():
        raise ValueError(f"each trace needs one {name} label, 0 or 1")
    return values.astype(np.bool_)
