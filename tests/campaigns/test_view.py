"""What the report's linked view is made from, and how large it gets."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import leaklab
from leaklab.campaigns.report import write_report
from leaklab.campaigns.report.explorer import explorer, share
from leaklab.campaigns.report.packing import scripts
from leaklab.campaigns.report.resolution import Resolution
from leaklab.campaigns.results import Curves, Report
from support.audits import write_manifest

# The secret is in r4 when `spill` saves and restores it, on its two braces.
SPILLS = """
__attribute__((noinline)) void spill(void)
{
    __asm__ volatile("nop; nop; nop; nop; nop; nop; nop; nop" ::: "r4", "lr");
} /* spill */
uint32_t f(const uint32_t *s)
{
    register uint32_t kept __asm__("r4") = *s;
    __asm__ volatile("nop; nop; nop; nop; nop; nop; nop; nop" : "+r"(kept));
    spill();
    __asm__ volatile("nop; nop; nop; nop; nop; nop; nop; nop" : "+r"(kept));
    return kept;
}
"""
# The load shows three cycles late, in the last of two samples, while a `nop` runs.
LAGGING = """samples_per_cycle = 2
lead = 1
[weight]
data = 1
[lags]
"weight.data" = [0, 0, 0, 0, 0, 0, 0, 0, 0, 1]
"""


def audit(folder, terms, **options):
    (folder / "model.toml").write_text(f"format = 1\nnoise = 1\noffset = 500\n{terms}")
    path = write_manifest(folder, SPILLS)
    return leaklab.audit(path, board="m4", model=folder / "model.toml", traces=400, **options)


@pytest.fixture(scope="module")
def spilled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spilled")
    return folder, audit(folder, "[weight]\ndata = 1", out=folder / "out").results[0]


def test_a_peak_names_no_brace(spilled):
    found = spilled[1].findings("power1")
    moves = {it.instruction.split()[0]: it.source for it in found if it.function == "spill"}
    assert moves["push"].endswith("void spill(void)") and moves["pop"].startswith("__asm__")
    listing = spilled[1].curves.view.listing
    places = (listing.places[it.place] for it in listing.instructions)
    assert all(re.search(r"^\s*\w", listing.sources[it.file][it.line]) for it in places)


def test_a_baseline_with_its_peaks_on_braces_still_knows_them(spilled, tmp_path):
    folder, _ = spilled
    old = json.loads((folder / "out/report.json").read_text())
    old["results"][0]["setup"]["firmware_sha256"] = "another"
    moved = [
        it for it in old["results"][0]["checks"]["power"]["findings"] if it["function"] == "spill"
    ]
    for source, expected in (("}", True), ("other();", False)):
        for it in moved:
            it.update(source=source, id="0")
        (tmp_path / "old.json").write_text(json.dumps(old))
        result = audit(folder, "[weight]\ndata = 1", baseline=tmp_path / "old.json").results[0]
        assert {it.known for it in result.findings("power") if it.function == "spill"} == {expected}


@pytest.mark.parametrize(
    ("terms", "bus"),
    [
        ("[weight]\ndata = 1\naddress = 3\nresult = 0.05", "data bus"),
        ("[weight]\nwrite = 1\ndata = 0.05", "write bus"),
        (LAGGING, "data bus"),
        ("overwrite = 1\n[weight]\ndata = 0.05", "register"),
    ],
)
def test_a_peak_names_the_bus_that_the_model_makes_leak(spilled, terms, bus):
    """The address bus moves the most in the first model, but never with the secret."""
    result = audit(spilled[0], terms).results[0]
    for order in ("power1", "power2"):
        assert min(result.findings(order), key=lambda it: it.sample).bus == bus


def test_a_peak_goes_to_its_cause_though_the_terms_lag_unlike(spilled):
    """The address bus, which carries no secret, makes the model's usual response an early one."""
    terms = LAGGING.replace("data = 1", "data = 1\naddress = 4")
    found = audit(spilled[0], terms).results[0].findings("power1")
    assert {it.instruction.split()[0] for it in found} <= {"ldr", "push", "pop"}
    assert min(found, key=lambda it: it.sample).instruction == "ldr r4, [r0]"


def test_the_timeline_has_each_finding_at_its_sample(spilled):
    result = spilled[1]
    listing = result.curves.view.listing
    (run,) = listing.timelines
    assert len(run.instructions) == result.cycles.max
    for found in result.findings("power"):
        assert listing.instructions[run.instructions[found.sample]].address == int(
            found.address, 16
        )
        callers = listing.stacks[run.stacks[found.sample]]
        assert len(callers) == (found.function == "spill")


def test_curves_survive_a_checkpoint(spilled):
    result = spilled[1]
    data, arrays = result.curves.split()
    again = result.model_copy(
        update={"curves": Curves.joined(json.loads(json.dumps(data)), arrays)}
    )
    assert explorer(again, share(1)).data == explorer(result, share(1)).data


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(1, 200_000),
    st.integers(2048, 20_000),
    st.lists(st.integers(0, 200_000), max_size=4),
)
def test_bins_cover_the_trace_keep_its_peaks_and_resolve_the_first_focus(length, bins, foci):
    resolution, curve = Resolution(length, bins, foci), np.sin(np.arange(length) ** 2.0)
    starts = resolution.starts
    assert starts[0] == 0 and (np.diff(starts, append=length) > 0).all()
    assert len(starts) <= bins + resolution.step
    assert resolution.reduce(np.maximum, curve).max() == curve.max()
    focus = next(it for it in (*foci, 0) if it < length)
    assert any(first <= focus < stop for first, stop in resolution.stretches)
    assert all({*range(first, stop)} <= {*starts.tolist()} for first, stop in resolution.stretches)


def test_twenty_million_cycles_fit_in_six_megabytes(spilled, tmp_path):
    """Noise is the worst case, since it does not compress."""
    result, cycles = spilled[1].model_copy(deep=True), 20_000_000
    view, rng = result.curves.view, np.random.default_rng(0)
    noise = np.tile(30 * rng.standard_normal(cycles // 20, np.float32), 20)
    view.t, view.means = dict.fromkeys(view.t, noise), dict.fromkeys(view.means, noise)
    (run,) = view.listing.timelines
    run.instructions = rng.integers(0, len(view.listing.instructions), cycles, np.uint8)
    run.stacks = np.zeros(cycles, np.uint8)
    write_report(Report(results=[result]), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert 3_000_000 < len(page.encode()) < 6_000_000
    assert "Of 20,000,000 samples, single ones are kept" in page


@pytest.mark.parametrize("results", [1, 10, 30, 40])
def test_the_shares_of_many_results_leave_room_for_their_text(results):
    text = 90_000  # BEEA's, which has the most findings.
    limit = 6_000_000 if results <= 10 else 15_000_000
    assert results * (share(results) + text) + len(scripts().library) < limit


def test_code_that_is_too_large_keeps_its_text_around_the_findings(spilled):
    result = spilled[1].model_copy(deep=True)
    (lines,) = result.curves.view.listing.sources.values()
    rng = np.random.default_rng(0)
    lines |= {number: rng.bytes(50).hex() for number in range(100, 3000)}
    shown = explorer(result, 100_000)
    assert shown.abridged and len(shown.data) < 100_000
    assert not explorer(result, 1_000_000).abridged
