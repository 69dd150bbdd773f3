"""What a manifest says of firmware that has no symbols: where its functions and its data are."""

import re
from typing import Annotated

from pydantic import Field

from leaklab.targets.operations.parameters import Number
from leaklab.targets.support.documents import Document

Address = Annotated[Number, Field(ge=0, lt=1 << 32)]


class Copy(Document):
    """Initialised data, which start-up code copies from flash to RAM."""

    flash: Address
    ram: Address
    bytes: int = Field(ge=1, strict=True)


def label(function: object) -> object:
    """The name of a function that is given by its address. Any other stays as it is."""
    if isinstance(function, str) and re.fullmatch(r"0[xX][0-9a-fA-F]+", function):
        function = int(function, 16)
    if type(function) is not int:
        return function
    if not 0 <= function < 1 << 32:
        raise ValueError(f"{function:#x} is no address.")
    return f"at_0x{function & ~1:08x}"


def address_of(function: str) -> int | None:
    """The inverse of `label`."""
    return int(function[3:], 16) if re.fullmatch(r"at_0x[0-9a-f]{8}", function) else None
