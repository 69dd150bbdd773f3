"""Leakage models: what each event in the core adds to a power sample, in ADC codes."""

import math
import re
import textwrap
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args

import numpy as np
import tomli_w
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from leaklab.targets.support.documents import Document, read_document
from leaklab.targets.support.errors import LeaklabError, choice
from leaklab.targets.support.files import replace_file

FOLDER = Path(__file__).parent
EARLIER_DEFAULTS = ("default", "stm32f3", "generic", "stm32f3-husky", "stm32f3-lite-x1")
"""Models that boards once had by default. A capture under one goes on under its own copy."""
MAX_TAPS = 16
MAX_ECHO = 16
"""Cycles that a response lasts."""
MAX_LEAD = 8
MAX_PHASES = 4
"""Samples per cycle that a model can describe. A scope may take more."""
MAX_SAMPLES_PER_CYCLE = 16

# All in the emulator's order.
Work = Literal[
    "computing",
    "multiplying",
    "dividing",
    "addressing",
    "loading",
    "storing",
    "branching",
    "refilling",
]
Activity = Literal["idle", Work]
Fetch = Literal["word0", "word1", "word2", "word3", "wide"]
Cause = Literal[Work, Fetch]
Bus = Literal["a", "b", "result", "result_high", "address", "data"]
Latch = Literal[
    Bus, "read", "flash", "write", "ram", "factor_a", "factor_b", "addend", "addend_high"
]
"""Beside the buses: whole words from RAM, from flash and to RAM, the word that RAM last read or
wrote, and the multiplier's operands."""
Stray = Literal["shadow_a", "shadow_b", "stored", "destination"]
"""What passes through an operand latch unused: the operands of the instruction after a taken
branch, the register that is stored, and the old value of the one that is loaded."""
Element = Literal[Latch, Stray, "cell"]
Weighed = Literal[Latch, "stored"]
"""The weight of `stored` is that of the bytes which a store sends."""


_FINEST_ADC = 15  # In bits.
_ADDED_KEYS = ("lags", "samples_per_cycle", "lead", "measured")


class LeakageModel(Document):
    """A sample's level is the sum of the terms below. It is filtered, then noise is added."""

    format: int = 1
    name: str = ""
    summary: str = ""
    samples_per_cycle: int = Field(default=1, ge=1, le=MAX_PHASES, strict=True)
    lead: int = Field(default=0, ge=0, le=MAX_LEAD, strict=True)
    """The cycles by which all `lags` and each `echo` begin before their own cycle."""
    measured: tuple[str, ...] = ()
    """The terms and echoes that were fitted to a real bench. All others are assumed."""
    activity: dict[Activity, float] = Field(default_factory=dict)
    fetch: tuple[float, float, float] = (0, 0, 0)
    """For each bit that toggles between fetched words, one, two and three words ahead."""
    weight: dict[Weighed, float] = Field(default_factory=dict)
    """For each bit set on a bus."""
    distance: dict[Element, float] = Field(default_factory=dict)
    """For each bit that toggles in an element."""
    overwrite: float = 0
    """For each bit that toggles in a written register."""
    lags: dict[str, Annotated[tuple[float, ...], Field(min_length=1)]] = Field(default_factory=dict)
    """The share of one of the `terms` in each sample. Without, it acts in its cycle's first."""
    echo: dict[Cause, tuple[float, ...]] = Field(default_factory=dict)
    """What a cause adds to each sample. Idling echoes as computing does.

    Beside the activities, the causes are an instruction that uses up word 0, 1, 2 or 3 of a 16-byte
    line of code, and a 32-bit instruction.
    """
    filter: tuple[float, ...] = Field(default=(1,), min_length=1, max_length=MAX_TAPS)
    """The share of a level in its own sample, and in those after it."""
    noise: float = Field(default=0, ge=0)
    """The standard deviation."""
    offset: float = 0
    adc_bits: int = Field(default=10, ge=2, le=_FINEST_ADC)

    @model_validator(mode="after")
    def _sees_data(self) -> Self:
        if unknown := sorted(self.lags.keys() - self.terms.keys()):
            raise ValueError(f"there are lags for {unknown[0]!r}, which is no term of this model.")
        echoes = {f"echo.{cause}": taps for cause, taps in self.echo.items()}
        for name, taps in (self.lags | echoes).items():
            if len(taps) > MAX_ECHO * self.samples_per_cycle:
                raise ValueError(f"{name} lasts more than {MAX_ECHO} cycles.")
        if unknown := sorted({*self.measured} - {*self.terms, *echoes}):
            raise ValueError(f"measured names {unknown[0]!r}, which is no term of this model.")
        if not any(map(any, self.terms.values())) or not any(self.filter):
            raise ValueError("no term depends on data, so everything would pass under this model.")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, dump: SerializerFunctionWrapHandler) -> Any:
        """A store resumes only under the very same keys, and older ones lack these."""
        fields = type(self).model_fields
        unused = [
            key
            for key in _ADDED_KEYS
            if getattr(self, key) == fields[key].get_default(call_default_factory=True)
        ]
        return {key: value for key, value in dump(self).items() if key not in unused}

    @property
    def own(self) -> int:
        """Where, within `lags` and an `echo`, their own cycle begins."""
        return self.lead * self.samples_per_cycle

    @property
    def terms(self) -> dict[str, tuple[float, ...]]:
        """What one bit adds at each lag, by names such as "distance.read" and "overwrite"."""
        sizes = {f"weight.{name}": size for name, size in self.weight.items()}
        sizes |= {f"distance.{name}": size for name, size in self.distance.items()}
        return {
            name: tuple(size * share for share in self.lags.get(name, (*[0] * self.own, 1)))
            for name, size in (sizes | {"overwrite": self.overwrite}).items()
        }

    @property
    def assumed(self) -> list[str]:
        """Its terms and echoes that are not `measured`."""
        names = [name for name, taps in self.terms.items() if any(taps)]
        names += ["fetch"] * any(self.fetch) + [f"echo.{cause}" for cause in self.echo]
        return [name for name in names if name not in self.measured]

    @property
    def echo_bound(self) -> float:
        """A bound on what the echoes can add up to in one sample."""
        kinds = get_args(Work), get_args(Fetch)[:-1], get_args(Fetch)[-1:]  # One of each at most.
        sums = [0.0] * self.samples_per_cycle
        for kind in kinds:
            echoes = zip_longest(*(self.echo.get(cause, ()) for cause in kind), fillvalue=0.0)
            for lag, at_lag in enumerate(echoes):
                sums[lag % len(sums)] += max(map(abs, at_lag))
        return max(sums)

    @property
    def delay(self) -> int:
        """Cycles from an event to the sample that shows it best, unless that comes before it."""
        return max(0, int(np.argmax(self._response)) // self.samples_per_cycle - self.lead)

    @property
    def spread(self) -> int:
        """The samples over which an event shows."""
        longest = max((len(np.trim_zeros(taps)) for taps in self.lags.values()), default=1)
        return longest + len(self.filter) - 1

    def magnified(self) -> tuple[Self, int]:
        """Without noise and on the finest ADC, so that rounding hides nothing, and by how much."""
        zoom = 1 << _FINEST_ADC - self.adc_bits
        exact = {"noise": 0, "adc_bits": _FINEST_ADC, "offset": zoom * self.offset}
        taps = tuple(zoom * tap for tap in self.filter)
        return self.model_copy(update=exact | {"filter": taps}), zoom

    def sampled(self, rate: int) -> list[tuple[int, float]]:
        """For a scope that takes `rate` samples a cycle: the phase that each shows, and its gain.

        A slower scope is tuned to the phases that show most. A model with one phase says nothing
        of the rest of the cycle, over which switching is taken to fade.
        """
        phases, response = self.samples_per_cycle, self._response
        if phases == 1:
            return [(0, 0.25 ** (k / rate)) for k in range(rate)]
        spans = [range(k * phases // rate, -(-(k + 1) * phases // rate)) for k in range(rate)]
        return [(max(it, key=lambda at: max(response[at::phases], default=0)), 1) for it in spans]

    def response(self, rate: int) -> list[float]:
        """How an event shows at `rate` samples a cycle, from `lead` cycles before its own."""
        phases, sampled = self.samples_per_cycle, self.sampled(rate)
        whole = [*self._response, *[0.0] * (-len(self._response) % phases)]
        cycles = range(0, len(whole), phases)
        return [whole[at + phase] * gain for at in cycles for phase, gain in sampled]

    @property
    def _response(self) -> list[float]:
        """Of all terms together, in each sample."""
        responses = [np.abs(np.convolve(taps, self.filter)) for taps in self.terms.values()]
        return [sum(at_lag) for at_lag in zip_longest(*responses, fillvalue=0)]


class Toggles(Document):
    """A hardware design's model: one ADC code for each register or memory bit that changes."""

    noise: float = 2.0
    """Low, as an evaluator would have it. It is not fitted to any device."""
    name: Literal["toggles"] = "toggles"
    samples_per_cycle: ClassVar[int] = 1

    @classmethod
    def load(cls, name: str | None, noise: float | None) -> Self:
        if name not in (None, "toggles"):
            raise LeaklabError(f"A hardware design has one leakage model, toggles, not {name!r}.")
        return with_noise(cls(), noise)


M = TypeVar("M", bound=Document)


def with_noise(model: M, noise: float | None) -> M:
    if noise is not None and not 0 <= noise < math.inf:
        raise LeaklabError(f"The noise must be a finite number, zero or more, not {noise}.")
    return model if noise is None else model.model_copy(update={"noise": noise})


def load_model(name: str, noise: float | None = None) -> LeakageModel:
    """A built-in model or a model file, with its own noise or with the given one."""
    path = Path(name)
    if path.suffix.lower() != ".toml":
        known = [path.stem for path in FOLDER.glob("*.toml")]
        path = FOLDER / f"{choice(name, 'leakage model', known)}.toml"
    model = read_document(path, LeakageModel).model_copy(update={"name": path.stem})
    return with_noise(model, noise)


def save_model(model: LeakageModel, path: Path, comment: str = "") -> None:
    """Write the file that `load_model` reads, without the terms that are unused."""
    keys: dict[str, Any] = {"format": model.format}
    keys |= model.model_dump(exclude={"name"}, exclude_defaults=True)
    heading = "".join(f"# {line}\n" for line in textwrap.wrap(comment, 98))
    text = re.sub(r"\[\n((?: +[-\d].*\n)+)\]", _in_rows, tomli_w.dumps(keys))
    try:
        replace_file(path, (heading + text).encode(errors="replace"))
    except OSError as error:
        raise LeaklabError(f"Cannot write {path}: {error.strerror}.") from None


def _in_rows(array: re.Match[str]) -> str:
    """An array of numbers, on as few lines as it needs."""
    lines = textwrap.wrap(" ".join(array[1].split()).rstrip(","), 96, break_on_hyphens=False)
    return "\n    ".join(["[", *lines]) + "\n]" if lines[1:] else f"[{lines[0]}]"
