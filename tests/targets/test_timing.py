"""Cycle counts against the technical reference manuals, and which core has which instruction."""

import pytest

from leaklab.targets.emulator import MachineFault
from support.oracle import CODE, RAM, RAM_SIZE, assemble, machine_for, run_to_end

RETURN = {"cortex-m0": 3, "cortex-m3": 2, "cortex-m4": 2}


def run(folder, text, core, r0=RAM, r1=0):
    machine = machine_for(assemble(folder, f"{text}\nbx lr"), core)
    machine.start(CODE, RAM + RAM_SIZE)
    machine.registers[0], machine.registers[1] = r0, r1
    run_to_end(machine)
    return machine


def cycles(folder, text, core, **registers):
    return run(folder, text, core, **registers).cycles[0] - RETURN[core]


@pytest.mark.parametrize(
    ("text", "m0", "m3", "m4"),
    [
        ("adds r2, r1, #1; muls r2, r1, r2", 2, 2, 2),
        ("ldr r2, [r0]", 2, 2, 2),
        ("ldr r2, [r0]; ldr r3, [r0, #4]", 4, 3, 3),
        ("ldr r2, [r0]; ldr r3, [r0, r2]", 4, 4, 4),
        ("str r2, [r0]", 2, 1, 1),
        ("ldm r0!, {r1-r3}", 4, 4, 4),
        ("push {r4, r5}; pop {r4, r5}", 6, 6, 6),
        ("b 1f; nop; 1:", 3, 2, 2),
        ("cmp r1, #1; beq 1f; 1:", 2, 2, 2),
        ("cmp r1, #0; beq 1f; 1:", 4, 3, 3),
        ("mov r3, lr; bl 1f; 1: mov lr, r3", 6, 5, 5),
        ("adr r2, 1f; adds r2, #1; push {r2}; pop {pc}; .balign 4; 1:", 9, 9, 9),
        ("mrs r2, apsr", 4, 1, 1),
        ("b.w 1f; nop; 1: add.w r2, r2, #1", None, 4, 4),
        ("ldrd r2, r3, [r0]", None, 3, 3),
        ("ldr r2, [r0, #2]", None, 3, 3),
        ("ldr r2, [r0, #1]", None, 4, 4),
        ("mla r2, r0, r0, r2", None, 2, 1),
        ("cmp r1, #1; it eq; ldreq r2, [r0]", None, 2, 2),
        ("tbb [pc, r1]; .byte 1, 1", None, 6, 6),
        ("umaal r2, r3, r0, r0", None, None, 1),
        ("uadd8 r2, r0, r0", None, None, 1),
        ("vmov s0, r0; vmov r2, r3, s0, s1", None, None, 3),
    ],
)
def test_cycles_on_each_core(tmp_path, text, m0, m3, m4):
    for core, expected in zip(RETURN, (m0, m3, m4), strict=True):
        if expected is None:
            with pytest.raises(MachineFault, match=r"core does not have|unaligned"):
                cycles(tmp_path, text, core)
        else:
            assert cycles(tmp_path, text, core) == expected, core


@pytest.mark.parametrize(
    ("text", "r0", "r1", "m3", "m4"),
    [
        ("udiv r2, r0, r1", 3, 7, 2, 2),
        ("udiv r2, r0, r1", 3, 0, 2, 2),
        ("udiv r2, r0, r1", 0x1234, 7, 7, 7),
        ("udiv r2, r0, r1", 0xFFFFFFFF, 1, 12, 12),
        ("sdiv r2, r0, r1", 0xFFFFFFFF, 1, 5, 5),
        ("umull r2, r3, r0, r1", 5, 5, 3, 1),
        ("umull r2, r3, r0, r1", 5, 0x50005, 4, 1),
        ("umull r2, r3, r0, r1", 0x50005, 0x50005, 5, 1),
        ("smull r2, r3, r0, r1", 0xFFFFFFFB, 5, 3, 1),
        ("umlal r2, r3, r0, r1", 0, 5, 4, 1),
        ("umlal r2, r3, r0, r1", 0x50005, 0x50005, 7, 1),
    ],
)
def test_cycles_that_depend_on_operands(tmp_path, text, r0, r1, m3, m4):
    assert cycles(tmp_path, text, "cortex-m3", r0=r0, r1=r1) == m3
    assert cycles(tmp_path, text, "cortex-m4", r0=r0, r1=r1) == m4


def test_store_exclusive_needs_a_load_exclusive(tmp_path):
    text = "strex r2, r1, [r0]; ldrex r4, [r0]; strex r3, r1, [r0, #4]; ldrd r4, r5, [r0]"
    machine = run(tmp_path, text, "cortex-m4", r1=9)
    assert machine.registers[2:6, 0].tolist() == [1, 0, 0, 9]


def test_interrupt_mask_reads_back(tmp_path):
    text = "cpsid i; mrs r2, primask; cpsie i; mrs r3, primask; msr primask, r2; mrs r4, primask"
    machine = run(tmp_path, text, "cortex-m0")
    assert machine.registers[2:5, 0].tolist() == [1, 0, 1]
