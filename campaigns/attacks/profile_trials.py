"""Repeats an attack on many secrets, and counts how it fares."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from leaklab.analysis.profiling.classifiers import Method
from leaklab.analysis.profiling.ladder import read_bits
from leaklab.analysis.profiling.profile import Profile
from leaklab.analysis.profiling.schemes import OVER, SCHEMES, Integers
from leaklab.analysis.profiling.search import Floats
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
    if SCHEMES[scheme].group is not None:
        training = Training(traces=_DESIGN_TRAINING if design else None, seed=seed)
        return on_simulation(source, scheme, training, attempts, threads) | {"method": "profiling"}
    right = []
    for trace, x in source.examples(seed, attempts, threads):
        if found := recover(trace, modulus, 1):
            right.append(found.secret == x)
            if curves and right[-1] and not curves.steps:
                letters, edges = placed_steps(found.flow, found.samples)
                curves.steps = Steps(trace=trace, secret=f"{x:x}", letters=letters, edges=edges)
    counts = {"attempts": attempts, "recovered": sum(right), "wrong": len(right) - sum(right)}
    return counts | {"method": "SPA", "noise": source.model.noise}


def on_simulation(
    source: Simulation, name: str, training: Training, attempts: int, threads: int | None = 1
) -> dict[str, Any]:
    profile = training.on_simulation(source, name, threads)
    counts = tally(profile, source.examples(training.seed, attempts, threads))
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


def on_ladders(attacked: _Opened, known: _Opened, method: Method) -> dict[str, Any]:
    """Train on the P-256 ladders of some scalars, and read those of another.

    Each trace is 255 segments of equal width. The first step differs from the rest: it is left out.
    """
    (segments, bits), (training, labels) = _ladders(attacked.source), _ladders(known.source)
    if len(np.unique(bits, axis=0)) > 1 or (labels == bits[0]).all(axis=1).any():
        raise LeaklabError(
            "The attacked ladders need one scalar, which the training must not have."
        )
    odds = read_bits(training, labels, segments, method)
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


def tally(profile: Profile, examples: Iterable[Example]) -> dict[str, Any]:
    """Where a secret is unknown, only the attack's own check vouches for what it found."""
    counts = Counter[str]()
    for found, secret, probabilities in attack(profile, examples):
        counts["attempts"] += 1
        if found:
            counts["recovered" if secret in (None, found.secret) else "wrong"] += 1
        if secret is not None:
            counts.update(_score_decisions(profile, probabilities, secret))
    steps, swapped = counts["steps"], counts["swapped"]
    swaps = {"steps": steps, "right": counts["swaps"], "guessed": max(swapped, steps - swapped)}
    return {
        "training_traces": len(profile.trained_on),
        **{key: counts[key] for key in ("attempts", "recovered", "wrong")},
        "accuracy": counts["right"] / steps if steps else None,
        "chance": counts["guessed"] / steps if steps else None,
        "swaps": swaps if swapped else None,
    }


def _score_decisions(profile: Profile, probabilities: Floats, secret: int) -> dict[str, int]:
    """Of the steps that build the secret, how many were read rightly before any search.

    `guessed` counts those that the commonest decision of the training gets right. `swaps` asks
    only whether a step swaps, and `swapped` counts those that do.
    """
    scheme, steps = SCHEMES[profile.scheme], profile.modulus.bit_length()
    truth, odds = scheme.decisions(profile.modulus, secret, steps), probabilities[:steps]
    missing = 0, steps - len(odds)
    read = np.pad(odds.argmax(axis=1), missing, constant_values=OVER - 1)
    hits = {"right": read == truth, "guessed": truth == profile.prior.argmax()}
    if "swap" in scheme.moves:
        swap = list(scheme.moves).index("swap")
        hits["swapped"] = truth == swap
        hits["swaps"] = (np.pad(odds[:, swap], missing) > 0.5) == hits["swapped"]
    return {"steps": steps} | {key: int(each.sum()) for key, each in hits.items()}


def _ladders(source: str | Path) -> tuple[Floats, Integers]:
    with open_traces(source) as store:
        scalars = [numbers(store, index).get("k") for index in range(len(store))]
        uneven = store.shortest != store.longest or store.longest % _LADDER_STEPS
        if not scalars or None in scalars or uneven:
            raise LeaklabError(
                f"{source} needs a field k, and traces of {_LADDER_STEPS} equal parts."
            )
        segments = store.read(0, len(store)).reshape(len(store), _LADDER_STEPS, -1)
        bits = np.array([_ladder_bits(k or 0) for k in scalars])
        return segments[:, 1:].astype(np.float32), bits[:, 1:]


def _ladder_bits(k: int) -> list[int]:
    """micro-ecc adds the order once or twice, to set bit 256, then walks from bit 255 to bit 1."""
    order = CURVES["P-256"].order
    k += order if k + order >> 256 else 2 * order
    return [k >> bit & 1 for bit in range(_LADDER_STEPS, 0, -1)]
