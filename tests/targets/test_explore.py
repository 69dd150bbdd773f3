"""What the judges need from execution: forced arms, where secrets got to, and coverage."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from leaklab.campaigns.checks.coverage import coverage
from leaklab.targets.build.toolchain import Toolchain
from leaklab.targets.cores.boards import load_board
from leaklab.targets.emulator.explore import Budget, explore
from leaklab.targets.emulator.follow import SETUP_RANDOMNESS, follow
from leaklab.targets.emulator.taint import Use
from support.programs import device_for, line_of

ARMS = Path(__file__).with_name("arms.c")
QUICK = Budget(natural=0, forced=20_000_000, runs=4, run=200_000, patience=50_000)
KEY = '{name="k", role="secret", bytes=20}'
HEAD = "#include <leaklab.h>\n#include <stdint.h>\n#include <stdlib.h>\n#include <string.h>\n"

HIDDEN = """
valid_tag nested compared_tag unrolled_comparison counted_matches two_arms_together much_later
other_call_stack masked_by_flag selected_value selected_buffer buffer_by_mask jump_table
checked_length rejection_sampling endless_sampling halting_arms packed_beside_a_flag
""".split()  # noqa: SIM905


def device_of(folder, source, function="f", arguments=KEY, more="", **options):
    if isinstance(source, str):
        (folder / "f.c").write_text(HEAD + source)
        source = folder / "f.c"
    manifest = f"function={function!r}\nsources=[{json.dumps(str(source))}]\n"
    (folder / "f.toml").write_text(f"{manifest}arguments=[{arguments}]\n{more}")
    return device_for(folder / "f.toml", **options)


def inputs_of(device):
    return device.operation.inputs(device.operation.random_secret(Random(0)), Random(0))


def explored(folder, function, leak=0, budget=QUICK, **options):
    device = device_of(folder, ARMS, function, more=f"defines={{LEAK={leak}}}", **options)
    return device, explore(device, [inputs_of(device)], budget=budget)


def steered(device, trails):
    sites = (site for trail in trails for site in trail.sites if site.use != Use.PREDICATE)
    return {(site.use, device.source.frames(site.point[0])[0].function) for site in sites}


def check_both_ways(folder, function, **options):
    for leak, expected in ((1, {(Use.ADDRESS, "use")}), (0, set())):
        device, found = explored(folder, function, leak, **options)
        assert (steered(device, found.trails), found.stuck) == (expected, [])


@pytest.mark.parametrize("function", HIDDEN)
def test_a_leak_behind_a_declassified_value_is_found_and_its_twin_is_quiet(tmp_path, function):
    check_both_ways(tmp_path, function)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_jump_tables_without_thumb2(tmp_path, compiler):
    if compiler == "gcc" and not shutil.which("arm-none-eabi-gcc"):
        pytest.skip("needs arm-none-eabi-gcc")
    check_both_ways(tmp_path, "jump_table", board="m0", compiler=compiler, level="s")


def test_an_arm_behind_a_secret_is_forced_and_named(tmp_path):
    device, found = explored(tmp_path, "rare_secret", leak=1)
    natural = [trail for trail in found.trails if not trail.forced]
    assert steered(device, natural) == {(Use.BRANCH, "rare_secret")}
    (forced,) = (trail for trail in found.trails if trail.forced)
    assert (Use.ADDRESS, "use") in steered(device, [forced])
    assert [force.point for force in forced.forced] == [natural[0].sites[0].point]
    assert not found.stuck


@pytest.mark.parametrize(
    ("function", "budget", "reason"),
    [
        ("faulting_arm", QUICK, "stops with a read of the unmapped address 0x30000000"),
        ("hanging_arm", QUICK, "still in hanging_arm"),
        ("computed_jump", QUICK, "cannot be listed"),
        ("nested", replace(QUICK, forced=1), "budget"),
    ],
)
def test_what_cannot_be_followed_is_stuck(tmp_path, function, budget, reason):
    device, found = explored(tmp_path, function, budget=budget)
    points = [each.point for each in found.stuck if reason in each.reason]
    assert {device.source.frames(pc)[0].function for pc, _ in points} == {function}


def test_a_computation_under_a_secret_condition_needs_no_forced_run(tmp_path):
    text = """volatile uint8_t table[256];
    uint32_t f(const uint32_t *k) {
        uint32_t i = 0;
        __asm__("cmp %1, #77; it eq; moveq %0, #5" : "+r"(i) : "r"(*k) : "cc");
        return table[i & 255]; }"""
    device = device_of(tmp_path, text)
    found = explore(device, [inputs_of(device)], budget=replace(QUICK, forced=1, runs=0))
    assert steered(device, found.trails[:1]) == {(Use.ADDRESS, "f")}
    lines = {device.source.frames(each.point[0])[0].line for each in found.stuck}
    assert HEAD.count("\n") + 4 not in lines


@pytest.mark.parametrize(("stores", "given_up"), [(2, False), (5000, True)])
def test_stores_that_could_go_anywhere_are_followed_within_a_limit(tmp_path, stores, given_up):
    """Every secret gives one address, but all its bits are tainted."""
    text = f"""volatile uint32_t word, other;
    uint32_t f(const uint32_t *k) {{
        word = *k;
        uint32_t zero = word - word;
        for (int i = 0; i < {stores}; i++) *(volatile uint32_t *)((uintptr_t)&other + zero) = 1;
        return other; }}"""
    device = device_of(tmp_path, text)
    found = explore(device, [inputs_of(device)], budget=replace(QUICK, natural=200_000))
    assert any("too many such stores" in it.reason for it in found.stuck) == given_up


def test_every_input_keeps_its_trail(tmp_path):
    device = device_of(tmp_path, "uint32_t f(const uint32_t *k) { return *k; }")
    inputs = [{"k": 1}, {"k": 2}, {"k": 1}]
    assert [trail.run.inputs for trail in explore(device, inputs).trails] == inputs


def test_declassifications_are_listed(tmp_path):
    text = """uint32_t f(const uint8_t *k) {
        struct { uint8_t ok, key[7]; } s = {k[0] & 1, {k[1], k[2], k[3], k[4]}};
        LEAKLAB_DECLASSIFY(&s.ok, sizeof &s.ok); /* GUILTY */
        return s.ok; }"""
    device = device_of(tmp_path, text)
    (found,) = follow(device, inputs_of(device)).declassified
    assert (found.size, found.secret_bits) == (4, 25)
    assert device.source.frames(found.point[0])[0].line == line_of(tmp_path / "f.c")


@pytest.mark.parametrize(
    ("place", "public"),
    [("key", 0), ("key", 1), ("(heap ? heap : (heap = malloc(16)))", 0), ("scratch", 0)],
)
def test_randomness_of_setup_stays_secret(tmp_path, place, public):
    text = f"""volatile uint8_t table[256]; uint8_t key[16], *heap;
    void init(uint8_t *scratch) {{
        uint8_t *p = {place}; leaklab_random(p, 16); p[1] = table[p[2]];
        if ({public}) LEAKLAB_DECLASSIFY(p, 16); }}
    uint32_t f(const uint8_t *k, uint8_t *scratch) {{ return k[0] ^ table[{place}[0]]; }}"""
    arguments = KEY + ', {name="scratch", role="scratch", bytes=16}'
    more = 'setup="init"\nsetup_arguments=["scratch"]'
    device = device_of(tmp_path, text, arguments=arguments, more=more)
    trail = follow(device, inputs_of(device))
    found = [(site.use, trail.secrets[site.input], site.bits) for site in trail.sites]
    assert found == ([] if public else [(Use.ADDRESS, SETUP_RANDOMNESS, 8)])
    assert trail.used == {"k"} | (set() if public else {SETUP_RANDOMNESS})


@pytest.mark.parametrize(
    ("body", "reached", "left"),
    [
        ("*out = *a ^ *b; return 0;", "ab", ""),
        ("*out = *a; return *b;", "a", "b"),
        ("kept = *a + *b; return 0;", "ab", ""),
        ("kept = *a; kept = 0; *out = *b; return 0;", "b", None),
        ("volatile uint32_t local = *a; *out = *b; return local & 0;", "b", None),
        ("*b ^= *a; return 0;", "ab", ""),
        ("*out = *a > 5 ? *b : 3; return 0;", "ab", ""),
        ("*out = ((uint64_t)*a + 9 >> 32) + *b; return 0;", "ab", ""),
        ("uint32_t x = *a; LEAKLAB_DECLASSIFY(&x, 4); return 0;", "a", ""),
        ("return 0;", "", ""),
    ],
)
def test_where_secrets_get_to(tmp_path, body, reached, left):
    text = f"volatile uint32_t kept; int f(uint32_t *out, uint32_t *a, uint32_t *b) {{ {body} }}"
    arguments = '{name="out", role="output", bytes=4}, {name="a", role="secret", bytes=4}, '
    arguments += '{name="b", role="secret", bytes=4, in_place=true}'
    device = device_of(tmp_path, text, arguments=arguments)
    trail = follow(device, {"a": 1, "b": 2} if "> 5" not in body else {"a": 9, "b": 2})
    assert trail.reached == set(reached)
    assert left is None or trail.left_in_registers == set(left)


COVERED = """volatile uint32_t sink;
__attribute__((noinline)) void unused(void) { sink = 0x12345678; }
__attribute__((noinline)) void rare(void) { sink = 2; }
__attribute__((noinline)) void pointed_to(void) { sink = 3; }
__attribute__((noinline)) void only_in_setup(void) { sink = 0; }
void (*volatile hook)(void) = pointed_to;
void init(void) { only_in_setup(); }
uint32_t f(const uint32_t *k, uint32_t mode) {
    if (mode == 1) {
        unused(); /* GUILTY */
        hook();
        memcpy((void *)&sink, k, sink & 3);
    }
    if (k[0] * 0x9E3779B1u == 0x13579BDF + k[1])
        rare();
    return k[0] + 1000 / (mode + 3);
}"""


@pytest.mark.parametrize("lines", [True, False])
def test_coverage(tmp_path, lines):
    (tmp_path / "f.c").write_text(HEAD + COVERED)
    built = Toolchain.find().compile(tmp_path / "f.c", load_board("m0"), [] if lines else ["-g0"])

    def scenario(mode):
        arguments = KEY + f', {{name="mode", role="public", by_value=true, value={mode}}}'
        device = device_of(tmp_path, built, arguments=arguments, more='setup="init"', board="m0")
        return device, explore(device, [inputs_of(device)], budget=QUICK).trails

    device, trails = scenario(0)
    found = coverage(device.source, trails, "f")
    assert {each.function for each in found.functions.never_ran} == {"unused", "pointed_to"}
    assert [each.function for each in found.functions.forced] == ["rare"]
    assert [len(arms) for arms in (found.arms.never_ran, found.arms.forced)] == [1, 1]
    missed = {each.line for each in found.lines.never_ran}
    assert line_of(tmp_path / "f.c") in missed if lines else not missed

    both = coverage(device.source, trails + scenario(1)[1], "f")
    assert both.complete
