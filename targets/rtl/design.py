"""A hardware design: its manifest, bound to a modulus and a choice of parameters."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictInt, field_validator, model_validator

from leaklab.targets.operations import Modular
from leaklab.targets.operations.manifest import RTL, Implementation, Manifest
from leaklab.targets.operations.moduli import MAX_BITS, modulus_name, parse_modulus
from leaklab.targets.operations.parameters import Identifier
from leaklab.targets.operations.simpleserial import simpleserial_manifest
from leaklab.targets.support.documents import read_document, read_table
from leaklab.targets.support.errors import LeaklabError, UnsupportedError

INPUT_PORTS = {"inverse": ("m", "x"), "elgamal-decrypt": ("key", "c1", "c2")}
"""By operation. Every design also has clk, rst and start, and the outputs done, ok and out."""

_SHARED_KEYS = {"format", "summary", "operation", "claims", "moduli", "faulty"}
_SHARED_KEYS |= {"algorithm", "sources", "include", "expect", "accept"}

Value = Annotated[StrictInt, Field(ge=0, lt=1 << 31)]
Parameter = Value | Literal["{bits}"] | Annotated[list[Value], Field(min_length=1)]


class DesignManifest(Manifest):
    """The keys of a manifest with `platform = "rtl"`."""

    platform: Literal["rtl"]
    module: Identifier
    core: Identifier | None = None
    """The module whose area counts, with the same parameters, if `module` only wraps it."""
    parameters: dict[Identifier, Parameter] = Field(default={"BITS": "{bits}"})
    """A list gives the choices, the default first."""
    max_bits: int = Field(default=MAX_BITS, ge=2, le=MAX_BITS)
    other_moduli: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _suits_hardware(self) -> Self:
        for key in sorted(self.model_fields_set & Manifest.model_fields.keys() - _SHARED_KEYS):
            raise ValueError(f"{key}: this key is for firmware, not for a hardware design.")
        if self.operation not in INPUT_PORTS:
            raise ValueError(f"operation: a design does one of {', '.join(INPUT_PORTS)}.")
        return self

    @field_validator("other_moduli")
    @classmethod
    def _each_known(cls, moduli: list[str]) -> list[str]:
        return [cls._known_moduli(each) for each in moduli]


@dataclass(frozen=True)
class Design:
    """What to simulate or synthesise. It stands where a `Target` does for firmware."""

    implementation: Implementation
    manifest: DesignManifest
    operation: Modular
    parameters: dict[str, int]

    @staticmethod
    def load(target: str | Path, modulus: str | int | None = None) -> "Design":
        """A built-in name or a manifest, then any `:PARAMETER=VALUE`. Nothing is built yet."""
        path, choices = _locate(target)
        manifest = read_document(path, DesignManifest)
        found = Implementation(":".join([path.stem, *choices]), manifest, path.parent.resolve())
        operation = _bind(found, manifest, modulus)
        bits = operation.modulus.bit_length()
        if bits > manifest.max_bits:
            raise UnsupportedError(
                f"{found.name} takes a modulus of up to {manifest.max_bits} bits, not {bits}."
            )
        return Design(found, manifest, operation, _parameters(found.name, manifest, bits, choices))

    def __repr__(self) -> str:
        """All that decides its results but its source, by which a campaign knows its kept work."""
        return repr((self.provenance(), self.manifest))

    @property
    def name(self) -> str:
        return self.implementation.name

    @property
    def bits(self) -> int:
        return self.operation.modulus.bit_length()

    @property
    def inputs(self) -> tuple[str, ...]:
        """The ports that take numbers."""
        return INPUT_PORTS[self.manifest.operation]

    @property
    def secrets(self) -> list[str]:
        return [port for port in self.inputs if port not in self.operation.public]

    def provenance(self) -> dict[str, Any]:
        """What it is, as JSON."""
        keys = {"platform", "summary", "operation", "claims", "algorithm"}
        facts = self.manifest.model_dump(include=keys) | self.operation.provenance()
        return {"name": self.name, **facts, "parameters": self.parameters}


def built_in_designs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(RTL.glob("*.toml"))}


def describe_designs() -> list[dict[str, str | bool]]:
    """Their entries in `leaklab list --json`."""
    designs = map(Design.load, built_in_designs())
    return [design.implementation.describe() | {"platform": "rtl"} for design in designs]


def is_design(target: str | Path) -> bool:
    path, _ = _locate(target)
    is_manifest = path.suffix.lower() == ".toml" and path.is_file()
    return is_manifest and "platform" in read_table(path) and not simpleserial_manifest(path)


def _locate(target: str | Path) -> tuple[Path, list[str]]:
    """The manifest, and the choices that follow its name."""
    name, choices = str(target), list[str]()
    while ":" in name and not Path(name).is_file():
        name, _, choice = name.rpartition(":")
        choices.insert(0, choice)
    known = built_in_designs() if isinstance(target, str) else {}
    return known.get(name, Path(name)), choices


def _bind(found: Implementation, manifest: DesignManifest, modulus: str | int | None) -> Modular:
    if modulus is None or not manifest.other_moduli:
        return found.bind_modular(modulus)
    m, named = parse_modulus(modulus), [manifest.moduli, *manifest.other_moduli]
    for name in named:
        with suppress(UnsupportedError):
            only = manifest.model_copy(update={"moduli": name})
            return replace(found, manifest=only).bind_modular(m)
    raise UnsupportedError(
        f"{found.name} works only with the moduli {', '.join(named)}, not {modulus_name(m)}."
    )


def _parameters(
    name: str, manifest: DesignManifest, bits: int, choices: list[str]
) -> dict[str, int]:
    offered = {
        key: value if isinstance(value, list) else [bits if value == "{bits}" else int(value)]
        for key, value in manifest.parameters.items()
    }
    chosen = {key: values[0] for key, values in offered.items()}
    known = {f"{key}={each}": (key, each) for key, values in offered.items() for each in values}
    for choice in choices:
        if choice not in known:
            raise LeaklabError(
                f"{name}: {choice!r} is not on offer. Choose from: {', '.join(known)}."
            )
        chosen.update([known[choice]])
    return chosen
