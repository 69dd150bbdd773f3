"""A family of fixed-against-random tests that share one false-alarm rate."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis.statistics.welch import Criterion, Estimate, t_statistic

CLASSIC_THRESHOLD = 4.5
MIN_TRACES = 100  # In each class, for a pass.
MIN_FOR_SECRET = 8  # Traces of each of several fixed secrets, for a pass.
T_LIMIT = 1e6  # Stands for the infinite t of two different constants, so that it can be plotted.
POOLED = -1

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


class Family:
    """So many `tests`, on traces with these `counts` in the `Groups.parts`."""

    def __init__(self, counts: Sequence[int], tests: int) -> None:
        self.fixed, self.random = sum(counts[:-2]), sum(counts[-2:])
        self.secrets = counts[:-2] if len(counts) > 4 else ()
        self.null_missing = 4 * min(counts[-2:]) < self.random
        self.null_criterion = Criterion.of(tests, self.random // 2)
        # Several secrets share half of the false alarms, and leave the rest to their pooled test.
        tests *= 2 if self.secrets else 1
        self.criterion = Criterion.of(tests, min(self.fixed, self.random))
        self._secret_criteria = [
            Criterion.of(tests * len(self.secrets), min(n, self.random)) for n in self.secrets
        ]

    def compare(
        self, fixed: Estimate, random: Estimate, secrets: Iterable[Estimate]
    ) -> tuple[Floats, Flags, NDArray[np.int16]]:
        """Each test's t, whether it is significant, and the secret whose t it has, or POOLED."""
        t = t_statistic(fixed, random)
        significant = self.criterion.significant(fixed, random, t)
        secret = np.full(t.shape, POOLED, np.int16)
        for number, one in enumerate(secrets):
            criterion, own = self._secret_criteria[number], t_statistic(one, random)
            if (found := criterion.significant(one, random, own)).any():
                own *= self.criterion.threshold / criterion.threshold  # One line serves the plot.
                stronger = found & (np.abs(own) > np.abs(t))
                t[stronger], secret[stronger] = own[stronger], number
                significant |= found
        return t, significant, secret

    def control(self, halves: Iterable[Estimate]) -> tuple[Flags, Floats, Flags]:
        """From the fixed halves and the random ones: the classic test, and the null control.

        Those are where both halves exceed 4.5 with one sign, the null |t|, and where it fires.
        """
        a0, a1, b0, b1 = halves
        t0, t1, null = t_statistic(a0, b0), t_statistic(a1, b1), t_statistic(b0, b1)
        classic = np.maximum(np.minimum(t0, t1), -np.maximum(t0, t1)) > CLASSIC_THRESHOLD
        return classic, np.abs(bounded(null)), self.null_criterion.significant(b0, b1, null)

    def too_few(self) -> str | None:
        if min(self.fixed, self.random) < MIN_TRACES:
            return (
                f"Too few traces: {self.fixed:,} fixed and {self.random:,} random, "
                f"and a pass needs {MIN_TRACES} of each."
            )
        if self.secrets and min(self.secrets) < MIN_FOR_SECRET:
            return (
                f"Too few traces: one of the {len(self.secrets)} fixed secrets has "
                f"{min(self.secrets)}, and a pass needs {MIN_FOR_SECRET} of each."
            )
        if self.null_missing:
            return "The halves of the random class are too uneven for a null control."
        return None

    def smallest_effect(self, blunting: float) -> float | None:
        """In standard deviations; None when a class is too small to test."""
        if min(self.fixed, self.random) < 2:
            return None
        effect = self.criterion.smallest_effect(self.fixed, self.random)
        return effect if self.criterion.finds(np.array(blunting)) else effect * blunting

    def would_show(self, effect: float | None) -> str:
        """What a pass says of its reach."""
        alone = ""
        if self.secrets:
            pairs = zip(self._secret_criteria, self.secrets, strict=True)
            largest = max(it.smallest_effect(count, self.random) for it, count in pairs)
            alone = f", or one of {largest:.2g} under just one of the {len(self.secrets)} secrets"
        return f"One of {effect:.2g} standard deviations would have shown nine times in ten{alone}."


def traces_needed(t: float, traces: int, tests: int) -> int:
    """To find nine times in ten what gave `t` in so many `traces`: t grows as their root.

    It has two significant digits, and is never below MIN_TRACES.
    """
    needed = traces
    for _ in range(3):  # Fewer traces have a higher threshold.
        wanted = Criterion.of(tests, needed // 2).smallest_effect(2, 2)  # As a value of t.
        needed = max(MIN_TRACES, round(traces * (wanted / t) ** 2))
    return int(float(f"{needed:.2g}"))


def bounded(t: Floats) -> Floats:
    return np.where(np.isnan(t), 0.0, np.clip(t, -T_LIMIT, T_LIMIT))
