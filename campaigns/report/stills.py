"""A result's plots as still SVG, for print and for readers without scripts.

They are a few outlines that templates/parts.html fills in. matplotlib would take longer over them
than many audits do.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leaklab.analysis.signal.envelope import envelope
from leaklab.analysis.spa.steps import OPERATIONS
from leaklab.analysis.statistics.tvla import CLASSIC_THRESHOLD
from leaklab.campaigns.results import Gate, Result
from leaklab.campaigns.results.view import Parting, Steps

_WIDTH, _HEIGHT, _POINTS = 920, 100, 460
_STEPS = 12
_COLOURS = ("first", "second", "third")


@dataclass(frozen=True)
class Axis:
    name: str
    low: float
    high: float
    log: bool = False

    def shares(self, values: ArrayLike) -> NDArray[np.float64]:
        """From 0 at `low` to 1 at `high`."""
        points = np.array([self.low, self.high, *np.atleast_1d(values)], np.float64)
        low, high, *rest = np.log(points.clip(self.low)) if self.log else points
        return np.asarray((np.array(rest) - low) / ((high - low) or 1))

    def ticks(self, most: int) -> list[tuple[float, str]]:
        """Round values, each with its share and its label."""
        if self.log:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            values = [
                k * 10.0**it for it in powers for k in ((1, 2, 5) if len(powers) < 4 else (1,))
            ]
        else:
            rough = ((self.high - self.low) or 1) / most
            power = 10.0 ** math.floor(math.log10(rough))
            step = next(k * power for k in (1, 2, 5, 10) if k * power >= rough)
            values = [step * (math.ceil(self.low / step) + it) for it in range(most + 1)]
        values = [it for it in values if self.low <= it <= self.high]
        return [*zip(self.shares(values).tolist(), (f"{it:,.9g}" for it in values), strict=True)]


@dataclass
class Still:
    title: str
    caption: str
    x: Axis
    y: Axis
    shapes: list[tuple[str, str]] = field(default_factory=list)
    """The class and the points of each polyline, in a box of `width` by `height`."""
    legend: dict[str, str] = field(default_factory=dict)
    width, height = _WIDTH, _HEIGHT

    def draw(self, style: str, x: ArrayLike, y: ArrayLike, label: str | None = None) -> Self:
        points = np.column_stack([self.x.shares(x) * _WIDTH, (1 - self.y.shares(y)) * _HEIGHT])
        finite = points[np.isfinite(points).all(axis=1)].tolist()
        self.shapes.append((style, " ".join(f"{a:.1f},{b:.1f}" for a, b in finite)))
        self.legend |= {style: label} if label else {}
        return self


def trace_stills(result: Result) -> Iterator[Still]:
    """What the linked view shows at first."""
    view = result.curves.view
    if not (length := max(map(len, view.t.values()), default=0)):
        return
    samples = Axis("sample", 0, length - 1)
    starts = np.unique(np.arange(_POINTS) * length // _POINTS)
    widths = np.diff(starts, append=length)
    with np.errstate(invalid="ignore", over="ignore"):
        means = {name: np.add.reduceat(it, starts) / widths for name, it in view.means.items()}
    caption = "Smoothed." if length > _POINTS else ""
    yield _lines(
        Still("Mean trace", caption, samples, _spanning("", *means.values())), starts, means
    )
    for order, t in view.t.items():
        limit, (start, low, high) = view.thresholds[order], envelope(t, _POINTS)
        caption = f"Every peak is kept. The threshold is {limit:.1f}, and the dotted lines are 4.5."
        still = Still(
            f"t, order {order}", caption, samples, _spanning("", low, high, [-limit, limit])
        )
        still.draw("first area", np.r_[start, start[::-1]], np.r_[high, low[::-1]])
        for style, level in (("threshold", limit), ("classic", CLASSIC_THRESHOLD)):
            for sign in (1, -1):
                still.draw(style, [0, length - 1], [sign * level] * 2)
        yield still


def other_stills(result: Result) -> Iterator[Still]:
    """What the linked view does not show."""
    if len(result.curves.durations) > 1:
        yield _histogram(result.curves.durations, result.curves.unit)
    if (power := result.checks.get(Gate.POWER)) and power.evidence.get("curve"):
        yield _growth(power.evidence["curve"])


def parting_still(parting: Parting) -> Still:
    first, second = parting.witnesses
    rate = len(first.samples) // len(first.pcs)
    x = [np.arange(len(it.samples)) / rate - it.before for it in parting.witnesses]
    cycles = Axis("cycles from this instruction", min(it[0] for it in x), max(it[-1] for it in x))
    caption = (
        f"Simulated without noise, at visit {parting.visit:,}: cycle {first.cycle:,} of the first "
        f"and {second.cycle:,} of the second."
    )
    still = Still("The two inputs", caption, cycles, _spanning("", first.samples, second.samples))
    still.draw("classic", [0, 0], [still.y.low, still.y.high])
    still.draw("first", x[0], first.samples, "first input")
    return still.draw("second", x[1], second.samples, "second input")


def steps_still(steps: Steps) -> Still:
    edges = steps.edges[: _STEPS + 1]
    start, low, high = envelope(steps.trace[edges[0] : edges[-1]], _POINTS)
    axes = Axis("sample", edges[0], edges[-1]), _spanning("", low, high)
    still = Still("The first steps", "", *axes)
    for letter, left, right in zip(steps.letters, edges, edges[1:], strict=False):
        style, y = f"step{[*OPERATIONS].index(letter)} area", [still.y.low, still.y.high]
        still.draw(style, [left, left, right, right], [*y, *y[::-1]], OPERATIONS[letter])
    return still.draw("third", edges[0] + start.repeat(2), np.column_stack([low, high]).ravel())


def _histogram(counts: Mapping[int, int], unit: str) -> Still:
    low, high = min(counts), max(counts)
    width = -(-(high - low + 1) // 100)
    edges = np.arange(low - 8 * width, high + 9 * width + 1, width) - 0.5
    heights = np.histogram(list(counts), edges, weights=list(counts.values()))[0]
    axes = Axis(unit, edges[0], edges[-1]), Axis("runs", 0.6, 1.5 * heights.max(), log=True)
    still = Still("Running time", f"{low:,} to {high:,} {unit}.", *axes)
    return still.draw("first area", edges.repeat(2), np.r_[0, heights.repeat(2), 0])


def _growth(curve: list[dict[str, Any]]) -> Still:
    traces = [max(1, point["traces"]) for point in curve]
    peaks = {f"order {k}": [it["max_t"][k] for it in curve] for k in curve[-1]["max_t"]}
    top = max(10, *(each for it in peaks.values() for each in it))
    caption = "A leak grows with the square root of the number of traces. Chance stays level."
    axes = Axis("traces", traces[0], traces[-1], log=True), Axis("", 1, 1.2 * top, log=True)
    still = _lines(Still("Max |t| against traces", caption, *axes), traces, peaks)
    return still.draw("threshold", traces, [it["threshold"] for it in curve], "threshold")


def _lines(still: Still, x: ArrayLike, curves: Mapping[str, ArrayLike]) -> Still:
    for colour, (label, y) in zip(_COLOURS, curves.items(), strict=False):
        still.draw(colour, x, y, label)
    return still


def _spanning(name: str, *curves: ArrayLike) -> Axis:
    values = np.concatenate([np.asarray(it, np.float64) for it in curves])
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    margin = 0.05 * (high - low) or 1
    return Axis(name, float(low - margin), float(high + margin))
