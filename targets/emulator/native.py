"""The C core as ctypes sees it. Loading checks this mirror against core/engine/layout.c."""

import ctypes
import os
from ctypes import (
    POINTER,
    c_bool,
    c_char_p,
    c_float,
    c_int16,
    c_int32,
    c_uint8,
    c_uint32,
    c_uint64,
    c_void_p,
)
from functools import cache
from itertools import product, takewhile, zip_longest
from pathlib import Path
from typing import Any, get_args

import numpy as np

from leaklab.targets import cores, models
from leaklab.targets.models import Activity, Element, Latch, LeakageModel, Stray
from leaklab.targets.support.errors import LeaklabError

VECTORS = ("portable", "avx2", "avx512")
HISTORY, SLACK, OVERRUN_SHARE = 16, 136, 4

SP, LR, APSR, S0 = 13, 14, 16, 17
NEXT_PC = 58
CYCLES, CLOSED, HIDDEN, RANDOM_COUNT, RANDOM_KEY = range(61, 66)
PATH_HASH, ROWS = 67, 90
WRITABLE, EXECUTABLE, STAND_IN, RANDOM = 1, 2, 4, 8
FINISHED = 0xFFFFFFFE
SKIPPED, JUMPED, CALLED, RETURNED = 1, 2, 4, 8
THUMB2, DSP, FPU, UNALIGNED_ACCESS, ARMV8 = 1, 2, 4, 8, 16
TAG_DECLASSIFIED, TAG_CALL, TAG_SITE = 64, 65, 67
MAX_FORCES, MAX_SPANS, MAX_SCATTERED = 256, 1024, 1 << 26
SECRETS, PROBED_CYCLES, SLOTS = 16, 256, 42
RAN, HELD, FAILED = 1, 2, 4

_FEATURES = {"thumb2": THUMB2, "dsp": DSP, "unaligned": UNALIGNED_ACCESS, "armv8": ARMV8}
_WORDS: tuple[Any, ...] = (None, "word0", "word1", "word2", "word3")
ELEMENTS: tuple[str, ...] = (*get_args(Element), "register")
_STRUCTS: list[Any] = []

PeripheralHook = ctypes.CFUNCTYPE(c_bool, c_bool, c_uint32, c_uint32, POINTER(c_uint32))


def _struct(name: str, words: str = "", /, **others: Any) -> Any:
    """A C struct that begins with the 32-bit fields named in `words`."""
    fields = [*((word, c_uint32) for word in words.split()), *others.items()]
    _STRUCTS.append(type(name, (ctypes.Structure,), {"_fields_": fields}))
    return _STRUCTS[-1]


Core = _struct(
    "Core", " ".join(["features", *cores.CycleCosts.model_fields, *cores.MemoryTiming.model_fields])
)
REACH = models.MAX_ECHO * models.MAX_PHASES
_Tap = _struct("Tap", "offset", weight=c_int16 * 2)
_Lags, _Taps = c_int16 * REACH, _Tap * (REACH + 1)
_Terms = _struct("Terms", weight_taps=_Taps, distance_taps=_Taps, weight=_Lags, distance=_Lags)
Weights = _struct(
    "Weights",
    "phases lead own reach",
    fetch=c_int32 * 3,
    terms=_Terms * len(ELEMENTS),
    cycles=_Lags * len(get_args(Activity)),
    fetches=_Lags * (2 * len(_WORDS)),
)
Chain = _struct(
    "Chain",
    "tap_count samples_per_cycle",
    taps=c_int16 * models.MAX_TAPS,
    phase=c_uint32 * models.MAX_SAMPLES_PER_CYCLE,
    pulse=c_float * models.MAX_SAMPLES_PER_CYCLE,
    **dict.fromkeys(("gain", "offset", "noise", "top"), c_float),
)
Control = _struct(
    "Control",
    "fault fault_lane fault_pc fault_detail stack_limit lowest_sp paused stride events_used",
    gated=c_uint32,
    levels=c_void_p,
    before=c_void_p,
    events=c_void_p,
    peripherals=PeripheralHook,
    core=Core,
    heard=c_uint32,
    weights=Weights,
)
EVENT = np.dtype(_struct("Event", "pc address sp", cycles=ctypes.c_uint16, marks=ctypes.c_uint16))
Cell = _struct("Cell", "origin", secret=c_uint8, open=c_uint8, inputs=c_uint64)
_Site = _struct(
    "Site",
    "node origin bits size time low high count hash varied last",
    values=c_uint32 * 16,
    table=_struct("Table", "first mask limit"),
)
Taint = _struct(
    "Taint",
    "node_count site_count force_count overflowed mixed releases release_hash",
    first_mark=c_uint32,
    mark_count=c_uint32,
    used=c_uint64,
    reached=c_uint64,
    varied=c_uint64,
    sent=c_uint64,
    marks=_struct("Mark", "node constant lost read_only visits outputs address size")
    * TAG_DECLASSIFIED,
    r=_struct("Shadow", "secret open origin", inputs=c_uint64) * NEXT_PC,
    nodes=_struct("Node", "pc stack tag link depth") * (1 << 19),
    sites=_Site * (1 << 16),
    forces=_struct("Force", "kind pc stack value limit count time") * MAX_FORCES,
    span_count=c_uint32,
    comparing=c_uint32,
    compared_count=c_uint64,
    scattered=c_uint64,
    spans=_struct("Span", "pc stack low high") * MAX_SPANS,
    compared=_struct("Compared", "pc caller flags a b") * (1 << 13),
)
_Dependence = _struct("Dependence", "pc other element index cycle switches bits least most")
Tester = _struct(
    "Tester",
    "threshold blocks count parted_pc",
    varying=c_uint64,
    found=_Dependence * ((PROBED_CYCLES + SLACK) * SLOTS),
    scores=c_uint64 * (3 << 16),
)

_MACHINE = POINTER(Control)
_SIGNATURES = {
    "machine_vectors": (c_uint32,),
    "machine_new": (_MACHINE,),
    "machine_free": (None, _MACHINE),
    "machine_states": (POINTER(c_uint32), _MACHINE),
    "machine_clock": (c_uint32, _MACHINE),
    "machine_furthest": (ctypes.c_int64, _MACHINE),
    "machine_map": (c_bool, _MACHINE, c_uint32, c_uint32, c_uint32, c_char_p),
    "machine_copy": (c_bool, _MACHINE, c_bool, c_uint32, c_uint32, c_void_p),
    "machine_start": (None, _MACHINE, c_uint32, c_uint32, c_uint32, c_bool),
    "machine_resume": (None, _MACHINE),
    "machine_run": (None, _MACHINE, c_uint32),
    "machine_digitise": (
        *(c_uint32, _MACHINE, POINTER(Chain), c_uint64),
        *(c_char_p, c_void_p, ctypes.c_size_t),
    ),
}
_PROBE_SIGNATURES = {
    "probes_attach": (c_bool, _MACHINE, c_uint32),
    "probes_detach": (None, _MACHINE),
    "probes_read": (c_bool, _MACHINE, c_int32, c_int32, c_void_p, c_void_p),
    "probes_test": (None, POINTER(Tester), POINTER(_MACHINE)),
}
_TAINT_SIGNATURES = {
    "taint_start": (POINTER(Taint), _MACHINE),
    "taint_node": (c_uint32, _MACHINE, c_uint32, c_uint32, c_uint32),
    "taint_cells": (POINTER(Cell), _MACHINE, c_uint32, c_uint32),
    "taint_coverage": (POINTER(c_uint32), _MACHINE, c_uint32),
}


class _Entry(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_uint32), ("size", c_uint32))


def supported_vectors() -> tuple[str, ...]:
    """The builds that this processor runs, the widest last."""
    return VECTORS[: library("single").machine_vectors() + 1]


def chosen_vectors() -> str:
    """The widest build, or the one that LEAKLAB_VECTORS names."""
    supported = supported_vectors()
    name = os.environ.get("LEAKLAB_VECTORS") or supported[-1]
    if name not in supported:
        raise LeaklabError(
            f"LEAKLAB_VECTORS is {name!r}, and this processor runs: {', '.join(supported)}."
        )
    return name


@cache
def library(build: str) -> Any:
    """The build `single`, for one lane, or one of `VECTORS`."""
    path = Path(__file__).with_name(f"_{build}.so")
    if not path.exists():
        raise LeaklabError(f"{path} is not built. Reinstall leaklab, or run `make native`.")
    return load(path)


def load(path: Path) -> Any:
    """Short calls keep the interpreter's lock: getting it back would take longer than they do."""
    loaded: Any = ctypes.CDLL(str(path))
    loaded.lanes, loaded.pool = _check_mirror(loaded, path)
    for name in ("machine_start", "machine_copy", "machine_clock", "machine_furthest"):
        setattr(loaded, name, getattr(ctypes.PyDLL(str(path)), name))
    signatures = _SIGNATURES | (_TAINT_SIGNATURES if loaded.lanes == 1 else _PROBE_SIGNATURES)
    for name, (result, *arguments) in signatures.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def _check_mirror(loaded: ctypes.CDLL, path: Path) -> tuple[int, int]:
    """The build's LANES and POOL. Raises LeaklabError where its layout is not this module's."""
    entries: Any = ctypes.cast(getattr(loaded, "machine_layout", 0), POINTER(_Entry))
    named = takewhile(lambda entry: entry.name, entries or ())
    theirs = {entry.name.decode(): (entry.value, entry.size) for entry in named}
    ours = {name: (value, 0) for name, value in globals().items() if type(value) is int}
    for struct in _STRUCTS:
        ours[struct.__name__] = (0, ctypes.sizeof(struct))
        for name, _ in struct._fields_:
            field = getattr(struct, name)
            ours[f"{struct.__name__}.{name}"] = (field.offset, field.size)
    if wrong := [name for name in ours if ours[name] != theirs.get(name)]:
        raise LeaklabError(
            f"{path} does not match this leaklab: they disagree on {wrong[0]}. "
            "Reinstall leaklab, or run `make native`."
        )
    return theirs["LANES"][0], theirs["POOL"][0]


def describe(core: cores.Core, fpu: bool, memory: cores.MemoryTiming) -> Any:
    """The description as a `Core`."""
    features = sum({_FEATURES[name] for name in core.features}) | FPU * fpu
    return Core(features, **core.timing.model_dump(), **memory.model_dump())


def quantise(
    model: LeakageModel, core: cores.Core, samples_per_cycle: int, lanes: int = 1
) -> tuple[Any, Any]:
    """The model as `Weights` and a `Chain`, scaled by a power of two so that levels fit 16 bits."""
    terms, phases, own = model.terms, model.samples_per_cycle, model.own
    # A cycle can write two registers, move two words, and let a stray both out and in.
    twice = ("overwrite", *get_args(Element)[len(get_args(models.Bus)) :])
    per_bit = [[*model.fetch] for _ in range(phases)]
    for (name, taps), phase in product(terms.items(), range(phases)):
        per_bit[phase] += taps[phase::phases] * (2 if name.split(".")[-1] in twice else 1)
    highest = 32 * max(sum(map(abs, taps)) for taps in per_bit)
    highest += max(map(abs, model.activity.values()), default=0)
    highest += model.echo_bound
    if highest * sum(map(abs, model.filter)) + abs(model.offset) + 7 * model.noise > 1e9:
        raise LeaklabError("The leakage model's signal or noise is beyond 10^9 ADC codes.")
    scale = 2.0 ** np.floor(np.log2(32000 / highest))

    def term(*names: str) -> tuple[int, ...]:
        lags = zip_longest(*(terms.get(name, ()) for name in names), fillvalue=0.0)
        return tuple(round(sum(at_lag) * scale) for at_lag in lags)

    def taps_of(lags: tuple[int, ...]) -> tuple[Any, ...]:
        return tuple(_Tap(2 * lanes * lag, (size, size)) for lag, size in enumerate(lags) if size)

    def echo(*causes: Any, level: float = 0) -> tuple[int, ...]:
        parts = [*(model.echo.get(cause, ()) for cause in causes), (*[0] * own, level)]
        lags = zip_longest(*parts, fillvalue=0.0)
        return tuple(sum(round(tap * scale) for tap in at_lag) for at_lag in lags)

    def cycle(activity: Activity) -> tuple[int, ...]:
        cause = "computing" if activity == "idle" else activity
        return echo(cause, level=model.activity.get(activity, 0))

    weight, distance = [], []
    for name in get_args(Element):
        # A bus without a latch starts each time from zero, so its distance is a weight.
        cleared = name in get_args(Latch) and name not in core.latches
        absent = name in get_args(Stray) and name not in core.strays
        weight.append(term(f"weight.{name}", *[f"distance.{name}"] * cleared))
        distance.append(term() if cleared or absent else term(f"distance.{name}"))
    weight.append(())
    distance.append(term("overwrite"))
    weights = Weights(
        phases,
        model.lead,
        own,
        max(own + phases, *(len(np.trim_zeros(lags, "b")) for lags in weight + distance)),
        tuple(round(term * scale) for term in model.fetch),
        tuple(_Terms(*map(taps_of, two), *two) for two in zip(weight, distance, strict=True)),
        tuple(map(cycle, get_args(Activity))),
        tuple(echo(word, width) for word in _WORDS for width in (None, "wide")),
    )
    return weights, _chain(model, samples_per_cycle, scale)


def _chain(model: LeakageModel, rate: int, scale: float) -> Any:
    """The filter is scaled by a power of two as well, so that its sums fit 32 bits."""
    sizes = np.abs(model.filter)
    unit = 2.0 ** np.floor(np.log2(min(32000 / sizes.max(), 65000 / sizes.sum())))
    taps = (0,) * (len(sizes) % 2) + tuple(round(tap * unit) for tap in reversed(model.filter))
    shown, top = zip(*model.sampled(rate), strict=True), 2**model.adc_bits - 1
    return Chain(len(taps), rate, taps, *shown, 1 / unit / scale, model.offset, model.noise, top)
