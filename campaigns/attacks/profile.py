"""Profiled attacks on stored traces. A trace's own secret serves only to score the attack."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from leaklab.analysis.profiling.opening import REACH
from leaklab.analysis.profiling.profile import (
    ALGORITHMS,
    METHODS,
    Method,
    Profile,
    method_for,
    opening_for,
    train,
)
from leaklab.analysis.profiling.reading import Found, Reading
from leaklab.analysis.profiling.search import CANDIDATES
from leaklab.analysis.spa.failure import Failure
from leaklab.campaigns.attacks.profile_traces import Example, Simulation, stored_examples
from leaklab.capture.store import Store
from leaklab.capture.traces import first_traces, modulus_of
from leaklab.targets.operations.manifest import implementations
from leaklab.targets.operations.moduli import modulus_name
from leaklab.targets.support.errors import LeaklabError, UnsupportedError, choice
from leaklab.targets.support.progress import Progress, quiet

MAX_TRAINING = 10_000
MAX_CYCLES = 1 << 28
"""Of all training traces together, which are held in memory."""

_USUAL_CYCLES, _FEWEST, _MOST = 1 << 24, 8, 1000
_TRAINING_SEEDS = 0x9E3779B97F4A7C15  # Keeps simulated training secrets apart from attacked ones.


@dataclass(frozen=True)
class Training:
    """How to train. By default, on traces with about 16 million cycles in all."""

    method: Method | None = "lda"
    """With None, the one that suits the algorithm."""
    traces: int | None = None
    seed: int = 0
    shuffled: bool = False
    """The control: each trace gets the labels of another."""

    def __post_init__(self) -> None:
        choice(self.method or "lda", "method", METHODS)
        if self.traces is not None and not 2 <= self.traces <= MAX_TRAINING:
            raise LeaklabError(f"Training takes from 2 to {MAX_TRAINING:,} traces.")

    def on(
        self, examples: Iterable[Example], name: str, modulus: int, reach: int = REACH
    ) -> Profile:
        """A trace may start up to `reach` cycles before or after the first."""
        scheme = scheme_for(name)
        if scheme == "masked" and self.method not in (None, "state"):
            scheme = "fast"  # A classifier looks for the secret's own steps.
        method, opening = method_for(scheme, self.method), None
        traces, known = [], dict[int, int]()
        for trace, rate, secret, values in self._distinct(examples):
            if scheme == "masked" and "random" not in values:
                raise LeaklabError("Training for masked needs its random words, in a field random.")
            opening = opening or opening_for(scheme, method, trace, rate)
            traces.append(opening.matched(trace, rate, reach))
            known[secret or 0] = values.get("random", 0)
        if opening is None:
            raise LeaklabError("There are no training traces.")
        secrets = list(known)[self.shuffled :] + list(known)[: self.shuffled]
        randoms = [known[secret] for secret in secrets]
        return train(
            scheme, modulus, opening, traces, secrets, method, randoms=randoms, seed=self.seed
        )

    def on_simulation(self, source: Simulation, name: str, threads: int | None = None) -> Profile:
        scheme, seed = scheme_for(name), (self.seed ^ _TRAINING_SEEDS) % 2**64
        first = next(source.examples(seed, 1, threads))
        examples = source.examples(seed, self._count(first), threads)
        return self.on(examples, scheme, source.operation.modulus, reach=0)

    def _count(self, example: Example) -> int:
        cycles = len(example.trace) // example.rate
        count = self.traces or int(np.clip(_USUAL_CYCLES // max(1, cycles), _FEWEST, _MOST))
        if count * cycles > MAX_CYCLES:
            raise LeaklabError(
                f"{count:,} training traces of {cycles:,} cycles are over the limit of "
                f"{MAX_CYCLES:,} cycles. Use fewer, or capture a window."
            )
        return count

    def _distinct(self, examples: Iterable[Example]) -> Iterator[Example]:
        """One trace of each secret: a fixed class would outweigh the others."""
        seen = set()
        for example in examples:
            if example.secret is None:
                raise LeaklabError("Training traces need their secrets, in a field named x.")
            if len(example.trace) < example.rate or not np.isfinite(example.trace).all():
                raise LeaklabError(
                    "A training trace is empty, or holds values that are not finite."
                )
            if example.secret not in seen:
                seen.add(example.secret)
                yield example
            if len(seen) >= self._count(example):
                return


def scheme_for(name: str) -> str:
    """The decisions to look for, from the name of an algorithm or of a built-in implementation.

    For a caller, as in `ecdsa-sign:eea`, they are those of the inversion that it calls.
    """
    built_in = {each.name: each.manifest for each in implementations()}
    caller, *callees = (part for part in name.split(":") if not part.isdecimal() or part == name)
    defaults = built_in[caller].uses.values() if caller in built_in else ()
    inversion = [caller, *defaults, *callees][-1]
    if inversion in ALGORITHMS:
        return inversion
    if inversion in built_in and (algorithm := built_in[inversion].algorithm):
        return algorithm
    raise UnsupportedError(
        f"Profiling does not know the steps of {name}. If they are those of "
        f"{', '.join(ALGORITHMS)}, say so with `algorithm` in the manifest, or with --algorithm."
    )


def train_for(
    store: Store,
    training_store: Store | None = None,
    training: Training | None = None,
    *,
    modulus: str | int | None = None,
    algorithm: str | None = None,
    target: str | None = None,
    samples_per_cycle: int | None = None,
) -> Profile:
    """A profile from `training_store`, or else from a simulation of the firmware in `store`."""
    training, source = (
        training or Training(None),
        store if training_store is None else training_store,
    )
    name = algorithm or source.metadata.algorithm
    stored_name, m = source.metadata.name or "these traces", modulus_of(source, modulus)
    if training_store is not None:
        _check_same_firmware(store, training_store)
        examples = stored_examples(source, first_traces(source, None), m, samples_per_cycle)
        return training.on(examples, name or stored_name, m)
    if store.metadata.origin not in ("simulated", "virtual"):
        raise LeaklabError(
            "These traces were not simulated here, so simulated ones would not match them. "
            "Give --train with traces of known secrets from the same set-up, or --profile."
        )
    simulation = Simulation.like(store, target)
    name = algorithm or simulation.built.provenance()["algorithm"] or name
    return training.on_simulation(simulation, name or stored_name)


def recover_secrets(
    store: Store,
    profile: Profile,
    modulus: str | int | None = None,
    *,
    traces: int | None = None,
    samples_per_cycle: int | None = None,
    candidates: int = CANDIDATES,
    progress: Progress = quiet,
) -> list[Found | None]:
    """The secret of each trace, from that trace and the profile alone; None where that fails."""
    options = traces, samples_per_cycle, candidates, progress
    return [it if isinstance(it, Found) else None for it in read(store, profile, modulus, *options)]


def read(
    store: Store,
    profile: Profile,
    modulus: str | int | None,
    traces: int | None,
    samples_per_cycle: int | None,
    candidates: int,
    progress: Progress,
    together: bool = False,
) -> list[Found | Failure]:
    """What each trace gives, or what they all give `together`."""
    if (modulus or store.metadata.modulus) and modulus_of(store, modulus) != profile.modulus:
        raise LeaklabError(f"The profile is for another modulus: {modulus_name(profile.modulus)}.")
    if candidates < 1:
        raise LeaklabError("The number of candidates must be at least 1.")
    indices = first_traces(store, traces, progress)
    examples = stored_examples(store, indices, profile.modulus, samples_per_cycle)
    groups = [list(examples)] if together else ([each] for each in examples)
    return [attack(profile, group, candidates).outcome for group in groups]


def attack(profile: Profile, examples: Sequence[Example], candidates: int = CANDIDATES) -> Reading:
    """The examples are of one secret. The profile gets their samples alone."""
    secrets = {each.secret for each in examples}
    if len(secrets) > 1:
        raise LeaklabError("Only traces of one secret can be combined, and these have several.")
    reading = profile.read([each.trace for each in examples], examples[0].rate, candidates)
    if isinstance(reading.outcome, Found):
        secrets.add(reading.outcome.secret)
    if any(profile.has_seen(secret) for secret in secrets if secret):
        raise LeaklabError(
            "An attacked secret is among the training secrets, which would flatter the attack. "
            "Capture the two sets with different seeds."
        )
    return reading


def _check_same_firmware(first: Store, second: Store) -> None:
    digests = {store.metadata.firmware_sha256 for store in (first, second)}
    if len(digests - {None}) > 1:
        raise LeaklabError(f"{first.path} and {second.path} hold traces of different firmware.")
