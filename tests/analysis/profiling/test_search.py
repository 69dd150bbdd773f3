"""From decisions to secrets, with errors planted in them."""

from random import Random

import numpy as np
import pytest

from leaklab.analysis.profiling.schemes import OVER, SCHEMES
from leaklab.analysis.profiling.search import find_secret

M = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
each_scheme = pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)


def reading(scheme, secret):
    """Nearly certain probabilities, and the prior."""
    decisions, classes = scheme.decisions(M, secret, 384), len(scheme.moves)
    probabilities = np.eye(classes)[np.where(decisions == OVER, 0, decisions)] + 1e-3
    return probabilities / probabilities.sum(axis=1, keepdims=True), np.full(classes, 1 / classes)


def misread(probabilities, step, certainty):
    """The right decision comes second, after all the others."""
    right = probabilities[step].argmax()
    probabilities[step] = 1
    probabilities[step, right] = 1 - certainty


@each_scheme
def test_decisions_give_the_secret(scheme):
    """But for the few on which Pornin's algorithm negates a value, which is not read."""
    secrets = [Random(seed).randrange(M) for seed in range(30)]
    missed = sum(scheme.solve(M, scheme.decisions(M, x, 256).tolist()) != x for x in secrets)
    assert missed == (scheme is SCHEMES["pornin"])


@each_scheme
def test_the_least_certain_decisions_are_searched(scheme):
    secret = Random(1).randrange(M)
    probabilities, prior = reading(scheme, secret)
    for step in (3, 100, 255):
        misread(probabilities, step, 0.3)
    found = find_secret(scheme, M, probabilities, prior, 300)
    assert found.secret == secret
    assert found.rank > 0
    assert find_secret(scheme, M, probabilities, prior, 1).stage == "decisions"


@each_scheme
def test_failure_gives_no_secret(scheme):
    rng, (probabilities, prior) = np.random.default_rng(0), reading(scheme, Random(2).randrange(M))
    other = reading(scheme, Random(3).randrange(M))[0]
    for bad in (
        np.r_[probabilities[:200], other[200:]],
        probabilities[:260],
        np.tile(prior, (384, 1)),
        rng.dirichlet(prior, 384),
        np.tile(probabilities[0], (384, 1)),
    ):
        assert find_secret(scheme, M, bad, prior, 30).stage == "decisions"
