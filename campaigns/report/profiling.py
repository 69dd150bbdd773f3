"""The table and the plots of a profiling campaign."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.stats import binomtest

from leaklab.campaigns.report.plots import figure
from leaklab.campaigns.results import Figure

COLUMNS = (
    *("Traces of", "Origin", "Method", "Noise", "Trained on"),
    *("Decisions right", "By chance", "Recovered", "95 % interval", "Wrong"),
)

_AXES = {"noise": "noise, in ADC codes", "training_traces": "training traces"}

Row = dict[str, Any]


def interval(result: Row) -> list[float]:
    """Wilson's 95 % interval for the share of secrets recovered."""
    found = binomtest(result["recovered"], result["attempts"]).proportion_ci(method="wilson")
    return [float(found.low), float(found.high)]


def row(result: Row) -> list[str]:
    def shown(key: str, form: str) -> str:
        return "" if result.get(key) is None else form.format(result[key])

    return [
        result["traces"],
        result["origin"],
        result["method"],
        shown("noise", "{:.3g}"),
        str(result["training_traces"]),
        shown("accuracy", "{:.2%}") + shown("accuracy_together", "; {:.1%} from all traces"),
        shown("chance", "{:.1%}"),
        f"{result['recovered']} of {result['attempts']}",
        "{:.0%} to {:.0%}".format(*result["interval"]),
        shown("wrong", "{}"),
    ]


def success(results: Sequence[Row], key: str) -> Figure:
    """Success against `noise` or `training_traces`: a curve for each choice of all the rest."""
    results, curves = [result for result in results if key in result], dict[str, list[Row]]()
    other = "training" if key == "noise" else "noise"
    varying = [k for k in ("traces", "method", other) if len({r.get(k) for r in results}) > 1]
    for result in sorted(results, key=lambda result: result[key]):
        parts = [f"{k} {result.get(k)}" if k == other else result[k] for k in varying or ["traces"]]
        curves.setdefault(", ".join(parts).replace("$", r"\$"), []).append(result)

    def draw(secrets: Axes, decisions: Axes) -> None:
        for label, points in curves.items():
            at = [point[key] for point in points]
            shares = [point["recovered"] / point["attempts"] for point in points]
            (line,) = secrets.plot(at, shares, "o-", markersize=3, label=label)
            low, high = np.transpose([point["interval"] for point in points])
            secrets.fill_between(at, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
            decisions.plot(
                at, [point["accuracy"] or np.nan for point in points], "o-", markersize=3
            )
        ticks = sorted({result[key] for result in results})
        for axes, label in ((secrets, "secrets recovered"), (decisions, "decisions right")):
            axes.set(xlabel=_AXES[key], ylabel=label)
            if ticks and ticks[0] > 0:
                axes.set_xscale("log")
                axes.minorticks_off()
            axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        if curves:
            secrets.figure.legend(loc="outside right center", frameon=False, fontsize=9)

    caption = "One trace for each secret. The bands are Wilson's 95 % intervals."
    return figure(f"Success against {_AXES[key]}", caption, draw, panels=2, size=(10, 3.2))
