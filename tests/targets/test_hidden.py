"""The terms of the core's hidden state, and their lags, against sums worked out here."""

import numpy as np
import pytest
from pydantic import ValidationError

from leaklab.targets.emulator.device import Call
from leaklab.targets.models import LeakageModel, load_model
from support.oracle import CODE, RAM, RAM_SIZE, assemble, machine_for
from support.programs import device_for

VALUES = np.random.default_rng(0).integers(1 << 32, size=(3, 40))
A, B, C = VALUES
STORED = "str r0, [sp, #-4]; str r1, [sp, #-8];"


def ones(values):
    return np.array([int(value).bit_count() for value in values])


def samples(folder, text, core="cortex-m4", **terms):
    """(cycle, lane), without the cycles in which nothing shows."""
    machine = machine_for(assemble(folder, f"{text}\nbx lr"), core, model=LeakageModel(**terms))
    machine.start(CODE, RAM + RAM_SIZE, lanes=len(A))
    machine.registers[:3] = VALUES
    machine.run(64)
    rows = machine.samples(0, range(len(A))).T
    return rows[rows.any(axis=1)]


@pytest.mark.parametrize(
    ("element", "text", "toggles"),
    [
        ("read", f"{STORED} ldrb r3, [sp, #-4]; str r2, [sp, #-4]; ldrb r3, [sp, #-7]", [A, A ^ B]),
        ("read", f"{STORED} ldrb r3, [sp, #-4]; ldr r3, .+4; ldrh r3, [sp, #-8]", [A, A ^ B]),
        (
            "write",
            f"{STORED} ldr r3, [sp, #-12]; strb r2, [sp, #-4]",
            [A, A ^ B, B ^ (A & ~255 | C & 255)],
        ),
        (
            "ram",
            f"{STORED} ldrb r3, [sp, #-4]; strb r2, [sp, #-8]; ldrb r3, [sp, #-3]",
            [A ^ B, A ^ (B & ~255 | C & 255)],
        ),
        ("cell", f"{STORED} strh r2, [sp, #-2]", [A, B, (A >> 16 ^ C) & 0xFFFF]),
        ("factor_a", "mul r3, r0, r2; eors r2, r2; mul r3, r1, r2", [A, A ^ B]),
        ("factor_b", "mul r3, r2, r0; eors r2, r2; mul r3, r2, r1", [A, A ^ B]),
        ("addend", "mla r3, r2, r2, r0; mul r3, r2, r2; umaal r1, r0, r2, r2", [A, A ^ B]),
        ("addend_high", "umlal r3, r0, r2, r2; umaal r3, r1, r2, r2", [A, A ^ B]),
        ("shadow_a", "cmp r0, #0; b 1f; cmp r1, #0; 1: nop; cmp r2, #0", [A ^ B, B ^ C]),
        ("shadow_b", "cmp r3, r0; b 1f; cmp r3, r1; 1: cmp r3, r2", [A ^ B, B ^ C]),
        ("stored", "cmp r3, r0; strb r1, [sp, #-4]; cmp r3, r2", [A ^ B, B ^ C]),
    ],
)
def test_what_toggles(tmp_path, element, text, toggles):
    found = samples(tmp_path, text, distance={element: 1})
    assert np.array_equal(found, [*map(ones, toggles)])


def test_an_unaligned_load_moves_two_words(tmp_path):
    found = samples(tmp_path, f"{STORED} ldr r3, [sp, #-6]", weight={"read": 1})
    assert np.array_equal(found, [ones(A) + ones(B)])


def test_the_weight_of_what_is_stored_is_that_of_its_bytes(tmp_path):
    text = "strb r0, [sp, #-4]; ldr r3, [sp, #-4]; cmp r3, r2; str r1, [sp, #-8]"
    assert np.array_equal(samples(tmp_path, text, weight={"stored": 1}), [ones(A & 255), ones(B)])


def test_a_core_has_only_its_own_strays(tmp_path):
    text = "mov r4, sp; subs r4, #4; cmp r3, r0; ldr r1, [r4]; cmp r3, r2; b 1f; cmp r0, r0; 1:"
    found = samples(tmp_path, text, "cortex-m0", distance={"destination": 1, "shadow_a": 1})
    assert np.array_equal(found, [ones(A ^ B), ones(B ^ C)])
    assert not len(samples(tmp_path, text, distance={"destination": 1}))


def test_each_term_has_its_own_lags_in_every_lane_of_diverging_code():
    device = device_for("beea", modulus="fff1")
    inputs = [{"x": 1 + 997 * lane} for lane in range(20)]
    lags = {"distance.read": (0, 2, 1), "distance.shadow_b": (1, 0, 0, 3), "overwrite": (0, 1)}

    def traces(inputs, **terms):
        call = Call(device, single=len(inputs) == 1, model=LeakageModel(adc_bits=15, **terms))
        call.start(inputs)
        call.advance()
        return call.machine.samples(0, range(len(inputs))).astype(int)

    together = traces(inputs, distance={"read": 1, "shadow_b": 1}, overwrite=1, lags=lags)
    for lane in (0, 7, 19):
        terms = {"distance": {"read": 1}}, {"distance": {"shadow_b": 1}}, {"overwrite": 1}
        alone = [traces([inputs[lane]], **term)[0] for term in terms]
        cycles = len(alone[0])
        parts = zip(alone, lags.values(), strict=True)
        expected = sum(np.convolve(row, taps)[:cycles] for row, taps in parts)
        assert together[lane, :cycles].tolist() == expected.tolist()


def test_lags_move_the_delay_and_must_name_a_term():
    assert LeakageModel(overwrite=1, lags={"overwrite": (0, 0, 1)}, filter=(0.5, 1)).delay == 3
    with pytest.raises(ValidationError, match=r"lags for 'weight\.a'"):
        LeakageModel(overwrite=1, lags={"weight.a": (1,)})
    with pytest.raises(ValidationError, match="no term depends on data"):
        LeakageModel(overwrite=1, lags={"overwrite": (0,)})


def test_a_model_without_lags_is_stored_with_the_keys_that_it_always_had():
    assert "lags" not in load_model("stm32f3").model_dump(mode="json")
