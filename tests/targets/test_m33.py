"""The Cortex-M33's timing and its own instructions, and what cannot be run."""

from random import Random

import numpy as np
import pytest

from leaklab.targets.emulator import MachineFault, native
from leaklab.targets.emulator.taint import Tracker, Use
from leaklab.targets.models import load_model
from support.oracle import CODE, RAM, assemble, machine_for, run_to_end

M33 = "cortex-m33"


def cycles(folder, text, core=M33):
    """With Z set and with Z clear, less a return that pairs with nothing and waits for nothing."""
    machine = machine_for(assemble(folder, f"{text}\nbx lr", M33), core)
    machine.start(CODE, RAM + 64, lanes=2)
    machine.registers[6], machine.registers[native.APSR] = RAM, [1 << 30, 0]
    run_to_end(machine)
    return (machine.cycles - 2).tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ldr r0, [r6]; str r0, [r6]", 2),
        ("ldr r0, [r6]; adds r0, 1", 3),
        ("ldr r0, [r6]; adds r1, 1; adds r0, 1", 3),
        ("ldr r0, [r6]; mla r0, r1, r2, r0", 2),
        ("ldr r0, [r6]; uxtab r0, r0, r1", 3),
        ("ldrd r0, r1, [r6]; stm r6!, {r0-r3}", 6),
        ("umaal r0, r1, r2, r3; umaal r0, r1, r2, r3", 2),
        ("umaal r0, r1, r2, r3; adds r1, 1", 3),
        ("eor r0, r1, r2, ror 24; eor r0, r0, r2, ror 8", 3),
        ("eor r0, r1, 0x1b1b1b1b; bfi r0, r1, 3, 4; lsls r0, 3; adds r0, 1", 4),
        ("muls r0, r1; adds r0, 1", 3),
        ("adds r0, r1, r2, lsl 3; adc r3, r3, 0", 3),
        ("adds r0, 1; nop; nop", 2),
        ("adds r0, 1; beq 1f; nop.w; 1:", 2),
        ("adds r0, 1; bne 1f; nop; 1:", 3),
        ("adds r0, 1; add r1, r2; bne 1f; nop; 1:", 3),
        ("vfma.f32 s0, s1, s2; vfma.f32 s0, s1, s0", 6),
    ],
)
def test_cycles_that_others_measured(tmp_path, text, expected):
    assert cycles(tmp_path, text) == [expected] * 2


@pytest.mark.parametrize(
    ("text", "m33", "m4"),
    [
        ("mov r10, r10; it eq; addseq.w r0, r1, 0x1fc0", [3, 2], [2, 2]),
        ("mov r10, r10; it eq; addeq r0, r1, r2, ror 23; add r0, r3", [4, 3], [3, 3]),
        ("ldr r0, [r6]; it eq; addeq r1, r0", [3, 2], [4, 4]),
        ("mov r10, r10; it eq; moveq r0, 1; add r0, r3", [3, 3], [3, 3]),
        ("it eq; vaddeq.f32 s0, s1, s2; vmov r0, s0", [4, 3], [4, 3]),
        ("vdiv.f32 s0, s1, s2; vsqrt.f32 s3, s1; vmul.f32 s0, s3, s1", [30, 30], [30, 30]),
    ],
)
def test_where_a_condition_changes_the_cycles(tmp_path, text, m33, m4):
    assert (cycles(tmp_path, text), cycles(tmp_path, text, "cortex-m4")) == (m33, m4)


NEIGHBOURS = """add? r0, r1; add? r1, r0, r2, lsl 3; eor? r0, r1, 0x1fc0; cmp? r0, r1; mov? r0, r8
    ldr? r0, [r6]; ldrd? r0, r1, [r6]; str? r0, [r6]; str? r0, [r6, 1]; mul? r1, r0, r1; nop?
    umull? r0, r1, r2, r3; cmp? r1, 0x1fc0; cmp? r0, r1, lsl 2; adc? r2, r2, r2; uxtab? r0, r0, r1
    vadd?.f32 s0, s0, s1; vstr? s0, [r6]; vmov? r0, s0"""


def random_block(rng):
    """An IT block on Z among its neighbours. They leave Z alone until the block's last."""
    anything = [text.strip() for text in NEIGHBOURS.replace("\n", ";").split(";")]
    keeping = [text for text in anything if "cmp" not in text]
    shape = rng.choice(["", "", "t", "e"])
    lines = [rng.choice(keeping).replace("?", ""), f"it{shape} eq"]
    if shape:
        lines.append(rng.choice(keeping).replace("?", "eq"))
    lines.append(rng.choice(anything).replace("?", "ne" if shape == "e" else "eq"))
    lines.append(rng.choice(["", "", "nop", "b 1f", "bvs 1f", "it vc; addvc r2, r0"]))
    return "; ".join([*lines, rng.choice(anything).replace("?", ""), "1: bx lr"])


@pytest.mark.parametrize("core", ["cortex-m4", M33])
def test_taint_finds_each_condition_that_changes_the_cycles(tmp_path, core):
    rng, model = Random(0), load_model("default")
    blocks = [random_block(rng) for _ in range(250)]
    code = assemble(tmp_path, "\n.balign 64\n".join(blocks), core)
    one, two = (machine_for(code, core, single=single, model=model) for single in (True, False))
    one.record()
    quiet = changed = 0
    for index, block in enumerate(blocks):
        two.start(CODE + 64 * index, RAM, lanes=2)
        two.registers[6], two.registers[native.APSR] = RAM, [1 << 30, 0]
        run_to_end(two)
        timelines = []
        for lane, flags in enumerate([1 << 30, 0]):
            one.start(CODE + 64 * index, RAM)
            one.registers[6], one.registers[native.APSR] = RAM, flags
            tracker = Tracker(one)
            tracker.mark_register(native.APSR, 1 << 30, 0)
            run_to_end(one)
            timelines.append(one.events["cycles"].tolist())
            alone = one.samples(0, [lane])[0]
            assert np.array_equal(two.samples(0, range(2))[lane, : len(alone)], alone), block
            noticed = {site.use for site in tracker.sites()} & {Use.SKIPPED_CYCLES, Use.BRANCH}
            assert noticed or (two.cycles == one.cycles).all(), block
        assert noticed or timelines[0] == timelines[1], block
        changed += timelines[0] != timelines[1]
        quiet += not noticed
    assert changed > len(blocks) / 5
    assert quiet > 0.8 * (len(blocks) - changed)


@pytest.mark.parametrize(
    ("encoding", "advice"),
    [
        ("ee300b00", "double-precision.*-mfpu"),  # vadd.f64
        ("eeb70ac0", "double-precision"),  # vcvt.f64.f32
        ("e97fe97f", "TrustZone.*-mcmse"),  # sg
        ("e841f000", "TrustZone"),  # tt
        ("4774bf00", "TrustZone"),  # bxns
        ("ec200a00", "TrustZone"),  # vlstm
        ("f3ef8088", "TrustZone"),  # mrs of msp_ns
        ("f380880a", "stack limit"),  # msr of msplim
        ("ee000110", "unknown instruction.*coprocessor"),  # mcr
    ],
)
def test_what_cannot_run_says_what_to_do(encoding, advice):
    code = np.frombuffer(bytes.fromhex(encoding), ">u2").astype("<u2").tobytes()
    machine = machine_for(code, M33)
    machine.start(CODE, RAM)
    with pytest.raises(MachineFault, match=f"{advice}.* at 0x08000000"):
        machine.run()


def test_ordered_accesses(tmp_path):
    text = "stlex r2, r6, [r6]; ldaex r0, [r6]; stlexh r3, r2, [r6]; lda r4, [r6]; bx lr"
    machine = machine_for(assemble(tmp_path, text, M33), M33)
    machine.start(CODE, RAM)
    machine.registers[6] = RAM
    run_to_end(machine)
    assert machine.registers[2:5, 0].tolist() == [1, 0, 1]
    with pytest.raises(MachineFault, match="core does not have"):
        cycles(tmp_path, "lda r0, [r6]", "cortex-m4")
    with pytest.raises(MachineFault, match="unaligned"):
        cycles(tmp_path, "adds r6, 2; stl r0, [r6]")
