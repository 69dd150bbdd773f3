"""Test programs, and functions whose secrets are no arguments."""

import json

import pytest

import leaklab
from leaklab.targets.support.errors import LeaklabError
from support.audits import need_gcc, result_of, verdicts, write_manifest

PASS, UNSURE = ("pass",) * 3, ("inconclusive",) * 3
START = """#include <assert.h>
#include <leaklab.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <valgrind/memcheck.h>
uint8_t key[8] = {1, 2, 3, 4, 5, 6, 7, 8}, other[8], table[256];
const uint8_t fixed[8] = {9};
volatile int out;
__attribute__((noinline)) int equal(const uint8_t *a) {
    unsigned d = 0;
    for (int i = 0; i < 8; i++) d |= a[i] ^ table[i];
    return (d - 1) >> 31;
}
__attribute__((noinline)) void work(void) { out++; }
__attribute__((noinline)) void poison(void *p) { LEAKLAB_SECRET(p, 8); }
int main(int argc, char **argv) {
"""
MARK, DRAW = "VALGRIND_MAKE_MEM_UNDEFINED(key, 8);", "leaklab_random(key, 8);"


def program(folder, body):
    path = folder / "harness.c"
    path.write_text(f"{START}{body}\nreturn 0;\n}}\n")
    return path


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_valgrind_test_passes_unchanged(tmp_path, compiler):
    if compiler == "gcc":
        need_gcc()
    body = f"""if (!RUNNING_ON_VALGRIND || !VALGRIND_MAKE_MEM_DEFINED(NULL, 0)) return 1;
        if (getenv("HOME") || argv[argc]) abort();
        {MARK} int same = equal(key);
        VALGRIND_MAKE_MEM_DEFINED(&same, sizeof same);
        VALGRIND_CHECK_VALUE_IS_DEFINED(same);
        assert(!same); puts("fine"); exit(EXIT_SUCCESS);"""
    result = result_of(program(tmp_path, body), compiler=compiler, require="flow,power")
    assert verdicts(result) == PASS
    assert [it.bytes for it in result.assumptions] == [4]
    assert result.verdict("power") == result.verdict("power1") == "inconclusive"
    assert "leaklab_random" in result.checks["power"].reason


@pytest.mark.parametrize(
    ("secret", "line", "check"),
    [
        (DRAW, "if (key[0] & 1) work();", "flow"),
        (MARK, "out = table[key[1]];", "address"),
        (MARK, "out = 1000000 / (key[1] | 1);", "time"),
        (MARK, 'printf("%d", key[0]);', "flow"),
        (MARK, "VALGRIND_CHECK_MEM_IS_DEFINED(key, 8);", "flow"),
    ],
)
def test_a_leak_is_found_on_its_line(tmp_path, secret, line, check):
    result = result_of(program(tmp_path, f"{secret}\n{line}"))
    assert result.verdict(check) == "leak"
    assert [it.source for it in result.checks[check].findings] == [line]


def test_one_secret_that_takes_both_arms_does_not_pass_in_time(tmp_path):
    body = MARK + "for (volatile int i = 0; i < 8; i++) if (key[i] & 1) work();"
    assert result_of(program(tmp_path, body)).verdict("time") == "leak"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("out = equal(key);", "No secret was marked"),
        (MARK, "No run read the memory marked at harness.c:19"),
        (MARK + "VALGRIND_MAKE_MEM_DEFINED(key, 8);", "No run read"),
        ("poison(key);\npoison(other); out = equal(key);", "17 from harness.c:20"),
        ("LEAKLAB_SECRET(fixed, 8); out = equal(fixed);", "take `const` off"),
        (DRAW, "No run read the random source"),
    ],
)
def test_a_secret_must_take_part(tmp_path, body, reason):
    result = result_of(program(tmp_path, body))
    assert verdicts(result) == UNSURE
    assert reason in result.checks["flow"].reason


@pytest.mark.parametrize(("size", "expected"), [(8, PASS), (7, UNSURE)])
def test_a_marked_buffer_that_secrets_fill_is_an_output(tmp_path, size, expected):
    copy = f"for (volatile int i = 0; i < {size}; i++) other[i] = key[i];"
    body = f"{MARK}\npoison(other); {copy} VALGRIND_MAKE_MEM_DEFINED(other, 8);"
    assert verdicts(result_of(program(tmp_path, body))) == expected


def test_an_error_path_need_not_read_what_its_function_marks(tmp_path):
    code = """int k; int g(int ok) { LEAKLAB_SECRET(&k, 4); return ok ? k : 0; }
    int f(void) { return g(0) + g(1); }"""
    assert verdicts(result_of(write_manifest(tmp_path, code, "arguments = []"), level="0")) == PASS


@pytest.mark.parametrize(("use", "address"), [("*k + 1", "pass"), ("t[*k]", "leak")])
def test_a_constant_secret_is_followed_into_another_file(tmp_path, use, address):
    (tmp_path / "library.c").write_text(f"char t[256]; int g(const char *k) {{ return {use}; }}")
    program(tmp_path, "int g(const uint8_t *); LEAKLAB_SECRET(fixed, 8); out = g(fixed);")
    path = tmp_path / "test.toml"
    path.write_text('function = "main"\nsources = ["harness.c", "library.c"]')
    assert verdicts(result_of(path)) == ("pass", "pass", address)


@pytest.mark.parametrize(
    ("end", "message"),
    [("return -3;", "status -3"), ("exit(7);", "status 7"), ("abort();", "a trap")],
)
def test_a_failing_main_is_an_error_that_quotes_it(tmp_path, end, message):
    text = 'fprintf(stderr, "%s:%-3d|%04x|%5.2s|%llu%c\\n", "at", -4, 171, "abc", 1ull << 40, 33);'
    result = result_of(program(tmp_path, f"{MARK} out = equal(key); {text} {end}"))
    assert message in result.error
    assert "at:-4 |00ab|   ab|1099511627776!" in result.error


def test_exit_is_no_way_out_of_another_function(tmp_path):
    path = write_manifest(tmp_path, "int f(int *s) { exit(*s & 0); }")
    assert "a trap" in result_of(path).error


def test_power_tests_drawn_secrets(tmp_path):
    result = result_of(program(tmp_path, DRAW + MARK + "out = equal(key);"), require="power")
    assert verdicts(result) == PASS
    assert result.verdict("power") == "leak"


def test_power_does_not_pass_a_marked_secret_that_never_changes(tmp_path):
    code = "int k = 5; int f(int *s) { LEAKLAB_SECRET(&k, 4); return k ^ *s; }"
    path = write_manifest(tmp_path, code)
    check = result_of(path, require="power").checks["power"]
    assert any("do not differ in all of the memory marked at" in gap for gap in check.gaps)
    with pytest.raises(LeaklabError, match="would not differ"):
        leaklab.record(path, tmp_path / "x.zarr", traces=4)


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("k[0] |= 1;", PASS),
        ("while (k[0] < 99) k[0] = rand();", ("leak", "leak", "pass")),
        ("memset(k, 0, 8);", UNSURE),
    ],
)
def test_key_generation_alone(tmp_path, last, expected):
    code = f"void f(uint8_t *k) {{ leaklab_random(k, 8); {last} }}"
    keys = 'arguments = [{ name = "k", role = "output", bytes = 8 }]'
    assert verdicts(result_of(write_manifest(tmp_path, code, keys))) == expected


@pytest.mark.parametrize(("use", "flow"), [("k + 1", "pass"), ("k ? rand() : 0", "leak")])
def test_a_secret_that_setup_marks(tmp_path, use, flow):
    code = f"int k = 5; void g(void) {{ LEAKLAB_SECRET(&k, 4); }} int f(void) {{ return {use}; }}"
    result = result_of(write_manifest(tmp_path, code, 'setup = "g"\narguments = []'))
    assert result.verdict("flow") == flow


def test_a_constant_secret_that_steers_prepare_does_not_pass(tmp_path):
    code = """int k = 5, n; char t[9];
    void g(void) { LEAKLAB_SECRET(&k, 4); for (n = 0; n < (k & 7); n++) __asm__ volatile(""); }
    int f(void) { return k + t[n]; }"""
    path = write_manifest(tmp_path, code, 'prepare = "g"\narguments = []')
    assert verdicts(result_of(path, level="0")) == UNSURE


def test_a_function_without_any_secret_is_refused(tmp_path):
    with pytest.raises(LeaklabError, match="nothing could leak"):
        result_of(write_manifest(tmp_path, "int f(void) { return 1; }", "arguments = []"))


def test_a_campaign_takes_programs_with_and_without_classes(tmp_path):
    program(tmp_path, MARK + "out = equal(key);").rename(tmp_path / "marked.c")
    window = "LEAKLAB_TRIGGER_HIGH(); out = equal(key); LEAKLAB_TRIGGER_LOW();"
    program(tmp_path, DRAW + window)
    path = tmp_path / "campaign.toml"
    path.write_text('implementations = ["marked.c", "harness.c"]\ntraces = 1000\n')
    leaklab.campaign(path, out=tmp_path / "out")
    results = json.loads((tmp_path / "out" / "report.json").read_text())["results"]
    assert [it["checks"]["power"]["verdict"] for it in results] == ["inconclusive", "leak"]


def test_other_commands_run_a_program_or_refuse_it(tmp_path):
    path = program(tmp_path, DRAW + "out = equal(key);")
    assert leaklab.run(path, 1)[0].result == 0
    store = leaklab.record(path, tmp_path / "x.zarr", traces=32)
    assert len({row.tobytes() for row in store.fields["inputs/leaklab_seed"][:]}) == 16 + 8
    with pytest.raises(LeaklabError, match="not on this host"):
        leaklab.timing(path)
    with pytest.raises(LeaklabError, match="not on a board"):
        leaklab.record(path, tmp_path / "y.zarr", scope="virtual")
    assert "not on a board" in leaklab.build_firmware(path, board="stm32f3", out=tmp_path)[0].reason
