"""The statistics beside SCALib's, from 12-bit traces in memory to results that must agree."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scalib.attacks import Cpa
from scalib.config import Config
from scalib.metrics import MTtest, Ttest

from leaklab.analysis.statistics.cpa import ByteSums
from leaklab.analysis.statistics.moments import Moments
from leaklab.analysis.statistics.products import PairGroups
from leaklab.analysis.statistics.tvla import welch
from leaklab.analysis.statistics.welch import t_statistic
from leaklab.campaigns.runner.bench.rates import PEER, Comparison, Effort, Step, speeds, vectors
from leaklab.targets.support.errors import LeaklabError

_ONE_THREAD = Config(n_threads=1)
_TTEST_SHAPE = (4096, 5000)
_PAIRS_SHAPE, _PEER_PAIRS_TRACES = (16384, 1000), 512
_CPA_SHAPE = (20000, 1000)

Traces = NDArray[np.int16]
Labels = NDArray[np.uint16]


def ttest(order: int, effort: Effort) -> Iterator[Comparison]:
    traces, classes = _random(_TTEST_SHAPE)

    def ours() -> NDArray[np.float64]:
        sides = [Moments(traces.shape[1], order) for _ in range(2)]
        for label, side in enumerate(sides):
            side.update(traces, classes == label)
        return welch(sides[0], sides[1], order)

    theirs = partial(scalib_ttest, [(traces, classes)], order)
    _require_agreement(ours(), theirs()[-1], 0.01, f"the t-test of order {order}")
    steps = _steps(ours, traces.size, effort.widths) | {PEER: _step(theirs, traces.size)}
    found = speeds(steps, effort.seconds)
    yield Comparison(f"ttest-{order}", "scalib", _described(traces), "samples", found)


def ttest_pairs(effort: Effort) -> Iterator[Comparison]:
    """The peer takes fewer traces, so only its updates are timed."""
    traces, classes = _random(_PAIRS_SHAPE)
    pairs = np.array(np.triu_indices(traces.shape[1]), np.uint32)
    few, peer = slice(_PEER_PAIRS_TRACES), MTtest(2, pairs)

    def ours(rows: slice = slice(None)) -> NDArray[np.float64]:
        groups = PairGroups(traces.shape[1], parts=2)
        groups.update(traces[rows], classes[rows])
        return t_statistic(*(part.estimate() for part in groups.parts))

    def theirs() -> float:
        with _ONE_THREAD.activate():
            peer.fit_u(traces[few], classes[few])
        return int(_PEER_PAIRS_TRACES * pairs.shape[1])

    theirs()
    with _ONE_THREAD.activate():
        _require_agreement(ours(few)[tuple(pairs)], peer.get_ttest(), 0.05, "the pairs")
    steps = _steps(ours, len(traces) * pairs.shape[1], effort.widths) | {PEER: theirs}
    work = f"{_described(traces)}; the peer on {_PEER_PAIRS_TRACES:,}"
    yield Comparison("ttest-pairs", "scalib", work, "products", speeds(steps, effort.seconds))


def cpa(effort: Effort) -> Iterator[Comparison]:
    """The r of all 256 guesses of 16 bytes, at each sample."""
    traces, _ = _random(_CPA_SHAPE)
    rng, values = np.random.default_rng(1), np.arange(256)
    texts = rng.integers(0, 256, (len(traces), 16), np.uint8)
    weights = np.array([int(it).bit_count() for it in rng.permutation(values)], np.float64)
    table, labels = weights[values[:, None] ^ values], texts.astype(np.uint16)
    models = np.tile(weights[:, None], (16, 1, traces.shape[1]))

    def ours() -> list[NDArray[np.float32]]:
        sums = ByteSums(traces.shape[1])
        sums.update(traces, texts)
        return [sums.r(part, table) for part in range(16)]

    def theirs() -> Any:
        with _ONE_THREAD.activate():
            attack = Cpa(256, Cpa.Xor)
            attack.fit_u(traces, labels)
            return attack.get_correlation(models)

    # SCALib takes the predictions' variance from the model, and not from these texts.
    _require_agreement(ours(), theirs(), 0.3 / len(traces) ** 0.5, "the correlations")
    steps = _steps(ours, traces.size, effort.widths) | {PEER: _step(theirs, traces.size)}
    work = f"16 bytes, {_described(traces)}"
    yield Comparison("cpa", "scalib", work, "samples", speeds(steps, effort.seconds))


def scalib_ttest(batches: Iterable[tuple[Traces, Labels]], order: int) -> Any:
    """Its t-curves up to `order`."""
    with _ONE_THREAD.activate():
        test = Ttest(d=order)
        for traces, classes in batches:
            test.fit_u(traces, classes)
        return test.get_ttest()


def _random(shape: tuple[int, int]) -> tuple[Traces, Labels]:
    rng = np.random.default_rng(0)
    return rng.integers(0, 4096, shape, np.int16), rng.integers(0, 2, shape[0], np.uint16)


def _described(traces: Traces) -> str:
    return "{:,} traces of {:,} int16".format(*traces.shape)


def _step(run: Callable[[], object], work: float) -> Step:
    def step() -> float:
        run()
        return work

    return step


def _steps(run: Callable[[], object], work: float, widths: Sequence[str]) -> dict[str, Step]:
    return {width: vectors(width)(_step(run, work)) for width in widths}


def _require_agreement(ours: Any, theirs: Any, within: float, subject: str) -> None:
    if not np.allclose(ours, theirs, rtol=0, atol=within):
        raise LeaklabError(f"SCALib and leaklab disagree on {subject}.")
