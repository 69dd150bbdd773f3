"""One audit, cut into shards: the survey of edge secrets, ranges of traces, and tiles of pairs."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice
from typing import Any

from pydantic import TypeAdapter

from leaklab.analysis.statistics.accumulator import pack, unpack
from leaklab.analysis.statistics.products import PairGroups
from leaklab.analysis.statistics.tiles import Tile
from leaklab.analysis.statistics.tvla import Assessment, Groups, assess
from leaklab.campaigns.attacks.summary import attack
from leaklab.campaigns.audit.driver import (
    add_tile,
    conclude,
    drive,
    measure_tile,
    pair_tests,
    with_pairs,
)
from leaklab.campaigns.audit.simulated import SimulatedSubject
from leaklab.campaigns.checks.measurement import Measurement
from leaklab.campaigns.checks.survey import Survey
from leaklab.campaigns.results import Curves, Gate, Result
from leaklab.campaigns.runner.model import Arrays, Work
from leaklab.capture.plan import BLOCK

SHARD = 4096

_TILE_SHARDS = 8  # Times as many traces go into a shard of a tile, whose sums are large.
_GROWTH = 1.4  # Of the number of traces, at least, from one point of the curve to the next.
_SURVEYS = TypeAdapter(list[Survey])


@dataclass(frozen=True)
class Shards:
    """Ranges of traces. The first ones double up to `size`, for the curve's early points."""

    traces: int
    size: int

    def __len__(self) -> int:
        ramp = self._ramp
        return len(ramp) - 1 + -(-(self.traces - ramp[-1]) // self.size)

    def start(self, index: int) -> int:
        """The first trace of a shard, which is also where the one before it stops."""
        ramp = self._ramp
        if index < len(ramp):
            return ramp[index]
        return min(self.traces, ramp[-1] + (index + 1 - len(ramp)) * self.size)

    @property
    def _ramp(self) -> list[int]:
        doubling = (BLOCK << k for k in range(self.size.bit_length()))
        return [0, *(n for n in doubling if n <= self.size and n < self.traces)]


class AuditWork(Work):
    """The shards of each scenario in turn. Their moments are held until all are judged.

    Where those would not fit in memory, the whole audit is one shard, which takes passes.
    """

    def __init__(self, subject: SimulatedSubject, shard: int = SHARD, attacks: int = 0) -> None:
        self._subject, self._attacks = subject, attacks
        self._scenarios = scenarios = subject.scenarios
        self._ranges = [Shards(scenario.traces, shard) for scenario in scenarios]
        self._starts = [0, *accumulate(1 + len(ranges) for ranges in self._ranges)]
        samples = [scenario.samples for scenario in scenarios if scenario.traces]
        self._whole = sum(it.stop / it.step for it in samples) > 1
        self._measured: list[Measurement] = []
        self._curves: list[list[dict[str, Any]]] = [[] for _ in scenarios]
        self._result: Result | None = None
        self._pairs = [pair_tests(it, len(scenarios)) for it in scenarios]
        self._tiles = [
            (number, tile, range(0, scenarios[number].traces, _TILE_SHARDS * shard))
            for number, tests in enumerate(self._pairs)
            for tile in (tests.tiles if tests else ())
        ]
        self._tile_starts = [
            *accumulate((len(it[2]) for it in self._tiles), initial=self._starts[-1])
        ]
        self._products: list[PairGroups] = []  # Of the tile that is under way, if one is.

    @property
    def identity(self) -> str:
        subject = self._subject
        described = subject.outline().setup, subject.manifest, subject.model, subject.settings
        publics = [it.target.operation.public for it in self._scenarios]
        return repr((subject.identity, described, publics, self._ranges, self._attacks))

    @property
    def shards(self) -> int:
        return 1 if self._whole else self._tile_starts[-1]

    def shard(self, index: int) -> Callable[[], Any]:
        if self._whole:
            return partial(drive, self._subject, 1)
        if index >= self._starts[-1]:
            number, tile, traces = self._tile(index)
            return partial(measure_tile, self._scenarios[number], tile, traces)
        number, step = self._place(index)
        scenario, ranges = self._scenarios[number], self._ranges[number]
        if step == 0:
            return scenario.survey
        traces = range(ranges.start(step - 1), ranges.start(step))
        return partial(scenario.measure, traces, range(scenario.samples.stop))

    def add(self, index: int, result: Any) -> None:
        number, step = self._place(index)
        if self._whole:
            self._result = result
        elif index >= self._starts[-1]:
            self._add_products(index, result)
        elif step == 0:
            self._measured.append(Measurement(result))
        else:
            self._measured[number].merge(result)
            traces, curve = self._ranges[number].start(step), self._curves[number]
            grown = not curve or traces >= _GROWTH * curve[-1]["traces"]
            if grown and step < len(self._ranges[number]):
                curve.append(self._assess(self._measured[number]).point())
        if index + 1 == self.shards:
            self._result = add_attacks(self._result or self._judge(), self._subject, self._attacks)

    def save(self) -> tuple[Any, Arrays]:
        if self._result:
            curves, arrays = self._result.curves.split()
            return {"result": self._result.model_dump(mode="json"), "curves": curves}, arrays
        progress = {
            "surveys": _SURVEYS.dump_python([it.survey for it in self._measured], mode="json"),
            "windows": [len(it.windows) for it in self._measured],
            "curves": self._curves,
        }
        windows = [window for it in self._measured for window in it.windows]
        states = {
            f"{number} {name}": array
            for number, tests in enumerate(self._pairs)
            for name, array in (tests.state.items() if tests else ())
        }
        products = {f"tile {k.replace('/', ' ')}": v for k, v in pack(self._products).items()}
        return progress, pack(windows) | states | products

    def restore(self, data: Any, arrays: Arrays) -> None:
        if "result" in data:
            curves = Curves.joined(data["curves"], arrays)
            self._result = Result.model_validate(data["result"] | {"curves": curves})
            return
        windows, self._curves = iter(unpack(Groups, arrays)), data["curves"]
        pairs = zip(_SURVEYS.validate_python(data["surveys"]), data["windows"], strict=True)
        self._measured = [Measurement(survey, [*islice(windows, n)]) for survey, n in pairs]
        for number, tests in enumerate(self._pairs):
            if tests:
                tests.state = {name: arrays[f"{number} {name}"] for name in tests.state}
        products = {k[5:].replace(" ", "/"): v for k, v in arrays.items() if k.startswith("tile ")}
        self._products = unpack(PairGroups, products)

    def result(self) -> Result | None:
        return self._result

    def _place(self, index: int) -> tuple[int, int]:
        """The shard's scenario, and its number there. Shard 0 of each is its survey."""
        number = bisect(self._starts, index) - 1
        return number, index - self._starts[number]

    def _tile(self, index: int) -> tuple[int, Tile, range]:
        """The scenario, the tile and the traces of a shard of the pairs check."""
        place = bisect(self._tile_starts, index) - 1
        number, tile, starts = self._tiles[place]
        first = starts[index - self._tile_starts[place]]
        return number, tile, range(first, min(first + starts.step, starts.stop))

    def _add_products(self, index: int, groups: PairGroups) -> None:
        number, tile, traces = self._tile(index)
        if self._products:
            self._products[0].merge(groups)
        else:
            self._products = [groups]
        if traces.stop == self._scenarios[number].traces and (tests := self._pairs[number]):
            add_tile(tests, tile, self._products.pop(), self._measured[number].survey)

    def _assess(self, measured: Measurement) -> Assessment:
        instrument, comparisons = self._subject.instrument, len(self._scenarios)
        return assess(measured.windows, instrument=instrument, comparisons=comparisons)

    def _judge(self) -> Result:
        evidence, curves = [], {}
        for scenario, measured, curve, tests in zip(
            self._scenarios, self._measured, self._curves, self._pairs, strict=True
        ):
            assessment = self._assess(measured) if scenario.traces else None
            evidence.append(scenario.evidence(measured.survey, assessment))
            if tests:
                evidence[-1] = with_pairs(evidence[-1], scenario, measured.survey, tests)
            curves[evidence[-1].scenario] = [*curve, assessment.point()] if assessment else []
        result = conclude(self._subject, evidence)
        if (power := result.checks.get(Gate.POWER)) and power.orders:
            power.evidence["curve"] = curves[power.scenario or evidence[0].scenario]
        return result


def add_attacks(
    result: Result, subject: SimulatedSubject, attempts: int, threads: int | None = 1
) -> Result:
    """Sets the attack that the manifest chooses beside the verdicts."""
    settings = subject.settings
    options: dict[str, Any] = {"seed": settings.seed, "max_cycles": settings.max_cycles}
    attack(result, subject.built, subject.model, attempts=attempts, threads=threads, **options)
    return result
