"""How a manifest describes the parameters of any function."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from leaklab.targets.operations.moduli import NAMED, parse_number
from leaklab.targets.support.documents import Document
from leaklab.targets.support.errors import LeaklabError, suggestion

MAX_BYTES = 8192
MAX_PARAMETERS = 32
MAX_SCENARIOS = 64
"""Of the combinations of `values`."""
RETURNED = "returns"
"""The name of the return value, among the outputs."""


def number(given: object) -> int:
    """An integer as it is, hexadecimal text that spaces may divide, or the name of a modulus."""
    if isinstance(given, int) and not isinstance(given, bool):
        return given
    if not isinstance(given, str):
        raise ValueError(f'give an integer, or hexadecimal text such as "1f", not {given!r}.')
    named = {name.lower(): value for name, value in NAMED.items()}
    try:
        return named.get(given.lower()) or parse_number("".join(given.split()))
    except LeaklabError as error:
        raise ValueError(str(error)) from None


Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Number = Annotated[int, BeforeValidator(number)]

_ROLES_OF = {
    "value": ("public",),
    "values": ("public",),
    "public": ("secret",),
    "at_least": ("secret", "shared", "random"),
    "edges": ("secret", "shared"),
    "below": ("secret", "shared", "random", "public", "output"),
    "odd": ("secret", "random", "public"),
    "top_bit": ("secret", "random", "public"),
    "by_value": ("secret", "shared", "random", "public"),
    "in_place": ("secret", "shared", "public"),
    "shares": ("shared", "output"),
    "sharing": ("shared", "output"),
    "packed": ("shared", "output"),
}


class Parameter(Document):
    """One entry of `arguments`; docs/manifests.md describes the keys."""

    name: Identifier
    role: Literal["secret", "public", "random", "shared", "output", "scratch"]
    bytes: int = Field(default=4, ge=1, le=MAX_BYTES, strict=True)
    byteorder: Literal["little", "big"] = "little"
    by_value: bool = False
    in_place: bool = False
    value: Number | None = None
    values: list[Number] = Field(default_factory=list, min_length=1)
    public: list[str] = Field(default_factory=list, max_length=64)
    at_least: Number = 0
    passed: bool = True
    address: Annotated[Number, Field(ge=1, lt=1 << 32)] | None = None
    edges: list[Number] = Field(default_factory=list, max_length=1000)
    below: str | int | None = None
    odd: bool = False
    top_bit: bool = False
    shares: int | None = Field(default=None, ge=2, le=8)
    sharing: Literal["xor", "add"] = "xor"
    packed: bool = False

    @property
    def limit(self) -> int:
        """The first number that does not fit."""
        return 1 << 8 * self.bytes

    @property
    def ones(self) -> int:
        """The bits that are always set."""
        return self.odd | self.top_bit * self.limit // 2

    @property
    def public_bits(self) -> int:
        """Those in the byte ranges of `public`."""
        mask = bytearray(self.bytes) if self.public else bytearray()
        for span in self.public:
            match = re.fullmatch(r"(\d*):(\d*)", "".join(span.split()))
            first, stop = (int(match[1] or 0), int(match[2] or self.bytes)) if match else (0, 0)
            if not first < stop <= self.bytes:
                raise ValueError(f'public: {span!r} is not "FIRST:STOP" within {self.bytes} bytes.')
            mask[first:stop] = b"\xff" * (stop - first)
        return int.from_bytes(mask, self.byteorder)

    @property
    def share_count(self) -> int:
        return self.shares or (2 if self.role == "shared" else 1)

    @property
    def names(self) -> list[str]:
        """Of the C parameters that it stands for."""
        if self.share_count == 1 or self.packed:
            return [self.name]
        return [f"{self.name}{share}" for share in range(self.share_count)]

    @property
    def is_secret(self) -> bool:
        return self.role in ("secret", "shared")

    @property
    def is_result(self) -> bool:
        return self.role == "output" or self.in_place

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = self.model_fields_set
        for key, roles in _ROLES_OF.items():
            if key in given and self.role not in roles and not (key == "value" and self.public):
                raise ValueError(f"{key} is not for the role {self.role}, only {', '.join(roles)}.")
        if not self.by_value and "bytes" not in given:
            raise ValueError("give the buffer's size as bytes, or by_value = true for an integer.")
        if self.by_value and (self.bytes > 4 or self.in_place or self.packed):
            raise ValueError("by_value takes at most 4 bytes, and neither in_place nor packed.")
        if self.address and (self.by_value or len(self.names) > 1):
            raise ValueError("address is for one buffer, so not for by_value or unpacked shares.")
        if self.below is not None and self.ones:
            raise ValueError("below cannot be combined with odd or top_bit.")
        if self.share_count == 1 and given & {"sharing", "packed"}:
            raise ValueError("sharing and packed need shares.")
        if self.public and (self.below is not None or self.at_least or self.ones):
            raise ValueError("public cannot be combined with below, at_least, odd or top_bit.")
        if self.public_bits == self.limit - 1:
            raise ValueError("public covers every byte. Give it the role public.")
        if self.at_least == self.limit - 1:
            raise ValueError("at_least leaves it only one value.")
        for value in [*self.edges, *self.values, self.value or 0, self.at_least]:
            if not 0 <= value < self.limit:
                raise ValueError(f"{value:x} does not fit bytes = {self.bytes}.")
        return self


def check_parameters(parameters: Sequence[Parameter]) -> None:
    """Raises ValueError, naming the key, where they do not fit together."""
    names = [name for each in parameters for name in {each.name, *each.names}]
    for index, each in enumerate(parameters):
        if any(name == RETURNED or names.count(name) > 1 for name in [each.name, *each.names]):
            raise ValueError(f"arguments[{index}].name: {each.name} is taken. Choose another.")
        if each.below is not None and (mistake := _bad_bound(each, parameters)):
            raise ValueError(f"arguments[{index}].below: {mistake}")
    if sum(len(each.names) for each in parameters) > MAX_PARAMETERS:
        raise ValueError(f"arguments: the limit is {MAX_PARAMETERS}, counting each share.")
    if (count := math.prod(len(each.values) or 1 for each in parameters)) > MAX_SCENARIOS:
        raise ValueError(
            f"arguments: their values make {count:,} scenarios, and the limit is {MAX_SCENARIOS}."
        )


def _bad_bound(parameter: Parameter, parameters: Sequence[Parameter]) -> str | None:
    by_name = {each.name: each for each in parameters}
    if isinstance(parameter.below, str) and parameter.below in by_name:
        bound = by_name[parameter.below]
        if bound.role not in ("public", "secret") or bound.below is not None:
            return f"{bound.name} must be public or secret, with no below of its own."
        if bound.is_secret and parameter.role in ("public", "output"):
            return f"{bound.name} is secret, and cannot bound what is {parameter.role}."
        if bound.is_secret and parameter.in_place and parameter.sharing == "add":
            return f"{bound.name} is secret, and cannot be the modulus of a shared result."
        return f"{bound.name} has more bytes than this." if bound.bytes > parameter.bytes else None
    try:
        fits = 2 <= number(parameter.below) <= parameter.limit
    except ValueError:
        hint = suggestion(str(parameter.below), [*by_name, *NAMED])
        return f"give a number, a modulus or another argument's name. {hint}"
    return None if fits else f"it must be at least 2, and fit bytes = {parameter.bytes}."


def check_vector(key: str, vector: dict[str, int], parameters: Sequence[Parameter]) -> None:
    """A vector gives every secret, and some result. NAME_out is what an in-place input becomes."""
    limits = {each.name: each.limit for each in parameters if each.role != "scratch"}
    results = {result_name(each): each.limit for each in parameters if each.is_result}
    limits |= results | {RETURNED: 1 << 32}
    for name, value in vector.items():
        if name not in limits:
            raise ValueError(f"{key}.{name}: there is no such argument. {suggestion(name, limits)}")
        if not (-(1 << 31) if name == RETURNED else 0) <= value < limits[name]:
            raise ValueError(f"{key}.{name}: {value:x} does not fit.")
    for each in parameters:
        if each.is_secret and each.name not in vector:
            raise ValueError(f"{key}.{each.name}: this key is required.")
    if not vector.keys() & {*results, RETURNED}:
        raise ValueError(f"{key}: give a result, as one of: {', '.join([*results, RETURNED])}.")


def result_name(parameter: Parameter) -> str:
    return f"{parameter.name}_out" if parameter.in_place else parameter.name
