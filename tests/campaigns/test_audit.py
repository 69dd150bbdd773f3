"""The audit as a user meets it: verdicts both ways, reports, and errors that name their cause."""

import json
import shutil
import subprocess
import sys

import pytest

from leaklab.analysis.statistics.tvla import assess
from leaklab.campaigns.api.audit import Settings, Target, audit
from leaklab.campaigns.audit import simulated
from leaklab.campaigns.audit.subjects import subject_of
from leaklab.campaigns.checks.measurement import Measurement
from leaklab.targets.build.firmware import build
from leaklab.targets.support.errors import LeaklabError
from support.programs import PRIME, inversion, leaklab, line_of

EXECUTION = ("time", "flow", "address")


def audited(capsys, folder, target, *options):
    done = leaklab(capsys, "audit", target, "--modulus", PRIME, "--out", folder / "out", *options)
    path = folder / "out" / "report.json"
    return done, json.loads(path.read_text())["results"][0] if path.exists() else None


def verdicts(result):
    return [result["checks"][name]["verdict"] for name in EXECUTION]


def places(result, check):
    return [(found["file"], found["line"]) for found in result["checks"][check]["findings"]]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_clean_code_is_constant_time_and_leaks_in_power(capsys, tmp_path, compiler):
    source = inversion(tmp_path)
    done, result = audited(capsys, tmp_path, source, "--compiler", compiler)
    assert (done.status, verdicts(result)) == (0, ["pass"] * 3)
    assert result["cycles"]["min"] == result["cycles"]["max"]
    assert result["setup"]["compiler"]["name"] == compiler
    assert result["checks"]["power"]["orders"]["1"]["verdict"] == "leak"
    assert {file for file, _ in places(result, "power")} == {str(source)}
    assert audited(capsys, tmp_path, source, "--require", "power")[0].status == 1


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_finding_is_followed_through_inlining(capsys, tmp_path, compiler):
    top = """static volatile uint32_t table[16];
    static inline __attribute__((always_inline)) uint32_t inner(uint32_t v) {
        return table[v & 15]; /* GUILTY */
    }
    static inline __attribute__((always_inline)) uint32_t outer(uint32_t v) { return inner(v); }"""
    source = inversion(tmp_path, "outer(x[0]); /* CALL */", top)
    done, result = audited(capsys, tmp_path, source, "--compiler", compiler, "--no-power")
    assert (done.status, verdicts(result)) == (1, ["pass", "pass", "leak"])
    (found,) = result["checks"]["address"]["findings"]
    assert (found["file"], found["line"]) == (str(source), line_of(source))
    assert [frame["function"] for frame in found["stack"]] == ["inner", "outer", "invert"]
    assert found["stack"][-1]["line"] == line_of(source, "CALL")
    assert found["instruction"].startswith("ldr")
    first, second = (int(inputs["x"], 16) for inputs in found["inputs"])
    assert first & 15 != second & 15
    assert f"mine.c:{line_of(source)} in inner" in done.out


def test_an_edge_secret_shows_a_branch(capsys, tmp_path):
    source = inversion(
        tmp_path, 'if (x[0] == m[0] - 1) __asm__ volatile("nop;nop;nop;nop;nop"); /* GUILTY */'
    )
    done, result = audited(capsys, tmp_path, source, "--no-power")
    assert (done.status, verdicts(result)[:2]) == (1, ["leak", "leak"])
    assert places(result, "flow") == [(str(source), line_of(source))]
    assert {"x": "fff0"} in result["checks"]["flow"]["findings"][0]["inputs"]


def test_balanced_arms_leak_in_flow_alone(capsys, tmp_path):
    arms = '"cmp %0, #99; bhi 1f; nop; b 2f; 1: nop; nop; 2: nop"'
    source = inversion(tmp_path, f'__asm__ volatile({arms} :: "l"(x[0]) : "cc");')
    assert verdicts(audited(capsys, tmp_path, source, "--no-power")[1])[:2] == ["pass", "leak"]


def test_division_leaks_in_time_on_the_m4_and_in_flow_on_the_m0(capsys, tmp_path):
    source = inversion(
        tmp_path, "sink = m[0] / (x[0] | 1); /* GUILTY */", "volatile uint32_t sink;"
    )
    result = audited(capsys, tmp_path, source, "--no-power")[1]
    assert verdicts(result) == ["leak", "pass", "pass"]
    assert places(result, "time") == [(str(source), line_of(source))]
    result = audited(capsys, tmp_path, source, "--no-power", "--board", "m0")[1]
    assert places(result, "flow") == [(str(source), line_of(source))]
    assert "div" in result["checks"]["flow"]["findings"][0]["stack"][0]["function"]


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [("movhi r3, #1", ["pass", "pass", "pass"]), ("ldrhi r3, [sp, #-4]", ["leak", "pass", "leak"])],
)
def test_an_it_predicate_fails_only_what_it_changes(capsys, tmp_path, instruction, expected):
    plant = f'__asm__ volatile("cmp %0, #99; it hi; {instruction}; nop" :: "l"(x[0]) : "r3", "cc");'
    result = audited(capsys, tmp_path, inversion(tmp_path, plant), "--no-power")[1]
    assert verdicts(result) == expected
    assert len(result["checks"]["flow"]["notes"]) == 1


@pytest.mark.parametrize(
    ("plant", "top", "cause"),
    [
        (
            "if (x[0] == 1) *(volatile int *)0x1000 = 1; /* GUILTY */",
            "",
            "unmapped address 0x00001000",
        ),
        (
            "if (x[0] == 1) ((volatile uint32_t *)out)[words] = 1; /* GUILTY */",
            "",
            "unmapped address",
        ),
        (
            'if (x[0] == 1) __asm__ volatile(".inst.w 0xffffffff"); /* GUILTY */',
            "",
            "unknown instruction",
        ),
        ('while (x[0] == 1) __asm__ volatile("" ::: "memory"); /* GUILTY */', "", "endless loop"),
        (
            "if (x[0] == 1) deep(0);",
            "int deep(volatile int *up) { volatile int a[99]; a[0] = !up; "
            "return deep(a) ^ a[0]; } /* GUILTY */",
            "stack overflow",
        ),
    ],
)
def test_faults_name_function_line_and_input(capsys, tmp_path, plant, top, cause):
    source = inversion(tmp_path, plant, top)
    done, result = audited(capsys, tmp_path, source, "--max-cycles", 100_000)
    assert done.status == 2
    for part in (cause, f"{'deep' if top else 'invert'} at {source}:{line_of(source)}", "x = 1\n"):
        assert part in done.err
    assert cause in result["error"]
    assert "pass" not in verdicts(result)


def test_a_wrong_answer_is_an_error(capsys, tmp_path):
    done, result = audited(capsys, tmp_path, inversion(tmp_path, "if (x[0] == 2) return 0;"))
    assert done.status == 2
    assert "wrong result" in done.err
    assert "expected: 7ff9" in result["error"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--modulus", "P-255"], "Did you mean P-256?"),
        (["--modulus", "1"], "at least 2"),
        (["--modulus", "1" + "0" * 511 + "1"], "the limit is 2048"),
        (["--modulus", "fff0"], "needs an odd modulus"),
        (["--board", "stm32f9"], "no board 'stm32f9'"),
        (["--traces", "0"], "number of traces"),
        (["--seed", "-1"], "seed"),
        (["--noise", "nan"], "noise"),
        (["--require", "tim"], "Did you mean time?"),
        (["--require", "power", "--no-power"], "both required and switched off"),
        (["--compiler", "icc"], "no compiler"),
        (["--out", "/dev/null/x"], "Cannot write into the folder"),
        (["hbdy"], "Did you mean hdby?"),
        (["nowhere/missing.c"], "does not exist"),
        ([sys.executable], "not an ELF file for 32-bit little-endian Arm"),
        ([__file__], "not an ELF file"),
    ],
)
def test_bad_usage(capsys, tmp_path, options, message):
    done = leaklab(capsys, "audit", "hdby", "--out", tmp_path, *options)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("int invert(void) { return oops; }", "bad.c:1:27: error"),
        ("int other(void) { return 0; }", "does not define the function invert"),
        ("int gone(void); int invert(void) { return gone(); }", "gone"),
    ],
)
def test_code_that_does_not_build(capsys, tmp_path, compiler, text, message):
    (tmp_path / "bad.c").write_text(text)
    done, result = audited(capsys, tmp_path, tmp_path / "bad.c", "--compiler", compiler)
    assert (done.status, result) == (2, None)
    assert message in done.err


def test_a_prebuilt_elf_and_a_damaged_one(capsys, tmp_path):
    source = inversion(tmp_path, "table[x[0] & 3] = 1; /* GUILTY */", "volatile char table[4];")
    elf = shutil.copy(build(Target.load(source)).program.path, tmp_path / "mine.elf")
    result = audited(capsys, tmp_path, elf, "--no-power")[1]
    assert places(result, "address") == [(str(source), line_of(source))]
    elf.write_bytes(elf.read_bytes()[:-200])
    assert "damaged or cut short" in audited(capsys, tmp_path, elf)[0].err


def test_a_changed_header_is_rebuilt_and_nothing_else_is(capsys, tmp_path, monkeypatch):
    folder = tmp_path / "a folder #$"
    folder.mkdir()
    source = inversion(folder, "table[INDEX] = 1;", '#include "index.h"\nvolatile char table[4];')
    for index, status in (("0", 0), ("(x[0] & 3)", 1)):
        (folder / "index.h").write_text(f"#define INDEX {index}\n")
        assert audited(capsys, tmp_path, source, "--no-power")[0].status == status
    run, commands = subprocess.run, []
    monkeypatch.setattr(subprocess, "run", lambda it, **how: commands.append(it) or run(it, **how))
    assert audited(capsys, tmp_path, source, "--no-power")[0].status == 1
    assert commands and all("-E" in command for command in commands)  # Only the preprocessor.


def test_too_few_traces_never_pass(capsys, tmp_path):
    options = ("--traces", 50, "--require", "power", "--modulus", "fffffffb")
    assert audited(capsys, tmp_path, "masked", *options)[0].status == 3


def test_users_text_stays_text(capsys, tmp_path):
    plant = "table[x[0] & 3] = 1; /* <script>alert(1)</script> [bold] */"
    source = inversion(tmp_path, plant, "volatile char table[4];", name="<b>[red]x.c")
    done, _ = audited(capsys, tmp_path, source)
    html = (tmp_path / "out" / "report.html").read_text()
    assert "<script>" not in html
    assert "<b>[red]" not in html
    assert "&lt;script&gt;" in html
    assert html.count("<svg") >= 3 and " src=" not in html
    assert "[red]x" in done.out
    assert "[bold]" in done.out


def figures(name, **settings):
    target = Target.load(name, modulus="2^127-1")
    return audit([target], Settings(traces=300, **settings)).to_json()


@pytest.mark.parametrize("name", ["beea", "hdby"])
def test_a_seed_fixes_the_report(monkeypatch, name):
    expected = figures(name, threads=1)
    assert figures(name, threads=3) == expected
    assert figures(name, seed=1) != expected
    monkeypatch.setattr(simulated, "_PASS_MOMENTS", 20)
    assert figures(name) == expected


def test_measurements_merge():
    subject = subject_of(Target.load("beea", modulus="2^127-1"), Settings())
    whole, merged = subject.measure(range(600), range(subject.length)), Measurement()
    for start, stop in ((0, 100), (100, 350), (350, 600)):
        merged.merge(subject.measure(range(start, stop), range(subject.length)))
    assert merged.survey.cycles == whole.survey.cycles
    found, expected = (assess(side.windows).orders[2].t for side in (merged, whole))
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_result_gives_its_curve_and_plot_and_stays_short():
    report = audit("beea", modulus="2^127-1", traces=300, opt=1, fixed="5")
    result, power = report["beea"], report["beea"].checks["power"]
    assert result.setup["compiler"]["flags"][0] == "-O1"
    assert abs(result.t(order=2)).max() == pytest.approx(power.orders["2"].max_t)
    assert [axes.get_ylabel() for axes in result.plot().axes] == ["t, order 1", "t, order 2"]
    assert max(len(repr(each)) for each in (report, result, power)) < 300
    assert "<td>leak</td>" in report._repr_html_() and "branches" in result._repr_html_()
    with pytest.raises(KeyError, match="Did you mean beea"):
        report["bea"]
    with pytest.raises(LeaklabError, match="no power test"):
        audit("beea", modulus="2d", power=False)["beea"].t()


def test_an_attack_reaches_every_output(tmp_path):
    steps = audit("beea", power=False, attacks=1, out=tmp_path)["beea"].curves.steps
    assert len(steps.edges) == len(steps.letters) + 1 and steps.edges[-1] < len(steps.trace)
    assert f"u = {steps.secret}" in (tmp_path / "report.html").read_text()
    for name in ("report.html", "report.sarif", "junit.xml", "summary.md"):
        assert "1 of 1" in (tmp_path / name).read_text(), name


def test_list_and_run(capsys):
    listed = {row["name"]: row for row in leaklab(capsys, "list", "--json").json()}
    assert (
        listed["beea"].items()
        >= {"claims": "variable-time", "moduli": "odd", "faulty": False}.items()
    )
    assert [name for name, row in listed.items() if row["faulty"]] == ["pornin-faulty"]
    values = ("--value", "0X7", "--value", "F", "--value", "2e")
    rows = leaklab(capsys, "run", "hdby", "--modulus", "0x2D", *values, "--json").json()
    assert [(row["value"], row["result"]) for row in rows] == [("7", "d"), ("f", None), ("2e", "1")]
    assert len({row["cycles"] for row in rows}) == 1
    assert "not a hexadecimal number" in leaklab(capsys, "run", "hdby", "--value", "-5").err


def test_help_imports_nothing_heavy():
    code = "import sys; from leaklab.campaigns import cli; cli.application(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pydantic", "matplotlib", "zarr"} & set(loaded)


def test_power_never_passes_on_a_common_part_alone(tmp_path):
    plant = 'if (x[0] & 1) __asm__ volatile(".rept 50; nop; .endr");'
    (tmp_path / "faint.toml").write_text("overwrite = 1e-3\nnoise = 30\noffset = 500\n")
    settings = Settings(traces=400, model=str(tmp_path / "faint.toml"))
    for text, verdict in (("", "pass"), (plant, "inconclusive")):
        target = Target.load(inversion(tmp_path, text), modulus=PRIME)
        assert audit([target], settings).results[0].verdict("power") == verdict


def test_processes_give_what_one_core_does(tmp_path):
    def report(plant, threads):
        target = Target.load(inversion(tmp_path, plant), modulus=PRIME)
        return audit([target], Settings(traces=10_000, threads=threads)).to_json()

    assert report("", 3) == report("", 1)
    rarely_wrong = "if (x[0] % 1999 == 1500) return 0;"
    assert "wrong result" in report(rarely_wrong, 3)["results"][0]["error"]
