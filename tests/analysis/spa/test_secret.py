import json
from random import Random

import numpy as np
import pytest
from scipy.signal import resample_poly

from leaklab.analysis.spa import flow
from leaklab.analysis.spa.prepare import per_cycle
from leaklab.analysis.spa.secret import Recovery, attack, recover
from leaklab.targets.operations.moduli import NAMED
from support.gcd_traces import Device, spliced
from support.trace_files import published

M = NAMED["P-256-order"]
ODD = Random(2).getrandbits(250) | 1


def flow_of(secret, modulus=M):
    return "".join(flow.steps(secret, modulus))


@pytest.fixture(scope="module")
def known():
    return json.loads(published("stm32f3_p256/modinv.json").read_text())


def test_the_measured_inversion(known):
    found = recover(np.load(published("stm32f3_p256/modinv.npy")).ravel(), NAMED["P-256"])
    assert found.secret == int(known["inversion_input"], 16)
    assert found.flow == known["steps"].replace("a", ".").replace("b", ".")


def test_the_measured_scalar_multiplication(known):
    trace = np.load(published("stm32f3_p256/scalar_mult_full.npz"))["trace"].ravel()
    found = recover(trace, NAMED["P-256"])
    assert found.secret == int(known["inversion_input"], 16)
    ends = np.array(known["shift_positions"][3::2]) + 95 + known["offset_in_full_trace"]
    assert abs(found.samples[: len(ends)] - ends[: len(found.samples)]).max() < 300


@pytest.mark.parametrize("twos", [0, 3])
def test_other_secrets_spliced_from_measured_steps(known, twos):
    trace = np.load(published("stm32f3_p256/modinv.npy")).ravel()
    other = spliced(trace, known, flow_of(ODD << twos, NAMED["P-256"]), Random(twos))
    assert recover(other, NAMED["P-256"], 1).secret == ODD << twos


@pytest.mark.parametrize(("twos", "test_cycles"), [(0, 12), (1, 12), (5, 12), (0, 50), (5, 50)])
def test_the_power_of_two_is_counted_however_long_the_loop_test(twos, test_cycles):
    trace = Device(test_cycles=test_cycles, seed=twos).run(flow_of(ODD << twos))
    assert recover(trace, M, 1).secret == ODD << twos


def test_a_loop_test_that_is_half_like_a_halving_leaves_the_power_of_two_open():
    found = attack(Device(test_cycles=50, seed=1).run(flow_of(2 * ODD)), M, 1)
    assert (found.stage, found.odd_part) == ("twos", ODD)


def test_a_short_secret():
    secret = ODD >> 130 << 2
    assert recover(Device().run(flow_of(secret)), M, 1).secret == secret


def test_level_polarity_drift_oversampling_and_other_code_do_not_matter():
    device = Device()
    other = device.measured(np.tile(device.loop(23), 300))
    cycles = np.concatenate([other, device.run(flow_of(ODD)), other])
    trace = (cycles[:, None] * [0.1, 1, 0.6, 0.2] + [3, 0, -1, -2]).ravel()[1:]
    trace = 2000 - 50 * device.measured(trace) + np.linspace(0, 200, len(trace))
    assert next(per_cycle(trace)).period == pytest.approx(4)
    assert recover(trace.astype(np.int16), M).secret == ODD


@pytest.mark.parametrize("rate", [4.24, 8.48])
def test_the_measured_inversion_as_an_unlocked_scope_would_give_it(known, rate):
    trace = np.load(published("stm32f3_p256/modinv.npy")).ravel().astype(float)
    fine = resample_poly(trace - trace.mean(), 8, 1) if rate < 5 else trace.repeat(8)
    trace = np.interp(np.arange(0, len(fine) - 1, 8 / rate), np.arange(len(fine)), fine)
    assert recover(trace, NAMED["P-256"]).secret == int(known["inversion_input"], 16)


@pytest.mark.parametrize("late", [310, 520])
def test_a_late_trigger_leaves_the_power_of_two_open(late):
    found = attack(Device().run(flow_of(ODD << 4))[late:], M, 1)
    assert (found.stage, found.odd_part) == ("twos", ODD)
    assert ODD << 4 in found.candidates
    assert "earlier" in found.advice


@pytest.mark.parametrize("at", [345, 365])
def test_a_first_halving_that_an_interrupt_cuts_in_two_is_not_lost(at):
    device = Device()
    found = attack(np.insert(device.run(flow_of(2 * ODD)), at, device.code(60)), M, 1)
    assert 2 * ODD in ([found.secret] if isinstance(found, Recovery) else found.candidates)


@pytest.mark.parametrize("seed", [0, 3, 4])
def test_halvings_that_only_resemble_the_loops_are_never_passed_over(seed):
    device = Device(seed=seed)
    copy = 0.7 * device.shift + 0.7 * device.code(len(device.shift))
    found = attack(np.insert(device.run(flow_of(ODD)), 300, device.measured(copy)), M, 1)
    assert 2 * ODD in ([found.secret] if isinstance(found, Recovery) else found.candidates)


@pytest.mark.parametrize(
    ("change", "stage"),
    [
        (lambda trace: trace[:3000], "trace"),
        (lambda trace: Device().code(20_000), "routine"),
        (lambda trace: trace[:12_000], "steps"),
        (lambda trace: trace[3000:], "start"),
    ],
)
def test_a_failure_names_its_stage(change, stage):
    found = attack(change(Device().run(flow_of(ODD))), M, 1)
    assert (found.stage, found.candidates) == (stage, [])


def test_a_smooth_trace_without_steps_lacks_a_clock():
    assert attack(resample_poly(Device().code(500), 9, 1), M).stage == "clock"


def test_a_misread_step_is_corrected():
    letters = flow_of(ODD)
    found = recover(Device().run(letters, hidden={letters.index("A", 100)}), M, 1)
    assert (found.secret, found.corrections) == (ODD, 1)


def test_a_public_check_has_the_last_word():
    trace = Device().run(flow_of(ODD))
    assert recover(trace, M, 1, confirm=lambda secret: secret == 4 * ODD).secret == 4 * ODD
    assert recover(trace, M, 1, confirm=lambda secret: False) is None


def test_the_wrong_modulus_gives_no_secret():
    found = attack(Device().run(flow_of(ODD)), NAMED["P-256"], 1)
    assert (found.stage, found.odd_part) == ("modulus", None)


@pytest.mark.parametrize(
    "trace",
    [[], [1, 2, 3], np.zeros(50_000), np.full(50_000, np.nan), Device().code(20_000)],
    ids=["empty", "short", "flat", "nan", "noise"],
)
def test_a_trace_without_an_inversion_gives_no_secret(trace):
    assert recover(trace, M) is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([0], M + 1), "odd modulus"),
        (([0], 65537), "128 bits"),
        (([[0]], M), "one dimension"),
        (([0], M, 0), "at least 1"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        recover(*arguments)
