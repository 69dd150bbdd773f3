"""The report in Chromium. It is one test with subtests, so that the browser starts once."""

import re
import shutil

import numpy as np
import pytest

import leaklab
from leaklab.campaigns.report import write_report
from leaklab.campaigns.results import Report
from leaklab.campaigns.results.view import Steps
from support.audits import write_manifest

HOSTILE = '</script><img src=x onerror="hacked=1">$$x$$'
CODE = f"""
__attribute__((noinline)) static void idle(void)
{{
    for (volatile int i = 0; i < 40; i++)
        continue;
}}
uint32_t f(const volatile uint32_t *s, uint32_t wipe)
{{
    idle();
    uint32_t word = *s; // {HOSTILE}
    idle();
    if (wipe)
        idle();
    PLANT
    return word;
}}
"""
KEYS = """arguments = [
    { name = "s", role = "secret", bytes = 4 },
    { name = "wipe", role = "public", by_value = true, value = 0 },
]"""
BRANCH = "if (word & 4) idle();"
DIVISION = "word = 1000000 / (word | 1);"
SHARES = """
void f(const volatile uint32_t *x, const volatile uint32_t *y, uint32_t *out)
{
uint32_t a = x[0];
uint32_t b = y[0];
out[0] = ~a, out[1] = b;
}
"""
SHARED = """arguments = [
    { name = "x", role = "shared", bytes = 4 }, { name = "out", role = "output", bytes = 8 }
]"""
FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


def results(folder):
    """Leaky code against a baseline, a masking failure, and traces too long to keep whole."""
    model = folder / "model.toml"
    model.write_text("format = 1\nnoise = 1\noffset = 500\n[weight]\ndata = 1")
    path = write_manifest(folder, CODE.replace("PLANT", DIVISION), KEYS)
    leaklab.audit(path, board="m4", power=False, out=folder / "old")
    write_manifest(folder, CODE.replace("PLANT", BRANCH), KEYS)
    options = {"board": "m4", "model": model, "baseline": folder / "old/report.json"}
    (leaky,) = leaklab.audit(path, traces=400, **options).results
    leaky.name = HOSTILE
    for place in leaky.curves.view.listing.places:
        place.function = place.function.replace("idle", f"idle{HOSTILE}")
    path = write_manifest(folder, SHARES, SHARED, "shares")
    (masked,) = leaklab.audit(path, board="m4", power=False).results
    rng, classes = np.random.default_rng(0), np.arange(600) % 2
    traces = rng.normal(size=(600, 100))
    traces[classes == 0, 70] += 2
    (stored,) = leaklab.tvla(traces, classes).results
    view = stored.curves.view
    for curves in (view.t, view.means):
        curves |= {k: np.r_[rng.standard_normal(1_000_000, "f4"), it] for k, it in curves.items()}
    edges = np.array([100, 150, 180, 260])
    stored.curves.steps = Steps(trace=rng.normal(size=400), secret="2a", letters="AaB", edges=edges)
    return leaky, masked, stored


class Shown:
    """One result's linked view."""

    def __init__(self, page, number, result, view=0):
        assert not result.error
        self.page, self.result = page, result
        self.root = page.locator(f"#result-{number} .explorer").nth(view)
        self.root.scroll_into_view_if_needed()
        self.root.and_(page.locator("[data-state=ready]")).wait_for()

    def text(self, selector):
        self.page.evaluate("new Promise(requestAnimationFrame)")
        return " ".join(self.root.locator(selector).all_text_contents())

    def press(self, pane, *keys):
        for key in keys:
            self.root.locator(pane).press(key)

    def row(self, pane, text):
        return self.root.locator(f"{pane} .row", has_text=text).first

    def sight(self):
        return [int(it.replace(",", "")) for it in re.findall(r"[\d,]+", self.text(".range"))]

    def point(self, plot, sample):
        """Where a sample is on the page."""
        holder = self.root.locator(".plots .plot").nth(plot)
        holder.scroll_into_view_if_needed()
        box, (first, last) = holder.bounding_box(), self.sight()
        share = (sample + 0.5 - first) / (last + 1 - first)
        return box["x"] + 64 + share * (box["width"] - 72), box["y"] + 30


def witnesses_are_overlaid_where_they_part(view):
    assert BRANCH in view.text(".source [aria-selected]")
    assert view.root.locator(".parting canvas").count()
    first, second = view.root.locator(".ways ul").all_text_contents()
    assert first != second and view.result.findings("flow")[0].instruction in first
    view.root.locator(".story ol .link").first.click()
    assert "word = *s" in view.text(".source [aria-selected]")
    assert view.text(".source [aria-selected] .tag") == "path 1"


def a_peak_leads_to_its_instruction_line_and_bus(view):
    (peak,) = (it for it in view.result.findings("power1") if "word = *s" in it.source)
    view.row(".source", "if (wipe)").click()
    view.page.mouse.click(*view.point(2, peak.sample + 1))
    view.root.locator(".status", has_text=f"Sample {peak.sample:,} ").wait_for()
    assert "data bus" in view.text(".status")
    assert peak.instruction in view.text(".listing [aria-selected]")
    assert "word = *s" in view.text(".source [aria-selected]")


def the_mouse_and_the_keyboard_zoom(view):
    whole = view.sight()
    view.page.mouse.move(*view.point(1, 100))
    view.page.mouse.down()
    view.page.mouse.move(*view.point(1, 200), steps=3)
    view.page.mouse.up()
    assert view.sight() == pytest.approx([100, 200], abs=3)
    view.press(".plots", "Enter")
    assert np.ptp(view.sight()) < 30
    view.press(".plots", "0")
    assert view.sight() == whole


def a_line_leads_to_its_cycles(view):
    peak = next(it for it in view.result.findings("power1") if "word = *s" in it.source)
    view.row(".source", "if (wipe)").click()
    view.press(".source", "ArrowUp", "ArrowUp", "Enter")
    first, last = view.sight()
    assert first < peak.sample < last < first + 30
    view.row(".source", "volatile int i").click()
    view.press(".plots", "]")
    assert int(re.search(r"Sample (\d+)", view.text(".status"))[1]) > peak.sample
    assert f"idle{HOSTILE}" in view.text(".plot-title")


def the_source_shows_what_ran_and_what_is_tainted(view):
    assert "word = *s" in view.text(".source .tainted.leaks")
    assert "if (wipe)" in view.text(".source .ran")
    assert "idle();" in view.text(".source .never") and "wipe" not in view.text(".source .never")


def findings_are_new_or_gone(view):
    assert "new" in view.text(".findings .row >> nth=0")
    assert view.text(".findings .gone .badge") == "gone"
    assert [it.instruction[:4] for it in view.result.gone] == ["udiv"]
    assert view.result.gone[0].source in view.page.locator("#result-1 div.finding").inner_text()


def text_stays_text(view):
    assert view.page.locator("h2").first.inner_text() == HOSTILE
    assert HOSTILE in view.text(".source")
    assert not view.page.locator("img").count() and not view.page.evaluate("window.hacked")


def a_masking_finding_shows_both_instructions(view):
    found = view.result.findings("masking")[0]
    assert view.text(".listing .tagged .tag") == "first second"
    assert view.text(".listing .tagged .text") == f"{found.other.instruction} {found.instruction}"
    assert view.text(".source .tagged .text") == f"{found.other.source} {found.source}"


def a_long_trace_keeps_its_peak_and_says_what_it_lost(view):
    assert "Sample 1,000,070 " in view.text(".status")
    assert f"t = {view.result.t(1)[70]:.1f} at order 1" in view.text(".status")
    view.press(".plots", "Enter", "ArrowRight")
    assert "Sample 1,000,071 " in view.text(".status")
    view.press(".plots", "p")
    assert "Sample 1,000,070 " in view.text(".status")
    view.press(".plots", "0")
    view.page.mouse.click(*view.point(0, 500_000))
    view.root.locator(".status", has_text="Single samples are not kept here").wait_for()


def recovered_steps_lie_on_their_trace(view):
    view = Shown(view.page, 3, view.result, 1)
    for sample, step in ((160, "2 of 3: u = u / 2"), (200, "3 of 3: v = (v - u) / 2")):
        view.page.mouse.click(*view.point(1, sample))
        assert step in view.text(".status")


def stills_and_findings_stand_in(page):
    assert not page.locator(".explorer").first.is_visible()
    assert page.locator("#result-1 .still", has_text="t, order 1").is_visible()
    assert page.locator("#result-1 .still", has_text="The two inputs").is_visible()
    assert BRANCH in page.locator("#result-1").inner_text()


CHECKS = (
    [
        witnesses_are_overlaid_where_they_part,
        a_peak_leads_to_its_instruction_line_and_bus,
        the_mouse_and_the_keyboard_zoom,
        a_line_leads_to_its_cycles,
        the_source_shows_what_ran_and_what_is_tainted,
        findings_are_new_or_gone,
        text_stays_text,
    ],
    [a_masking_finding_shows_both_instructions],
    [a_long_trace_keeps_its_peak_and_says_what_it_lost, recovered_steps_lie_on_their_trace],
)


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_the_report_in_a_browser(tmp_path, subtests):
    api = pytest.importorskip("playwright.sync_api")
    shown = results(tmp_path)
    write_report(Report(results=shown), tmp_path)
    address, errors, requests = (tmp_path / "report.html").as_uri(), [], []
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1280, "height": 700})
        page.set_default_timeout(60_000)
        page.on("pageerror", errors.append)
        page.on("console", lambda it: it.type == "error" and errors.append(it.text))
        page.on("request", lambda it: requests.append(it.url))
        page.goto(address)
        for number, (result, checks) in enumerate(zip(shown, CHECKS, strict=True), 1):
            view = Shown(page, number, result)
            for check in checks:
                with subtests.test(check.__name__):
                    check(view)
        assert not errors and [it for it in requests if not it.startswith("data:")] == [address]
        with subtests.test("in print"):
            page.emulate_media(media="print")
            stills_and_findings_stand_in(page)
        with subtests.test("without scripts"):
            page = browser.new_page(java_script_enabled=False)
            page.goto(address)
            stills_and_findings_stand_in(page)
