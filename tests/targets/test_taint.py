"""Taint never says too little: no secret can change a bit that it calls clean."""

import re
from random import Random

import numpy as np
import pytest

from leaklab.targets.emulator import native
from leaklab.targets.emulator.taint import Tracker, Use
from support.oracle import CODE, RAM, assemble, machine_for, run_to_end

PROGRAMS, STATES, STRIDE = 1200, 2, 64
FLAGS = 0xF80F0000
DATA, POINTER = [0, 1, 2, 3], 6
EDGES = [0, 1, 2, 31, 32, 33, 0xFF, 0x8000, 0xFFFF, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF]

# Braces hold choices. R is any data register, # a small number, and ? where a condition goes.
SHIFT = "{|, lsl #|, lsr #|, asr #|, ror #|, rrx}"
TEMPLATES = [
    *["{and|bic|orr|orn|eor|add|adc|sub|sbc|rsb}{s|}? R, R, R" + SHIFT] * 6,
    "{and|bic|orr|eor|add|adc|sub|sbc|rsb}{s|}? R, R, {0|1|255|0x80000000|0xFF00FF00}",
    *["{cmp|cmn|tst|teq}? R, {R|#}"] * 2,
    *["{lsl|lsr|asr|ror}{s|}? R, R, {R|R|#}"] * 2,
    "{mov|mvn|rev|rev16|revsh|rbit|clz|uxtb|uxth|sxtb|sxth|uxtb16|sxtb16}? R, R",
    "{uxtab|sxtah|uxtab16|sel|qadd|qdsub|usad8|uadd8|ssub16|uqsub8|shadd16|uasx}? R, R, R",
    "{ubfx|sbfx|bfi}? R, R, {0|3|16}, {1|8|16}",
    "{pkhbt? R, R, R, lsl 8|movt? R, 77|ssat? R, 8, R|usat16? R, 4, R}",
    "{mul|smulbt|smuad|smulwb|smmul|udiv|sdiv}? R, R, R",
    "{mla|mla|mls|smlabb|smlad|smmla|usada8}? R, R, R, R",
    *["{umull|umlal|umaal|umaal|smull|smlal|smlalbb|smlald}? {r0, r1|r3, r2}, R, R"] * 2,
    "{mrs? R, apsr|msr? apsr_nzcvq, R|vmov? s1, R|vmov? R, s1|vmov? r0, r1, s0, s1}",
    *["{str|strh|strb|ldr|ldrh|ldrb|ldrsh|ldrsb}? R, [r6, {0|1|2|3|4|6}]"] * 3,
    "{strd|ldrd}? {r0, r1|r2, r3}, [r6]",
    "{ldrex? R, [r6]|strex? r0, r1, [r6]}",
]
# S is any of the first three FPU registers.
FLOAT_TEMPLATES = [
    *["{vadd|vsub|vmul|vnmul|vdiv|vmla|vnmls|vfma|vfnma}?.f32 S, S, S"] * 2,
    "{vabs|vneg|vsqrt|vcmp|vcmpe|vrintx|vrintr}?.f32 S, S",
    "vcmp?.f32 S, S; vmrs APSR_nzcv, fpscr",
    "{vcvt?.s32.f32|vcvtr?.u32.f32|vcvt?.f32.s32|vcvtb?.f16.f32|vcvtt?.f16.f32} S, S",
    "{vcvtb?.f32.f16 S, S|vcvtt?.f32.f16 S, S|vcvt?.f32.s16 s1, s1, 3|vcvt?.u16.f32 s1, s1, 3}",
    "{vseleq|vselgt|vselge|vselvs|vmaxnm|vminnm}.f32 S, S, S",
    "{vmsr? fpscr, R|vmrs? R, fpscr|vmov? S, R|vmov? R, S|vstr? S, [r6]|vldr? S, [r6]}",
    "{lda|ldab|stl|stlh}? R, [r6]",
]


def instruction(rng, templates):
    text = re.sub(r"{(.*?)}", lambda m: rng.choice(m[1].split("|")), rng.choice(templates))
    text = re.sub(r"\bS\b", lambda _: f"s{rng.randrange(3)}", text)
    text = re.sub(r"\bR\b", lambda _: f"r{rng.choice(DATA)}", text)
    text = text.replace("#", str(rng.choice([1, 2, 8, 31])))
    if rng.random() < 0.85 or "?" not in text:
        return text.replace("?", "")
    condition = rng.choice(["eq", "ne", "cs", "mi", "vs", "hi", "ls", "ge", "lt", "gt"])
    return f"it {condition}; {text.replace('?', condition)}"


def some_bits(rng):
    sparse = rng.getrandbits(32) & rng.getrandbits(32) & rng.getrandbits(32)
    return rng.choice([0, 0, 0, 1 << rng.randrange(32), 0xFF, 0xFFFF0000, 0xFFFFFFFF, sparse])


@pytest.mark.parametrize(
    ("core", "templates"),
    [("cortex-m4", TEMPLATES), ("cortex-m33", TEMPLATES + 3 * FLOAT_TEMPLATES)],
    ids=["m4", "m33"],
)
def test_random_programs(tmp_path, core, templates):
    rng, variants = Random(0), np.random.default_rng(0)
    programs = [
        [instruction(rng, templates) for _ in range(rng.randint(1, 4))] for _ in range(PROGRAMS)
    ]
    text = "".join(
        f"{'; '.join(p)}; ldm r6, {{r7-r9}}; vmrs r10, fpscr; bx lr\n.balign {STRIDE}\n"
        for p in programs
    )
    code = assemble(tmp_path, text, core)
    one, many = (machine_for(code, core, ram=bytes(16), single=single) for single in (True, False))
    rows, clean_bits = [*DATA, *range(native.S0, native.S0 + 3), native.APSR], 0
    extremes = np.array([0, 1, 2, 3, 0, 1, 2, 4])  # Every mixture, of r0 to r3 and the flags.
    for index, program in list(enumerate(programs)) * STATES:
        values = np.array(
            [rng.choice([rng.choice(EDGES), rng.getrandbits(32)]) for _ in rows], "u4"
        )
        masks = np.array([some_bits(rng) for _ in rows], "u4")
        values[-1] &= FLAGS
        masks[-1] = FLAGS & rng.getrandbits(32) & rng.getrandbits(32)
        secrets = variants.integers(1 << 32, size=(len(rows), many.lanes), dtype="u4")
        public = masks & np.array([some_bits(rng) * (index % 2) for _ in rows], "u4")
        secrets[:, :32] = -(np.arange(32) >> extremes[:, None] & 1)
        # Each lane of the second half declassifies what one of the first half does.
        secrets[:, 32:] ^= (secrets[:, 32:] ^ secrets[:, :32]) & public[:, None]
        for machine, flips in ((one, 0), (many, (secrets ^ values[:, None]) & masks[:, None])):
            machine.start(CODE + STRIDE * index, RAM, lanes=machine.lanes)
            machine.registers[rows] = values[:, None] ^ flips
            machine.registers[POINTER] = RAM
        tracker = Tracker(one)
        for row, mask, known in zip(rows, masks.tolist(), public.tolist(), strict=True):
            tracker.mark_register(row, mask & ~known, 0, known)
        run_to_end(one)
        run_to_end(many)

        changed = np.bitwise_or.reduce(many.registers ^ one.registers, axis=1)
        assert not (changed & ~tracker.registers["open"]).any(), (program, values, masks)
        if all(site.secret or not site.use.is_condition for site in tracker.sites()):
            changed = np.bitwise_or.reduce(many.registers[:, :32] ^ many.registers[:, 32:], axis=1)
            assert not (changed & ~tracker.registers["secret"]).any(), (program, values, public)
        secret = tracker.registers["secret"] != 0
        assert (tracker.registers["inputs"] == secret).all(), program
        uses = {site.use for site in tracker.sites()}
        if not uses & {Use.LATENCY, Use.SKIPPED_CYCLES, Use.SKIPPED_ACCESS}:
            assert (many.cycles == one.cycles).all(), program
            assert (many.hashes[:, :3] == one.hashes[:, :3]).all(), program
        clean_bits += sum(32 - int(bits).bit_count() for bits in tracker.registers["open"][DATA])
    assert clean_bits > PROGRAMS * STATES * 32 * len(DATA) / 3


@pytest.mark.parametrize(
    ("text", "secret", "tainted"),
    [
        ("and r0, r0, 0xF0", 0xFF, 0xF0),
        ("orr r0, r0, 0xF0", 0xFF, 0x0F),
        ("eor r0, r0, r0", 0xFFFFFFFF, 0),
        ("add r0, r0, 1", 0xFF, 0x1FF),
        ("lsl r0, r0, 30", 0xFF, 0xC0000000),
        ("sxtb r0, r0", 0x80, 0xFFFFFF80),
        ("mov r1, 12; mul r0, r0, r1", 0x0C, 0xF0),
        ("str r0, [r6]; strb r1, [r6]; ldr r0, [r6]", 0xFFFF, 0xFF00),
        ("vmov s0, r0; vneg.f32 s0, s0; vmov r0, s0", 0xFF, 0xFF),
        ("vmov s0, r0; vadd.f32 s0, s0, s1; vmrs r0, fpscr", 1, 0x9F),
        ("vmov s0, r0; vcvtb.f16.f32 s0, s1; vmov r0, s0", 0xFFFFFFFF, 0xFFFF0000),
        ("cmp r0, 256; mov r0, 0; adc r0, r0, 0", 0xFF, 0),
        ("cmp r0, 255; mov r0, 0; adc r0, r0, 0", 0xFF, 1),
    ],
)
def test_precision(tmp_path, text, secret, tainted):
    assert tracked(tmp_path, text, secret).registers["secret"][0] == tainted


@pytest.mark.parametrize(
    ("text", "uses"),
    [
        ("cbz r0, 1f; nop; 1:", {Use.BRANCH}),
        ("orr r0, r0, 2; cbz r0, 1f; nop; 1:", set()),
        ("cmp r0, 1; it eq; bxeq lr", {Use.BRANCH}),
        ("push {lr}; cmp r0, 1; it eq; popeq {pc}; add sp, 4", {Use.BRANCH}),
        ("cmp r0, 1; it eq; moveq r1, 2", {Use.PREDICATE}),
        ("cmp r0, 1; it eq; ldreq r1, [r6]", {Use.SKIPPED_ACCESS, Use.SKIPPED_CYCLES}),
        ("cmp r0, 1; it eq; udiveq r1, r2, r3", {Use.SKIPPED_CYCLES}),
        ("vmov s0, r0; vcmp.f32 s0, #0; vmrs APSR_nzcv, fpscr; beq 1f; 1:", {Use.BRANCH}),
        (
            "vmov s0, r0; vsqrt.f32 s0, s0; vcmp.f32 s1, #0; vmrs APSR_nzcv, fpscr; beq 1f; 1:",
            set(),
        ),
        ("cmp r0, 1; it eq; vdiveq.f32 s0, s1, s2", {Use.SKIPPED_CYCLES}),
        ("tbb [pc, r0]; .byte 1, 1", {Use.ADDRESS, Use.TARGET}),
        ("add r1, lr, r0; push {r1}; pop {pc}", {Use.TARGET}),
        ("sub sp, sp, r0; push {r1}", {Use.ADDRESS}),
        ("ldr r1, [r6, r0]", {Use.ADDRESS, Use.LATENCY}),
        ("add r6, r6, r0, lsl 1; str r1, [r6]", {Use.ADDRESS, Use.LATENCY}),
        ("strh r1, [r6, r0]", {Use.ADDRESS, Use.LATENCY}),
        ("ldrh r1, [r6, r0, lsl 1]; ldrb r1, [r6, r0]", {Use.ADDRESS}),
        ("mov r1, 12; mla r6, r0, r1, r6; ldr r1, [r6], 4; ldr r1, [r6]", {Use.ADDRESS}),
        ("cmp r0, 1; it eq; streq r1, [r6]", {Use.SKIPPED_ACCESS, Use.SKIPPED_CYCLES}),
        ("cmp r0, 1; it eq; streq r1, [r6, 1]", {Use.SKIPPED_ACCESS, Use.SKIPPED_CYCLES}),
    ],
)
def test_sites(tmp_path, text, uses):
    assert {site.use for site in tracked(tmp_path, text, 1).sites()} == uses


def tracked(folder, text, secret):
    machine = machine_for(assemble(folder, f"{text}\nbx lr"), single=True)
    machine.start(CODE, RAM + 64)
    machine.registers[POINTER] = RAM
    tracker = Tracker(machine)
    tracker.mark_register(0, secret, 0)
    run_to_end(machine)
    return tracker
