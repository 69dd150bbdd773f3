"""Streaming, mergeable centred products of two samples, for a whole tile of pairs at once."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leaklab.analysis.statistics import native
from leaklab.analysis.statistics.accumulator import Arrays, Composite
from leaklab.analysis.statistics.welch import Estimate

_BLOCK = 4096  # Traces that are multiplied in single precision, between sums in double.
_CACHED = 32  # Traces.
_FEWEST_CODES = 256  # Traces, for the roundings of their squares to cancel.
_ROUNDING = 1e-4  # As in `welch`, for that precision.

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]


class Products:
    """Pairs each of a trace's first `left` samples with each of the `right` ones after them.

    Without `right`, it pairs the first ones with each other. The state is the sum over the traces
    of the outer product of (1, x, x²) and (1, y, y²), with x and y taken about a pivot.
    """

    def __init__(self, left: int, right: int = 0) -> None:
        self._pivot: Floats = np.zeros(left + right)
        self._sums: Floats = np.zeros((1 + 2 * left, 1 + 2 * (right or left)))

    @property
    def count(self) -> int:
        return int(self._sums[0, 0])

    def update(self, traces: ArrayLike) -> None:
        """Add a (traces, left + right) batch. Another shape raises ValueError and adds nothing."""
        batch = np.asarray(traces)
        if batch.shape[1:] != self._pivot.shape:
            raise ValueError(f"expected traces of shape (n, {len(self._pivot)}), not {batch.shape}")
        if not len(batch):
            return
        blocks = np.array_split(batch, -(-len(batch) // _BLOCK))
        # For the powers of a block, as floats or as `add_code_products` lays them out.
        room = np.empty((len(self._pivot) + 64) * (2 * len(blocks[0]) + 64), np.float32)
        for rows in blocks:
            with np.errstate(all="ignore"):
                self._centre(rows)
                if not self._add_codes(rows, room):
                    self._add_floats(rows, room)

    def merge(self, other: Self) -> None:
        if (other._sums.shape, other._pivot.shape) != (self._sums.shape, self._pivot.shape):
            raise ValueError("cannot merge the products of tiles that differ in shape")
        if other.count:
            self._move(other._pivot)
            self._sums += other._sums

    def to_arrays(self) -> Arrays:
        return {"pivot": self._pivot, "sums": self._sums}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        new = cls(0)
        new._pivot, new._sums = (np.array(arrays[it], "f8", order="C") for it in ("pivot", "sums"))
        sides = [(1 + 2 * side.size) for side in new._sides(new._pivot)]
        if new._pivot.ndim != 1 or new._sums.shape != tuple(sides):
            raise ValueError("these arrays are no sums of products")
        return new

    def estimate(self) -> Estimate:
        """Of (x - mean) (y - mean), shape (left, right). Fewer than two traces give NaN."""
        count, (x, xx), (y, yy) = self.count, *map(_powers, self._sums.shape)
        if count < 2:
            unknown = np.full_like(self._sums[x, y], np.nan)
            return Estimate(2, 2, unknown, unknown)
        with np.errstate(all="ignore"):
            self._move(self._mean())
            mean = self._sums[x, y] / count
            square = mean * mean
            spread = np.maximum(self._sums[xx, yy] / count - square, _ROUNDING * square)
        return Estimate(2, count, mean, spread * (count / (count - 1)))

    def diagonal(self) -> Floats:
        """Without `right`: each sample's own moments, as `Moments.to_array` gives them."""
        with np.errstate(all="ignore"):
            self._move(self._mean())
        sums, (x, xx) = self._sums, _powers(len(self._sums))
        return np.array([self._pivot, *map(np.diag, (sums[x, x], sums[xx, x], sums[xx, xx]))])

    def _centre(self, rows: NDArray[Any]) -> None:
        """Choose a pivot that these rows' type holds. It is never that of a few stray traces."""
        pivot = rows[0] + _mean_step(rows) if len(rows) > self.count else self._pivot
        pivot = pivot.round() if _are_codes(rows) else pivot.astype(_exact_type(rows))
        if (pivot != self._pivot).any():
            self._move(pivot.astype(np.float64))

    def _add_codes(self, rows: NDArray[Any], room: Singles) -> bool:
        """False, with nothing added, unless they suit the kernel for codes."""
        if not _are_codes(rows) or not (np.abs(self._pivot) < 1 << 15).all():
            return False
        left = len(self._sums) // 2
        arrays = np.ascontiguousarray(rows, np.int16), self._pivot.astype(np.int16), room
        sizes = left, len(self._pivot) - left, len(rows)
        return bool(self._call("add_code_products", *sizes, arrays=arrays))

    def _add_floats(self, rows: NDArray[Any], room: Singles) -> None:
        pivot = self._pivot.astype(_exact_type(rows))
        # Fourth powers would leave the range of a float32.
        scale = np.maximum(rows.max(axis=0) - pivot, pivot - rows.min(axis=0))
        scale = np.where(scale == 0, 1, scale)
        sides = [*zip(*map(self._sides, (rows, pivot, scale)), strict=True)]
        left = _scaled_powers(room, *sides[0])
        sums = left.T @ (_scaled_powers(room[left.size :], *sides[1]) if self._has_right else left)
        x_scale, y_scale = (np.r_[1, it, it * it] for it in self._sides(scale.astype(np.float64)))
        self._call("add_scaled", *sums.shape, arrays=(sums, x_scale, y_scale))

    def _mean(self) -> Floats:
        (x, _), (y, _) = map(_powers, self._sums.shape)
        sums = np.r_[self._sums[x, 0], self._sums[0, y]][: len(self._pivot)]
        return np.asarray(self._pivot + sums / max(self.count, 1))

    def _move(self, pivot: Floats) -> None:
        """Take the sums about another pivot."""
        if self.count:
            with np.errstate(all="ignore"):
                steps = self._sides(pivot - self._pivot)
            self._call("move_pivot", *map(len, steps), arrays=steps)
        self._pivot = pivot

    def _call(self, kernel: str, *sizes: int, arrays: Sequence[NDArray[Any]]) -> int:
        return native.call(
            kernel, self._sums.ctypes.data, *sizes, *(it.ctypes.data for it in arrays)
        )

    @property
    def _has_right(self) -> bool:
        return len(self._pivot) > len(self._sums) // 2

    def _sides(self, values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        x, y = np.split(values, [len(self._sums) // 2], axis=-1)
        return x, y if self._has_right else x


class PairGroups(Composite[Products]):
    """`Products` for each of the `Groups.parts`: those of the fixed class, then two random ones."""

    kind = Products

    def __init__(self, left: int, right: int = 0, parts: int = 4) -> None:
        self._parts = [Products(left, right) for _ in range(parts)]

    @classmethod
    def of(cls, parts: Sequence[Products]) -> Self:
        new = cls(0)
        new._parts = list(parts)
        return new

    @property
    def parts(self) -> list[Products]:
        return self._parts

    @property
    def count(self) -> int:
        return sum(part.count for part in self.parts)

    def update(self, traces: NDArray[Any], parts: NDArray[Any]) -> None:
        """`parts` has the number of each trace's part."""
        for number in np.unique(parts):
            self.parts[number].update(traces[parts == number])


def pooled(parts: Sequence[Products]) -> Products:
    whole = deepcopy(parts[0])
    for part in parts[1:]:
        whole.merge(part)
    return whole


def _blocks(rows: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Views that are small enough for their doubles to stay in the cache."""
    return (rows[first : first + _CACHED] for first in range(0, len(rows), _CACHED))


def _mean_step(rows: NDArray[Any]) -> Floats:
    """From the first row to the mean. It is exactly 0 for a constant sample."""
    steps = (np.subtract(it, rows[0], dtype=np.float64).sum(axis=0) for it in _blocks(rows))
    return np.asarray(sum(steps) / len(rows))


def _are_codes(rows: NDArray[Any]) -> bool:
    return len(rows) >= _FEWEST_CODES and np.can_cast(rows.dtype, np.int16)


def _exact_type(rows: NDArray[Any]) -> np.dtype[Any]:
    return np.promote_types(rows.dtype, np.float32)


def _scaled_powers(
    room: Singles, rows: NDArray[Any], pivot: NDArray[Any], scale: NDArray[Any]
) -> Singles:
    """(1, x, x²) for each row, where x is (row - pivot) / scale, at the start of `room`."""
    powers = room[: len(rows) * (1 + 2 * len(pivot))].reshape(len(rows), -1)
    x, xx = _powers(powers.shape[1])
    for block, out in zip(_blocks(rows), _blocks(powers), strict=True):
        out[:, 0] = 1
        np.divide(block - pivot, scale, out=out[:, x])
        np.square(out[:, x], out=out[:, xx])
    return powers


def _powers(size: int) -> tuple[slice, slice]:
    """Where x and x² lie in the result of `_scaled_powers`."""
    return slice(1, 1 + size // 2), slice(1 + size // 2, size)
