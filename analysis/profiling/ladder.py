"""Profiling of a Montgomery ladder whose traces are already cut into one segment for each bit."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from leaklab.analysis.profiling.beam import Floats
from leaklab.analysis.profiling.classified import POINTS
from leaklab.analysis.profiling.classifiers import Method, fit_classifier, points_of_interest
from leaklab.analysis.profiling.schemes import Integers


def read_bits(training: Floats, bits: Integers, attacked: Floats, method: Method = "lda") -> Floats:
    """The log-odds that each bit is 1, as (trace, step). Both sets are (trace, step, sample).

    `bits` is (trace, step). Each set is centred on its own mean, which removes what differs between
    two sessions, provided that its scalars have about as many ones as zeros.
    """
    training, attacked = _common_part(training, attacked)
    known, unknown = (
        (each - each.mean(axis=(0, 1))).reshape(-1, each.shape[2]) for each in (training, attacked)
    )
    chosen = points_of_interest(known, bits.ravel(), POINTS)
    scale = known[:, chosen].std(axis=0) + 1e-20
    classifier = fit_classifier(method, known[:, chosen] / scale, bits.ravel(), 2)
    logs = np.log(classifier.probabilities(unknown[:, chosen] / scale) + 1e-4)
    odds = logs[:, 1] - logs[:, 0] - np.log(bits.mean() / (1 - bits.mean()))
    return np.asarray(odds.reshape(attacked.shape[:2]))


def _common_part(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Cut the wider segments to where their mean looks most like that of the narrower."""
    if first.shape[2] < second.shape[2]:
        return _common_part(second, first)[::-1]
    width = second.shape[2]
    apart = sliding_window_view(first.mean(axis=(0, 1)), width) - second.mean(axis=(0, 1))
    start = int(apart.var(axis=1).argmin())
    return first[:, :, start : start + width], second
