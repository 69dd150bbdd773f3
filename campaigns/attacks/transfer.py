"""Attacks that train on simulated traces alone: on an AES key, and on the bits of a ladder."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from leaklab.analysis import aes
from leaklab.analysis.aes import Bytes
from leaklab.analysis.profiling import transfer
from leaklab.analysis.profiling.transfer import Pairing, SboxReadings
from leaklab.analysis.signal.matching import Floats, Matcher
from leaklab.campaigns.attacks.profile_trials import ladder_bits
from leaklab.capture.plan import Plan
from leaklab.capture.sources.simulator import Simulator
from leaklab.capture.store import Store
from leaklab.targets.emulator.device import Call, Device
from leaklab.targets.models import LeakageModel
from leaklab.targets.support.errors import LeaklabError
from leaklab.targets.support.progress import Progress, quiet

Scalar = Literal["plain", "micro-ecc"]
"""How a ladder's steps follow from k: its lowest bits from the top down, or as micro-ecc does."""

LEAST_MATCH, LEAST_GAIN = 0.6, 0.1
"""The two mean traces must correlate so well, and so much better than with one backwards."""
LEAST_SEGMENT = 64
"""Cycles. A shorter stretch looks like too many others."""
LEAST_TRAINING = 64
ALIGNING_TRACES = 10

_LEAST_GUIDE_MATCH = 0.95
_EARLY_CYCLES = 2048  # Of a call, that may come before the attacked traces begin.
_LATE_CYCLES = 64  # That are kept after the last S-box.


@dataclass(frozen=True)
class Encryptions:
    """Simulated traces of AES, with the inputs of each one's first S-boxes."""

    traces: Floats
    inputs: Bytes
    rate: int

    @classmethod
    def simulated(
        cls, simulator: Simulator, count: int, samples: int, progress: Progress = quiet
    ) -> Self:
        """As much of each call as attacked traces of so many `samples` may hold."""
        rate, rows, calls = simulator.samples_per_cycle, [], []
        trials = Plan(simulator.device.operation, simulator.seed, "random").trials(0, count)
        for trial, run, row in simulator.traces(trials, samples // rate + _EARLY_CYCLES):
            rows.append(row.copy())
            calls.append(trial.inputs | {f"outputs/{k}": v for k, v in run.outputs.items()})
            progress(len(rows) / count, "Simulating")
        sizes = {it.name: it.size for it in simulator.device.operation.arguments}
        fields = {
            name: np.array([[*it[name].to_bytes(sizes[short], "little")] for it in calls], np.uint8)
            for name in calls[0]
            if (short := name.removeprefix("outputs/")) in sizes
        }
        length = min(map(len, rows))
        return cls(np.array([it[:length] for it in rows], np.float32), _sbox_inputs(fields), rate)

    @classmethod
    def stored(cls, store: Store, count: int, samples: int) -> Self:
        """The first traces of a store that `leaklab capture` simulated."""
        rate = store.metadata.settings.samples_per_cycle
        if store.metadata.origin != "simulated" or not rate:
            raise LeaklabError(
                f"{store.path} was not simulated with a locked clock. To train on measured "
                "traces, use `leaklab attack template`."
            )
        fields = {it.removeprefix("inputs/"): store.field(it, 0, count) for it in store.fields}
        span = 0, min(store.shortest, samples + rate * _EARLY_CYCLES)
        return cls(store.read(0, count, span).astype(np.float32), _sbox_inputs(fields), rate)

    def pairing(self, attacked: Floats) -> Pairing:
        """From the first attacked traces' samples alone. Later rounds look alike, and are cut."""
        outputs = transfer.aes_values(self.inputs)[:, :, 1]
        last = np.abs(transfer.correlations(self.traces, outputs)).argmax(axis=1).max()
        wave = self.traces[:, : last + _LATE_CYCLES * self.rate].mean(axis=0)
        return _paired(wave, attacked[:ALIGNING_TRACES].mean(axis=0), self.rate)

    def read(self, attacked: Floats, pairing: Pairing, shuffle: int | None = None) -> SboxReadings:
        """A seed as `shuffle` gives each trace another's labels."""
        inputs = self.inputs
        if shuffle is not None:
            inputs = np.random.default_rng(shuffle).permutation(inputs)
        training = self.traces[:, pairing.simulated]
        return SboxReadings.of(training, inputs, attacked[:, pairing.measured])


def _sbox_inputs(fields: dict[str, NDArray[Any]]) -> Bytes:
    """A capture keeps little-endian numbers. The result shows the manifest's order of bytes."""
    keys, texts = fields.get("key"), fields.get("plaintext")
    if (
        keys is None
        or texts is None
        or texts.shape[1:] != (16,)
        or keys[0].size not in (16, 24, 32)
    ):
        raise LeaklabError(
            "Training needs an AES whose manifest has the arguments `plaintext` and `key`, both "
            "with the role `secret`, so that each simulated trace has new ones."
        )
    if len(np.unique(np.hstack([keys[:, :1], texts[:, :1]]), axis=0)) < 0.7 * min(len(keys), 256):
        raise LeaklabError("The training traces repeat their inputs. Capture them with --random.")
    if len(keys) < LEAST_TRAINING:
        raise LeaklabError(f"Training needs {LEAST_TRAINING} traces, not {len(keys)}.")
    results = [rows[0].tobytes() for name, rows in fields.items() if name.startswith("outputs/")]
    for order in (slice(None), slice(None, None, -1)):
        result = aes.encrypt(keys[0, order].tobytes(), texts[:1, order]).tobytes()
        if result in results or result[::-1] in results:
            return np.asarray(keys[:, order][:, :16] ^ texts[:, order])
    raise LeaklabError("No result of the simulated function is AES of its `plaintext` and `key`.")


@dataclass(frozen=True)
class Steps:
    """Simulated stretches around the start of each step of a ladder, without noise."""

    traces: Floats
    bits: NDArray[np.int64]

    @classmethod
    def simulated(
        cls,
        simulator: Simulator,
        address: int,
        scalar: Scalar,
        count: int,
        reach: int,
        progress: Progress = quiet,
    ) -> Self:
        """At least `count` steps, `reach` samples each way. The first of each call is left out."""
        device, rate = simulator.device, simulator.samples_per_cycle
        model, zoom = simulator.model.magnified()
        rows: list[Floats] = []
        bits: list[int] = []
        for trial in Plan(device.operation, simulator.seed, "random").trials(0, count):
            if "k" not in trial.inputs:
                raise LeaklabError("The manifest of a ladder needs a secret argument `k`.")
            trace, starts = _followed(device, model, rate, trial.inputs, address)
            bits += step_bits(trial.inputs["k"], scalar, len(starts))[1:]
            padded = np.pad(trace, reach, mode="edge")
            rows += [padded[at : at + 2 * reach].astype(np.float32) for at in rate * starts[1:]]
            progress(min(1, len(rows) / count), "Simulating")
            if len(rows) >= count:
                break
        return cls(np.array(rows) / zoom, np.array(bits))

    def read(
        self, segments: Floats, columns: Pairing, noise: float, shuffle: int | None = None
    ) -> Floats:
        """(trace, step): positive for a one. `segments` is (trace, step, sample).

        Each trace is centred on its own steps, so its scalar needs about as many ones as zeros.
        With a seed as `shuffle`, each trace is read with another wrong order of the labels.
        """
        labels = np.tile(self.bits[:, None].astype(np.float32), len(segments))
        if shuffle is not None:
            labels = np.random.default_rng(shuffle).permuted(labels, axis=0)
        weights = transfer.discriminants(self.traces[:, columns.simulated], labels, noise)
        centred = (segments - segments.mean(axis=1, keepdims=True))[:, :, columns.measured]
        return np.asarray(np.einsum("tsc,ct->ts", centred, weights))

    def pairings(self, segments: Floats, guide: Floats, rate: int) -> tuple[Pairing, Pairing]:
        """That of the wider segments `guide`, and the part of it that `segments` hold."""
        wide, narrow = guide.mean(axis=(0, 1)), segments.mean(axis=(0, 1))
        whole = _paired(self.traces.mean(axis=0), wide, rate)
        matches = Matcher(wide).correlation(narrow) if len(narrow) <= len(wide) else np.zeros(1)
        places = whole.measured - matches.argmax()
        held = (places >= 0) & (places < len(narrow))
        if matches.max() < _LEAST_GUIDE_MATCH or not held.any():
            raise LeaklabError("The guide's segments do not contain those that are attacked.")
        waves = whole.waves[0][held], whole.waves[1][held]
        return whole, Pairing(whole.simulated[held], places[held], waves)


def step_bits(k: int, scalar: Scalar, steps: int) -> list[int]:
    bits = ladder_bits(k) if scalar == "micro-ecc" else [k >> i & 1 for i in range(steps)][::-1]
    if len(bits) != steps:
        raise LeaklabError(f"micro-ecc's ladder has {len(bits)} steps, and this one {steps:,}.")
    return bits


def count_steps(simulator: Simulator, address: int) -> int:
    """How often one call runs the instruction at `address`."""
    device = simulator.device
    trial = next(Plan(device.operation, simulator.seed, "random").trials(0, 1))
    steps = sum(int((it["pc"] == address).sum()) for it in device.events(trial.inputs))
    if steps < 3:
        raise LeaklabError(
            f"The instruction at {address:#010x} runs {steps} times in a call. "
            "--step takes one that runs once in each step of the ladder."
        )
    return steps


def _followed(
    device: Device, model: LeakageModel, rate: int, inputs: dict[str, int], address: int
) -> tuple[NDArray[np.int16], NDArray[np.int64]]:
    """A trace, and the cycles in which `address` runs."""
    call = Call(device, single=True, model=model, samples_per_cycle=rate)
    call.machine.record()
    call.start([inputs])

    def windows() -> Iterator[tuple[NDArray[np.int16], NDArray[np.int64]]]:
        began = 0
        while call.advance():
            events = call.machine.events
            edges = began + np.cumsum(np.insert(events["cycles"], 0, 0), dtype=np.int64)
            yield call.machine.samples(0, [0])[0].copy(), edges[:-1][events["pc"] == address]
            began = int(edges[-1])

    samples, starts = map(np.concatenate, zip(*windows(), strict=True))
    return samples[: call.finish()[0].cycles * rate], starts


def _paired(simulated: Floats, measured: Floats, rate: int) -> Pairing:
    """Pairing alone makes any two loops correlate. The same samples backwards show how much."""
    found, control = (Pairing.of(simulated, it, rate) for it in (measured, measured[::-1]))
    if found.correlation < max(LEAST_MATCH, control.correlation + LEAST_GAIN):
        raise LeaklabError(
            f"The simulated code was not found in the traces: their mean correlates with it at "
            f"{found.correlation:.2f}, and backwards at {control.correlation:.2f}. Are the "
            "firmware, the model and the samples per cycle those of the traces, and do the traces "
            "start alike?"
        )
    return found
