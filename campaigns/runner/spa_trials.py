"""Repeats an SPA attack on fresh secrets and scores it. Only the scoring sees the secrets."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any, Literal, NamedTuple

from markupsafe import escape
from numpy.typing import NDArray

from leaklab.analysis.spa import ecdsa, rsa
from leaklab.analysis.spa.failure import Failure, Listener
from leaklab.analysis.spa.secret import Recovery, attack
from leaklab.campaigns.attacks import spa
from leaklab.campaigns.report.spa import recovery_plot
from leaklab.campaigns.runner.model import Job
from leaklab.capture.plan import Plan
from leaklab.capture.sources.base import CaptureSettings
from leaklab.capture.sources.effects import AffectedSimulator, Effects
from leaklab.capture.sources.simulator import Simulator
from leaklab.capture.traces import modulus_of, numbers, open_traces, rate_of
from leaklab.targets.build.firmware import Firmware
from leaklab.targets.emulator.device import Device
from leaklab.targets.models import LeakageModel
from leaklab.targets.operations import Values
from leaklab.targets.operations.protocols import EcdsaSign
from leaklab.targets.operations.rsa import E
from leaklab.targets.support.errors import LeaklabError

Goal = Literal["secret", "ecdsa", "rsa"]

_ATTEMPTS_IN_A_SHARD = 5


class Observed(NamedTuple):
    samples: NDArray[Any]
    values: Values


@dataclass(frozen=True)
class Simulated:
    firmware: Firmware
    model: LeakageModel
    seed: int
    samples_per_cycle: int | None
    """None leaves it to the model."""
    cycles: int | None
    effects: Effects = field(default_factory=Effects)

    @property
    def setup(self) -> dict[str, Any]:
        rate = self.samples_per_cycle or self.model.samples_per_cycle
        return self.firmware.provenance() | {
            "origin": "simulated",
            "model": self.model.model_dump(mode="json"),
            "seed": self.seed,
            "samples_per_cycle": None if self.effects.unlocked else rate,
            "cycles_kept": self.cycles,
            "effects": list(self.effects.texts),
        }

    def groups(self, attempts: range, size: int) -> Iterator[list[Observed]]:
        rate, device = self.samples_per_cycle, Device(self.firmware)
        trials = [
            trial
            for attempt in attempts
            for trial in self._plan(attempt).trials(attempt * size, (attempt + 1) * size)
        ]
        if self.effects.texts:
            settings = CaptureSettings(0, self.cycles, rate)
            bench = AffectedSimulator(device, self.model, self.effects, settings, self._plan(0), 1)
            traces = bench.traces(trials)
        else:
            simulator = Simulator(device, self.model, self.seed, samples_per_cycle=rate, threads=1)
            traces = simulator.traces(trials, self.cycles)
        observed = (Observed(samples, run.inputs | run.outputs) for _, run, samples in traces)
        return (list(islice(observed, size)) for _ in attempts)

    def _plan(self, attempt: int) -> Plan:
        operation = self.firmware.target.operation
        if isinstance(operation, EcdsaSign):
            key = Random(f"{self.seed} key {attempt}").randrange(1, operation.modulus)
            operation = EcdsaSign(operation.modulus, key)
        return Plan(operation, self.seed, "random")


@dataclass(frozen=True)
class Stored:
    source: str | Path
    setup: dict[str, Any]

    @staticmethod
    def open(source: str | Path, modulus: str | None) -> "Stored":
        with open_traces(source) as store:
            setup = store.metadata.model_dump(include={"origin", "seed", "firmware_sha256"}) | {
                "modulus": f"{modulus_of(store, modulus):x}",
                "samples_per_cycle": rate_of(store),
                "traces": len(store),
                "first_trace_crc32": len(store) and zlib.crc32(store.trace(0).tobytes()),
            }
        return Stored(source, setup)

    def groups(self, attempts: range, size: int) -> Iterator[list[Observed]]:
        with open_traces(self.source) as store:
            for attempt in attempts:
                rows = range(attempt * size, min((attempt + 1) * size, len(store)))
                yield [Observed(store.trace(row), numbers(store, row)) for row in rows]


Traces = Simulated | Stored
"""`setup` is what the report says of them, and `groups` gives `size` traces for each attempt."""


class Trials(Job):
    """One cell. Its result counts the attempts that are `recovered`, `failed` and `wrong`.

    Of the failures, `stages` says where they stopped, and `partial` counts those that gave the
    secret up to a power of two. If `drawn`, it also holds a plot of a recovered flow.
    """

    def __init__(
        self, name: str, goal: Goal, traces: Traces, attempts: int, size: int, drawn: bool = True
    ) -> None:
        if size > 1:
            spa.require_lattice()
        self._attempts = min(attempts, -(-traces.setup.get("traces", attempts * size) // size))
        if self._attempts == 0:
            raise LeaklabError("The store holds no traces.")
        super().__init__(_attempts, name if drawn else "", goal, traces, size)
        asked = {"goal": goal, "attempts": self._attempts, "traces_each": size}
        self._result = asked | {"setup": traces.setup}
        self.identity = repr((name, drawn, self._result))
        self.shards = -(-self._attempts // _ATTEMPTS_IN_A_SHARD)
        self._result |= dict.fromkeys(["recovered", "failed", "wrong", "partial"], 0)
        self._result |= {"stages": {}, "figure": None}

    def shard(self, index: int) -> Callable[[], Any]:
        first = index * _ATTEMPTS_IN_A_SHARD
        return partial(self._call, range(self._attempts)[first : first + _ATTEMPTS_IN_A_SHARD])

    def add(self, index: int, result: Any) -> None:
        counts, stages, picture = result
        for outcome, count in counts.items():
            self._result[outcome] += count
        self._result["stages"] = dict(stages + Counter(self._result["stages"]))
        self._result["figure"] = self._result["figure"] or picture


def _attempts(
    name: str, goal: Goal, traces: Traces, size: int, attempts: range
) -> tuple[Counter[str], Counter[str], Any]:
    """How often each outcome and each stage of failure came, and a first shard's plot."""
    counts: Counter[str] = Counter()
    failures: list[Failure] = []
    picture = None
    modulus, rate = int(traces.setup["modulus"], 16), traces.setup["samples_per_cycle"]
    for group in traces.groups(attempts, size):
        samples, values = group[0]
        found: int | None
        if goal == "secret":
            outcome, found, truth = attack(samples, modulus, rate), None, [values.get("x")]
            if isinstance(outcome, Recovery):
                found = outcome.secret
                if name and attempts.start == 0 and picture is None:
                    title = f"{name}: one trace, {traces.setup['origin']}"
                    picture = str(escape(recovery_plot(samples, outcome, title)))
            elif outcome.odd_part and truth[0] not in (None, *outcome.candidates):
                found = outcome.odd_part  # A false list of candidates is a wrong answer too.
            else:
                failures.append(outcome)
                counts["partial"] += bool(outcome.odd_part)
        elif goal == "ecdsa":
            found, truth = _ecdsa_key(group, modulus, rate, failures.append), [values["d"]]
        else:
            factors = rsa.factor(samples, spa.rsa_modulus(values), E, rate, failures.append)
            found, truth = factors and factors[0], [values.get("p"), values.get("q")]
        right = found in truth or None in truth  # Else only the attack's own check vouches for it.
        counts["failed" if found is None else "recovered" if right else "wrong"] += 1
    return counts, Counter(failure.stage for failure in failures), picture


def _ecdsa_key(
    group: Sequence[Observed], order: int, rate: int | None, failed: Listener
) -> int | None:
    signatures = [spa.signature_of(observed.values) for observed in group]
    if "d" not in group[0].values:
        raise LeaklabError("The store has no key d to score with. Use `leaklab attack ecdsa`.")
    curve = spa.curve_of(order)
    is_key = spa.key_test(curve, curve.multiple(group[0].values["d"]))
    if len(group) == 1:
        return ecdsa.key_from_trace(group[0].samples, signatures[0], order, is_key, rate, failed)
    return ecdsa.key_from_starts(
        [it.samples for it in group], signatures, order, is_key, rate, failed
    )
