"""Text files as instruments and spreadsheets save them."""

import codecs
import io
import zipfile
from pathlib import Path
from typing import TextIO

_SPELLINGS = str.maketrans({",": ".", "\N{MINUS SIGN}": "-", "\N{INFINITY}": "inf"})


def open_text(place: Path | zipfile.Path) -> TextIO:
    """UTF-16 after its byte-order mark, or else UTF-8. Other encodings differ only in labels."""
    with place.open("rb") as file:
        wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return io.TextIOWrapper(place.open("rb"), "utf-16" if wide else "utf-8-sig", "replace")


def number(cell: str) -> float | None:
    """The cell's value, with a decimal point or comma, or None if it is no number."""
    try:
        return float(cell)
    except ValueError:
        try:
            return float(cell.translate(_SPELLINGS))
        except ValueError:
            return None
