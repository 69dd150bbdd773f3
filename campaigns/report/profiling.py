"""The page of a profiling campaign."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.ticker import PercentFormatter

from leaklab.campaigns.report.figures import Plot
from leaklab.campaigns.report.tables import INTERVAL, Page, Record, Table

_MEANING = (
    "A profile is learnt from traces of other secrets, and each attempt then gets one trace. "
    "Decisions are scored on that trace, before any check; chance is the share of the commonest "
    "one. An attempt that is neither recovered nor wrong reported failure. Noise is in ADC codes."
)
_TOGETHER = " An attempt that failed got more traces of its secret, up to {}."
_COLUMNS = {
    "Traces of": "{traces}",
    "Origin": "{origin}",
    "Method": "{method}",
    "Noise": "{noise:.3g}",
    "Trained on": "{training_traces}",
    "Decisions right": "{accuracy:.2%}",
    "From all traces": "{accuracy_together:.1%}",
    "By chance": "{chance:.1%}",
    "Recovered": "{recovered} of {attempts}",
    "95 % interval": INTERVAL,
    "Wrong": "{wrong}",
    "Median traces": "{median}",
    "For 9 in 10": "{most}",
    "Failed at": "{stages}",
}
_AXES = {"noise": "noise, in ADC codes", "training_traces": "training traces"}


def profiling_page(results: Sequence[Record], swept: Sequence[str], together: int = 1) -> Page:
    """With `together` above 1, an attempt could take so many traces."""
    rows = [result | {"stages": stages(result)} for result in results]
    if together > 1:
        rows = [row | {"median": _needed(row, 0.5), "most": _needed(row, 0.9)} for row in rows]
    draw = partial(_traces_needed, together) if together > 1 else _success
    plots = [draw([row for row in rows if key in row], key) for key in swept]
    meaning = _MEANING + _TOGETHER.format(together) * (together > 1)
    return Page("Profiled attacks", meaning, [Table.of(rows, _COLUMNS, labels=3), *plots])


def stages(result: Record) -> str:
    """Where the attempts that failed did so."""
    return ", ".join(f"{stage} {count}" for stage, count in result.get("failed_at", {}).items())


def _needed(result: Record, share: float) -> int | None:
    """The traces with which that share of the attempts had succeeded, if it ever did."""
    needed = sorted(map(int, Counter[str](result.get("needed", {})).elements()))
    rank = math.ceil(share * result["attempts"])
    return needed[rank - 1] if 0 < rank <= len(needed) else None


def _traces_needed(limit: int, results: Sequence[Record], key: str) -> Plot:
    caption = (
        "The traces of a secret are doubled until the attack succeeds. The line is the median, and "
        f"the band runs from a tenth of the secrets to nine tenths. Above {limit}, it gave up."
    )
    plot = Plot(f"Traces needed against {_AXES[key]}", caption, size=(8, 3.4))
    (axes,) = plot.axes
    for label, points in _curves(results, key).items():
        at = [point[key] for point in points]
        low, median, high = (
            [_needed(point, share) or 2 * limit for point in points] for share in (0.1, 0.5, 0.9)
        )
        (line,) = axes.plot(at, median, "o-", markersize=3, label=label)
        axes.fill_between(at, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    counts = [1 << power for power in range((limit - 1).bit_length())] + [limit]
    axes.set(ylabel="traces of one secret", yscale="log")
    axes.set_yticks([*counts, 2 * limit], [*map(str, counts), "more"])
    _finish(plot, results, key)
    return plot


def _success(results: Sequence[Record], key: str) -> Plot:
    caption = "One trace for each secret. The bands are Wilson's 95 % intervals."
    plot = Plot(f"Success against {_AXES[key]}", caption, columns=2, size=(10, 3.2))
    secrets, decisions = plot.axes
    for label, points in _curves(results, key).items():
        at = [point[key] for point in points]
        shares = [point["recovered"] / point["attempts"] for point in points]
        (line,) = secrets.plot(at, shares, "o-", markersize=3, label=label)
        low, high = np.transpose([point["interval"] for point in points])
        secrets.fill_between(at, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
        decisions.plot(at, [point["accuracy"] or np.nan for point in points], "o-", markersize=3)
    for axes, label in ((secrets, "secrets recovered"), (decisions, "decisions right")):
        axes.set(ylabel=label)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    _finish(plot, results, key)
    return plot


def _curves(results: Sequence[Record], key: str) -> dict[str, list[Record]]:
    """Against `noise` or `training_traces`, there is a curve for each choice of all the rest."""
    curves: dict[str, list[Record]] = {}
    other = "training" if key == "noise" else "noise"
    varying = [k for k in ("traces", "method", other) if len({r.get(k) for r in results}) > 1]
    for result in sorted(results, key=lambda result: result[key]):
        parts = [f"{k} {result.get(k)}" if k == other else result[k] for k in varying or ["traces"]]
        curves.setdefault(", ".join(parts), []).append(result)
    return curves


def _finish(plot: Plot, results: Sequence[Record], key: str) -> None:
    ticks = sorted({result[key] for result in results})
    for axes in plot.axes:
        axes.set(xlabel=_AXES[key], xscale="log" if ticks and ticks[0] > 0 else "linear")
        axes.minorticks_off()
        axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    if results:
        plot.legend(loc="outside right center", frameon=False, fontsize=9)
