"""A pass is earned: each way of not looking is inconclusive, and each twin still passes."""

import json
from collections import Counter

import pytest

from leaklab import LeaklabError, audit, record, tvla
from leaklab.campaigns.checks.evidence import Evidence, Timing
from leaklab.campaigns.checks.judges import judge
from leaklab.campaigns.results import Finding, Result
from support.audits import report_of, result_of, verdicts, write_manifest
from support.programs import leaklab

PASS, UNSEEN = ("pass",) * 3, ("inconclusive",) * 3
TABLE = "volatile uint32_t sink; volatile uint8_t T[256] = {1, 2, 3};\n"
OUTPUTS = ("report.html", "report.json", "report.sarif", "junit.xml", "summary.md")


def arguments(*entries):
    return f"arguments = [{', '.join(f'{{ {entry} }}' for entry in entries)}]\n"


KEY = 'name = "k", role = "secret", bytes = 16'
NUMBER = 'name = "n", role = "public", by_value = true'


def test_an_unread_secret_is_inconclusive_until_some_scenario_reads_it(tmp_path):
    code = "int f(const uint32_t *k, uint32_t n) { return n > 16 ? -1 : k[0] ^ n; }"
    keys = arguments(KEY, f"{NUMBER}, value = 99")
    result = result_of(write_manifest(tmp_path, code, keys), require="time,power")
    assert verdicts(result) == UNSEEN
    assert result.verdict("power1") == "inconclusive"
    assert "No run read k. Give each public argument a `value`" in result.reason("power2")
    keys += "vectors = [{ k = 1, n = 2, returns = 3 }]"
    result = result_of(write_manifest(tmp_path, code, keys))
    assert verdicts(result) == PASS
    assert result.cycles.min < result.cycles.max


@pytest.mark.parametrize(
    ("body", "gate"),
    [
        ("sink = k[0];", "power1"),
        ("sink = T[k[0] & 255];", "address"),
        ("sink = 1000000 / (k[0] | 1);", "time"),
    ],
)
def test_a_vector_gets_every_check(tmp_path, body, gate):
    code = f"{TABLE}int f(const uint32_t *k, uint32_t n) {{ if (n == 7) {{ {body} }} return 0; }}"
    keys = arguments(KEY, NUMBER) + "vectors = [{ k = 1, n = 7, returns = 0 }]"
    report = audit(write_manifest(tmp_path, code, keys), require=gate, traces=2000)
    assert report.status == 1
    assert {found.scenario for found in report["case"].findings(gate)} == {"vectors[0]"}
    if gate == "power1":
        assert abs(report["case"].t(1)).max() > report["case"].checks["power"].orders["1"].threshold


def test_a_vector_brings_its_own_bounds_and_set_up(tmp_path):
    code = f"""{TABLE}static uint32_t large;
        void init(const uint32_t *m) {{ large = m[0] >> 16; }}
        int f(uint32_t *k, uint32_t *m) {{ return large ? T[k[0] >> 24] : k[0] ^ 1; }}"""
    keys = 'setup = "init"\nsetup_arguments = ["m"]\n' + arguments(
        'name = "k", role = "secret", bytes = 4, below = "m"',
        'name = "m", role = "public", bytes = 4, value = 3329',
    )
    assert verdicts(result_of(write_manifest(tmp_path, code, keys))) == PASS
    keys += 'vectors = [{ k = 0, returns = 1 }, { k = "01000000", m = "fffffffb", returns = 2 }]'
    assert result_of(write_manifest(tmp_path, code, keys)).verdict("address") == "leak"
    wrong = write_manifest(tmp_path, code, keys.replace("returns = 2", "returns = 9"))
    assert "vectors[1]" in result_of(wrong).error


def test_a_campaign_judges_the_same_scenarios(tmp_path, capsys):
    code = f"{TABLE}int f(const uint32_t *k, uint32_t n) {{ if (n == 7) sink = k[0]; return 0; }}"
    keys = arguments(KEY, NUMBER) + "vectors = [{ k = 1, n = 7, returns = 0 }]"
    write_manifest(tmp_path, code, keys)
    (tmp_path / "c.toml").write_text('implementations = "case.toml"\nrequire = "power1"')
    done = leaklab(capsys, "campaign", tmp_path / "c.toml", "--out", tmp_path / "c", "--json")
    power = done.json()["results"][0]["checks"]["power"]
    assert (done.status, power["scenario"]) == (1, "vectors[0]")
    assert power["evidence"]["curve"][-1]["max_t"]["1"] == power["orders"]["1"]["max_t"]


def macro(folder, more=""):
    code = f"""{TABLE}#define ROUND(k) do {{ sink = T[k[0] & 1]; {more} }} while (0)
        int f(const uint8_t *k) {{
            ROUND(k);
            return 0;
        }}"""
    return write_manifest(folder, code, arguments(KEY))


def saved(report, path, old=False):
    data = report.to_json()
    for check in data["results"][0]["checks"].values():
        for found in check["findings"] if old else ():
            del found["instructions"]
    path.write_text(json.dumps(data))
    return path


@pytest.mark.parametrize("more", ["sink = T[k[1]];", "sink = ((uint32_t *)T)[k[1] & 7];"])
def test_a_new_leak_on_a_known_line_is_new(tmp_path, more):
    baseline = saved(report_of(macro(tmp_path)), tmp_path / "base.json")
    assert report_of(macro(tmp_path, "sink = 5;"), baseline=baseline).status == 0
    assert report_of(macro(tmp_path, more), baseline=baseline).status == 1


def test_an_older_baseline_excuses_only_what_it_can_vouch_for(tmp_path):
    one = saved(report_of(macro(tmp_path)), tmp_path / "one.json", old=True)
    assert report_of(macro(tmp_path, "sink = 5;"), baseline=one).status == 0
    grown = macro(tmp_path, "sink = T[k[1]];")
    report = report_of(grown, baseline=one)
    assert report.status == 3
    assert "renew the baseline" in report["case"].reason("address")
    assert report_of(grown, baseline=saved(report, tmp_path / "two.json", old=True)).status == 0


def test_nothing_excuses_what_was_not_seen(tmp_path):
    code = f"{TABLE}int f(const uint8_t *k, const uint8_t *other) {{ return T[k[0]]; }}"
    keys = arguments(KEY, KEY.replace('"k"', '"other"'))
    baseline = saved(report_of(write_manifest(tmp_path, code, keys)), tmp_path / "base.json")
    assert report_of(tmp_path / "case.toml", require="address", baseline=baseline).status == 3
    keys += '[[accept]]\nfunction = "f"\nreason = "No cache."'
    report = report_of(write_manifest(tmp_path, code, keys), require="address", out=tmp_path)
    assert report.status == 3
    assert "No run read other" in (tmp_path / "junit.xml").read_text()
    assert "No run read other" in (tmp_path / "report.sarif").read_text()


def test_accepting_one_check_leaves_the_others(tmp_path):
    code = (
        f"{TABLE}int f(const uint8_t *k) {{ for (int i = 0; i < k[0]; i++) sink = 0; return 0; }}"
    )
    keys = arguments(KEY) + '[[accept]]\nfunction = "f"\nchecks = ["flow"]\nreason = "Unseen."'
    result = result_of(write_manifest(tmp_path, code, keys))
    assert (result.gated("flow"), result.gated("time")) == ("pass", "leak")


def everywhere(capsys, out, *command):
    """The text of the terminal and of each file."""
    done = leaklab(capsys, *command, "--out", out)
    return done.status, [done.out, *((out / name).read_text() for name in OUTPUTS)]


def test_an_acceptance_and_the_core_stand_beside_the_verdict(tmp_path, capsys):
    keys = arguments(KEY) + '[[accept]]\nfunction = "f"\nreason = "This part has no cache"'
    path = write_manifest(tmp_path, f"{TABLE}int f(uint8_t *k) {{ return T[k[0]]; }}", keys)
    status, texts = everywhere(capsys, tmp_path, "audit", path, "--no-power", "--board", "m3")
    assert status == 0
    assert all("This part has no cache" in text for text in texts)
    assert "cortex-m3" in texts[0]


def test_a_declassification_and_what_never_ran_stand_beside_the_verdict(tmp_path, capsys):
    code = """volatile int mode;
        __attribute__((noinline)) void unused(void) { mode = 2; }
        int f(const uint32_t *k) {
            uint32_t both[2] = {k[0] & 1, k[1]};
            LEAKLAB_DECLASSIFY(both, sizeof both);
            if (mode)
                unused();
            return both[0];
        }"""
    path = write_manifest(tmp_path, code, arguments(KEY))
    status, texts = everywhere(capsys, tmp_path, "audit", path, "--no-power")
    assert status == 0
    assert all("declassifies 8 bytes" in text and "unused" in text for text in texts)
    assert all("case.c:9" in text for text in texts if text is not texts[2])
    (assumption,) = json.loads(texts[2])["results"][0]["assumptions"]
    assert (assumption["place"]["line"], assumption["bytes"]) == (9, 8)


@pytest.mark.parametrize(("ending", "expected"), [("return 0;", UNSEEN), ("return copy;", PASS)])
def test_a_secret_that_is_read_and_dropped_is_inconclusive(tmp_path, ending, expected):
    code = f"int f(const uint32_t *k) {{ volatile uint32_t copy = k[0]; {ending} }}"
    assert verdicts(result_of(write_manifest(tmp_path, code, arguments(KEY)))) == expected


BEHIND_A_TAG = """int f(const uint32_t *k) {{
    uint32_t ok = k[0] * 0x9e3779b1u == 0x1234567 + k[1];
    LEAKLAB_DECLASSIFY(&ok, sizeof ok);
    if (ok) {{ sink = 1; sink = 2; sink = 3; sink = 4; {} }}
    return 0;
}}"""


@pytest.mark.parametrize(
    ("arm", "expected"),
    [
        ("sink = k[2];", PASS),
        ("sink = T[k[2] & 255];", ("pass", "pass", "leak")),
        ("sink = *(volatile uint32_t *)0x50000000; sink = T[k[2] & 255];", UNSEEN),
    ],
)
def test_an_arm_behind_a_declassified_value_is_followed_or_inconclusive(tmp_path, arm, expected):
    path = write_manifest(tmp_path, TABLE + BEHIND_A_TAG.format(arm), arguments(KEY))
    assert verdicts(result_of(path)) == expected


@pytest.mark.parametrize(("arm", "status"), [("sink = 5;", 0), ("sink = k[2];", 3)])
def test_power_does_not_answer_for_an_arm_that_no_trace_ran(tmp_path, arm, status):
    path = write_manifest(tmp_path, TABLE + BEHIND_A_TAG.format(arm), arguments(KEY))
    report = audit(path, require="power", model="stm32f3", noise=60, traces=1000)  # Too noisy.
    assert report.status == status
    assert ("the power traces do not reach it" in report["case"].reason("power")) == bool(status)


def test_a_window_and_the_single_samples_stand_beside_a_pass(tmp_path, capsys):
    code = f"{TABLE}int f(uint32_t *k) {{ for (int i = 0; i < 50; i++) sink = 0; return *k; }}"
    path = write_manifest(tmp_path, code, arguments(KEY))
    record(path, out=tmp_path / "store", traces=400, window="0:100")
    status, texts = everywhere(capsys, tmp_path, "tvla", tmp_path / "store")
    assert status == 0
    assert all("Only cycles 0 to 100" in text for text in texts)
    assert all("one sample at a time" in text for text in texts)
    assert "pass (univariate)" in texts[0]


@pytest.mark.parametrize(
    "command",
    [
        ("audit", "missing.toml"),
        ("audit", "fast", "--traces", 0),
        ("audit", "fast", "--require", "everything"),
        ("matrix", "missing.toml"),
        ("tvla", "missing.zarr"),
        ("timing", "missing.c"),
        ("campaign", "missing.toml"),
        ("demo", "--traces", 0),
    ],
    ids=str,
)
def test_a_failed_run_leaves_no_earlier_report(tmp_path, capsys, command):
    for name in (*OUTPUTS, "notes.txt"):
        (tmp_path / name).write_text("green")
    assert leaklab(capsys, *command, "--out", tmp_path).status == 2
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_folder_that_takes_no_report_is_refused_before_the_work(tmp_path):
    def progress(share, label):
        assert label != "Testing"

    (tmp_path / "report.json").mkdir()
    for out in (tmp_path, "/proc"):
        with pytest.raises(LeaklabError, match="Cannot"):
            tvla([[0.0], [1.0]], [0, 1], out=out, progress=progress)


@pytest.mark.parametrize(("other", "gated"), [({5: 9}, "pass"), ({5: 4, 6: 5}, "inconclusive")])
def test_excusing_one_scenario_does_not_excuse_another(other, gated):
    known = Finding(function="f", message="", address="10", known=True)
    scenarios = [
        Evidence(Timing(Counter({5: 4, 7: 5}), "", causes=[known]), scenario="one"),
        Evidence(Timing(Counter(other), ""), scenario="other"),
    ]
    assert Result(name="f", checks=judge(scenarios)).gated("time") == gated
