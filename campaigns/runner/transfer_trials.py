"""Runs an attack that was trained by simulation on a store, beside its control, and scores both."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from leaklab.analysis.profiling.transfer import Pairing, SboxReadings
from leaklab.analysis.signal.matching import Floats
from leaklab.analysis.statistics.ranks import checkpoints, ranks
from leaklab.campaigns.attacks import transfer
from leaklab.campaigns.attacks.transfer import Encryptions, Scalar, Steps
from leaklab.campaigns.report.tables import Record, interval
from leaklab.campaigns.stored.intermediates import (
    aes_field,
    aes_input,
    as_bytes,
    checked_key,
    constant,
)
from leaklab.campaigns.stored.models import confirms
from leaklab.capture.sources.simulator import Simulator
from leaklab.capture.store import Store
from leaklab.capture.traces import numbers, rate_of
from leaklab.targets.build.firmware import Firmware
from leaklab.targets.emulator.device import Device
from leaklab.targets.models import LeakageModel
from leaklab.targets.support.errors import LeaklabError, choice
from leaklab.targets.support.progress import Progress, quiet

TRAINING_TRACES, TRAINING_STEPS, GROUP = 2000, 8000, 20
MAX_TRAINING = 20_000

_MAX_SAMPLES = 1 << 27  # Of all attacked traces, which are held in memory.
_LEAST_GROUP = 5
_GUESSING = 5000  # Traces that the best guess of a key is taken from.
_OWN_SEED = 1 << 63
_SHOWN = 4000  # Samples of the mean traces that a result keeps.

_kept: dict[str, Steps] = {}
_simulating = threading.Lock()


@dataclass(frozen=True)
class Ladder:
    step: int | str
    """The address of an instruction that runs once in each step, or a function."""
    scalar: Scalar = "plain"


def simulator(firmware: Firmware, model: LeakageModel, seed: int, rate: int | None) -> Simulator:
    """Its inputs are not those of a capture with the same seed."""
    return Simulator(Device(firmware), model, seed ^ _OWN_SEED, samples_per_cycle=rate)


def on_aes(
    store: Store,
    source: Simulator | Store,
    training: int | None = None,
    group: int = GROUP,
    key: bytes | None = None,
    progress: Progress = quiet,
) -> Record:
    """Each attempt gets `group` traces that no other has. `key` only scores the attempts."""
    if min(len(store), group) < _LEAST_GROUP:
        raise LeaklabError(f"An attempt on a key needs at least {_LEAST_GROUP} traces.")
    name, traces, training = aes_input(store), _samples(store), training or TRAINING_TRACES
    texts = as_bytes(store.field(name), name)[:, :16]
    if isinstance(source, Store):
        known = Encryptions.stored(source, training, store.shortest)
        if np.array_equal(known.traces[0, :64], traces[0, :64]):
            raise LeaklabError("The attacked traces are the training traces. Keep them apart.")
    else:
        known = Encryptions.simulated(source, training, store.shortest, progress)
    _check_rate(store, known.rate)
    progress(1, "Attacking")
    pairing = known.pairing(traces)
    readings, control = (known.read(traces, pairing, shuffle) for shuffle in (None, 0))
    guess = bytes(readings.key_scores(texts, slice(_GUESSING)).argmax(axis=1).tolist())
    confirmed = confirms(store, guess)
    record = _facts("aes", store, source, len(known.traces), pairing)
    record |= {"guess": guess.hex(), "confirmed": confirmed}

    if key is None and aes_field(store, "key") and (row := constant(store, "key")) is not None:
        key = as_bytes(row, "key").tobytes()
    if not (key := key or (guess if confirmed else None)):
        return record
    truth, group = np.frombuffer(checked_key(key)[:16], np.uint8), min(group, len(store))

    def attempts(read: SboxReadings, size: int) -> Record:
        parts = [slice(at, at + size) for at in range(0, len(store) - size + 1, size)]
        right = np.array([ranks(read.key_scores(texts, it), truth) == 1 for it in parts])
        recovered = int(right.all(axis=1).sum())
        counts = {"traces": size, "attempts": len(parts), "recovered": recovered}
        shares = {"success": recovered / len(parts), "bytes_right": float(right.mean())}
        return counts | shares | {"interval": interval(recovered, len(parts))}

    sizes = sorted({group, *checkpoints(min(len(store), 2 * group), max(_LEAST_GROUP, group // 2))})
    curve, shuffled = [attempts(readings, size) for size in sizes], attempts(control, group)
    return record | {
        "right": guess == truth.tobytes(),
        "attack": curve[sizes.index(group)],
        "control": shuffled | {"failed": not shuffled["recovered"]},
        "curve": curve,
    }


def on_ladder(
    store: Store,
    source: Simulator,
    ladder: Ladder,
    training: int | None = None,
    guide: Store | None = None,
    progress: Progress = quiet,
) -> Record:
    """Each trace is an equal segment for each step. A field `k` only scores the attack."""
    rate, address, program = source.samples_per_cycle, ladder.step, source.device.firmware.program
    if isinstance(address, str):
        address = program.functions[choice(address, "function", program.functions)]
    address &= ~1
    _check_rate(store, rate)
    steps = transfer.count_steps(source, address)
    segments = _segments(store, steps)
    wide = segments if guide is None else _segments(guide, steps)
    if wide.shape[2] < transfer.LEAST_SEGMENT * rate:
        raise LeaklabError(
            f"Segments of {wide.shape[2]} samples are too short to be found in the code. Give "
            f"traces with segments of {transfer.LEAST_SEGMENT * rate} or more as --guide."
        )
    reach = 2 * wide.shape[2]
    known = _steps(source, (address, ladder.scalar, training or TRAINING_STEPS, reach), progress)
    whole, part = known.pairings(segments, wide, rate)
    odds, control = (known.read(segments, part, source.model.noise, it) for it in (None, 0))
    record = _facts("ladder", store, source, len(known.traces), whole)
    record["offset"] = -part.offset - reach
    record["bits"] = ["".join(map(str, (row > 0).astype(int))) for row in odds]

    scalars = [numbers(store, index).get("k") for index in range(len(store))]
    if None in scalars:
        return record
    truth = np.array([transfer.step_bits(k or 0, ladder.scalar, steps)[1:] for k in scalars])
    chance = float(max(truth.mean(), 1 - truth.mean()))

    def attempts(read: Floats, size: int) -> Record:
        count = len(read) // size
        sums = read[: count * size].reshape(count, size, -1).sum(axis=1)
        shares = ((sums > 0) == truth[: count * size : size]).mean(axis=1)
        counts = {"traces": size, "attempts": count, "success": float(shares.mean())}
        return counts | {"interval": _mean_interval(shares, truth.shape[1])}

    curve = [attempts(odds, it) for it in checkpoints(len(odds) if len({*scalars}) == 1 else 1, 1)]
    shuffled = attempts(control, 1)
    return record | {
        "chance": chance,
        "attack": curve[0],
        "control": shuffled | {"failed": shuffled["interval"][0] <= chance},
        "curve": curve,
    }


def _steps(source: Simulator, wanted: tuple[int, Scalar, int, int], progress: Progress) -> Steps:
    """The last ones are kept, since they are slow to simulate and a campaign's cells share them."""
    firmware = source.device.firmware
    made = firmware.provenance(), firmware.target.implementation.manifest, firmware.target.board
    name = repr((made, source.model, source.seed, source.samples_per_cycle, wanted))
    with _simulating:
        if name not in _kept:
            _kept.clear()
            _kept[name] = Steps.simulated(source, *wanted, progress)
        return _kept[name]


def _mean_interval(shares: NDArray[Any], bits: int) -> list[float]:
    """Student's 95 % interval over the attempts, or Wilson's over their bits if that is wider."""
    low, high = interval(round(shares.sum() * bits), len(shares) * bits)
    if len(shares) > 2:
        half = stdtrit(len(shares) - 1, 0.975) * shares.std(ddof=1) / len(shares) ** 0.5
        low, high = min(low, shares.mean() - half), max(high, shares.mean() + half)
    return [float(max(low, 0)), float(min(high, 1))]


def _facts(
    goal: str, store: Store, source: Simulator | Store, training: int, pairing: Pairing
) -> Record:
    model = source.metadata.model if isinstance(source, Store) else source.model
    ours, theirs = (wave[-_SHOWN:].round(2).tolist() for wave in pairing.waves)
    return {
        "goal": goal,
        "origin": store.metadata.origin,
        "traces": len(store),
        "model": model and model.name,
        "training": training,
        "offset": pairing.offset,
        "match": pairing.correlation,
        "waves": {
            "samples": pairing.measured[-_SHOWN:].tolist(),
            "simulated": ours,
            "attacked": theirs,
        },
    }


def _samples(store: Store) -> Floats:
    if not 0 < len(store) * store.shortest <= _MAX_SAMPLES:
        raise LeaklabError(
            f"This attack takes from 1 to {_MAX_SAMPLES:,} samples in all, and {store.path} has "
            f"{len(store) * store.shortest:,}. `leaklab prepare` can crop and select traces."
        )
    if not np.isfinite(traces := store.read(0, len(store)).astype(np.float32)).all():
        raise LeaklabError(f"{store.path} holds NaN or infinite samples. Import it with --clip.")
    return traces


def _segments(store: Store, steps: int) -> Floats:
    """(trace, step, sample). Other code comes before the first step, so it is left out."""
    if store.shortest != store.longest or store.longest % steps:
        raise LeaklabError(
            f"The ladder has {steps:,} steps, so each trace of {store.path} must be {steps:,} "
            "segments of equal length."
        )
    return _samples(store).reshape(len(store), steps, -1)[:, 1:]


def _check_rate(store: Store, rate: int) -> None:
    if (own := rate_of(store)) not in (None, rate):
        raise LeaklabError(f"{store.path} has {own} samples per cycle, and the simulation {rate}.")
