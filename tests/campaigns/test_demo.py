import json
from pathlib import Path

from leaklab.campaigns.api import demo
from leaklab.campaigns.results import Check, Report, Result
from support.programs import leaklab


def test_the_whole_demo_takes_every_inversion_and_gcd(monkeypatch):
    monkeypatch.setattr(demo, "audit", lambda names, *_, **__: names)
    assert {"beea", "fermat", "by-gcd", "rsa-exponent", *demo.demo(quick=True)} < {*demo.demo()}
    assert "ec-add" not in demo.demo()


def test_demo(capsys, tmp_path):
    done = leaklab(capsys, "demo", "--quick", "--traces", 256, "--attacks", 0, "--out", tmp_path)
    assert done.status == 0, done.err
    results = {r["name"]: r for r in json.loads((tmp_path / "report.json").read_text())["results"]}

    def leaks(name):
        verdicts = {key: check["verdict"] for key, check in results[name]["checks"].items()}
        assert "inconclusive" not in verdicts.values()
        return {key for key, verdict in verdicts.items() if verdict == "leak"}

    assert len(results) == 6
    assert leaks("beea") == {"time", "flow", "power"}
    assert leaks("hdby") == leaks("fast") == {"power"}
    assert leaks("sict-table") == {"address", "power"}
    look_up = results["sict-table"]["checks"]["address"]["findings"][0]
    assert "sort[" in Path(look_up["file"]).read_text().splitlines()[look_up["line"] - 1]
    assert [name for name, result in results.items() if result["error"]] == ["pornin-faulty"]


def test_surprises():
    leaking = {"time": Check(verdict="leak", reason="")}
    results = [
        Result(name="hdby", checks=leaking, expected={"time": "pass"}),
        Result(name="beea", checks=leaking, expected={"time": "leak"}),
        Result(name="sict", error="It is wrong."),
        Result(name="pornin-faulty"),
    ]
    assert demo.surprises(Report(results=results)) == [
        "hdby, time: expected pass, found leak",
        "It is wrong.",
        "pornin-faulty is faulty, and was not caught",
    ]
