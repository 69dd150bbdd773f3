"""A profile on disk: an .npz file of numbers and short texts. Loading one never runs code.

Each field of the profile's reader is a key. A field that has parts of its own holds the name of
its kind, and its parts are under `field.part`.
"""

import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np

from leaklab.analysis.profiling.batches import Batches
from leaklab.analysis.profiling.channel import Channel
from leaklab.analysis.profiling.classified import Classified
from leaklab.analysis.profiling.classifiers import Forest, Perceptron, Templates
from leaklab.analysis.profiling.euclid import Euclid
from leaklab.analysis.profiling.masked import Masked, Rounds
from leaklab.analysis.profiling.opening import Opening
from leaklab.analysis.profiling.profile import Profile
from leaklab.analysis.profiling.steps import Landmark, StepGrid

FORMAT = 2
MAX_BYTES = 256 << 20

_NAMES: dict[type, str] = {
    Classified: "classified",
    Batches: "batches",
    Euclid: "euclid",
    Masked: "masked",
    Rounds: "rounds",
    StepGrid: "grid",
    Landmark: "landmark",
    Templates: "templates",
    Perceptron: "perceptron",
    Forest: "forest",
    Channel: "channel",
    Opening: "opening",
}
_FORMAT_1 = {
    "reader": "classified",
    "opening": "opening",
    "opening.waveform": [],
    "opening.rate": "1",
}
"""What that format did not need to say."""


def save_profile(profile: Profile, path: Path) -> None:
    with path.open("wb") as file:
        np.savez_compressed(file, format=FORMAT, **_flattened(profile, ""))


def load_profile(path: Path) -> Profile:
    """Raises ValueError for anything but an intact profile of a known format."""
    try:
        arrays = _read(path)
        if int(arrays["format"]) == 1:
            arrays |= {key: np.asarray(value) for key, value in _FORMAT_1.items()}
        if int(arrays["format"]) <= FORMAT:
            profile: Profile = _assembled(Profile, arrays, "")
            profile.check()
            return profile
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror or error}.") from None
    except Exception as error:  # Damage can lead zipfile and numpy to raise nearly anything.
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not an intact profile: {reason}") from None
    raise ValueError(
        f"{path} has format {arrays['format']}, and this leaklab reads up to {FORMAT}."
    )


def _read(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_BYTES >> 20} MiB.")
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def _flattened(whole: Any, prefix: str) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for field in fields(whole):
        key, part = prefix + field.name, getattr(whole, field.name)
        if is_dataclass(part):
            arrays |= {key: _NAMES[type(part)]} | _flattened(part, _within(key))
        else:
            arrays[key] = f"{part:x}" if isinstance(part, int) else part
    return arrays


def _assembled(kind: Any, arrays: dict[str, Any], prefix: str) -> Any:
    parts: dict[str, Any] = {}
    for name in (field.name for field in fields(kind)):
        key, hint = prefix + name, get_type_hints(kind)[name]
        kinds = {_NAMES[each]: each for each in (hint, *get_args(hint)) if each in _NAMES}
        if kinds:
            parts[name] = _assembled(kinds[str(arrays[key])], arrays, _within(key))
        elif hint in (str, int):
            parts[name] = str(arrays[key]) if hint is str else int(str(arrays[key]), 16)
        elif arrays[key].dtype.kind in "fiu" and np.isfinite(arrays[key]).all():
            parts[name] = arrays[key]
        else:
            raise ValueError(f"{key} does not hold finite numbers.")
    return kind(**parts)


def _within(key: str) -> str:
    return "" if key == "reader" else f"{key}."
