"""Repeats an attack on many secrets, and counts how it fares."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np

from leaklab.analysis.profiling.beam import Floats
from leaklab.analysis.profiling.classifiers import Method
from leaklab.analysis.profiling.ladder import read_bits
from leaklab.analysis.profiling.opening import folded
from leaklab.analysis.profiling.profile import Profile
from leaklab.analysis.profiling.reading import Found, Reading
from leaklab.analysis.profiling.schemes import OVER, SCHEMES, Integers
from leaklab.analysis.profiling.steps import standard
from leaklab.analysis.spa.secret import LEAST_BITS, recover
from leaklab.analysis.spa.steps import placed_steps
from leaklab.campaigns.attacks.profile import Training, attack, scheme_for, train_for
from leaklab.campaigns.attacks.profile_traces import Example, Simulation, stored_examples
from leaklab.campaigns.results.curves import Curves
from leaklab.campaigns.results.view import Steps
from leaklab.capture.traces import first_traces, numbers, open_traces
from leaklab.targets.operations.curves import CURVES
from leaklab.targets.rtl.verilator import VerilatedDesign
from leaklab.targets.support.errors import LeaklabError, UnsupportedError

_LADDER_STEPS = 255
_DESIGN_TRAINING = 64  # Traces. Verilator is slow, and a design's steps are plain to see.


class _Opened(Protocol):
    """A campaign's store of traces."""

    @property
    def source(self) -> str | Path: ...
    @property
    def setup(self) -> dict[str, Any]: ...


def by_manifest(
    source: Simulation,
    attempts: int,
    seed: int,
    threads: int | None = 1,
    curves: Curves | None = None,
) -> dict[str, Any]:
    """SPA where the manifest's algorithm takes variable time, and profiling where it does not.

    `curves` is given the steps of the first secret that SPA recovers.
    """
    facts, modulus = source.built.provenance(), source.operation.modulus
    scheme = scheme_for(facts["algorithm"] or facts["name"])
    if modulus % 2 == 0 or modulus.bit_length() < LEAST_BITS:
        raise UnsupportedError(f"The attack needs an odd modulus of at least {LEAST_BITS} bits.")
    design = isinstance(source.built, VerilatedDesign)
    if scheme != "beea":
        training = Training(None, _DESIGN_TRAINING if design else None, seed)
        return on_simulation(source, scheme, training, attempts, threads) | {"method": "profiling"}
    right = []
    for samples, rate, x, _ in source.examples(seed, attempts, threads):
        if found := recover(trace := standard(folded(samples, rate)), modulus, 1):
            right.append(found.secret == x)
            if curves and right[-1] and not curves.steps:
                letters, edges = placed_steps(found.flow, found.samples)
                curves.steps = Steps(trace=trace, secret=f"{x:x}", letters=letters, edges=edges)
    counts = {"attempts": attempts, "recovered": sum(right), "wrong": len(right) - sum(right)}
    return counts | {"method": "SPA", "noise": source.model.noise}


def on_simulation(
    source: Simulation,
    name: str,
    training: Training,
    attempts: int,
    threads: int | None = 1,
    most: int = 1,
) -> dict[str, Any]:
    """An attempt that fails gets twice as many traces of its secret, up to the `most`."""
    profile, numbers = training.on_simulation(source, name, threads), count(attempts, most)

    def more(group: list[Example]) -> list[Example]:
        first, wanted = next(numbers), min(len(group), most - len(group))
        return source.repeats(group[0], training.seed, range(first, first + wanted))

    counts = tally(profile, source.examples(training.seed, attempts, threads), more)
    return counts | {"origin": "simulated", "model": source.model.name, "noise": source.model.noise}


def on_stores(
    attacked: _Opened,
    known: _Opened | None,
    training: Training,
    attempts: int,
    modulus: str | None,
    algorithm: str | None,
) -> dict[str, Any]:
    with open_traces(attacked.source) as store, open_traces((known or attacked).source) as other:
        others = other if known else None
        profile = train_for(store, others, training, modulus=modulus, algorithm=algorithm)
        examples = stored_examples(store, first_traces(store, attempts), profile.modulus)
        return tally(profile, examples) | {"origin": store.metadata.origin}


def on_ladders(attacked: _Opened, known: _Opened, method: str) -> dict[str, Any]:
    """Train on the P-256 ladders of some scalars, and read those of another.

    Each trace is 255 segments of equal width. The first step differs from the rest: it is left out.
    """
    (segments, bits), (training, labels) = _ladders(attacked.source), _ladders(known.source)
    if len(np.unique(bits, axis=0)) > 1 or (labels == bits[0]).all(axis=1).any():
        raise LeaklabError(
            "The attacked ladders need one scalar, which the training must not have."
        )
    odds = read_bits(training, labels, segments, cast(Method, method))
    return {
        "origin": attacked.setup["origin"],
        "training_traces": len(training),
        "attempts": len(segments),
        "recovered": int(((odds > 0) == bits).all(axis=1).sum()),
        "wrong": None,
        "accuracy": float(np.mean((odds > 0) == bits)),
        "chance": float(np.mean(bits == round(labels.mean()))),
        "accuracy_together": float(np.mean((odds.sum(axis=0) > 0) == bits[0])),
    }


def tally(
    profile: Profile,
    examples: Iterable[Example],
    more: Callable[[list[Example]], list[Example]] = lambda _: [],
) -> dict[str, Any]:
    """Where a secret is unknown, only the attack's own check vouches for what it found.

    While an attempt fails, it gets `more` traces. `needed` counts successes by their traces.
    """
    counts, stages, taken, needed = Counter[str](), Counter[str](), Counter[int](), []
    for example in examples:
        group = [example]
        reading = attack(profile, group)
        if example.secret is not None:
            truth = profile.decisions(example.secret, example.values.get("random", 0))
            taken.update(truth.tolist())
            counts.update(_score_decisions(profile, reading, truth))
        while not isinstance(reading.outcome, Found) and (added := more(group)):
            reading = attack(profile, group := group + added)
        counts["attempts"] += 1
        if not isinstance(reading.outcome, Found):
            stages[reading.outcome.stage] += 1
        elif example.secret in (None, reading.outcome.secret):
            needed.append(len(group))
        else:
            counts["wrong"] += 1
    steps, swapped = taken.total(), counts["swapped"]
    swaps = {"steps": steps, "right": counts["swaps"], "guessed": max(swapped, steps - swapped)}
    return {
        "method": profile.method,
        "training_traces": len(profile.trained_on),
        "attempts": counts["attempts"],
        "recovered": len(needed),
        "wrong": counts["wrong"],
        "failed_at": dict(stages),
        "needed": dict(sorted(Counter(needed).items())),
        "accuracy": counts["right"] / steps if steps else None,
        "chance": max(taken.values()) / steps if steps else None,
        "swaps": swaps if swapped else None,
    }


def _score_decisions(profile: Profile, reading: Reading, truth: Integers) -> dict[str, int]:
    """Of the steps that build the secret, how many one trace gave rightly before any check.

    `swaps` asks only whether a step swaps, and `swapped` counts those that do.
    """
    read = reading.decisions[: len(truth)]
    read = np.pad(read, (0, len(truth) - len(read)), constant_values=OVER - 1)
    hits = {"right": read == truth}
    if profile.scheme in SCHEMES and "swap" in (moves := list(SCHEMES[profile.scheme].moves)):
        hits["swapped"] = truth == moves.index("swap")
        hits["swaps"] = (read == moves.index("swap")) == hits["swapped"]
    return {key: int(each.sum()) for key, each in hits.items()}


def _ladders(source: str | Path) -> tuple[Floats, Integers]:
    with open_traces(source) as store:
        scalars = [numbers(store, index).get("k") for index in range(len(store))]
        uneven = store.shortest != store.longest or store.longest % _LADDER_STEPS
        if not scalars or None in scalars or uneven:
            raise LeaklabError(
                f"{source} needs a field k, and traces of {_LADDER_STEPS} equal parts."
            )
        segments = store.read(0, len(store)).reshape(len(store), _LADDER_STEPS, -1)
        bits = np.array([ladder_bits(k or 0) for k in scalars])
        return segments[:, 1:].astype(np.float32), bits[:, 1:]


def ladder_bits(k: int) -> list[int]:
    """micro-ecc adds the order once or twice, to set bit 256, then walks from bit 255 to bit 1."""
    order = CURVES["P-256"].order
    k += order if k + order >> 256 else 2 * order
    return [k >> bit & 1 for bit in range(_LADDER_STEPS, 0, -1)]
