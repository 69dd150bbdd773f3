"""Sorts a folder's files into traces, in natural order, and files of metadata."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from leaklab.capture.formats import names

_TEXT = (".csv", ".tsv", ".txt", ".dat")  # In order of preference.
_TRACES = re.compile("(?i)trace|wave")
_CHANNEL = re.compile(r"(?i)^(c\d)(?=\D.*\d{5}$)|(?<![a-z])(ch\d)(?!\d)")  # LeCroy, Tektronix.


@dataclass
class Folder:
    traces: list[Path]
    fields: dict[str, list[Path]] = field(default_factory=dict)
    channel: str | None = None  # Set when each channel has its own files.
    notes: list[str] = field(default_factory=list)


def survey(path: Path, suffixes: Collection[str], channel: str | None) -> Folder:
    if (path / "zarr.json").exists():
        raise ValueError("it is a store already, or another tool's Zarr group, which is not read")
    entries = [entry for entry in path.iterdir() if not entry.name.startswith(".")]
    entries.sort(key=lambda entry: names.natural(entry.stem))
    files = [entry for entry in entries if entry.is_file() and entry.suffix.lower() in suffixes]
    fields: dict[str, list[Path]] = defaultdict(list)
    kinds: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        if name := _field(file):
            fields[name].append(file)
        elif not re.match(r"(?i)readme|licen[cs]e|notes?$", file.stem):
            kinds[file.suffix.lower()].append(file)
    chosen = [kind for kind in kinds if kind not in _TEXT] or [k for k in _TEXT if k in kinds][:1]
    if not chosen:
        raise ValueError("the folder holds no trace files (subfolders are not searched)")
    if len(chosen) > 1:
        raise ValueError(
            f"it is ambiguous: it holds {' and '.join(sorted(chosen))} files; "
            f"name those to import, as in {path}/*{chosen[0]}"
        )
    folder = Folder(kinds[chosen[0]], dict(fields))
    if chosen == [".npy"]:  # Beside traces.npy, nonces.npy holds no traces.
        folder.traces = [it for it in folder.traces if _TRACES.search(it.stem)] or folder.traces
    _keep_one_channel(folder, channel)
    used = {*folder.traces, *(file for group in fields.values() for file in group)}
    if unused := [entry.name for entry in entries if entry not in used]:
        folder.notes.append(f"Left out {names.listing(unused)}.")
    return folder


def _field(file: Path) -> str | None:
    """The field that a file such as pText.txt, keys_2.npy or lab3_textin.npy holds."""
    if file.suffix.lower() not in (".npy", *_TEXT) or _TRACES.search(file.stem):
        return None
    words = re.findall(r"[A-Za-z]+", file.stem)
    endings = (names.known_field("_".join(words[start:])) for start in range(len(words)))
    return next(filter(None, endings), None)


def _keep_one_channel(folder: Folder, wanted: str | None) -> None:
    channels: dict[str, list[Path]] = defaultdict(list)
    for file in folder.traces:
        match = _CHANNEL.search(file.stem)
        channels[match[0].upper() if match else ""].append(file)
    if len(channels) > 1 and "" not in channels:
        titles = sorted(channels)
        folder.channel = titles[names.pick_channel(titles, wanted)]
        folder.traces = channels[folder.channel]
        folder.notes.append(f"Took {folder.channel}, out of {', '.join(titles)}; see --channel.")
