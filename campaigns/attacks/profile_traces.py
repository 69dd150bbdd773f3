"""Traces as profiling takes them, each with the numbers that went into it, where they are known."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from leaklab.analysis.profiling.beam import Floats
from leaklab.capture.plan import Plan, Trial
from leaklab.capture.sources.rtl import RtlSimulator
from leaklab.capture.sources.simulator import Simulator
from leaklab.capture.store import Store
from leaklab.capture.store.firmware import stored_firmware
from leaklab.capture.traces import numbers, rate_of
from leaklab.targets.build.firmware import Firmware
from leaklab.targets.emulator.device import Device
from leaklab.targets.models import LeakageModel, Toggles
from leaklab.targets.operations import Modular, Values
from leaklab.targets.operations.inversion import Unary
from leaklab.targets.operations.protocols import EcdsaSign
from leaklab.targets.rtl.design import Design, built_in_designs
from leaklab.targets.rtl.device import RtlDevice
from leaklab.targets.rtl.verilator import VerilatedDesign, build_design
from leaklab.targets.support.errors import LeaklabError, UnsupportedError


class Example(NamedTuple):
    trace: Floats
    rate: int
    """Samples per cycle."""
    secret: int | None
    """The number that was inverted."""
    values: Values


@dataclass(frozen=True)
class Simulation:
    """Traces of fresh random secrets, from firmware or from a hardware design."""

    built: Firmware | VerilatedDesign
    model: LeakageModel | Toggles
    samples_per_cycle: int | None = None
    """By default, the model's."""
    first_cycle: int = 0
    stop_cycle: int | None = None
    max_cycles: int | None = None

    def __repr__(self) -> str:
        """All that decides the traces, by which a campaign knows its kept work."""
        return repr(vars(self) | {"built": self.built.provenance()})

    @classmethod
    def like(cls, store: Store, target: str | None = None) -> Self:
        """With the code, the leakage model and the window of a simulated or virtual capture."""
        model, settings = store.metadata.model, store.metadata.settings
        design = store.metadata.platform == "rtl"
        if model is None or isinstance(model, Toggles) != design:
            raise LeaklabError(f"{store.path} names no valid leakage model.")
        built = (_stored_design if design else stored_firmware)(store, target)
        return cls(built, model, rate_of(store) or 1, settings.first_cycle, settings.stop_cycle)

    @property
    def operation(self) -> Modular:
        target = self.built.design if isinstance(self.built, VerilatedDesign) else self.built.target
        if not isinstance(target.operation, Unary | EcdsaSign):
            raise UnsupportedError(f"The operation of {target.name} is no inverse and no GCD.")
        return target.operation

    def examples(self, seed: int, count: int, threads: int | None = None) -> Iterator[Example]:
        return self.of(Plan(self.operation, seed, "random").trials(0, count), seed, threads)

    def repeats(self, example: Example, seed: int, numbers: range) -> list[Example]:
        """More traces of the same inputs. Their `numbers` decide their noise."""
        trial = Trial(0, True, 0, example.values)
        return list(self.of((replace(trial, index=number) for number in numbers), seed, 1))

    def of(self, trials: Iterable[Trial], seed: int, threads: int | None) -> Iterator[Example]:
        built, model = self.built, self.model
        rate = self.samples_per_cycle or model.samples_per_cycle
        if isinstance(built, VerilatedDesign):
            assert isinstance(model, Toggles)
            rtl = RtlSimulator(RtlDevice(built, self.max_cycles), model, seed, threads=threads)
            traces = rtl.traces(trials, self.stop_cycle)
        else:
            assert isinstance(model, LeakageModel)
            device = Device(built, self.max_cycles)
            simulator = Simulator(device, model, seed, samples_per_cycle=rate, threads=threads)
            traces = simulator.traces(trials)
        window = slice(self.first_cycle * rate, self.stop_cycle and self.stop_cycle * rate)
        for trial, run, samples in traces:
            secret = _inverted(trial.inputs, self.operation.modulus)
            yield Example(
                samples[window].astype(np.float32), rate, secret, trial.inputs | run.outputs
            )


def stored_examples(
    store: Store, indices: Iterable[int], modulus: int, rate: int | None = None
) -> Iterator[Example]:
    for index in indices:
        trace, values = store.trace(index).astype(np.float32), numbers(store, index)
        yield Example(trace, rate_of(store, rate) or 1, _inverted(values, modulus), values)


def _stored_design(store: Store, target: str | None) -> VerilatedDesign:
    """A store never names a file to compile."""
    name = str(store.metadata.name)
    if target is None and name.partition(":")[0] not in built_in_designs():
        raise LeaklabError(f"{name}, in {store.path}, is not built in. Give its manifest.")
    built = build_design(Design.load(target or name, store.metadata.modulus))
    if built.sha256 != store.metadata.firmware_sha256:
        raise LeaklabError(f"{store.path} holds another design than {built.design.name} is now.")
    return built


def _inverted(values: Values, modulus: int) -> int | None:
    if {"x0", "x1"} <= values.keys():
        return (values["x0"] + values["x1"]) % modulus
    if "x" not in values and {"k", "z", "r"} <= values.keys():
        return values["k"] * values.get("mask", 1) % modulus
    return values.get("x")
