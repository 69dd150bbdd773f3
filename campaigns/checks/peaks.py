"""From the peaks of a t-curve to the source lines behind them."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from leaklab.analysis.statistics.tvla import POOLED, Assessment, OrderResult
from leaklab.campaigns.checks.blame import finding
from leaklab.campaigns.results import Finding
from leaklab.campaigns.results.findings import one_per_line
from leaklab.campaigns.results.report import POWER_LINES, POWER_PEAKS
from leaklab.campaigns.results.view import Peaks
from leaklab.targets.program.source import SourceMap

_EXPLAINED = 1 / 5  # Of a peak's height, at least, by the leak that it is put down to.


def peaks(result: OrderResult, most: int) -> NDArray[np.int64]:
    """The samples above the threshold, the highest first."""
    samples = np.flatnonzero(np.abs(result.t) > result.threshold)
    return samples.take(np.argsort(-np.abs(result.t[samples]), kind="stable")[:most])


def blame_peaks(
    assessment: Assessment,
    pcs_at: Sequence[Callable[[NDArray[np.int64]], NDArray[np.int64]]],
    taps: Sequence[float] = (1,),
    lead: int = 0,
) -> dict[int, Peaks]:
    """The highest peaks at each order that leaks, with their instructions.

    `pcs_at` gives the instruction behind each of some samples, or -1 for none: one function
    for each fixed secret, or one for all. `taps` say how a cycle's leakage spreads over the samples
    from `lead` before it on, where that is known.
    """
    blamed = {}
    for order, result in assessment.orders.items():
        if result.verdict != "leak":
            continue
        samples = peaks(result, POWER_PEAKS)
        pcs = _onsets(result.t, samples, np.array(taps) ** order, lead)
        if order == 1:  # Where noise is low, t is as high in a leak's tail as at its onset.
            by_means = _onsets(np.subtract(*assessment.means), samples, np.array(taps), lead)
            pcs = np.where(result.secret[samples] == POOLED, by_means, pcs)
        secrets = result.secret[samples].clip(0, len(pcs_at) - 1)
        for secret in np.unique(secrets):
            pcs[secrets == secret] = pcs_at[secret](pcs[secrets == secret])
        blamed[order] = Peaks(samples=samples[pcs >= 0], pcs=pcs[pcs >= 0])
    return blamed


def rank_lines(
    assessment: Assessment, source: SourceMap, blamed: dict[int, Peaks]
) -> list[Finding]:
    """The lines with the highest peaks at each order."""
    findings = []
    for order, each in blamed.items():
        ranked, lines = [], set[object]()
        for rank in np.sort(np.unique(each.pcs, return_index=True)[1]):
            if len(lines) < POWER_LINES:
                pc, sample = int(each.pcs[rank]), int(each.samples[rank])
                t = float(assessment.orders[order].t[sample])
                message = f"|t| reaches {abs(t):.1f} at order {order}, in sample {sample:,}."
                peak = finding(source, pc, message, peak=True, t=t, order=order, sample=sample)
                peak.bus = each.buses.get(sample) or None
                ranked.append(peak)
                lines.add(peak.where)
        findings += one_per_line(ranked)
    return findings


def _onsets(
    t: NDArray[np.float32], samples: NDArray[np.int64], taps: NDArray[np.float64], lead: int
) -> NDArray[np.int64]:
    """For each peak, the sample of its cause: `lead` after the start of the best-fitting `taps`.

    The faint tail of a strong leak fits well, but must not claim a peak that it cannot explain.
    """
    sizes = np.abs(np.correlate(t, taps, "full")) / (taps @ taps)  # Of taps that end in a sample.
    sizes[: len(taps) - 1 - lead] = -1  # Their cause would lie before the trace.
    fits = sliding_window_view(sizes, len(taps))[samples, ::-1]
    explains = fits * np.abs(taps) >= _EXPLAINED * np.abs(t[samples, None])
    explains |= ~explains.any(axis=1, keepdims=True)
    return np.asarray(samples - np.where(explains, fits, -2).argmax(axis=1) + lead)
