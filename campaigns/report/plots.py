"""The matplotlib figures of an audit's result, for `result.plot()`."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from leaklab.analysis.signal.envelope import envelope
from leaklab.analysis.statistics.tvla import CLASSIC_THRESHOLD
from leaklab.campaigns.report.figures import BLUE, GREY, ORANGE, RED, Plot
from leaklab.campaigns.results import Check, Gate, Order, Result
from leaklab.campaigns.results.curves import HeatMap
from leaklab.targets.support.errors import LeaklabError


def main_plot(result: Result) -> Plot:
    if result.curves.pairs and result.curves.pairs.samples:
        return heat_map(result.curves.pairs, result.checks[Gate.PAIRS])
    if result.curves.t:
        return t_curves(result)
    if not result.curves.durations:
        raise LeaklabError(f"{result.name} was not judged, so there is nothing to plot.")
    return cycle_histogram(result.curves.durations, result.curves.unit)


def cycle_histogram(counts: Mapping[int, int], unit: str) -> Plot:
    """`counts` says how many runs took each length."""
    low, high = min(counts), max(counts)
    caption = f"Every run took {low:,} {unit}." if low == high else f"{low:,} to {high:,} {unit}."
    plot = Plot("Running time", caption, size=(10, 1.8), fit=False)
    (axes,), width = plot.axes, -(-(high - low + 1) // 100)
    edges = np.arange(low - 8 * width, high + 9 * width + 1, width) - 0.5
    heights = np.histogram(list(counts), edges, weights=list(counts.values()))[0]
    axes.stairs(heights, edges, fill=True, color=BLUE, baseline=0.5)
    axes.set(xlabel=unit, ylabel="runs", yscale="log", ylim=(0.5, 2 * heights.max()))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    _whole_numbers(axes)
    return plot


def t_curves(result: Result) -> Plot:
    caption = (
        "Welch's t between the classes; every peak is kept. The red lines are the threshold "
        "corrected for the number of samples, and the dotted ones the classic 4.5."
    )
    tests = result.checks[Gate.POWER].orders
    plot = Plot("TVLA", caption, columns=len(tests), fit=False)
    for axes, (order, test) in zip(plot.axes, tests.items(), strict=True):
        if len(t := result.t(int(order))):
            axes.fill_between(*envelope(t, 600), color=BLUE, linewidth=0.8)
            axes.plot(test.max_at, t[test.max_at], "o", color=RED, markersize=3)
        for sign in (1, -1):
            axes.axhline(sign * test.threshold, color=RED, linewidth=0.9)
            axes.axhline(sign * CLASSIC_THRESHOLD, color=GREY, linewidth=0.8, linestyle=":")
        axes.set(xlabel="sample", ylabel=f"t, order {order}")
        _whole_numbers(axes)
    return plot


def heat_map(heat: HeatMap, check: Check) -> Plot:
    test, selected = check.orders[Order.SECOND], check.evidence["selected"]
    caption = (
        "|t| for the product of two samples; a cell shows the highest of its pairs. Red is above "
        f"the threshold of {test.threshold:.1f}, and the circle marks the highest peak."
    ) + " The axes hold only the selected samples." * bool(selected)
    plot = Plot("Pairs", caption, size=(10, 6))
    (axes,), t = plot.axes, np.array(heat.t)
    shown = np.where(np.tri(len(t), k=-1), np.nan, t)
    colours = colormaps["Blues"].with_extremes(over=RED)
    image = axes.imshow(
        shown, cmap=colours, vmin=0, vmax=test.threshold, origin="lower", interpolation="nearest"
    )
    plot.colorbar(image, ax=axes, extend="max", label="|t|", shrink=0.8)
    row, column = np.searchsorted(heat.samples, check.evidence["max_at"], side="right") - 1
    axes.plot(column, row, "o", color=ORANGE, fillstyle="none", markersize=14, clip_on=False)
    ticks = np.unique(np.linspace(0, len(t) - 1, 7).astype(int))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks, [f"{heat.samples[it]:,}" for it in ticks])
    axes.set(xlabel="later sample", ylabel="earlier sample", anchor="C")
    return plot


def _whole_numbers(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
