"""The text, the plot and the page of attacks that were trained by simulation."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.ticker import PercentFormatter

from leaklab.campaigns.report.figures import BLUE, GREY, RED, Plot, legend_above
from leaklab.campaigns.report.tables import Page, Record, Table
from leaklab.capture.store.describe import ORIGIN_WORDS

_MEANING = (
    "Each attack learned from simulated traces alone, and found its offset without any label. An "
    "attempt on AES gets traces that no other attempt has, and succeeds if all 16 key bytes come "
    "first. For a ladder, success is the share of the bits that one trace gives. The control was "
    "trained on shuffled labels, and must fail. Intervals are at 95 %."
)
_COLUMNS = {
    "Attacked": "{name}",
    "Origin": "{origin}",
    "Trained under": "{model}",
    "Traces in an attempt": "{attack[traces]}",
    "Attempts": "{attack[attempts]}",
    "Success": "{attack[success]:.1%}",
    "Interval": "{attack[interval][0]:.1%} to {attack[interval][1]:.1%}",
    "Control": "{control[success]:.1%}",
    "Its interval": "{control[interval][0]:.1%} to {control[interval][1]:.1%}",
}
_CONFIRMED = {
    True: "It turns a plaintext into its ciphertext.",
    False: "It is wrong: it does not give the ciphertexts.",
    None: "There is no ciphertext to check it with.",
}
_UNSOUND = "The control did not fail, so the result may not come from what was learned."
_SHOWN = 400  # Samples.


def transfer_lines(result: Record) -> Iterator[str]:
    aes, origin = result["goal"] == "aes", ORIGIN_WORDS[result["origin"]]
    yield (
        f"Trained on {result['training']:,} simulated {'traces' if aes else 'steps'}, under "
        f"{result['model']}. Attacked {result['traces']:,} traces, {origin}."
    )
    yield (
        f"The mean traces correlate at {result['match']:.2f}, "
        f"with an offset of {result['offset']:,} samples."
    )
    if aes:
        yield f"Best guess: {result['guess']}. {_CONFIRMED[result['confirmed']]}"
    elif "attack" not in result:
        yield from (f"trace {index}: {bits}" for index, bits in enumerate(result["bits"]))
        yield "These bits are guesses. There is no field k to check them with."
    for label, key in (("The attack", "attack"), ("With shuffled labels, it", "control")):
        if it := result.get(key):
            found = (
                f"finds the key from {it['traces']:,} traces in {it['recovered']:,} of "
                f"{it['attempts']:,} attempts"
                if aes
                else f"reads {it['success']:.1%} of the bits from one trace"
            )
            yield f"{label} {found} ({it['interval'][0]:.1%} to {it['interval'][1]:.1%})."
    if is_unsound(result):
        yield _UNSOUND


def is_unsound(result: Record) -> bool:
    return "control" in result and not result["control"]["failed"]


def transfer_plot(result: Record) -> Plot:
    caption = "The mean traces as they were paired, and success with its 95 % interval."
    title, scored = result.get("name", "Trained by simulation"), "curve" in result
    plot = Plot(title, caption, columns=1 + scored, size=(11, 3))
    waves, axes = {key: row[-_SHOWN:] for key, row in result["waves"].items()}, plot.axes[0]
    axes.plot(waves["samples"], waves["attacked"], color=GREY, linewidth=0.8, label="attacked")
    axes.plot(waves["samples"], waves["simulated"], color=BLUE, linewidth=0.8, label="simulated")
    axes.set(xlabel="sample", ylabel="standard deviations")
    legend_above(axes)
    if scored:
        axes, curve, control = plot.axes[1], result["curve"], result["control"]
        at = [point["traces"] for point in curve]
        axes.plot(at, [it["success"] for it in curve], "o-", color=BLUE, ms=3, label="attack")
        low, high = np.transpose([point["interval"] for point in curve])
        axes.fill_between(at, low, high, color=BLUE, alpha=0.15, linewidth=0)
        axes.plot(control["traces"], control["success"], "x", color=RED, label="shuffled labels")
        axes.vlines(control["traces"], *control["interval"], color=RED)
        label = "keys recovered" if result["goal"] == "aes" else "bits right"
        axes.set(xlabel="traces in an attempt", ylabel=label)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        legend_above(axes)
    return plot


def transfer_page(results: Sequence[Record]) -> Page:
    meaning = " ".join(
        [_MEANING, *(f"{it['name']}: {_UNSOUND}" for it in results if is_unsound(it))]
    )
    parts: list[Table | Plot | str] = [Table.of(results, _COLUMNS, labels=3)]
    for result in results:
        parts += [transfer_plot(result), " ".join([*transfer_lines(result), result["note"]])]
    return Page("From simulation to silicon", meaning, parts)
