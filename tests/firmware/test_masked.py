"""masked: right shares, constant time, and what its power protection does and does not cover."""

import shutil
from ctypes import c_size_t
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_ind

from leaklab.campaigns.audit.driver import assess_power, drive
from leaklab.campaigns.audit.settings import Settings
from leaklab.campaigns.audit.subjects import subject_of
from leaklab.campaigns.checks.survey import Survey
from leaklab.capture.plan import Plan
from leaklab.capture.sources.simulator import Simulator
from leaklab.targets.build.firmware import Target
from leaklab.targets.emulator.device import Call
from leaklab.targets.emulator.probes import LEAST_RUNS
from leaklab.targets.models import load_model
from leaklab.targets.operations.manifest import FIRMWARE
from leaklab.targets.operations.moduli import NAMED
from support.programs import device_for
from support.shipped import (
    Words,
    behaviours,
    each_build,
    each_multiply,
    host_library,
    run_secrets,
)
from support.sizes import large
from support.vectors import MODULI

PRIMES = [modulus for modulus in MODULI if modulus.prime]
SHORT_PRIME = 2**61 - 1  # Two words: every loop runs, and traces are short.
ONE_WORD = 2**32 - 5  # The hardest for masking: one phase ends on the word that the next begins on.
# The Montgomery form of 1, and the hardest secret to hide: its blinded value equals the mask.
MIRRORING_SECRET = 2**64 % SHORT_PRIME


def invert(long_multiply, x, share, random, m):
    """In place, on the host: the two shares of the result, or None."""
    words = (m.bit_length() + 31) // 32
    shares = Words((x - share) % m, words), Words(share, words)
    found = host_library(long_multiply).masked_invert(
        *shares, *shares, Words(random, 2 * (words + 2)), Words(m, words), c_size_t(words)
    )
    out0, out1 = map(int, shares)
    assert max(out0, out1) < m
    assert found == 1 or (found, (out0 + out1) % m) == (0, 0)
    return (out0, out1) if found else None


def joined(shares, m):
    return shares and sum(shares) % m


def random_bits(m):
    return 64 * ((m.bit_length() + 31) // 32 + 2)


def first_order(target, **options):
    """The verdict of first-order TVLA over the whole call."""
    return assess_power(subject_of(target, Settings(**options)), Survey(), None).orders[1].verdict


@pytest.fixture
def masking_of(monkeypatch):
    monkeypatch.setattr("leaklab.campaigns.audit.masking.MOST_RUNS", LEAST_RUNS)

    def check(name, modulus, **options):
        target = Target.load(name, modulus=modulus, **options)
        return drive(subject_of(target, Settings(power=False, fixed=2**32 % modulus))).checks[
            "masking"
        ]

    return check


@each_multiply
def test_vectors_on_the_host_with_any_randomness(long_multiply):
    rng = Random(1)
    for name, m, _, cases in PRIMES:
        bits = random_bits(m)
        for case in cases:
            # The last makes the mask zero, although the random words are not.
            masks = [
                (rng.randrange(m), rng.getrandbits(bits)),
                (0, 0),
                (m - 1, 2**bits - 1),
                (1, m),
            ]
            for share, random in masks:
                shares = invert(long_multiply, case.x, share, random, m)
                assert joined(shares, m) == case.inverse, name


@each_multiply
@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.sampled_from([3, 5, 251, 2**32 - 5, 2**32 + 15, *NAMED.values()]), st.data())
def test_any_secret_share_and_randomness(long_multiply, m, data):
    x, share = data.draw(st.integers(1, m - 1)), data.draw(st.integers(0, m - 1))
    random = data.draw(st.integers(0, 2 ** random_bits(m) - 1))
    assert joined(invert(long_multiply, x, share, random, m), m) == pow(x, -1, m)


def test_every_random_word_changes_both_output_shares():
    m = NAMED["P-256-order"]
    random = Random(1).getrandbits(random_bits(m))
    results = [invert(1, 3, 2, random ^ 1 << bit, m) for bit in range(0, random_bits(m), 32)]
    assert [len(set(shares)) for shares in zip(*results, strict=True)] == [20, 20]


@pytest.mark.parametrize("words", [0, 65, 2**31])
def test_a_length_out_of_range_is_refused(words):
    out, number = Words(9, 65), Words(7, 134)
    assert host_library(1).masked_invert(out, out, *[number] * 4, c_size_t(words)) == 0
    assert int(out) == 9


def test_vectors_in_the_emulator():
    for name, m, _, cases in PRIMES:
        runs = run_secrets(device_for("masked", modulus=m), [case.x for case in cases])
        assert [run.result for run in runs] == [case.inverse for case in cases], name


@each_build
def test_constant_time(board, compiler, level):
    options = {"board": board, "compiler": compiler, "level": level}
    masks_on, masks_off = (device_for("masked", randomness=on, **options) for on in (True, False))
    assert len(behaviours(masks_on) | behaviours(masks_off)) == 1


@each_build
def test_nothing_secret_outlasts_a_phase_in_registers_or_dead_stack(board, compiler, level):
    device = device_for("masked", modulus=SHORT_PRIME, board=board, compiler=compiler, level=level)
    inputs = [trial.inputs for trial in Plan(device.operation, kind="random").trials(0, 4)]
    events = np.concatenate(list(device.events(inputs[0])))
    program = device.firmware.program
    inside = np.array([program.function_at(int(pc)) == "scrub" for pc in events["pc"]])
    ends = np.cumsum(events["cycles"], dtype=np.int64)[:-1][inside[:-1] & ~inside[1:]]
    assert len(ends) == 7

    call = Call(device)
    call.start(inputs)
    machine = call.machine
    for phase, cycles in enumerate(np.diff(ends, prepend=0).tolist()):
        for done in range(0, cycles, 10_000):
            machine.run(min(10_000, cycles - done))
        if phase < 4:  # From the inversion on, look only as deep as a product has gone.
            depth = int(machine.registers[13, 0]) - machine.lowest_sp
        dead_stack = machine.read(int(machine.registers[13, 0]) - depth, depth)
        for by_lane in (machine.registers.T, dead_stack):
            assert (by_lane == by_lane[0]).all(), phase


@large  # .ci/run audits it with 20,000.
def test_first_order_tvla_passes_at_100000_traces():
    assert first_order(Target.load("masked"), traces=100_000) == "pass"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_first_order_tvla_fails_with_the_randomness_off(compiler):
    target = Target.load("masked", compiler=compiler, randomness=False)
    assert first_order(target, traces=512) == "leak"


def test_zero_is_not_hidden():
    assert first_order(Target.load("masked"), traces=512, fixed=0) == "leak"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("board", ["m0", "m3", "m4", "m33"])
def test_its_shares_never_meet(masking_of, board, compiler):
    assert masking_of("masked", ONE_WORD, board=board, compiler=compiler).verdict == "pass"


def test_they_meet_without_the_clearing(masking_of, tmp_path):
    for folder in ("fast", "masked"):
        shutil.copytree(FIRMWARE / folder, tmp_path / folder)
    source = tmp_path / "masked" / "masked_invert.c"
    source.write_text(source.read_text().replace("    scrub();", ""))
    assert masking_of(tmp_path / "masked" / "masked.toml", ONE_WORD).verdict == "leak"


def test_the_loads_of_the_two_shares_leak_together():
    """Second-order TVLA looks at one sample at a time, and so cannot see this."""
    device = device_for("masked", modulus=SHORT_PRIME)
    trials = list(Plan(device.operation, values=(MIRRORING_SECRET,)).trials(0, 2048))
    events = np.concatenate(list(device.events(trials[0].inputs)))
    ends = np.cumsum(events["cycles"], dtype=np.int64)
    model = load_model("weight")
    traces = np.array([samples for _, _, samples in Simulator(device, model, 0).traces(trials)])
    first, second = (
        traces[:, ends[events["address"] == device.layout.buffers[share]][0] - 1]
        for share in ("x0", "x1")
    )
    product = (first - first.mean()) * (second - second.mean())
    fixed = np.array([trial.fixed for trial in trials])
    assert abs(ttest_ind(product[fixed], product[~fixed], equal_var=False).statistic) > 4.5
