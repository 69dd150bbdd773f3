"""Splits a store's traces into the two classes of a t-test."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leaklab.campaigns.results.curves import FIXED_AND_RANDOM
from leaklab.campaigns.stored.intermediates import AES_SBOX, Intermediate
from leaklab.capture.formats import read_values
from leaklab.capture.provenance import CLIPPED, SECRET_NUMBER
from leaklab.capture.store import Store
from leaklab.targets.support.errors import LeaklabError

_EXAMPLES = 4096
_BOOKKEEPING = {"cycles", "desync", "file", "length", "score", "shift", "title", "warp"}
_BOOKKEEPING |= {CLIPPED, SECRET_NUMBER}
_MOST_SECRETS = 64
_HOW = "pass --classes with a field (such as plaintext:0) or a file of one class for each trace"


@dataclass(frozen=True)
class Classes:
    labels: NDArray[np.int8]  # 0 (fixed), 1 (random), or -1 for a trace that is left out.
    description: str
    names: tuple[str, str] = ("first class", "second class")
    secret: NDArray[np.int8] | None = None  # Each fixed trace's, where there are several.

    @property
    def secrets(self) -> int:
        """How many the fixed class has, as `Groups` counts them."""
        return 1 if self.secret is None else max(3, int(self.secret.max(initial=0)) + 1)

    def secret_of(self, rows: slice | NDArray[np.intp]) -> NDArray[np.int8]:
        return np.zeros_like(self.labels[rows]) if self.secret is None else self.secret[rows]

    @property
    def interleaved(self) -> bool:
        """Whether the classes alternate at least a tenth as often as a random order would."""
        used = self.labels[self.labels >= 0]
        ones = int(used.sum())
        expected = 2 * ones * (len(used) - ones) / max(len(used), 1)
        return 10 * int(np.count_nonzero(np.diff(used))) >= expected


def find_classes(store: Store, choice: str | Path | ArrayLike | None = None) -> Classes:
    """From an array, a file or an intermediate; by default, the one split that the fields suggest.

    Values split into two classes when there are two of them, or when one is fixed among random
    ones. In a capture's own field `classes`, anything but 0 and 1 is left out.
    """
    if not isinstance(choice, str | Path | None):
        return _from_values(store, np.asarray(choice), "the array")
    if choice in (None, "classes") and "classes" in store.fields:
        if store.metadata.origin == "imported":
            return _with_secrets(store, _from_field(store, Intermediate.parse("classes", store)))
        labels = store.field("classes")
        labels = np.where((labels == 0) | (labels == 1), labels, -1).astype(np.int8)
        captured = Classes(labels, "fixed against random, as captured", FIXED_AND_RANDOM)
        return _with_secrets(store, captured)
    choice = choice or _suggested(store)
    if isinstance(choice, str) and choice.partition(":")[0] in (*store.fields, AES_SBOX):
        return _from_field(store, Intermediate.parse(choice, store))
    if not Path(choice).is_file():
        raise LeaklabError(
            f"{choice} is neither a file nor a field; the store has: "
            f"{', '.join(store.fields) or 'no fields'}"
        )
    return _from_values(store, read_values(choice), Path(choice).name)


def _with_secrets(store: Store, split: Classes) -> Classes:
    """Pooled, several fixed secrets can have the average weight just as one can."""
    if SECRET_NUMBER not in store.fields:
        return split
    numbers = store.field(SECRET_NUMBER).ravel()
    if len(numbers) != len(store) or not np.isin(numbers, range(_MOST_SECRETS)).all():
        raise LeaklabError(
            f"the field {SECRET_NUMBER} must be one number from 0 to {_MOST_SECRETS - 1} a trace"
        )
    return replace(split, secret=np.where(split.labels == 0, numbers, 0).astype(np.int8))


def _from_values(store: Store, values: NDArray[Any], name: str) -> Classes:
    values = values.ravel() if values.size == len(store) else values
    if len(values) != len(store):
        raise LeaklabError(f"{name} has {len(values):,} classes, for {len(store):,} traces")
    rows = values.reshape(len(values), -1)
    rule = _Rule.required(rows, name)
    return Classes(rule.labels(rows), rule.description)


@dataclass(frozen=True)
class _Rule:
    name: str
    fixed: NDArray[Any]
    other: NDArray[Any] | None  # None stands for every other value.

    @classmethod
    def of(cls, rows: NDArray[Any], name: str) -> "_Rule | None":
        if not np.isfinite(rows).all():
            return None
        values, counts = np.unique(rows, axis=0, return_counts=True)
        if len(values) <= 2:
            return cls(name, values[0], values[-1])
        share = counts.max() / len(rows)
        if share >= 0.1 and 2 * len(values) > len(rows) - counts.max() > 8 and rows.shape[1] > 1:
            return cls(name, values[counts.argmax()], None)
        return None

    @classmethod
    def required(cls, rows: NDArray[Any], name: str) -> "_Rule":
        if rule := cls.of(rows, name):
            return rule
        values = np.unique(rows, axis=0)
        raise LeaklabError(
            f"{name} does not split the traces in two: it holds {len(values):,} values "
            f"({', '.join(map(_shown, values[:4]))}{', ...' * (len(values) > 4)})"
        )

    @property
    def description(self) -> str:
        other = "any other" if self.other is None else _shown(self.other)
        return f"{self.name} = {_shown(self.fixed)} against {other}"

    def labels(self, rows: NDArray[Any]) -> NDArray[np.int8]:
        other: NDArray[np.bool_] = (rows != self.fixed).any(axis=1)
        if self.other is not None and (rows[other] != self.other).any():
            raise LeaklabError(f"{self.name} holds more than two values; {_HOW}")
        return other.astype(np.int8)


def _shown(row: NDArray[Any]) -> str:
    if row.dtype != np.uint8 or row.size == 1:
        return " ".join(f"{value:.15g}" for value in row[:16].tolist())
    text = row.tobytes().rstrip(b"\0")
    return text.decode() if text.isalpha() else row[:32].tobytes().hex() + "..." * (len(row) > 32)


def _examples(store: Store, value: Intermediate) -> NDArray[Any]:
    """Values from all over the store. Taken at random, since classes may alternate regularly."""
    rng = np.random.default_rng(0)
    rows = (value.values(batch.fields) for batch in store.batches((0, 0), value.fields))
    return np.concatenate([part[rng.random(len(part)) < _EXAMPLES / len(store)] for part in rows])


def _from_field(store: Store, value: Intermediate) -> Classes:
    rule = _Rule.required(_examples(store, value), value.text)
    batches = store.batches((0, 0), value.fields)
    labels = np.concatenate([rule.labels(value.values(batch.fields)) for batch in batches])
    return Classes(labels, rule.description)


def _suggested(store: Store) -> str:
    """Fields that split the traces alike, as a plaintext and its ciphertext do, count as one."""
    splits: dict[bytes, str] = {}
    for name in sorted(set(store.fields) - _BOOKKEEPING, key=lambda it: (it != "plaintext", it)):
        rows = _examples(store, Intermediate.parse(name, store))
        parts = {name: rows} | {f"{name}:{n}": rows[:, n : n + 1] for n in range(rows.shape[1])}
        for text, values in parts.items():
            rule = _Rule.of(values, text)
            if rule and 0.1 <= (labels := rule.labels(values)).mean() <= 0.9:
                splits.setdefault((labels ^ labels[0]).tobytes(), text)
    if len(splits) == 1:
        return splits.popitem()[1]
    found = ", ".join(list(splits.values())[:8])
    cause = f"could be split by any of {found}" if splits else "has no field that gives two classes"
    raise LeaklabError(f"{store.path} {cause}; {_HOW}")
