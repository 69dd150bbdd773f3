"""Reads `masked` from one trace: the product from its inversion, and the mask from its making.

The inversion shows x r, as that of `fast` shows x. The mask r is a random number that is brought
below the modulus by Montgomery reduction. Each round of that multiplies the modulus by one unknown
word, and all else that it handles is known from the rounds before. So the words are searched one
at a time. The later products with r then check the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from leaklab.analysis.profiling.batches import Batches
from leaklab.analysis.profiling.beam import Floats
from leaklab.analysis.profiling.channel import (
    FEW,
    Channel,
    best_features,
    best_window,
    distances,
    weights,
)
from leaklab.analysis.profiling.opening import folded
from leaklab.analysis.profiling.reading import NO_STEPS, Found, Reading
from leaklab.analysis.profiling.reduction import Reduction
from leaklab.analysis.profiling.schemes import Integers
from leaklab.analysis.profiling.search import EVIDENCE
from leaklab.analysis.profiling.sieve import ROOM, sieve
from leaklab.analysis.profiling.steps import find_places, standard, windows
from leaklab.analysis.spa.failure import Failure

_BIT = float(np.log(2))
_FEATURES = 200
_LEAST, _SURE = 24 * _BIT, 36 * _BIT  # A word with less evidence is wrong; with more, right.
_NUMBERS = 5  # Those with the best known weights go into the sieve.
_MISFIT = 2.0  # Times the largest that a right word had in training.
_USES = 24  # Samples for each word of the mask, from its later use.


@dataclass(frozen=True)
class Rounds:
    """How the rounds of the reduction leak."""

    places: Integers
    offsets: Integers
    pairs: Integers
    """The values of a round between which the distance leaks."""
    projection: Floats
    """From a round's samples to the coordinates that tell of those."""
    guessed: Channel
    unguessed: Channel
    """With the features that a guess gives, and with those alone that need none."""
    estimator: Channel
    """From those coordinates and features to the weights by which most guesses are dropped."""
    sieved: Integers
    misfit: Floats
    """The squared distance from the model beyond which a word is wrong."""

    @classmethod
    def train(
        cls, reduction: Reduction, traces: Sequence[Floats], randoms: Sequence[int], rate: int
    ) -> Self:
        values = reduction.replay(randoms)
        drawn, numbers = distances(values, reduction.WORDS), np.arange(reduction.rounds)
        found = find_places(np.array([folded(trace, rate) for trace in traces]), drawn).places
        period = int(np.median(np.diff(found)))
        places = rate * (int(np.median(found - period * numbers)) + period * numbers)
        offsets = best_window(traces, places, drawn, rate * period)
        samples = np.array([windows(trace, places, offsets) for trace in traces])
        offered = distances(values[:, : 2 * FEW], reduction.pairs)
        pairs = reduction.pairs[:, best_features(samples[: 2 * FEW], offered, _FEATURES)]
        features, known = distances(values, pairs), reduction.are_known(pairs)
        projection = Channel.fit(samples, features).whitening[0]
        observed = samples @ projection
        guessed, unguessed = (Channel.fit(observed, it) for it in (features, features[..., known]))
        linear, carried = (
            np.moveaxis(weights(it(values)), 0, -1).astype(np.float32)
            for it in (reduction.linear_values, reduction.carried_values)
        )
        given = np.concatenate([observed, features[..., known]], axis=2)
        variances = Channel.fit(linear, given).covariance.diagonal()
        sieved = np.argsort(variances)[:_NUMBERS]
        estimator = Channel.fit(np.concatenate([linear[..., sieved], carried], axis=2), given)
        error = observed - guessed.baseline - features @ guessed.response
        misfit = _MISFIT * np.square(error @ guessed.whitening[0]).sum(axis=2).max()
        return cls(
            places, offsets, pairs, projection, guessed, unguessed, estimator, sieved, misfit
        )

    @property
    def information(self) -> float:
        """In nats: what a round's samples say of its word."""
        return self.unguessed.entropy - self.guessed.entropy

    def word(
        self,
        reduction: Reduction,
        trace: Floats,
        total: int,
        number: int,
        most: int | None = None,
    ) -> tuple[int, float] | None:
        """A round's multiple of the modulus, and how much likelier it makes the samples.

        It looks at no more than the `most` of the sieve's blocks.
        """
        observed = windows(trace, self.places, self.offsets) @ self.projection
        old = reduction.limbs([total])
        blank = reduction.values(old, np.zeros(1, np.uint32))
        known = distances(blank, self.pairs)[0, reduction.are_known(self.pairs)]
        likelihood, estimator = self.guessed.likelihood(observed[None]), self.estimator
        chance = self.unguessed.density(observed[number], known, number) + self.guessed.entropy
        estimates = estimator.baseline[number] + np.r_[observed[number], known] @ estimator.response
        numbers = np.column_stack(reduction.linear_terms(blank[:, 0]))[self.sieved]
        limbs, best = reduction.limbs([reduction.modulus, total]), (-np.inf, 0)
        # With no total yet, a round shows only weights of multiples, which many words come near to.
        sure = max(_SURE, self.information / 2) if total else np.inf
        blocks = sieve(numbers, limbs, estimates, estimator.covariance.diagonal())
        for guesses in filter(len, islice(blocks, most)):
            scores = likelihood.of(distances(reduction.values(old, guesses), self.pairs), number)
            best = max(best, (float(scores.max()), int(guesses[scores.argmax()])))
            if best[0] - chance >= sure or len(guesses) == ROOM:  # Then the sieve does not bite.
                break
        fits = best[0] - chance >= _LEAST and -2 * best[0] <= self.misfit
        return (best[1], best[0] - chance) if fits else None


@dataclass(frozen=True)
class Masked:
    product: Batches
    rounds: Rounds
    uses: Integers
    """Samples after the mask is made in which its words show."""
    with_mask: Channel
    without_mask: Channel

    scheme = "masked"

    @property
    def modulus(self) -> int:
        return self.product.modulus

    @classmethod
    def train(
        cls,
        modulus: int,
        traces: Sequence[Floats],
        secrets: Sequence[int],
        randoms: Sequence[int],
        rate: int,
    ) -> Self:
        products = [product_of(*each, modulus) for each in zip(secrets, randoms, strict=True)]
        product, reduction = (
            Batches.train(modulus, traces[: 2 * FEW], products[: 2 * FEW], rate),
            Reduction(modulus),
        )
        before = max(product.locator.places[0], rate * _USES * reduction.rounds)
        rounds = Rounds.train(reduction, [trace[:before] for trace in traces], randoms, rate)
        features = reduction.weights_of([_mask_of(each, modulus) for each in randoms])
        after, stop = max(0, rounds.places[-1] + rounds.offsets[-1]), min(map(len, traces))
        later = standard(np.array([trace[after:stop] for trace in traces[:FEW]]))
        told = np.abs(standard(features[:FEW, : reduction.words]).T @ later)
        uses = after + np.unique(np.argsort(-told, axis=1)[:, :_USES])
        samples = np.array([trace[uses] for trace in traces])[:, None]
        channels = (Channel.fit(samples, it[:, None]) for it in (features, features[:, :0]))
        return cls(product, rounds, uses, *channels)

    def read(self, traces: Sequence[Floats], candidates: int) -> Reading:
        if len(traces) > 1:
            raise ValueError("Each trace of masked has its own mask, so they cannot be combined.")
        if len(traces[0]) <= self.uses.max():
            return NO_STEPS
        product, decisions = self.product.read(traces, candidates)
        if not isinstance(product, Found):
            return Reading(product, decisions)
        unread = Reading(Failure("unread mask", product=product.secret), decisions)
        reduction, total, evidence = Reduction(self.modulus), 0, 0.0
        for number in range(reduction.rounds):
            hopeful = self.rounds.information >= _LEAST
            if not (hopeful and (word := self.rounds.word(reduction, traces[0], total, number))):
                return unread
            total, evidence = reduction.after(total, word[0]), word[1] - 32 * _BIT
        mask = total % self.modulus or 1
        evidence += self._evidence(reduction, traces[0], mask)
        secret = product.secret * reduction.radix * pow(mask, -1, self.modulus) % self.modulus
        found = Found(secret, product.rank, min(evidence, product.evidence))
        return Reading(found, decisions) if evidence >= EVIDENCE else unread

    def check(self) -> None:
        self.product.check()
        reduction, probe = Reduction(self.modulus), np.zeros(1, np.float32)
        self.rounds.word(reduction, probe, 0, reduction.rounds - 1, most=1)
        self._evidence(reduction, probe, 1)

    def _evidence(self, reduction: Reduction, trace: Floats, mask: int) -> float:
        samples, features = trace.take(self.uses, mode="clip"), reduction.weights_of([mask])[0]
        chance = self.without_mask.density(samples, features[:0], 0)
        return self.with_mask.density(samples, features, 0) - chance


def product_of(secret: int, random: int, modulus: int) -> int:
    """What `masked` inverts, given its random words."""
    radix = 1 << 32 * -(-modulus.bit_length() // 32)
    return secret * _mask_of(random, modulus) * pow(radix, -1, modulus) % modulus


def _mask_of(random: int, modulus: int) -> int:
    size = 1 << 32 * (2 - -modulus.bit_length() // 32)
    return random % size * pow(size, -1, modulus) % modulus or 1
