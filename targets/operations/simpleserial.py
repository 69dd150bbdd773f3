"""Manifests of firmware that leaklab did not build, and that it drives over SimpleSerial."""

from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from leaklab import firmware
from leaklab.targets.operations import aes
from leaklab.targets.operations.base import Values
from leaklab.targets.operations.custom import Custom
from leaklab.targets.operations.parameters import (
    RETURNED,
    Number,
    Parameter,
    check_parameters,
    check_vector,
)
from leaklab.targets.support.documents import Document, read_table
from leaklab.targets.support.errors import suggestion

PLATFORM = "simpleserial"
STOCK = Path(firmware.__file__).parent / "stock"

Version = Literal["1.1", "2.1"]
MOST_BYTES = {"1.1": 255, "2.1": 249}
"""In one request."""

_FIELDS = ("classes", "clipped", "cycles", "length", "returned", "score", "secret_number", "shift")
"""Arguments are stored under their own names, beside these."""


def _code(given: object) -> object:
    if isinstance(given, str) and len(given) != 1:
        raise ValueError(f'give one letter, such as "p", or a number, not {given!r}.')
    return ord(given) if isinstance(given, str) else given


def command_name(code: int) -> str:
    return repr(chr(code)) if _is_letter(code) else f"{code:#04x}"


def _is_letter(code: int) -> bool:
    return ord("!") <= code <= ord("~")


class Operand(Parameter):
    """One entry of `arguments`. By default, its hexadecimal reads as its bytes are sent."""

    role: Literal["secret", "public", "random", "shared", "output"]
    byteorder: Literal["little", "big"] = "big"

    @model_validator(mode="after")
    def _suits_a_serial_line(self) -> Self:
        for key in self.model_fields_set & {"by_value", "in_place", "passed", "address", "values"}:
            raise ValueError(f"{key} is for a function that leaklab calls, not for a command.")
        if self.name in _FIELDS:
            raise ValueError(f"a store has its own field {self.name}. Choose another name.")
        return self


class Command(Document):
    """One request and its answer. Each carries the named arguments one after another."""

    command: Annotated[int, BeforeValidator(_code), Field(ge=1, le=255, strict=True)]
    subcommand: int = Field(default=0, ge=0, le=255, strict=True)
    sends: list[str] = Field(default_factory=list)
    replies: list[str] = Field(default_factory=list)
    trigger: bool = False
    """Whether it is the measured one. If none says so, the last is."""
    version: Annotated[Version, BeforeValidator(str)] | None = None
    """The only version in which it is sent."""

    def __str__(self) -> str:
        sub = f" with subcommand {self.subcommand}" if self.subcommand else ""
        return f"command {command_name(self.command)}{sub}"


class SimpleSerialManifest(Document):
    """The keys of a manifest with `platform = "simpleserial"`; see docs/own-firmware.md."""

    format: int = 1
    platform: Literal["simpleserial"]
    summary: str = ""
    version: Annotated[Version, BeforeValidator(str)] | None = None
    baud: int | None = Field(default=None, ge=500, le=2_000_000, strict=True)
    image: str | None = Field(default=None, min_length=1)
    board: str | None = Field(default=None, min_length=1)
    arguments: list[Operand] = Field(min_length=1)
    commands: list[Command] = Field(min_length=1, max_length=256)
    returns: bool = False
    """Whether the status in the measured command's acknowledgement is a result."""
    reference: Literal["aes"] | None = None
    vectors: list[dict[str, Number]] = Field(default_factory=list, max_length=1000)
    fixed: Number | None = None
    """The secret of every trace, in place of a fixed class and a random one."""
    randomised: bool = False
    """Whether the firmware draws masks of its own, so that no two calls are alike."""
    cycles: int | None = Field(default=None, ge=1, lt=1 << 32, strict=True)
    """How many to record when nothing tells the length of a call."""
    timeout: float = Field(default=2, gt=0, le=3600)
    """The seconds that a command may take."""

    @property
    def versions(self) -> list[Version]:
        """Those that it can be driven in."""
        chosen: list[Version] = [self.version] if self.version else [*get_args(Version)]
        return [version for version in chosen if self.script(version)[0]]

    def script(self, version: Version) -> tuple[list[Command], int]:
        """The commands of one call, and the place of the measured one."""
        commands = [each for each in self.commands if each.version in (None, version)]
        marked = (index for index, each in enumerate(commands) if each.trigger)
        return commands, next(marked, len(commands) - 1)

    def bind(self, clock_hz: float, randomness: bool = True) -> "Exchange":
        return Exchange(self, round(self.timeout * clock_hz), randomness)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_parameters(self.arguments)
        if not any(each.is_secret for each in self.arguments):
            raise ValueError("arguments: none has the role secret or shared.")
        for index, vector in enumerate(self.vectors):
            check_vector(f"vectors[{index}]", vector, self.arguments)
            if RETURNED in vector and not self.returns:
                raise ValueError(f"vectors[{index}].{RETURNED}: it needs returns = true.")
        if not self.versions:
            raise ValueError(f"commands: none is for version {self.version}.")
        for version in self.versions:
            for command in self.script(version)[0]:
                self._check_command(command, version)
            self._check_order(*self.script(version))
        if self.reference:
            self._check_aes()
        return self

    def _check_command(self, command: Command, version: Version) -> None:
        key = f"commands[{self.commands.index(command)}]"
        sizes = {it.name: it.size for it in self.bind(1).arguments}
        outputs = [name for it in self.arguments if it.is_result for name in it.names]
        for part, names, known in (
            ("sends", command.sends, sizes.keys() - outputs),
            ("replies", command.replies, outputs),
        ):
            for name in (name for name in names if name not in known):
                kind = "input" if part == "sends" else "output"
                hint = suggestion(name, known) if known else ""
                raise ValueError(f"{key}.{part}: no {kind} is called {name}. {hint}")
        if (size := sum(sizes[name] for name in command.sends)) > MOST_BYTES[version]:
            raise ValueError(
                f"{key}.sends: that is {size} bytes, and SimpleSerial {version} takes up to "
                f"{MOST_BYTES[version]}. Split it between several arguments and commands."
            )
        if version == "1.1" and (command.subcommand or not _is_letter(command.command)):
            raise ValueError(
                f'{key}: SimpleSerial 1.1 has only letters and no subcommand. Give version = "2.1".'
            )

    def _check_order(self, commands: list[Command], measured: int) -> None:
        """A secret that came after the trigger would pass any code."""
        if sum(each.trigger for each in commands) > 1:
            raise ValueError("commands: only one can have trigger = true.")
        sent = {name for each in commands for name in each.sends}
        in_time = {name for each in commands[: measured + 1] for name in each.sends}
        fetched = {name for each in commands[measured:] for name in each.replies}
        for each in self.arguments:
            if each.is_result and not fetched.issuperset(each.names):
                raise ValueError(f"commands: none from the measured one on replies {each.name}.")
            if each.role == "public" and each.name not in sent:
                raise ValueError(f"commands: none sends {each.name}.")
            if each.role not in ("public", "output") and not in_time.issuperset(each.names):
                raise ValueError(f"commands: none up to the measured one sends {each.name}.")

    def _check_aes(self) -> None:
        sizes = {it.name: (it.size, it.kind) for it in self.bind(1).arguments}
        blocks = sizes.get("plaintext"), sizes.get("ciphertext")
        keys = [(size, "input") for size in (16, 24, 32)]
        if blocks != ((16, "input"), (16, "output")) or sizes.get("key") not in keys:
            raise ValueError(
                "reference: aes needs a key of 16, 24 or 32 bytes, a plaintext of 16 and a "
                "ciphertext of 16, under those names."
            )


class Exchange(Custom):
    """What a SimpleSerial target takes and gives in one call."""

    def __init__(self, manifest: SimpleSerialManifest, cycle_limit: int, randomness: bool) -> None:
        super().__init__(manifest.arguments, manifest.returns, randomness=randomness)
        self._reference, self._cycle_limit = manifest.reference, cycle_limit
        self.standing_secret = manifest.fixed
        self.named = {argument.name: argument for argument in self.arguments}

    @property
    def cycle_limit(self) -> int:
        return self._cycle_limit

    def known_results(self, inputs: Values) -> Values:
        """Those that the manifest's `reference` gives."""
        if not self._reference:
            return {}
        values = self.public | inputs
        key, block = (self.named[name].encode(values[name]) for name in ("key", "plaintext"))
        return {"ciphertext": self.named["ciphertext"].decode(aes.encrypt(key, block))}


def stock_manifests() -> dict[str, Path]:
    return {path.stem: path for path in sorted(STOCK.glob("*.toml"))}


def simpleserial_manifest(target: str | Path) -> Path | None:
    """The file of a built-in name or a manifest, if it describes a SimpleSerial target."""
    path = Path(target)
    if path.suffix.lower() == ".toml" and path.is_file():
        table = read_table(path)  # One with commands is taken for such, if only to correct it.
        return path if table.get("platform") == PLATFORM or "commands" in table else None
    return stock_manifests().get(target) if isinstance(target, str) else None
