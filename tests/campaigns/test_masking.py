"""The masking check: for each effect, a gadget that is found and a twin that is quiet."""

import json
import re

import pytest

import leaklab
from leaklab.campaigns.audit import masking
from leaklab.campaigns.checks.masking import smallest_bias, threshold
from leaklab.targets.emulator.probes import LEAST_RUNS

SHARED = '{ name = "x", role = "shared", bytes = 4 }, { name = "out", role = "output", bytes = 64 }'
# r4 and r5 get the shares, with everything that they passed through cleared. r0 and r1 point to
# them, r2 to zeros, and r3 is 0.
CLEAR = "ldr r3, [r2, #60]; str r3, [r2, #60]; adds r3, r3, r3"
BEFORE = f"push {{r4-r7}}; ldr r4, [r0]; {CLEAR}; ldr r5, [r1]; {CLEAR}"
AFTER = f"{CLEAR}; str r4, [r2, #40]; {CLEAR}; str r5, [r2, #44]; {CLEAR}; pop {{r4-r7}}; bx lr"
FIRST = 5  # The gadget's first line.


@pytest.fixture(autouse=True)
def few_runs(monkeypatch):
    monkeypatch.setattr(masking, "MOST_RUNS", LEAST_RUNS)


def write(folder, gadget, arguments=SHARED, keys="", entry=""):
    """One line for each of the gadget's instructions."""
    lines = [".syntax unified", ".thumb", ".global f; .type f, %function", f"f: {entry} {BEFORE}"]
    (folder / "f.S").write_text("\n".join([*lines, *gadget.split(";"), AFTER, ".size f, .-f\n"]))
    manifest = f'function = "f"\nsources = ["f.S"]\narguments = [{arguments}]\n{keys}'
    (folder / "f.toml").write_text(manifest)
    return folder / "f.toml"


def audit(path, board="m4", **options):
    return leaklab.audit(path, **{"board": board, "power": False, "require": "masking"} | options)


def check_of(folder, gadget, board="m4", **keys):
    return audit(write(folder, gadget, **keys), board).results[0].checks["masking"]


WIPE = "adds r3, r3, r3"
# The element, and a gadget in which only the part within <> keeps the shares apart in it.
SWITCHES = [
    ("register r6", f"mov r6, r4; {WIPE} <; movs r6, #0>; mov r6, r5"),
    ("memory cell", f"str r4, [r2]; {CLEAR} <; str r3, [r2]>; str r5, [r2]"),
    ("operand latch A", "cmp r4, r3; nop; movs r6, #0 <; cmp r3, r3>; cmp r5, r3"),
    ("operand latch B", "tst r3, r4; nop <; cmp r3, r3>; tst r3, r5"),
    ("result bus", "add r6, r4, r3; ldr r3, [r2, r3] <; movs r3, #0>; add r7, r3, r5"),
    ("flag register", "movs r6, r4; add r3, r3, r3 <; cmp r3, r3>; movs r7, r5"),
    ("data bus", f"str r4, [r2]; {WIPE} <; ldr r3, [r2, #8]>; ldr r7, [r1]"),
    ("read bus", "ldrb r6, [r0]; str r3, [r2] <; ldr r3, [r2]>; ldrb r7, [r1, #1]"),
    ("output of RAM", f"strb r3, [r0, #3]; {WIPE} <; ldr r3, [r2]>; ldrb r7, [r1, #1]"),
    ("write bus", f"str r4, [r2]; ldr r3, [r2, #8]; {WIPE} <; str r3, [r2, #8]>; str r5, [r2, #4]"),
    ("multiplier operand A", f"mul r6, r4, r3; {WIPE} <; mul r6, r3, r3>; mul r6, r5, r3"),
    ("multiplier operand B", f"mul r6, r3, r4; {WIPE} <; mul r6, r3, r3>; mul r6, r3, r5"),
    ("multiplier addend", f"mla r6, r3, r3, r4; {WIPE} <; mla r3, r3, r3, r3>; mla r7, r3, r3, r5"),
    ("operand latch B, through a store", "cmp r3, r4 <; cmp r3, r3>; str r5, [r2]"),
    ("operand latch B, through a load", "cmp r3, r4 <; cmp r3, r3>; ldr r5, [r1]"),
]


@pytest.mark.parametrize(("element", "gadget"), SWITCHES)
def test_a_switch_between_shares_is_found_until_it_is_cleared(tmp_path, element, gadget):
    board = "m0" if element.endswith("load") else "m4"
    leaky, cleared = re.sub("<.*>", "", gadget), re.sub("[<>]", "", gadget)
    found, *others = check_of(tmp_path, leaky, board).findings
    assert [it.element for it in others] == ["output of RAM"] * (element == "data bus")
    assert (found.element, found.other.line) == (element, FIRST)
    assert found.line == FIRST + leaky.count(";")
    assert all(it in found.message for it in (found.instruction, found.other.instruction))
    assert check_of(tmp_path, cleared, board).verdict == "pass"


def test_a_branch_has_a_shadow_but_not_on_the_m0(tmp_path):
    gadget = "cmp r4, r3; b 1f; {}; cmp r5, r3; 1: nop"
    (found,) = check_of(tmp_path, gadget.format("")).findings
    assert found.element == "operand latch A, in a branch's shadow"
    assert check_of(tmp_path, gadget.format("nop")).verdict == "pass"
    assert check_of(tmp_path, gadget.format(""), "m0").verdict == "pass"


@pytest.mark.parametrize(
    ("gadget", "shows"),
    [
        ("eor r6, r4, r5", "bit "),
        ("and r6, r4, r5", "bit "),
        (f"uxth r6, r4; {WIPE}; bfi r6, r5, #16, #16", "the XOR of bits "),
    ],
)
def test_a_value_that_shows_the_secret_is_found(tmp_path, gadget, shows):
    found = check_of(tmp_path, gadget).findings[0]
    assert found.line == found.other.line == FIRST + gadget.count(";")
    assert f": {shows}" in found.message


@pytest.mark.parametrize(("sliced", "verdict"), [(3, "leak"), (2, "pass")])
def test_a_word_may_hold_all_shares_but_one(tmp_path, sliced, verdict):
    gadget = "movs r6, #0"
    gadget += "".join(f"; bfi r6, r{n}, #{8 * i}, #8" for i, n in enumerate((4, 5, 7)[:sliced]))
    three = SHARED.replace("bytes = 4", "bytes = 4, shares = 3")
    check = check_of(tmp_path, gadget, arguments=three, entry="ldr r7, [r2]; mov r2, r3;")
    assert check.verdict == verdict


def test_lanes_that_part_at_a_masked_address_are_still_compared(tmp_path):
    look_up = f"and r6, r4, #7; ldr r6, [r2, r6, lsl #2]; {CLEAR}"
    assert check_of(tmp_path, look_up).verdict == "pass"
    both = f"{look_up[: -len(CLEAR)]} {WIPE}; and r7, r5, #7; ldr r7, [r2, r7, lsl #2]"
    assert [it.element for it in check_of(tmp_path, both).findings] == ["address bus"]


def test_unequal_paths_never_pass_and_earlier_leaks_stand(tmp_path):
    branch = f"lsls r6, r4, #31; beq 1f; nop; nop; 1: {WIPE}"
    check = check_of(tmp_path, branch)
    assert (check.verdict, check.findings[-1].line) == ("inconclusive", FIRST + 1)
    assert "unequal paths" in check.reason
    assert check_of(tmp_path, f"eor r7, r4, r5; {branch}").verdict == "leak"


def test_an_unread_secret_never_passes(tmp_path):
    arguments = f'{SHARED}, {{ name = "k", role = "shared", bytes = 4 }}'
    check = check_of(tmp_path, "nop", arguments=arguments)
    assert check.verdict == "inconclusive" and "No run read k" in check.reason


def test_every_scenario_is_probed(tmp_path):
    mode = '{ name = "mode", role = "public", by_value = true, values = [0, 1] }'
    gadget = "cmp r12, #0; beq 1f; nop; eor r6, r4, r5; 1: nop"
    check = check_of(tmp_path, gadget, arguments=f"{SHARED}, {mode}", entry="mov r12, r3;")
    assert check.verdict == "leak" and "1 of 2 scenarios" in check.reason


def test_it_runs_by_default_but_gates_only_on_request(tmp_path):
    report = leaklab.audit(write(tmp_path, "eor r6, r4, r5"), board="m4", power=False)
    assert (report.results[0].verdict("masking"), report.status) == ("leak", 0)


def test_code_without_shares_does_not_pass_it():
    options = {"modulus": "fff1", "power": False}
    assert "masking" not in leaklab.audit("fast", **options)["fast"].checks
    report = leaklab.audit("fast", require="time,masking", **options)
    assert report.status == 3 and "shared" in report["fast"].reason("masking")


def test_a_finding_reaches_every_report_and_can_be_excused(tmp_path):
    gadget, out = "cmp r4, r3; cmp r5, r3", tmp_path / "out"
    assert audit(write(tmp_path, gadget), out=out).status == 1
    for name in ("report.html", "report.sarif", "junit.xml", "summary.md"):
        assert "operand latch A" in (out / name).read_text(), name
    (result,) = json.loads((out / "report.json").read_text())["results"]
    found = result["checks"]["masking"]["findings"][0]
    assert (found["line"], found["other"]["line"]) == (FIRST + 1, FIRST)

    baseline = out / "report.json"
    assert audit(write(tmp_path, f"nop; {gadget}"), baseline=baseline).status == 0
    assert audit(write(tmp_path, f"{gadget}; cmp r4, r3"), baseline=baseline).status == 1
    keys = 'accept = [{ function = "f", checks = ["masking"], reason = "Known." }]'
    assert audit(write(tmp_path, gadget, keys=keys)).status == 0


def test_a_campaign_runs_it(tmp_path):
    write(tmp_path, "cmp r4, r3; cmp r5, r3")
    path = tmp_path / "campaign.toml"
    path.write_text('implementations = ["f.toml"]\nanalyses = ["masking"]')
    assert leaklab.campaign(path, out=tmp_path / "out", threads=1).status == 1


def test_the_threshold_grows_with_the_code_and_the_bias_shrinks_with_the_runs():
    assert 75 < threshold(1) < threshold(10**6) < 130
    assert smallest_bias(100, 4096) == pytest.approx(2 * smallest_bias(100, 16384), abs=1e-9)
