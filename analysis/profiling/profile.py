"""A profile: what training has learnt, and how it reads the secret of other traces."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.profiling import classifiers, quotients
from leaklab.analysis.profiling.batches import Batches
from leaklab.analysis.profiling.beam import Floats
from leaklab.analysis.profiling.classified import POINTS, Classified
from leaklab.analysis.profiling.euclid import Euclid
from leaklab.analysis.profiling.masked import Masked, product_of
from leaklab.analysis.profiling.opening import CYCLES, Opening, folded
from leaklab.analysis.profiling.reading import NO_STEPS, Reading
from leaklab.analysis.profiling.schemes import SCHEMES, Integers
from leaklab.analysis.profiling.search import CANDIDATES

Method = Literal[classifiers.Method, "state"]
METHODS: tuple[Method, ...] = get_args(Method)
ALGORITHMS = (*SCHEMES, "eea", "masked")
LEAST_BITS = 48
"""With a shorter modulus, too few steps are left to check a secret with."""

Reader = Classified | Batches | Euclid | Masked

_MOST_SAMPLES = 1024  # In a cycle.
_BY_STATE = ("fast", "eea", "masked")


@dataclass(frozen=True)
class Profile:
    reader: Reader
    opening: Opening
    trained_on: NDArray[np.uint64]
    """Fingerprints of the training secrets."""

    @property
    def modulus(self) -> int:
        return self.reader.modulus

    @property
    def scheme(self) -> str:
        return self.reader.scheme

    @property
    def method(self) -> Method:
        return self.reader.classifier.method if isinstance(self.reader, Classified) else "state"

    def read(self, traces: Sequence[Floats], rate: int, candidates: int = CANDIDATES) -> Reading:
        """`traces` are of one secret, with `rate` samples a cycle, and may start early or late."""
        usable = [it for it in traces if len(it) and np.isfinite(it).all() and np.ptp(it) > 0]
        matched = [each for it in usable if len(each := self.opening.matched(it, rate))]
        return self.reader.read(matched, candidates) if matched else NO_STEPS

    def decisions(self, secret: int, random: int) -> Integers:
        """The true ones that build a secret, to score a reading with."""
        m = self.modulus
        if isinstance(self.reader, Euclid):
            return np.array([*quotients.steps(m, secret)], np.intp)
        if isinstance(self.reader, Masked):
            return SCHEMES["fast"].decisions(m, product_of(secret, random, m), m.bit_length())
        return SCHEMES[self.scheme].decisions(m, secret, m.bit_length())

    def check(self) -> None:
        """Use every part once, so that one which does not fit fails here and not in an attack."""
        if not 1 <= self.opening.rate <= _MOST_SAMPLES or self.opening.waveform.ndim != 1:
            raise ValueError("its arrays do not fit together.")
        self.reader.check()

    def has_seen(self, secret: int) -> bool:
        return bool((self.trained_on == _fingerprint(secret)).any())


def method_for(algorithm: str, method: Method | None) -> Method:
    """The method that suits the algorithm, unless another that it can take is asked for."""
    if method == "state" and algorithm not in _BY_STATE:
        raise ValueError(f"The method state is for {', '.join(_BY_STATE)}, not for {algorithm}.")
    if method not in (None, "state") and algorithm not in SCHEMES:
        raise ValueError(f"Only the method state reads {algorithm}.")
    return method or ("state" if algorithm in _BY_STATE else "lda")


def opening_for(algorithm: str, method: Method, trace: Floats, rate: int) -> Opening:
    """From the first training trace. The others are to be `matched` to it."""
    kept = rate if method == "state" else 1
    varies = algorithm == "eea" or (algorithm in SCHEMES and SCHEMES[algorithm].group is None)
    return Opening(folded(trace[: 0 if varies else CYCLES * rate], rate // kept), kept)


def train(
    algorithm: str,
    modulus: int,
    opening: Opening,
    traces: Sequence[Floats],
    secrets: Sequence[int],
    method: Method,
    *,
    randoms: Sequence[int] = (),
    points: int = POINTS,
    seed: int = 0,
) -> Profile:
    """`traces` have been matched to the `opening`. `masked` needs each call's random words too."""
    if len(set(secrets)) < 2:
        raise ValueError("Training needs traces of at least two different secrets.")
    if (modulus % 2 == 0 and algorithm != "eea") or modulus.bit_length() < LEAST_BITS:
        raise ValueError(f"Profiling needs an odd modulus of at least {LEAST_BITS} bits.")
    reader: Reader
    if method != "state":
        reader = Classified.train(
            algorithm, modulus, traces, secrets, method, points=points, seed=seed
        )
    elif algorithm == "eea":
        reader = Euclid.train(modulus, traces, secrets, opening.rate)
    elif algorithm == "masked":
        reader = Masked.train(modulus, traces, secrets, randoms, opening.rate)
    else:
        reader = Batches.train(modulus, traces, secrets, opening.rate)
    length = min(len(opening.waveform), *map(len, traces))
    mean = np.mean([trace[:length] for trace in traces], axis=0)
    return Profile(reader, Opening(mean, opening.rate), np.array([*map(_fingerprint, secrets)]))


def _fingerprint(secret: int) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.sha256(f"{secret:x}".encode()).digest()[:8]))
