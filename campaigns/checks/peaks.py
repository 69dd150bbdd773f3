"""From the peaks of a t-curve to the source lines behind them."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.statistics.tvla import Assessment, OrderResult
from leaklab.campaigns.checks.blame import finding
from leaklab.campaigns.results import Finding
from leaklab.campaigns.results.findings import one_per_line
from leaklab.campaigns.results.report import POWER_LINES, POWER_PEAKS
from leaklab.campaigns.results.view import Peaks
from leaklab.targets.program.source import SourceMap


def peaks(result: OrderResult, most: int) -> NDArray[np.int64]:
    """The samples above the threshold, the highest first."""
    samples = np.flatnonzero(np.abs(result.t) > result.threshold)
    return samples.take(np.argsort(-np.abs(result.t[samples]), kind="stable")[:most])


def blame_peaks(
    assessment: Assessment,
    pcs_at: Sequence[Callable[[NDArray[np.int64]], NDArray[np.int64]]],
    taps: Sequence[float] = (1,),
) -> dict[int, Peaks]:
    """The highest peaks at each order that leaks, with their instructions.

    `pcs_at` gives the instruction behind each of some samples, or -1 for none: one function
    for each fixed secret, or one for all. `taps` is the
    filter that spreads a cycle's leakage over the samples after it, where that is known.
    """
    blamed = {}
    for order, result in assessment.orders.items():
        if result.verdict != "leak":
            continue
        samples = peaks(result, POWER_PEAKS)
        pcs = _onsets(result.t, samples, np.array(taps) ** order)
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
                ranked.append(peak)
                lines.add(peak.where)
        findings += one_per_line(ranked)
    return findings


def _onsets(
    t: NDArray[np.float32], samples: NDArray[np.int64], taps: NDArray[np.float64]
) -> NDArray[np.int64]:
    """For each peak, the sample at or before it from which `taps` match the curve best."""
    starts = samples[:, None] - np.arange(len(taps))
    match = np.zeros(starts.shape)
    for lag, tap in enumerate(taps):
        inside = (starts >= 0) & (starts + lag < len(t))
        match += tap * inside * t.take(starts + lag, mode="clip")
    return np.asarray(samples - np.abs(match).argmax(axis=1))
