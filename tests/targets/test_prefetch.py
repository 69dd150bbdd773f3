"""The pipeline of the Cortex-M3 and M4: each rule in a few instructions, and what secrets move."""

from random import Random

import numpy as np
import pytest

from leaklab.targets.cores import MemoryTiming
from leaklab.targets.cores.boards import FOLDER, load_board
from leaklab.targets.emulator.taint import Tracker, Use
from leaklab.targets.models import load_model
from leaklab.targets.support.errors import LeaklabError
from support.oracle import CODE, RAM, assemble, machine_for, run_to_end

STRIDE = 128
MEMORIES = {
    "plain": MemoryTiming(),
    "stm32f3": load_board("stm32f3").timing,
    "sam4s": load_board("sam4s").timing,
    "slow": MemoryTiming(flash_wait_states=2),
}
WIDE = "add.w r4, r4, 1"

# r0 points to RAM that holds its own address, r1 is 0, and r7 points to flash. Each snippet starts
# on a line of flash. The cycles leave out the two of the return.
RULES = [
    # Transfers overlap a single load.
    ("plain", "ldr r2, [r0]; str r2, [r0, 4]", 2),
    ("plain", "ldr r2, [r0]; ldr r3, [r0]; str r2, [r0, 4]; ldr r2, [r0]; str r2, [r0, 4]", 5),
    ("plain", "ldr r2, [r0]; str r2, [r0, 4]; adds r2, 1; adds r2, 1", 4),
    ("plain", "str r0, [r0]; ldr r2, [r0]", 3),
    ("plain", "ldr r2, [r0]; nop", 2),
    ("plain", "ldr r2, [r0]; ldrd r2, r3, [r0]; ldr r2, [r0]", 7),
    ("plain", "ldr r2, [r0]; ldr r3, [r0], 4", 3),
    ("plain", "ldr r2, [r7]; ldr r3, [r7]", 3),
    ("plain", "ldr r2, [r7]; ldr r3, [r0]", 4),
    ("plain", "cmp r1, 0; ite eq; ldreq r2, [r0]; movne r2, 0", 3),
    # A store with a register offset needs a second cycle.
    ("plain", "str r0, [r0, r1]", 2),
    ("plain", "str r0, [r0, r1]; nop", 2),
    ("plain", "str r0, [r0, r1]; ldr r2, [r0]", 4),
    ("plain", "ldr r2, [r0, r1]; str r2, [r0, r1]", 3),
    # An address is needed a cycle early.
    ("plain", "adds r0, 4; ldr r2, [r0]", 4),
    ("plain", "adds r0, 4; adds r3, 1; ldr r2, [r0]", 4),
    ("plain", "adds r2, 4; str r2, [r0]", 2),
    ("plain", "sub sp, 8; push {r4}", 4),
    ("plain", "ldr r2, [r0]; ldr r3, [r2]", 4),
    ("plain", "ldr r2, [r0], 4; ldr r3, [r2]", 5),
    ("plain", "ldr r2, [r0], 4; ldr r3, [r0], 4", 4),
    ("plain", "str r1, [r0], 4; str r1, [r0], 4", 3),
    ("plain", "stm r0!, {r1}; stm r0!, {r1}", 4),
    # IT folds into a 16-bit computation.
    ("plain", "cmp r1, 0; it eq; moveq r2, 1", 2),
    ("plain", "cmp.w r1, 0; it eq; moveq r2, 1", 3),
    ("plain", "str r1, [r0]; it eq; moveq r2, 1", 3),
    ("plain", "cmp r1, 0; it eq; moveq r2, 1; it eq; moveq r3, 1", 4),
    ("plain", "adds r0, 4; it ne; ldrne r2, [r0]", 4),
    # Jumps that the decoder can follow, and those that it cannot.
    ("plain", "b 1f; nop; 1:", 2),
    ("plain", "cbz r1, 1f; nop; 1:", 3),
    ("plain", "cbnz r1, 1f; nop; 1:", 2),
    ("plain", "adr r2, 1f + 1; bx r2; .balign 4; 1:", 4),
    ("plain", "mov r3, lr; mov lr, r3", 3),
    ("plain", "push {lr}; pop {lr}", 5),
    ("plain", "push {r4, lr}; pop {r4, pc}", 3 + 6 - 2),
    ("plain", "tbb [pc, r1]; .byte 1, 1", 6),
    ("plain", f"b 1f; 1: {WIDE}", 4),
    # The queue runs dry only under 32-bit instructions that straddle words.
    ("plain", f"{WIDE}; str.w r1, [r0]; {WIDE}; {WIDE}; {WIDE}; {WIDE}", 6),
    ("plain", f"mov r2, r2; {WIDE}; {WIDE}; {WIDE}; {WIDE}; {WIDE}; {WIDE}", 7),
    ("plain", f"mov r2, r2; {WIDE}; str.w r1, [r0]; {WIDE}; {WIDE}; {WIDE}; {WIDE}", 8),
    # A branch that is not taken has fetched its target for nothing.
    ("plain", f"cmp.w r1, 1; beq.w 1f; {WIDE}; {WIDE}; {WIDE}; 1:", 6),
    ("plain", "cmp r1, 1; beq 1f; adds r4, 1; adds r4, 1; adds r4, 1; 1:", 5),
    # Fetches and data take turns at the flash.
    ("plain", "ldr r2, [r7]", 2),
    ("stm32f3", "ldr r2, [r0]", 2),
    ("stm32f3", "ldr r2, [r7]; adds r4, 1", 4),
    ("stm32f3", "ldr r2, [r7]; b 1f; 1:", 6),
    ("stm32f3", "ldr r2, [r7]; ldr r3, [r7]; adds r4, 1", 5),
    ("stm32f3", "ldm r0, {r0-r3}; ldr r2, [r7]; adds r4, 1", 8),
    # The SAM4S's RAM is a cycle late for the first read in a row.
    ("sam4s", "ldr r2, [r0]", 3),
    ("sam4s", "ldr r2, [r0]; ldr r3, [r0]; str r2, [r0]", 4),
    ("sam4s", "ldr r2, [r0]; ldr r3, [r2]", 6),
    ("sam4s", "push {r4, r5}; pop {r4, r5}", 7),
    # Wait states. The return's own two count here.
    ("slow", "", 2),
    ("slow", "b 1f; .balign 8; 1:", 6),
]


def joined(folder, texts, core="cortex-m4"):
    return assemble(folder, "".join(f"{text}\nbx lr\n.balign {STRIDE}\n" for text in texts), core)


def start(machine, index, lanes=1):
    machine.start(CODE + STRIDE * index, RAM + 256, lanes=lanes)
    machine.registers[[0, 5, 6, 7]] = np.array([RAM, 8, RAM, CODE])[:, None]
    machine.write(RAM, np.array([RAM], "<u4").view("u1"))


def cycles(code, index, memory="plain", core="cortex-m4"):
    machine = machine_for(code, core, single=True, timing=MEMORIES[memory])
    start(machine, index)
    run_to_end(machine)
    return machine.cycles[0] - 2


def test_each_rule(tmp_path):
    code = joined(tmp_path, [text for _, text, _ in RULES])
    found = [(memory, text, cycles(code, i, memory)) for i, (memory, text, _) in enumerate(RULES)]
    assert [each for each in found if each not in RULES] == []


def test_the_m3_does_not_overlap_a_transfer_that_updates_its_base(tmp_path):
    code = joined(tmp_path, ["ldr r2, [r0]; ldr r3, [r0], 4", "ldr r2, [r0]; ldr r3, [r0, 4]"])
    assert [cycles(code, index, core="cortex-m3") for index in range(2)] == [4, 3]


def test_data_waits_while_a_line_of_code_is_read(tmp_path):
    """Each step has eight bytes, so every second one begins a line. A jump reads two at once."""
    step = "ldm r0!, {r2}; ldm r7!, {r3}; adds r2, r3; stm r0!, {r2};"
    code = joined(
        tmp_path, [f"push {{r4}}; movs r2, 0; movs r3, 0; {step * steps}" for steps in range(1, 9)]
    )
    waits = [cycles(code, i, "stm32f3") - cycles(code, i) for i in range(8)]
    assert np.diff(waits).tolist() == [0, 1, 0, 1, 0, 1, 0]


def test_wait_states_are_spent_on_each_line_of_code_or_data(tmp_path):
    code = joined(tmp_path, [f"{WIDE};" * 8, f"{WIDE};" * 16, "ldr r2, [r0]", "ldr r2, [r7]"])
    short, long, ram, flash = (cycles(code, index, "slow") for index in range(4))
    assert long - short == 8 + 4 * 2
    assert flash - ram >= 2


def test_a_core_without_the_pipeline_refuses_memory_timing(tmp_path):
    text = (FOLDER / "cortex-m0.toml").read_text() + "[timing]\nflash_wait_states = 1\n"
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(LeaklabError, match="takes a cortex-m3 or a cortex-m4"):
        load_board(str(tmp_path / "mine.toml"))


@pytest.mark.parametrize(
    ("text", "site"),
    [
        ("cmp r1, 0; it eq; moveq r2, r0; ldr r3, [r0]", None),
        ("mov r2, r0; cmp r1, 0; it eq; moveq r2, r0; str r3, [r2]", Use.SKIPPED_CYCLES),
        ("mov r2, lr; cmp r1, 0; it eq; moveq lr, r2", Use.SKIPPED_CYCLES),
        ("ldrb r2, [r7, r1]; ldrb r2, [r0, r1]", None),
        ("eors r7, r0; muls r7, r1; eors r7, r0; ldrb r2, [r7]", Use.LATENCY),
    ],
)
def test_a_secret_that_moves_a_stall_decides_the_time(tmp_path, text, site):
    machine = machine_for(joined(tmp_path, [text]), single=True, timing=MEMORIES["stm32f3"])
    counts = set()
    for secret in (0, 1):
        start(machine, 0)
        machine.registers[1] = secret
        tracker = Tracker(machine)
        tracker.mark_register(1, 1, 0)
        run_to_end(machine)
        counts.add(machine.cycles[0])
        uses = {each.use for each in tracker.sites()} & {Use.LATENCY, Use.SKIPPED_CYCLES}
        assert site in uses if site else not uses
    assert len(counts) == (2 if site else 1)


PIECES = f"""adds r2, 1|{WIDE}|{WIDE}|nop|mov r0, r6|ldr r2, [r0]|ldr.w r2, [r7]|ldr r0, [r6]|
    str r2, [r0, 4]|str.w r2, [r0, 4]|str r2, [r0, r5]|ldrd r2, r3, [r0]|udiv r2, r1, r4"""
CONDITIONAL = "moveq r0, r6|addeq r2, 1|addeq.w r0, r6, 0|streq r2, [r0, 4]|nopeq|beq 1f"


@pytest.mark.parametrize("memory", MEMORIES)
def test_lanes_that_part_and_taint_agree_with_single_runs(tmp_path, memory):
    """The secret is r1. Where taint finds nothing that decides the time, no cycle may differ."""
    rng, timing, model = Random(memory), MEMORIES[memory], load_model("default")

    def some():
        return "; ".join(rng.choices(PIECES.split("|")[: -1 if rng.random() < 0.9 else None], k=3))

    texts = [
        f"{some()}; cmp r1, 0; it eq; {rng.choice(CONDITIONAL.split('|'))}; {some()}; 1: {some()}"
        for _ in range(80)
    ]
    code = joined(tmp_path, texts)
    one, two = (machine_for(code, single=it, timing=timing, model=model) for it in (True, False))
    quiet = 0
    for index, text in enumerate(texts):
        start(two, index, lanes=2)
        two.registers[1] = [0, 1]
        run_to_end(two)
        for lane in range(2):
            start(one, index)
            one.registers[1] = lane
            tracker = Tracker(one)
            tracker.mark_register(1, 1, 0)
            run_to_end(one)
            assert one.cycles[0] == two.cycles[lane], text
            alone = one.samples(0, [lane])[0]
            assert np.array_equal(two.samples(0, range(2))[lane, : len(alone)], alone), text
            if not {it.use for it in tracker.sites()} & {
                Use.SKIPPED_CYCLES,
                Use.BRANCH,
                Use.LATENCY,
            }:
                assert two.cycles[0] == two.cycles[1], text
                quiet += 1
    assert quiet > 15
