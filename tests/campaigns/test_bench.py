"""That the benchmark runs and that its peers do real work. No speed is asserted."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from leaklab.campaigns.runner.bench.rates import Comparison, Effort
from leaklab.targets.build.firmware import Target, build
from leaklab.targets.emulator.device import Device
from leaklab.targets.support.errors import FirmwareError, LeaklabError
from released.outputs import lost
from support.programs import status_of

pytest.importorskip("scalib")
BENCH, DOCS = "leaklab.campaigns.runner.bench", Path(__file__).parents[2] / "docs"
simulators = pytest.importorskip(f"{BENCH}.simulators")
statistics = pytest.importorskip(f"{BENCH}.statistics")


@pytest.fixture(scope="module")
def firmware():
    return build(Target.load("fast"))


def test_the_hook_gives_a_sample_for_each_instruction_that_depends_on_the_data(firmware):
    peer, inputs = simulators.Unicorn(firmware), {"x": 3**150}
    trace = peer.trace(inputs).copy()
    instructions = sum(map(len, Device(firmware).events(inputs)))
    assert len(trace) == pytest.approx(instructions, rel=0.01)
    assert np.mean(trace != peer.trace({"x": 5**100})) > 0.3


def test_results_of_a_peer_are_checked(firmware, monkeypatch):
    monkeypatch.setattr(firmware.target.operation, "is_right", lambda *_: False)
    with pytest.raises(FirmwareError, match="Unicorn computed a wrong result"):
        simulators.Unicorn(firmware).trace({"x": 3})


def test_the_ratio_is_the_median_of_rounds_and_not_the_best():
    speeds = {"avx2": [8, 90, 30, 4, 20], "portable": [1] * 5, "peer": [2, 10, 10, 4, 1]}
    row = Comparison("work", "other", "", "", speeds).to_json()
    assert (row["ratio"], row["spread"], row["speed"], row["peer_speed"]) == (4, [1, 20], 8, 2)
    assert row["vectors"]["portable"]["ratio"] == 0.25


def test_statistics_that_disagree_with_the_peer_are_refused(monkeypatch):
    monkeypatch.setattr(f"{BENCH}.statistics._CPA_SHAPE", (20000, 4))
    monkeypatch.setattr(statistics.ByteSums, "r", lambda *_: np.zeros((256, 4)))
    with pytest.raises(LeaklabError, match="disagree on the correlations"):
        list(statistics.cpa(Effort(["portable"], 0, 1)))


def test_the_manual_shows_the_recorded_figures():
    script = runpy.run_path(str(DOCS / "performance_table.py"))
    recorded = json.loads((DOCS / "performance.json").read_text(encoding="utf-8"))
    assert script["figures"](recorded) in (DOCS / "performance.md").read_text(encoding="utf-8")


def test_command(capsys, monkeypatch):
    smaller = {
        "rates._ROUNDS": 1,
        "simulation._AUDIT_ROUNDS": 1,
        "simulation._MODULUS": "1fffffffffffffff",
        "simulation._rainbow": lambda name: None,
        "statistics._TTEST_SHAPE": (4096, 100),
        "statistics._PAIRS_SHAPE": (1024, 40),
        "statistics._CPA_SHAPE": (20000, 40),
    }
    for name, value in smaller.items():
        monkeypatch.setattr(f"{BENCH}.{name}", value)
    assert status_of("bench", "--json", "--seconds", "0", "--traces", "64") == 0
    rows = json.loads(capsys.readouterr().out)
    assert not lost("bench", rows)
    assert [(row["name"], row["peer"]) for row in rows] == [
        ("simulate-constant-flow", "unicorn"),
        ("simulate-variable-flow", "unicorn"),
        ("ttest-1", "scalib"),
        ("ttest-2", "scalib"),
        ("ttest-pairs", "scalib"),
        ("cpa", "scalib"),
        ("audit", "unicorn+scalib"),
    ]
    assert all(row["ratio"] == row["speed"] / row["peer_speed"] > 0 for row in rows)
