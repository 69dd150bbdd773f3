"""Where the traces of a capture come from: the simulator, the virtual bench or a ChipWhisperer."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leaklab.capture.plan import Plan, Trial
from leaklab.capture.provenance import Acquisition, Provenance
from leaklab.capture.sources.base import CaptureSettings, Trace, TraceSource
from leaklab.capture.sources.chipwhisperer.bench import Bench
from leaklab.capture.sources.chipwhisperer.kits import find_kit
from leaklab.capture.sources.chipwhisperer.library import connect, disconnect, library, usb_errors
from leaklab.capture.sources.chipwhisperer.recorder import Recorder
from leaklab.capture.sources.chipwhisperer.scopes import kit_of
from leaklab.capture.sources.effects import AffectedSimulator, Effects, blurring_of
from leaklab.capture.sources.rtl import RtlSimulator
from leaklab.capture.sources.simpleserial import simpleserial_source
from leaklab.capture.sources.simulator import Simulator
from leaklab.capture.store.lines import ELF, PATH, common_path
from leaklab.targets.build.firmware import Target, build
from leaklab.targets.build.image import Image, build_image, hardware_of
from leaklab.targets.build.platforms import AnyTarget, Recordable, load_recordable
from leaklab.targets.build.simpleserial import SimpleSerialTarget
from leaklab.targets.cores.boards import DEFAULT_BOARD, Board, board_names, load_board
from leaklab.targets.emulator.device import Device
from leaklab.targets.emulator.follow import follow
from leaklab.targets.models import FOLDER as MODELS
from leaklab.targets.models import LeakageModel, Toggles, load_model, with_noise
from leaklab.targets.operations import Values
from leaklab.targets.rtl.design import Design
from leaklab.targets.rtl.device import RtlDevice
from leaklab.targets.rtl.verilator import build_design
from leaklab.targets.support.errors import FirmwareError, LeaklabError, UnsupportedError, choice

_COMPARED_RUNS = 32
_APPLIES = {
    "sim": {"model", "noise", "effects"},
    "virtual": {"model", "noise", "kit", "faults"},
    "chipwhisperer": {"serial"},
}


@dataclass(frozen=True)
class Instrument:
    """Which scope to use. Options that it would ignore are refused."""

    scope: str = "sim"
    model: str | None = None
    noise: float | None = None
    kit: str | None = None
    faults: tuple[str, ...] | None = None
    serial: str | None = None
    begun: LeakageModel | None = None
    """The model of the capture that it resumes, if `model` would now be another."""
    effects: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        applies = _APPLIES[choice(self.scope, "scope", _APPLIES)]
        for name, value in vars(self).items():
            if value is not None and name not in {"scope", "begun", *applies}:
                option = name.removesuffix("s")
                raise LeaklabError(f"--{option} does not apply to --scope {self.scope}.")

    def leakage(self, board: Board) -> LeakageModel:
        if self.begun:
            return with_noise(self.begun, self.noise)
        return load_model(self.model or board.model, self.noise)

    def load(
        self,
        name: str | Path,
        board: str | Path | None,
        begun: Provenance | None = None,
        **build: Any,
    ) -> Recordable:
        """As `load_recordable`. Where nobody names a board, the store or the scope tells it."""
        target = load_recordable(name, board=board, **build)
        if self.scope == "sim" or isinstance(target, Design) or not target.assumed:
            return target
        usual = begun.board if begun and begun.board in board_names() else self.usual_board()
        return load_recordable(name, board=usual, **build) if usual else target

    def usual_board(self) -> str | None:
        """The target that the scope is sold with. A real scope is asked what it is."""
        if self.scope == "chipwhisperer":
            with self.open(load_board(DEFAULT_BOARD)) as raw:
                return kit_of(raw).usual_board()
        return find_kit(self.kit).usual_board() if self.kit else None

    @contextmanager
    def open(self, board: Board, seed: int = 0) -> Iterator[Any]:
        """The library's scope object, or a virtual one with `board` as its target."""
        raw = connect(self.serial) if self.scope == "chipwhisperer" else self._virtual(board, seed)
        try:
            yield raw
        finally:
            disconnect(raw)

    def _virtual(self, board: Board, seed: int) -> Any:
        library()
        from leaklab.capture.sources.virtual.faults import lasting_defects, random_faults
        from leaklab.capture.sources.virtual.scope import VirtualScope

        kit, texts = find_kit(self.kit or hardware_of(board).kit), self.faults or ()
        faults, defects = random_faults(texts, seed), lasting_defects(texts)
        model = self.leakage(board)
        return VirtualScope(kit, board, model, seed=seed, faults=faults, defects=defects)


@contextmanager
def open_source(
    target: Recordable, plan: Plan, instrument: Instrument, settings: CaptureSettings
) -> Iterator[TraceSource]:
    """A source that has already made one trace, so that most mistakes show before a store does."""
    if isinstance(target, SimpleSerialTarget):
        if instrument.scope == "sim":
            raise LeaklabError(
                f"{target.name} is firmware on a board, so it needs --scope chipwhisperer, or "
                "--scope virtual and an image."
            )
        board = _as_measured(target.board, instrument.kit)
        model = instrument.leakage(board) if instrument.scope == "virtual" else None
        with instrument.open(board, plan.seed) as raw:
            yield simpleserial_source(raw, target, _compared_inputs(plan), settings, model)
        return
    if isinstance(target, Target):
        target.implementation.require_one_scenario()
    if instrument.scope == "sim":
        yield _simulated(target, plan, instrument, settings)
        return
    target = _firmware(target)
    image, inputs = build_image(target), _compared_inputs(plan)
    model = instrument.leakage(target.board) if instrument.scope == "virtual" else None
    path = None
    # A real target can run code that the simulator cannot, such as code that uses a peripheral.
    with suppress(*(() if model else (FirmwareError,))):
        image.check_stack(inputs[0])
        path = common_path(image.simulated(), inputs, model.delay if model else 0)
        _check_classes(Device(image.firmware), plan)
    with instrument.open(target.board, plan.seed) as raw:
        with usb_errors():
            recorder = Recorder(Bench(raw, image), settings, inputs[0])
            recorder.prepare(inputs)
            recorder.record(0, inputs[0])
        yield _recorded(recorder, image, model, path)


def firmware_identity(target: Recordable) -> str:
    """Tells what a capture on a scope would flash, and how it would call that, from all else."""
    if not isinstance(target, SimpleSerialTarget):
        return repr((build_image(_firmware(target)).identity, target.operation.public))
    if target.flash is None:
        raise LeaklabError(
            f"A campaign flashes each target in turn, so the manifest of {target.name} needs an "
            "`image`. For firmware that is on the board already, use `leaklab capture`."
        )
    return repr((target.provenance(), target.manifest))


def _firmware(target: AnyTarget) -> Target:
    if not isinstance(target, Target):
        raise LeaklabError(f"{target.name} is a hardware design, so it needs --scope sim.")
    return target


def _as_measured(board: Board, kit: str | None) -> Board:
    """With the model that was fitted to this board on this kind of scope, if there is one."""
    scope = find_kit(kit or hardware_of(board).kit).name.removesuffix("-plus")
    name = f"{board.name}-{'lite' if scope == 'pro' else scope}"  # Those two sample alike.
    return board.model_copy(update={"model": name}) if (MODELS / f"{name}.toml").exists() else board


def _simulated(
    target: AnyTarget, plan: Plan, instrument: Instrument, settings: CaptureSettings
) -> TraceSource:
    if settings.gain_db is not None:
        raise LeaklabError("--gain does not apply to --scope sim, which has no gain.")
    if settings.keep_clipped:
        raise LeaklabError("--keep-clipped does not apply to --scope sim, which discards nothing.")
    effects = Effects.parse(instrument.effects or ())
    rate, first, stop = settings.samples_per_cycle or 1, settings.first_cycle, settings.stop_cycle
    taken = Acquisition(scope="sim", samples_per_cycle=rate, first_cycle=first, stop_cycle=stop)
    simulator: Simulator | RtlSimulator
    if isinstance(target, Target):
        model, firmware = instrument.leakage(target.board), build(target)
        rate = settings.samples_per_cycle or model.samples_per_cycle
        simulator = Simulator(Device(firmware), model, plan.seed, samples_per_cycle=rate)
        _check_classes(simulator.device, plan)
        method, made = "simulated", firmware.provenance()
        taken = taken.model_copy(update={"adc_bits": model.adc_bits, "samples_per_cycle": rate})
    else:
        if rate != 1:
            raise LeaklabError("A hardware design gives one sample per cycle.")
        if effects.texts:
            raise LeaklabError("--effect does not apply to a hardware design.")
        toggles, built = Toggles.load(instrument.model, instrument.noise), build_design(target)
        simulator = RtlSimulator(RtlDevice(built), toggles, plan.seed)
        method, made = "simulated by Verilator", built.provenance()

    def traces(trials: Iterable[Trial]) -> Iterator[Trace]:
        for trial, run, samples in simulator.traces(trials, stop):
            yield Trace(trial, run, samples[settings.window(run.cycles).start * rate :].copy())

    read: Callable[[Iterable[Trial]], Iterator[Trace]] = traces
    attachments = {}
    if isinstance(simulator, Simulator):
        path = None
        if not blurring_of(effects.texts):  # Else samples do not keep to their cycles.
            path = common_path(simulator.device, _compared_inputs(plan), model.delay)
        if effects.texts:
            read = AffectedSimulator(simulator.device, model, effects, settings, plan).traces
            made["effects"] = effects.texts
        if effects.unlocked:
            taken = taken.model_copy(update={"samples_per_cycle": None})
        attachments = _attachments(firmware.program.path.read_bytes(), path)
    list(read(plan.trials(0, 1)))
    provenance = Provenance(origin="simulated", model=simulator.model, settings=taken, **made)
    return TraceSource(method, provenance, attachments, read)


def _recorded(
    recorder: Recorder, image: Image, model: LeakageModel | None, path: bytes | None
) -> TraceSource:
    simulated = Device(image.firmware)

    def traces(trials: Iterable[Trial]) -> Iterator[Trace]:
        with usb_errors():
            for trial, run, codes in recorder.records(trials):
                simulated.confirm(trial.inputs, run.outputs, run.returned, run.cycles)
                yield Trace(trial, run, codes)

    made = image.firmware.provenance()
    if model:
        made["model"] = model
    provenance = Provenance(
        origin="virtual" if model else "measured",
        image_identity=image.identity.hex(),
        settings=recorder.describe(),
        **made,
    )
    attachments = _attachments(image.elf, path)
    return TraceSource(recorder.method, provenance, attachments, traces, recorder.take_tally)


def _check_classes(device: Device, plan: Plan) -> None:
    """A test between classes that have the same secret would pass any code."""
    name, constant = device.firmware.target.name, set[str]()
    if plan.kind != "fixed-vs-random":
        return
    if device.firmware.marks_secrets:
        constant = follow(device, _compared_inputs(plan)[0]).unvaried
    if constant or not device.operation.varies:
        raise UnsupportedError(
            f"In {name}, a fixed and a random class would not differ in "
            f"{', '.join(sorted(constant)) or 'anything'}. Draw secrets from leaklab_random, pass "
            "them as arguments, or record without classes, with --random."
        )


def _compared_inputs(plan: Plan) -> list[Values]:
    return [trial.inputs for trial in plan.trials(0, _COMPARED_RUNS)]


def _attachments(elf: bytes, path: bytes | None) -> dict[str, bytes]:
    return {ELF: elf} | ({PATH: path} if path else {})
