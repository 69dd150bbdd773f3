"""From the samples of a store back to instructions, for code that always takes one path.

A capture keeps its ELF file, and the address of the instruction in each cycle of one simulated
call. Sample i of every trace lies in cycle `first_cycle + i // samples_per_cycle` of that call.
"""

import tempfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from leaklab.capture.store import Store
from leaklab.targets.cores.boards import DEFAULT_BOARD, board_names, load_board
from leaklab.targets.emulator.device import Device
from leaklab.targets.models import LeakageModel, load_model
from leaklab.targets.operations import Values
from leaklab.targets.program.elf import Program
from leaklab.targets.program.source import Frame, SourceMap
from leaklab.targets.support.errors import LeaklabError

ELF, PATH = "firmware.elf", "path.zlib"
_CHUNK_BYTES = 1 << 22


def common_path(device: Device, inputs: Sequence[Values], delay: int = 0) -> bytes | None:
    """The attachment PATH: deflated little-endian addresses, one for each cycle.

    None unless all `inputs` take the same branches and cycles. A cycle shows `delay` cycles late.
    """
    runs = device.run(inputs, check=False)
    if len({(run.signature[0], run.signature[2]) for run in runs}) > 1:
        return None
    packer, left = zlib.compressobj(), runs[0].cycles
    parts: list[bytes] = []
    for events in device.events(inputs[0]):
        if not parts:
            events["cycles"][0] += delay
        pcs = np.repeat(events["pc"], events["cycles"])[:left]
        parts.append(packer.compress(pcs.astype("<u4").tobytes()))
        left -= len(pcs)
    return b"".join([*parts, packer.flush()])


def packed_path(pcs: NDArray[np.uint32], delay: int = 0) -> bytes:
    """The same attachment, from the address in each cycle."""
    late = np.pad(pcs, (delay, 0), "edge")[: len(pcs)]
    return zlib.compress(late.astype("<u4").tobytes())


@dataclass(frozen=True)
class Lines:
    source: SourceMap
    caveat: str
    """Why the lines are only approximate, or nothing."""
    response: Sequence[float]
    """How a leak spills over the samples from `lead` before its cycle on."""
    lead: int
    _delay: int
    """The cycles by which the path was moved, so that it meets the peak of that response."""
    _path: bytes
    _first_cycle: int
    _samples_per_cycle: int
    _stretch: float

    def pcs_from(self, onsets: NDArray[np.int64]) -> NDArray[np.int64]:
        """The instructions of the cycles that begin nearest to these samples."""
        rate = self._samples_per_cycle
        return self.pcs_at(onsets + self._delay * rate + (rate - 1) // 2)

    def source_of(self, peak: int) -> Frame | None:
        """Where a leak comes from that is strongest in this sample."""
        onset = max(0, peak - int(np.abs(self.response).argmax()) + self.lead)
        (pc,) = self.pcs_from(np.array([onset])).tolist()
        return self.source.frames(pc)[0] if pc >= 0 else None

    def pcs_at(self, samples: NDArray[np.int64]) -> NDArray[np.int64]:
        """The instruction behind each of these samples, or -1 for none."""
        cycles = self._first_cycle + samples // self._samples_per_cycle
        cycles = (cycles * self._stretch).astype(np.int64)
        found, first = np.full(len(samples), -1, np.int64), 0
        for pcs in _unpack(self._path):
            inside = (cycles >= first) & (cycles < first + len(pcs))
            found[inside] = pcs[cycles[inside] - first]
            first += len(pcs)
        return found


def store_lines(store: Store) -> Lines | None:
    """None if the store has no firmware, or if its calls do not all take one path."""
    if not (len(store) and {ELF, PATH} <= set(store.attachments)):
        return None
    path, settings = store.attachment(PATH), store.metadata.settings
    measured = modelled = sum(map(len, _unpack(path)))
    if "cycles" in store.fields:  # A Nano cannot time a user's own firmware.
        measured = int(store.field("cycles", 0, 1)[0])
        batches = store.batches((0, 0), ["cycles"])
        if any((batch.fields["cycles"] != measured).any() for batch in batches):
            return None
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / ELF).write_bytes(store.attachment(ELF))
        source = SourceMap(Program(Path(folder) / ELF))
    caveat = ""
    if measured != modelled:
        caveat = (
            f"Source lines are approximate: the target took {measured:,} cycles and the model "
            f"{modelled:,}, so the model's path was stretched to fit."
        )
    elif store.metadata.origin == "measured":
        caveat = (
            "Source lines come from modelled timing; a peak may lie a few cycles from its line."
        )
    first, rate = settings.first_cycle, settings.samples_per_cycle or 1
    # Only a simulation knows its model, and has its path moved by that model's delay.
    known = store.metadata.model
    model = known if isinstance(known, LeakageModel) else _usual_model(store.metadata.board)
    response, lead, delay = model.response(rate), model.lead * rate, model.delay if known else 0
    stretch = modelled / max(measured, 1)
    return Lines(source, caveat, response, lead, delay, path, first, rate, stretch)


def _usual_model(board: str | None) -> LeakageModel:
    """A store never names a file to read, so a board that is not built in gets the default's."""
    return load_model(load_board(board if board in board_names() else DEFAULT_BOARD).model)


def _unpack(path: bytes) -> Iterator[NDArray[np.uint32]]:
    unpacker = zlib.decompressobj()
    try:
        while data := unpacker.decompress(path, _CHUNK_BYTES):
            yield np.frombuffer(data, "<u4")
            path = unpacker.unconsumed_tail
    except (zlib.error, ValueError):
        raise LeaklabError(f"The store's attachment {PATH} is damaged.") from None
