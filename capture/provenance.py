"""Where a store's traces came from, and how they were taken."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    NonNegativeInt,
    OnErrorOmit,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_serializer,
    field_validator,
)
from pydantic_core import PydanticUseDefault

from leaklab.targets.models import LeakageModel, Toggles

Origin = Literal["simulated", "virtual", "measured", "imported"]

SECRET_NUMBER, CLIPPED = "secret_number", "clipped"
"""Fields of a capture that a t-test must heed."""


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", coerce_numbers_to_str=True)

    @field_validator("*", mode="wrap")
    @classmethod
    def _ours(cls, value: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
        """Users store any keys. One with our name but another shape is theirs, and is not read."""
        try:
            return validate(value)
        except ValidationError:
            if info.context == "stored":
                raise PydanticUseDefault from None
            raise


class Acquisition(_Table):
    """The scope's settings. Cycles count from the function's first instruction."""

    scope: str | None = None
    samples_per_cycle: PositiveInt | None = None
    first_cycle: NonNegativeInt = 0
    stop_cycle: PositiveInt | None = None
    adc_bits: PositiveInt | None = None
    gain_db: float | None = None
    clock_hz: int | float | None = None
    serial_number: str | None = None
    lead_cycles: int | None = None
    latency_samples: int = 0
    """Of the ADC. The capture began so much later, so the traces are already corrected."""
    keep_clipped: bool = False

    @property
    def windowed(self) -> bool:
        """Whether a part of the call may be missing from the traces."""
        return bool(self.first_cycle or self.stop_cycle)


class Inputs(_Table):
    """The kind of input plan, and the secrets that it was given, in hexadecimal."""

    kind: str | None = None
    values: tuple[str, ...] = ()
    secrets: PositiveInt = 1
    """How many the fixed class has. With several, the field SECRET_NUMBER says which."""


class AlignmentStep(BaseModel):
    """One step. `window` and `first_sample` count in the samples from before it."""

    method: str
    reference: int
    max_shift: int
    window: tuple[int, int]
    first_sample: int
    at_limit: int = 0
    stiffness: float | None = None


class PreparationStep(BaseModel):
    """One step as it was given, what it did, and why the traces can earn no pass after it.

    `cycles` and `lengths` are the least and the most from before it, where those differed.
    """

    step: str
    message: str
    doubts: tuple[str, ...] = ()
    cycles: tuple[int, int] | None = None
    lengths: tuple[int, int] | None = None


class Details(_Table):
    """What an imported file said of itself."""

    unit: str | None = None


class Provenance(_Table):
    """The keys that leaklab reads. Any others ride along."""

    origin: Origin = "imported"
    name: str | None = None
    settings: Acquisition = Acquisition()
    alignment: tuple[OnErrorOmit[AlignmentStep], ...] = ()
    preparation: tuple[OnErrorOmit[PreparationStep], ...] = ()

    # Of a capture.
    platform: str | None = None
    operation: str | None = None
    algorithm: str | None = None
    modulus: int | str | None = None
    board: str | None = None
    firmware_sha256: str | None = None
    image_identity: str | None = None
    model: LeakageModel | Toggles | None = None
    seed: int | None = None
    plan: Inputs | None = None
    randomness: bool = True
    effects: tuple[str, ...] = ()
    """Of the simulated bench, as `--effect` takes them."""

    # Of an import.
    source: str = ""
    details: Details = Details()
    notes: tuple[str, ...] = ()

    @classmethod
    def parse(cls, stored: Mapping[str, Any]) -> Self:
        """Never fails: what is absent or of another shape reads as its default."""
        return cls.model_validate(stored, context="stored")

    def dump(self) -> dict[str, Any]:
        """As JSON, with just the keys that were given."""
        return self.model_dump(mode="json", exclude_unset=True)

    @field_serializer("model")
    def _whole(self, model: BaseModel | None) -> Any:
        return model and model.model_dump(mode="json")
