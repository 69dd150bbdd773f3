"""Draw what simple power analysis found in a trace, and how often it succeeds."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import ArrayLike, NDArray
from scipy.signal import welch

from leaklab.analysis.signal.envelope import envelope
from leaklab.analysis.spa.failure import Failure
from leaklab.analysis.spa.secret import Recovery
from leaklab.analysis.spa.steps import OPERATIONS, placed_steps
from leaklab.campaigns.report.figures import BLUE, GREY, RED, Plot
from leaklab.campaigns.report.tables import Record

_ROWS, _STEPS_IN_A_ROW = 3, 10
_SHOWN_CYCLES = 600
_UNITS = {
    "adc": "samples a cycle",
    "drift": "share of the frequency",
    "jitter": "share of a cycle",
    "bandwidth": "multiple of the clock",
    "trigger": "cycles",
    "hum": "ADC codes",
    "interrupt": "cycles between two",
    "noise": "ADC codes",
}
_COLOURS = {"A": "#0072b2", "a": "#9ad0f0", "B": "#d55e00", "b": "#f7c59f"}


def recovery_plot(trace: ArrayLike, recovery: Recovery, title: str) -> Plot:
    """The whole trace with the GCD marked, above its first steps in detail."""
    plot = _operations(np.asarray(trace), recovery.flow, recovery.samples, "Recovered operations")
    lead = len(recovery.flow) - len(recovery.flow.lstrip("."))
    plot.axes[1].set_title(f"From the first subtraction on (halvings of u before it: {lead})")
    plot.suptitle(f"{title}\nu = {recovery.secret:x}"[:160])
    return plot


def failure_plot(trace: ArrayLike, failure: Failure, title: str) -> Plot:
    """The likeliest steps, if any were read. Else the trace, a part of it, and its spectrum."""
    samples = np.asarray(trace)
    if failure.flow:
        plot = _operations(samples, failure.flow, failure.samples, "Operations that were read")
        checked = "which the modulus confirms" if failure.odd_part else "which nothing confirms"
        plot.axes[1].set_title(f"The likeliest steps, {checked}")
    else:
        plot = _spectrum(np.nan_to_num(samples, posinf=0, neginf=0), failure.samples_per_cycle)
    text = textwrap.fill(f"{failure.reason} {failure.advice}", 130)
    plot.suptitle(
        f"{title[:90]}: not recovered (stage: {failure.stage})\n{text}", fontsize="medium"
    )
    return plot


def sweep_plot(sweeps: Mapping[str, Sequence[Record]]) -> Plot:
    """For each effect, the share of the secrets that was recovered at each of its values."""
    columns = min(len(sweeps), 4)
    rows = -(-len(sweeps) // columns)
    caption = "Simulated. The bars are 95 % intervals."
    plot = Plot(
        "Success against each effect",
        caption,
        rows=rows,
        columns=columns,
        size=(3 * columns, 2.6 * rows + 0.3),
    )
    for axes in plot.axes[len(sweeps) :]:
        axes.set_visible(False)
    for axes, (name, records) in zip(plot.axes, sweeps.items(), strict=False):
        places = np.arange(len(records))
        right, partial, wrong = (
            np.array([100 * it[key] / it["attempts"] for it in records])
            for key in ("recovered", "partial", "wrong")
        )
        bars = abs(100 * np.array([it["interval"] for it in records]).T - right)
        axes.errorbar(places, right, bars, color=BLUE, marker="o", capsize=3, label="Recovered")
        axes.plot(places, right + partial, ":", color=GREY, label="Or up to a power of two")
        axes.plot(places, wrong, "x", color=RED, label="Wrong")
        axes.set_xticks(places, [it["sweep"]["value"] for it in records], rotation=45)
        axes.set(xlabel=f"{name} ({_UNITS[name]})", ylim=(-5, 105))
    plot.supylabel("Secrets (%)", fontsize="medium")
    plot.legend(
        *plot.axes[0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=3,
        frameon=False,
    )
    return plot


def _spectrum(samples: NDArray[Any], period: float | None) -> Plot:
    plot = Plot("What was found", "No steps were read.", rows=3, size=(12, 7))
    overview, part, spectrum = plot.axes
    overview.set(title="The whole trace", xlabel="Sample", ylabel="Power")
    part.set(title="A part of it", xlabel="Sample", ylabel="Power")
    spectrum.set(title="Its spectrum", xlabel="Share of the sample rate", ylabel="Density")
    if len(samples) < 2:
        return plot
    overview.fill_between(*envelope(samples), color="#555555", linewidth=0)
    shown = np.arange(len(samples))[len(samples) // 2 :][: int(_SHOWN_CYCLES * (period or 4))]
    part.plot(shown, samples[shown], color="#222222", linewidth=0.5)
    frequencies, power = welch(samples[: 1 << 20].astype(float), nperseg=min(len(samples), 4096))
    spectrum.semilogy(frequencies[1:], power[1:] + 1e-12, color=BLUE, linewidth=0.7)
    if period and period > 1:
        spectrum.axvline(1 / period, color=RED, alpha=0.4, label=f"Clock: {period:.4g} samples")
        spectrum.legend(frameon=False)
    return plot


def _operations(samples: NDArray[Any], flow: str, ends: NDArray[np.int64], title: str) -> Plot:
    letters, edges = placed_steps(flow, ends)
    plot = Plot(title, "Read from this trace and the modulus alone.", rows=1 + _ROWS, size=(12, 8))
    overview, *rows = plot.axes
    overview.fill_between(*envelope(samples), color="#555555", linewidth=0)
    overview.axvspan(edges[0], edges[-1], color="#009e73", alpha=0.35, linewidth=0)
    overview.set(xlim=(0, len(samples)), title=f"The whole trace: {len(flow)} steps")
    for row, axes in enumerate(rows):
        start, stop = row * _STEPS_IN_A_ROW, (row + 1) * _STEPS_IN_A_ROW
        _detail(axes, samples, edges[start : stop + 1], letters[start:stop])
    rows[-1].set_xlabel("Sample")
    plot.supylabel("Power (the trace's units)", fontsize="medium")
    plot.legend(
        handles=[Patch(color=_COLOURS[key], label=text) for key, text in OPERATIONS.items()],
        title="u starts as the secret, v as the modulus",
        loc="outside lower center",
        ncols=len(OPERATIONS),
    )
    return plot


def _detail(axes: Axes, trace: NDArray[Any], edges: NDArray[np.int64], letters: str) -> None:
    shown = np.arange(edges[0], edges[-1])
    axes.plot(shown, trace[shown], color="#222222", linewidth=0.4)
    for letter, start, stop in zip(letters, edges, edges[1:], strict=False):
        text, colour = OPERATIONS[letter], _COLOURS[letter]
        axes.axvspan(start, stop, facecolor=colour, edgecolor="white", linewidth=2, alpha=0.45)
        label = text.split(" = ")[1].replace(" ", "")
        axes.text(
            (start + stop) / 2, 0.87, label, ha="center", transform=axes.get_xaxis_transform()
        )
    low, high = axes.get_ylim()
    axes.set(xlim=(edges[0], edges[-1]), ylim=(low, high + 0.2 * (high - low)))
    axes.ticklabel_format(axis="x", style="plain", useOffset=False)
