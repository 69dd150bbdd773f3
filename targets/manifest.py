"""Implementations: source files and the TOML manifest that describes them."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, field_validator

from leaklab import firmware
from leaklab.targets.documents import Document, read_document
from leaklab.targets.errors import LeaklabError, UnsupportedError, suggestion
from leaklab.targets.moduli import is_prime, modulus_name, parse_modulus
from leaklab.targets.operations import Operation, operations
from leaklab.targets.operations.inversion import SharedInverse

FIRMWARE = Path(firmware.__file__).parent
SOURCE_SUFFIXES = (".c", ".s")
_MODULUS_KINDS = ("any", "odd", "prime")

Check = Literal["time", "flow", "address", "power"]
Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Manifest(Document):
    """The keys of a manifest. Paths are relative to the file."""

    format: int = 1
    summary: str = ""
    operation: str = "inverse"
    claims: Literal["constant-time", "variable-time"] = "constant-time"
    moduli: str = "any"
    faulty: bool = False
    shared: bool = False
    function: Identifier = "invert"
    setup: Identifier | None = None
    sources: list[str] = Field(min_length=1)
    include: list[str] = Field(default_factory=list)
    defines: dict[Identifier, str | int] = Field(default_factory=dict)
    uses: dict[Identifier, str] = Field(default_factory=dict)
    """Other implementations that this one calls: the macro that names each, and the default."""
    expect: dict[Check, Literal["pass", "leak"]] = Field(default_factory=dict)

    @field_validator("operation")
    @classmethod
    def _known_operation(cls, name: str) -> str:
        if name not in operations():
            raise ValueError(f"there is no operation {name!r}. {suggestion(name, operations())}")
        return name

    @field_validator("moduli")
    @classmethod
    def _known_moduli(cls, moduli: str) -> str:
        try:
            if moduli not in _MODULUS_KINDS:
                parse_modulus(moduli)
        except LeaklabError as error:
            raise ValueError(f"give any, odd, prime or one modulus. {error}") from None
        return moduli


@dataclass(frozen=True)
class Implementation:
    """A manifest with its place on disk and the implementations that it calls."""

    name: str
    manifest: Manifest
    folder: Path
    parts: dict[str, "Implementation"] = field(default_factory=dict)

    @property
    def claims(self) -> str:
        """Constant time only if all that it calls claims so too."""
        claimed = {self.manifest.claims, *(part.claims for part in self.parts.values())}
        return "variable-time" if "variable-time" in claimed else "constant-time"

    @property
    def sources(self) -> list[Path]:
        return [self._find("sources", name) for name in self.manifest.sources]

    @property
    def include(self) -> list[Path]:
        return [self._find("include", name) for name in self.manifest.include]

    def describe(self) -> dict[str, str | bool]:
        """Its entry in `leaklab list --json`."""
        keys = {"operation", "moduli", "faulty", "summary"}
        facts = {"name": self.name, "claims": self.claims, "platform": "cortex-m"}
        return facts | self.manifest.model_dump(include=keys)

    def bind(self, modulus: str | int | None = None, randomness: bool = True) -> Operation:
        """Its operation at `modulus`, or at its default one. Refuses one that it cannot take."""
        kind = operations()[self.manifest.operation]
        if modulus is None:
            modulus = self._only_modulus() or kind.default_modulus
        m = parse_modulus(modulus)
        self._check_modulus(m)
        if self.manifest.shared:
            return SharedInverse(m, randomness)
        if not randomness:
            raise LeaklabError(f"{self.name} takes no randomness that could be switched off.")
        return kind(m)

    def _only_modulus(self) -> str | None:
        return None if self.manifest.moduli in _MODULUS_KINDS else self.manifest.moduli

    def _check_modulus(self, m: int) -> None:
        moduli = self.manifest.moduli
        if moduli in ("odd", "prime") and m % 2 == 0:
            raise UnsupportedError(f"{self.name} needs an odd modulus, and this one is even.")
        if moduli == "prime" and not is_prime(m):
            raise UnsupportedError(f"{self.name} needs a prime modulus, and this one is composite.")
        if self._only_modulus() and m != parse_modulus(moduli):
            raise UnsupportedError(
                f"{self.name} works only with the modulus {moduli}, not {modulus_name(m)}."
            )
        for part in self.parts.values():
            part._check_modulus(m)

    def _find(self, key: str, name: str) -> Path:
        path = (self.folder / name.replace("\\", "/")).resolve()
        if not path.exists():
            raise LeaklabError(f"{self.name}: {key} names {path}, which does not exist.")
        return path


@cache
def _built_in() -> dict[str, Path]:
    paths = (path for path in FIRMWARE.glob("*/*.toml") if path.parent.name != "boards")
    return {path.stem: path for path in sorted(paths, key=lambda path: path.stem)}


def implementations() -> list[Implementation]:
    """The built-in implementations, by name."""
    return [_from_manifest(path) for path in _built_in().values()]


def load_implementation(target: str | Path) -> Implementation:
    """A built-in name, a manifest, or a C, assembly or ELF file that defines `invert`.

    `NAME:OTHER` makes NAME call OTHER in place of its default inversion or GCD.
    """
    path = Path(target)
    if isinstance(target, str) and target in _built_in():
        return _from_manifest(_built_in()[target])
    if path.is_file() and path.suffix.lower() == ".toml":
        return _from_manifest(path)
    if path.is_file():
        return Implementation(path.stem, Manifest(sources=[path.name]), path.parent.resolve())
    if path.is_dir():
        raise LeaklabError(f"{path} is a folder. Give a manifest, a C file or an ELF file.")
    caller, _, callee = str(target).rpartition(":")
    if len(caller) > 1:  # One letter is a drive.
        return _replace_part(load_implementation(caller), load_implementation(callee))
    if path.suffix or len(path.parts) > 1:
        raise LeaklabError(f"The file {path} does not exist.")
    raise LeaklabError(
        f"There is no implementation {str(target)!r}. {suggestion(str(target), _built_in())}"
    )


def _from_manifest(path: Path) -> Implementation:
    manifest = read_document(path, Manifest)
    parts = {}
    for macro, name in manifest.uses.items():
        if name not in _built_in():
            raise LeaklabError(
                f"{path}: uses.{macro} is no built-in name. {suggestion(name, _built_in())}"
            )
        parts[macro] = _from_manifest(_built_in()[name])
    return Implementation(path.stem, manifest, path.parent.resolve(), parts)


def _replace_part(caller: Implementation, callee: Implementation) -> Implementation:
    operation = callee.manifest.operation
    macros = [macro for macro, part in caller.parts.items() if part.manifest.operation == operation]
    if not macros:
        raise LeaklabError(f"{caller.name} calls no {operation}, so it cannot use {callee.name}.")
    manifest = caller.manifest.model_copy(update={"expect": {}})
    parts = caller.parts | dict.fromkeys(macros, callee)
    return Implementation(f"{caller.name}:{callee.name}", manifest, caller.folder, parts)
