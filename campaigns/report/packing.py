"""Data and scripts for a page, as compressed base64. No text of a user's stands in a script."""

import base64
import hashlib
import json
import zlib
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

_LIBRARY = ("bokeh.min.js", "bokeh-api.min.js")
_OWN = ("data", "flame", "plots", "code", "findings", "explorer")


def pack(data: Any) -> str:
    """JSON data with arrays of whole numbers and `rounded` ones in it; see scripts/data.js.

    The stream holds the length of the JSON, the JSON, and then each array, a byte of all its
    numbers at a time, which compresses better.
    """
    planes: list[bytes] = []

    def described(array: Any) -> dict[str, Any]:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"cannot pack {array!r}")
        width = np.min_scalar_type(int(array.max(initial=0))).itemsize
        at = sum(map(len, planes))
        planes.append(array.astype(f"<u{width}").view(np.uint8).reshape(-1, width).T.tobytes())
        return {"$at": at, "length": len(array), "width": width}

    text = json.dumps(data, default=described, separators=(",", ":"), allow_nan=False).encode()
    return _compressed(b"".join([len(text).to_bytes(4, "little"), text, *planes]))


def rounded(values: NDArray[Any], step: float) -> dict[str, Any]:
    """For `pack`, to the nearest `step`. What is not finite arrives as NaN."""
    finite = np.isfinite(values)
    low = step * np.floor(float(values[finite].min()) / step) if finite.any() else 0.0
    codes = np.where(finite, np.rint((values.astype(np.float64) - low) / step) + 1, 0)
    return {"$codes": codes.astype(np.uint32), "low": float(low), "step": step}


class Scripts(NamedTuple):
    own: Markup
    library: str
    """BokehJS, compressed. The page starts it when the first plot comes into sight."""
    policy: str
    """The content security policy: these two scripts, and nothing from outside the file."""


@cache
def scripts() -> Scripts:
    """BokehJS comes from the installed package, which is slow to import and need not be."""
    folder = Path(str(distribution("bokeh").locate_file("bokeh/server/static/js")))
    library = "\n".join((folder / name).read_text("utf-8") for name in _LIBRARY).encode()
    files = (Path(__file__).with_name("scripts") / f"{name}.js" for name in _OWN)
    own = "\n".join(path.read_text("utf-8") for path in files)
    digests = (base64.b64encode(hashlib.sha256(it).digest()) for it in (own.encode(), library))
    allowed = " ".join(f"'sha256-{it.decode()}'" for it in digests)
    policy = f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data:"
    return Scripts(Markup(own), _compressed(library), policy)


def _compressed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 2)).decode()
