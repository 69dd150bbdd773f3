"""Lanes that run together with different addresses and callers get what each would get alone."""

import numpy as np
import pytest

from leaklab.targets.emulator import MachineFault
from leaklab.targets.models import load_model
from support.oracle import CODE, RAM, RAM_SIZE, assemble, machine_for

LANES = 64
# r0 points into RAM, r1 into either memory, r2 is data, and r3 chooses the callers.
PROGRAM = """
    push {r4-r7, lr}
    lsls r4, r3, #31; beq 1f
    push {r2, r3}; bl access; pop {r2, r3}
1:  lsrs r3, #1; bcc 2f
    bl access
2:  cmp r3, #0; it ne; eorne r2, r0; bne 1b
    pop {r4-r7, pc}
access:
    push {r3, lr}
    ldr r4, [r1]; ldrsb r5, [r1, #3]; ldrh r6, [r1, #2]; add r2, r4; eors r2, r5
    str r2, [r0]; and r7, r2, #3; strb r6, [r0, r7]; ldrb r4, [r0, r7]; strh r5, [r0, #6]
    str r4, [r0, #9]; ldr r5, [r0, #7]
    stm r0!, {r2, r5, r6}; ldrd r4, r7, [r0, #-8]!; ldr r6, [r0], #-4
    pop {r3, pc}
"""
MEMORY = np.random.default_rng(0).bytes(256)


def run(machine, registers, first=0):
    lanes = registers.shape[1]
    machine.start(CODE, RAM + RAM_SIZE, lanes=lanes)
    machine.write(RAM, np.frombuffer(MEMORY, np.uint8))
    machine.registers[:4] = registers
    machine.run()
    samples = machine.samples(1, range(first, first + lanes))
    ends = machine.cycles * machine.samples_per_cycle
    traces = [row[:end] for row, end in zip(samples, ends, strict=True)]
    state = traces, machine.registers.T[:, :15], machine.read(RAM, 256), machine.hashes
    return [[part.tolist() for part in lane] for lane in zip(*state, strict=True)]


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    return assemble(tmp_path_factory.mktemp("lanes"), PROGRAM)


@pytest.mark.parametrize("model", ["generic", "stm32f3-lite"])
@pytest.mark.parametrize("sources", [[RAM], [CODE], [RAM, RAM + 1, CODE]])
@pytest.mark.parametrize("addresses", [1, 2, 5, 16])
def test_each_lane_gets_what_it_would_alone(code, model, sources, addresses):
    rng, model = np.random.default_rng(addresses), load_model(model)
    offsets = 4 * rng.integers(addresses, size=(2, LANES))
    pointers = [RAM + offsets[0], rng.choice(sources, LANES) + offsets[1]]
    registers = np.array([*pointers, rng.integers(addresses, size=LANES), np.arange(LANES) % 11])
    options = {"model": model, "samples_per_cycle": model.samples_per_cycle}
    many, one = (machine_for(code, single=single, **options) for single in (False, True))
    for lane, together in enumerate(run(many, registers)):
        assert together == run(one, registers[:, [lane]], lane)[0], lane


@pytest.mark.parametrize(
    ("access", "cause"),
    [("ldr r1, [r0]", "read"), ("ldm r0, {r1, r2}", "read"), ("strb r1, [r0, #4]", "write")],
)
def test_a_fault_names_the_one_lane_that_strays(tmp_path, access, cause):
    machine = machine_for(assemble(tmp_path, f"{access}; bx lr"))
    machine.start(CODE, RAM + RAM_SIZE, lanes=LANES)
    machine.registers[0] = RAM + 4 * np.arange(LANES)
    machine.registers[0, 37] = RAM + RAM_SIZE - (0 if access.startswith("ldr") else 4)
    with pytest.raises(MachineFault, match=f"a {cause} .* {RAM + RAM_SIZE:#x}") as raised:
        machine.run()
    assert raised.value.lane == 37
