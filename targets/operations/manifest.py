"""Implementations: source files and the TOML manifest that describes them."""

import glob
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from leaklab import firmware
from leaklab.targets.build.flags import check_flag
from leaklab.targets.operations import Modular, Operation, operations
from leaklab.targets.operations.addresses import Copy, address_of, label
from leaklab.targets.operations.custom import Custom
from leaklab.targets.operations.harness import Harness, Main
from leaklab.targets.operations.inversion import SharedInverse
from leaklab.targets.operations.moduli import is_prime, modulus_name, parse_modulus
from leaklab.targets.operations.parameters import (
    RETURNED,
    Identifier,
    Number,
    Parameter,
    check_parameters,
    check_vector,
)
from leaklab.targets.operations.peripherals import MAX_PERIPHERALS, Peripheral
from leaklab.targets.operations.protocols import EcdsaBlinded
from leaklab.targets.operations.simpleserial import STOCK, simpleserial_manifest, stock_manifests
from leaklab.targets.support.documents import Document, read_document
from leaklab.targets.support.errors import LeaklabError, UnsupportedError, suggestion

FIRMWARE = Path(firmware.__file__).parent
RTL = FIRMWARE / "rtl"
SOURCE_SUFFIXES = (".c", ".s")
CXX_SUFFIXES = (".cc", ".cpp", ".cxx")
_NOT_C = ("boards", RTL.name, STOCK.name)
_MODULAR = {"operation", "moduli", "algorithm", "shared"}  # Keys that `arguments` replaces.
_MODULUS_KINDS = ("any", "odd", "prime")

Check = Literal["time", "flow", "address", "masking", "power", "pairs"]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Function = Annotated[
    str, StringConstraints(pattern=r"^[A-Za-z_$][A-Za-z0-9_$]*(::\w+)*$"), BeforeValidator(label)
]


class Acceptance(Document):
    """Findings in `function`, on lines that hold `source`, do not fail the gate."""

    function: Text
    source: Text | None = None
    checks: list[Check] = Field(default=["time", "flow", "address"], min_length=1)
    reason: Text


class Manifest(Document):
    """The keys of a manifest. Paths are relative to the file."""

    format: int = 1
    summary: str = ""
    operation: str = "inverse"
    claims: Literal["constant-time", "variable-time"] = "constant-time"
    moduli: str = "any"
    algorithm: str | None = None
    """Whose steps it takes, which chooses the attack."""
    faulty: bool = False
    shared: bool = False
    mask_bits: int | None = Field(default=None, strict=True)
    """For blinded ECDSA. By default a mask is as long as the modulus."""
    function: Function = "invert"
    setup: Function | None = None
    prepare: Function | None = None
    """Runs before each measured call, on that run's inputs."""
    calls: int = Field(default=1, ge=1, le=1000, strict=True)
    sources: list[str] = Field(min_length=1)
    include: list[str] = Field(default_factory=list)
    defines: dict[Identifier, str | int] = Field(default_factory=dict)
    flags: list[Annotated[str, AfterValidator(check_flag)]] = Field(default_factory=list)
    compile_commands: Text | None = None
    board: Text | None = None
    compiler: Literal["gcc", "clang"] | None = None
    opt: Literal["0", "1", "2", "3", "s", "z", 0, 1, 2, 3] | None = None
    """With `board` and `compiler`, the default for the flag of its name."""
    heap: int | None = Field(default=None, ge=16, le=16 << 20)
    """In bytes. By default, a quarter of the board's RAM."""
    uses: dict[Identifier, str] = Field(default_factory=dict)
    """Other implementations that this one calls: the macro that names each, and the default."""
    expect: dict[Check, Literal["pass", "leak"]] = Field(default_factory=dict)
    accept: list[Acceptance] = Field(default_factory=list)
    peripherals: list[Peripheral] = Field(default_factory=list, max_length=MAX_PERIPHERALS)
    initialised: list[Copy] = Field(default_factory=list, max_length=16)
    """For an image that is called by address."""

    # These describe any function, in place of `operation`.
    arguments: list[Parameter] = Field(default_factory=list)
    returns: bool | None = None
    setup_arguments: list[str] = Field(default_factory=list)
    prepare_arguments: list[str] = Field(default_factory=list)
    reference: Function | None = None
    vectors: list[dict[str, Number]] = Field(default_factory=list, max_length=1000)

    @property
    def kind(self) -> str:
        """The name of its operation."""
        return "custom" if self.is_main or "arguments" in self.model_fields_set else self.operation

    @property
    def is_main(self) -> bool:
        """Whether it is a test program."""
        return self.function == "main" and not self.model_fields_set & {"arguments", *_MODULAR}

    @property
    def functions(self) -> list[str]:
        """All that it names."""
        return [*filter(None, (self.function, self.setup, self.prepare, self.reference))]

    @property
    def by_address(self) -> bool:
        """Whether its one source is an image of flash, in which it gives addresses."""
        return address_of(self.function) is not None

    @property
    def is_blinded(self) -> bool:
        return issubclass(operations().get(self.kind, Modular), EcdsaBlinded)

    @property
    def settled_arguments(self) -> list[Parameter]:
        """Public ranges that have no value take that of the first vector."""
        return [
            each.model_copy(update={"value": self.vectors[0].get(each.name)})
            if each.public and each.value is None and self.vectors
            else each
            for each in self.arguments
        ]

    @property
    def has_return_value(self) -> bool:
        """By default, a function without outputs has, and one whose vectors give it."""
        if self.returns is not None:
            return self.returns
        in_vectors = any(RETURNED in vector for vector in self.vectors)
        return in_vectors or not any(each.is_result for each in self.arguments)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = self.model_fields_set
        if "mask_bits" in given and not self.is_blinded:
            raise ValueError(f"mask_bits: the operation {self.kind} has no mask.")
        self._check_addresses()
        if "arguments" not in given:
            custom = {"returns", "setup_arguments", "prepare_arguments", "reference", "vectors"}
            for key in sorted(given & custom):
                raise ValueError(f"{key}: it needs the function's parameters, under arguments.")
            return self
        for key in sorted(given & _MODULAR):
            raise ValueError(f"{key}: leave it out, since arguments describes the function.")
        if "function" not in given:
            raise ValueError("function: this key is required.")
        check_parameters(self.arguments)
        for index, vector in enumerate(self.vectors):
            check_vector(f"vectors[{index}]", vector, self.arguments)
            if RETURNED in vector and self.returns is False:
                raise ValueError(f"vectors[{index}].{RETURNED}: the manifest has returns = false.")
        self._check_reference()
        self._check_setup()
        self._check_prepare()
        return self

    def _check_addresses(self) -> None:
        if any((address_of(it) is not None) != self.by_address for it in self.functions):
            raise ValueError("give all functions by name, or all by address.")
        if self.by_address and (len(self.sources) > 1 or "*" in self.sources[0] or self.uses):
            raise ValueError("sources: a function's address needs one HEX or ELF file alone.")
        if self.initialised and not self.by_address:
            raise ValueError("initialised: this is for an image whose function is an address.")

    def _check_reference(self) -> None:
        results = self.has_return_value or any(each.is_result for each in self.arguments)
        if self.reference and not results:
            raise ValueError("reference: there is no output or return value to compare.")
        if self.reference == self.function:
            raise ValueError("reference: name another function than the one under test.")

    def _check_setup(self) -> None:
        usable = [each.name for each in self.arguments if each.role in ("public", "scratch")]
        for index, name in enumerate(self.setup_arguments):
            if not self.setup:
                raise ValueError("setup_arguments: name the set-up function too, as setup.")
            if name not in usable:
                raise ValueError(
                    f"setup_arguments[{index}]: set-up runs once, so it takes public and scratch "
                    f"arguments only. {suggestion(name, usable) if usable else ''}"
                )

    def _check_prepare(self) -> None:
        names = [name for each in self.arguments for name in each.names]
        if self.prepare_arguments and not self.prepare:
            raise ValueError("prepare_arguments: name the function too, as prepare.")
        for index, name in enumerate(self.prepare_arguments):
            if name not in names:
                hint = suggestion(name, names) if names else ""
                raise ValueError(f"prepare_arguments[{index}]: there is no such argument. {hint}")
        taken = {*self.prepare_arguments, *self.setup_arguments}
        for index, each in enumerate(self.arguments):
            if not each.passed and each.address is None and not taken.issuperset(each.names):
                raise ValueError(f"arguments[{index}].passed: no function takes {each.name}.")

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
    def file(self) -> Path:
        """Its manifest; without one, its source."""
        manifest = self.folder / f"{self.name.partition(':')[0]}.toml"
        return manifest if manifest.is_file() else self.sources[0]

    @property
    def sources(self) -> list[Path]:
        """A name with `*` stands for each file that matches it."""
        names = (found for name in self.manifest.sources for found in self._matching(name))
        return [self._find("sources", name) for name in names]

    @property
    def include(self) -> list[Path]:
        return [self._find("include", name) for name in self.manifest.include]

    @property
    def compile_commands(self) -> Path | None:
        name = self.manifest.compile_commands
        return self._find("compile_commands", name) if name else None

    @property
    def board(self) -> str | None:
        """The manifest's: a name, or a file beside it."""
        name = self.manifest.board
        return str(self._find("board", name)) if name and name.lower().endswith(".toml") else name

    def describe(self) -> dict[str, str | bool]:
        """Its entry in `leaklab list --json`."""
        facts = {"name": self.name, "claims": self.claims, "platform": "cortex-m"}
        rest = self.manifest.model_dump(include={"moduli", "faulty", "summary"})
        return facts | {"operation": self.manifest.kind} | rest

    def bind(self, modulus: str | int | None = None, randomness: bool = True) -> Operation:
        """Its operation at `modulus`, or at its default one. Refuses one that it cannot take."""
        manifest = self.manifest
        if manifest.kind != "custom":
            bound: Operation = self.bind_modular(modulus, randomness)
        elif modulus is None and manifest.is_main:
            bound = Main()
        elif modulus is None:
            kind = Custom if any(each.is_secret for each in manifest.arguments) else Harness
            returns = manifest.has_return_value
            bound = kind(manifest.settled_arguments, returns, manifest.setup_arguments, randomness)
        else:
            raise UnsupportedError(f"{self.name} takes no modulus: its manifest gives its inputs.")
        if not randomness and bound.randomness is None:
            raise LeaklabError(f"{self.name} takes no randomness that could be switched off.")
        return bound

    def require_one_scenario(self) -> None:
        """For the commands that take one set of public values."""
        for each in self.manifest.arguments:
            if each.values[1:] and each.value is None:
                raise UnsupportedError(
                    f"{self.name} gives {each.name} several values, and only an audit tries them "
                    "all. Name the one for this command beside them, as `value`."
                )

    def require_plain_call(self, where: str) -> None:
        """For whatever calls the function once, on its arguments, outside the simulator."""
        manifest = self.manifest
        needs = {
            "has no secret argument": self.bind().secret_is_seed
            if manifest.kind == "custom"
            else 0,
            "has a `prepare` step": manifest.prepare,
            "has `calls`": manifest.calls > 1,
            "has an argument with an `address`": any(a.address for a in manifest.arguments),
            "has an argument with `passed = false`": any(not a.passed for a in manifest.arguments),
        }
        for need in (need for need, applies in needs.items() if applies):
            raise UnsupportedError(
                f"{self.name} {need}, which works only in the simulator and not {where}. "
                "Write one function that takes the secret as an argument and does it all."
            )

    def bind_modular(self, modulus: str | int | None, randomness: bool = True) -> Modular:
        kind = operations()[self.manifest.operation]
        default = self._only_modulus() or kind.default_modulus
        m = parse_modulus(default if modulus is None else modulus)
        self._check_modulus(m)
        if issubclass(kind, EcdsaBlinded):
            return kind(m, mask_bits=self.manifest.mask_bits)
        return SharedInverse(m, randomness) if self.manifest.shared else kind(m)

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

    def _matching(self, name: str) -> list[str]:
        pattern = "*".join(map(glob.escape, name.replace("\\", "/").split("*")))
        return sorted(glob.glob(pattern, root_dir=self.folder)) or [name]  # noqa: PTH207

    def _find(self, key: str, name: str) -> Path:
        path = (self.folder / name.replace("\\", "/")).resolve()
        if not path.exists():
            hint = suggestion(path.name, (near.name for near in path.parent.glob("*")))
            hint = f" {hint}" if hint.endswith("?") else ""
            raise LeaklabError(f"{self.name}: {key} names {path}, which does not exist.{hint}")
        if path.is_dir() != (key == "include"):
            wanted = "file" if path.is_dir() else "folder"
            raise LeaklabError(f"{self.name}: {key} names {path}, which is not a {wanted}.")
        return path


def is_source(path: Path) -> bool:
    return path.suffix.lower() in (*SOURCE_SUFFIXES, *CXX_SUFFIXES)


@cache
def _built_in() -> dict[str, Path]:
    paths = (path for path in FIRMWARE.glob("*/*.toml") if path.parent.name not in _NOT_C)
    return {path.stem: path for path in sorted(paths, key=lambda path: path.stem)}


def implementations() -> list[Implementation]:
    """The built-in firmware, by name. Hardware designs are in `targets.rtl`."""
    return [_from_manifest(path) for path in _built_in().values()]


def load_implementation(target: str | Path) -> Implementation:
    """A built-in name, a manifest, or a C, assembly or ELF file that defines `invert`.

    `NAME:OTHER` makes NAME call OTHER in place of its default inversion or GCD. `NAME:32` gives
    it a mask of 32 bits.
    """
    path = Path(target)
    if isinstance(target, str) and target in _built_in():
        return _from_manifest(_built_in()[target])
    designs = [path.stem for path in RTL.glob("*.toml")]
    if str(target).partition(":")[0] in designs:
        raise UnsupportedError(
            f"{target} is a hardware design, and this needs firmware. "
            "Designs work with run, capture, audit and attack profile."
        )
    if simpleserial_manifest(target):
        raise UnsupportedError(
            f"{target} describes firmware on a board, so only `leaklab capture` takes it. "
            "To audit the code, give a manifest that names its function."
        )
    if path.is_file() and path.suffix.lower() == ".toml":
        return _from_manifest(path)
    if path.is_file():
        return Implementation(path.stem, Manifest(sources=[path.name]), path.parent.resolve())
    if path.is_dir():
        raise LeaklabError(f"{path} is a folder. Give a manifest, a C file or an ELF file.")
    caller, _, callee = str(target).rpartition(":")
    if len(caller) > 1 and callee.isdecimal():
        return _with_mask(load_implementation(caller), int(callee))
    if len(caller) > 1:  # One letter is a drive.
        return _replace_part(load_implementation(caller), load_implementation(callee))
    if path.suffix or len(path.parts) > 1:
        raise LeaklabError(f"The file {path} does not exist.")
    raise LeaklabError(
        f"There is no implementation {str(target)!r}. "
        f"{suggestion(str(target), [*_built_in(), *designs, *stock_manifests()])}"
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
    operation = callee.manifest.kind
    macros = [macro for macro, part in caller.parts.items() if part.manifest.operation == operation]
    if not macros:
        raise LeaklabError(f"{caller.name} calls no {operation}, so it cannot use {callee.name}.")
    manifest = caller.manifest.model_copy(update={"expect": {}})
    parts = caller.parts | dict.fromkeys(macros, callee)
    return Implementation(f"{caller.name}:{callee.name}", manifest, caller.folder, parts)


def _with_mask(caller: Implementation, bits: int) -> Implementation:
    if not caller.manifest.is_blinded:
        raise LeaklabError(f"{caller.name} takes no mask whose length could be {bits}.")
    manifest = caller.manifest.model_copy(update={"mask_bits": bits})
    return replace(caller, name=f"{caller.name}:{bits}", manifest=manifest)
