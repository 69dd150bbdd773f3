"""Reads the TOML files that users write into pydantic models, with mistakes named by key."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from leaklab.targets.support.errors import LeaklabError, suggestion
from leaklab.targets.support.text import decode_text

MAX_BYTES = 1 << 20


class Document(BaseModel):
    """An immutable table that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


D = TypeVar("D", bound=Document)


def read_document(path: Path, model: type[D]) -> D:
    """Parse and validate `path`. Its `format` may not be newer than the model's default."""
    table = read_table(path)
    if "format" in model.model_fields:
        newest, found = model.model_fields["format"].default, table.get("format")
        if isinstance(found, int) and found > newest:
            raise LeaklabError(
                f"{path} has format {found}, and this leaklab reads up to {newest}. Upgrade it."
            )
    try:
        return model.model_validate(table)
    except ValidationError as error:
        mistakes = "\n".join(f"  {_explain(detail, model)}" for detail in error.errors())
        raise LeaklabError(f"{path} has mistakes:\n{mistakes}") from None


def read_table(path: Path) -> dict[str, Any]:
    """The file's TOML, in whichever encoding and line ending an editor saved it."""
    try:
        return tomllib.loads(read_text(path, MAX_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise LeaklabError(f"{path} is not valid TOML: {error}") from None


def read_text(path: Path, limit: int, role: str = "the file") -> str:
    """As `decode_text` gives it. A file of over `limit` bytes is refused."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise LeaklabError(f"Cannot read {role} {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise LeaklabError(f"{role.capitalize()} {path} is over the limit of {limit >> 20} MiB.")
    return decode_text(data)


def _explain(detail: ErrorDetails, model: type[BaseModel]) -> str:
    where = detail["loc"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in where)[1:]
    if detail["type"] == "extra_forbidden":
        return f"{key}: unknown key. {suggestion(str(where[-1]), _keys(model, where[:-1]))}"
    if detail["type"] == "missing":
        return f"{key}: this key is required."
    if detail["type"] == "literal_error" and (words := re.findall(r"'(.*?)'", detail["msg"])):
        hint = suggestion(str(detail["input"]), words)
        if hint.endswith("?"):
            return f"{key}: {detail['msg']}, not {detail['input']!r}. {hint}"
    message = detail["msg"].removeprefix("Value error, ")
    if detail["type"] != "value_error":
        message += f", not {detail['input']!r}."
    return f"{key}: {message}" if key else message


def _keys(annotation: Any, where: tuple[int | str, ...]) -> list[str]:
    """The keys of the table that `where` leads to, through any lists and unions on the way."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return [key for inner in get_args(annotation) for key in _keys(inner, where)]
    for depth, part in enumerate(where):
        if part in annotation.model_fields:
            return _keys(annotation.model_fields[str(part)].annotation, where[depth + 1 :])
    return list(annotation.model_fields)
