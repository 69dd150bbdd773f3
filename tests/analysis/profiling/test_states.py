"""What the decoders take an algorithm's state to be, against plain integers."""

from random import Random

import numpy as np
import pytest

from leaklab.analysis.profiling import quotients, rows
from leaklab.analysis.profiling.channel import Channel, weights
from leaklab.analysis.profiling.masked import Rounds
from leaklab.analysis.profiling.reduction import Reduction
from leaklab.analysis.profiling.steps import find_places

M = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


def test_weights():
    words = np.r_[0, 2**32 - 1, np.random.default_rng(0).integers(2**32, size=200)].astype("u4")
    assert weights(words).tolist() == [word.bit_count() for word in words.tolist()]


@pytest.mark.parametrize("secret", [1, 2, M - 1, M // 2, *(Random(n).randrange(M) for n in (0, 1))])
def test_the_steps_of_euclid_end_at_the_modulus_and_give_the_secret(secret):
    cofactors = quotients.Cofactors(M)
    state = cofactors.start
    for decision in quotients.steps(M, secret):
        assert not cofactors.any_finished(state)
        assert decision in cofactors.choices(state)[1] or decision >= 2 * quotients.SHIFTS
        state = cofactors.advance(state, np.array([decision]))[0]
    assert cofactors.any_finished(state) and cofactors.secret(state[0]) == secret


@pytest.mark.parametrize("seed", range(5))
def test_a_run_of_divsteps_implies_its_words(seed):
    secret = Random(seed).randrange(M)
    quotient = (secret * pow(M, -1, 2**15) + 2**14) % 2**15 - 2**14
    f, g, decisions = 1, 2**30 + quotient, rows.DIVSTEPS.decisions(M, secret, 15)
    values = rows.registers(np.array([1]), decisions[None])[:, 0].astype(np.int32)
    for step, decision in enumerate(decisions):
        assert values[[11, 13], step].tolist() == [f, g]
        f, g = (g, (g - f) // 2) if decision == 2 else (f, (g + decision * f) // 2)


def test_steps_are_found_at_uneven_places():
    rng = np.random.default_rng(0)
    places = 40 + np.cumsum(rng.choice([7, 7, 7, 20, 90], 30))
    values, traces = rng.integers(2, size=(150, 30, 1)), rng.normal(size=(150, places[-1] + 50))
    for offset, size in ((0, 3), (2, -2)):
        traces[:, places + offset] += size * values[..., 0]
    assert find_places(traces, values).places.tolist() == places.tolist()


def test_averaging_lessens_the_noise_but_not_what_the_traces_share():
    """One sample has the bench's noise, and the other an unknown value's leak of the same size."""
    rng, channel = np.random.default_rng(0), Channel(np.zeros((1, 2)), np.eye(2), np.eye(2))
    samples = np.stack([rng.normal(size=(16, 200)), np.tile(rng.normal(size=200), (16, 1))], axis=2)
    trust = np.square(channel.likelihood(samples).response).sum(axis=1)
    assert trust[0] > 8 and trust[1] == pytest.approx(1, abs=0.05)


def test_a_word_of_a_montgomery_reduction_is_found_from_its_weights():
    """Four limbs. Each value of a round, but for its input word, has a sample of its own."""
    modulus, rng = M % 2**128, np.random.default_rng(0)
    reduction = Reduction(modulus)
    inputs = [Random(seed).getrandbits(192) for seed in range(301)]
    values = reduction.replay(inputs)
    shown = weights(np.delete(values, [0, 2], axis=0)).transpose(1, 2, 0)
    traces = np.pad(shown.reshape(len(inputs), -1), ((0, 0), (30, 30)))
    traces = (traces + rng.normal(0, 0.2, traces.shape)).astype(np.float32)
    multiples, total = values[1, 0].tolist(), 0
    for multiple in multiples:
        total = reduction.after(total, multiple)
    assert total % modulus == inputs[0] * pow(2, -192, modulus) % modulus

    rounds = Rounds.train(reduction, traces[1:], inputs[1:], 1)
    total = reduction.after(reduction.after(0, multiples[0]), multiples[1])
    assert rounds.word(reduction, traces[0], total, 2, most=32)[0] == multiples[2]
    assert rounds.word(reduction, traces[0], total ^ 0xFFFF, 2, most=1) is None
