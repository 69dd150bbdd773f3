"""The code behind a trace, for the report: instructions, source lines, and what ran when."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leaklab.campaigns.checks.blame import blamed_frames, source_lines
from leaklab.campaigns.results import Finding, Place, Result
from leaklab.campaigns.results.findings import Other
from leaklab.campaigns.results.view import Instruction, Listing, Timeline
from leaklab.targets.program.instructions import sweep
from leaklab.targets.program.source import Frame, SourceMap

MAX_CYCLES = 1 << 25
"""Of a timeline."""
_CONTEXT, _LINE_LENGTH = 5, 300


class Path(NamedTuple):
    """One run, a piece at a time: the address and the call stack's number in each cycle."""

    label: str
    pieces: list[tuple[NDArray[Any], NDArray[Any]]]
    whole: bool = True


def listing(
    source: SourceMap,
    result: Result,
    paths: Sequence[Path],
    stacks: Sequence[tuple[int, ...]] = ((),),
    others: Iterable[int] = (),
    tainted: Set[int] = frozenset(),
) -> Listing:
    """Of the instructions in `paths`, the `others`, and those that the `result` names."""
    found = [it for check in result.checks.values() for it in (*check.findings, *check.notes)]
    named: list[Finding | Other] = [*found, *(it.other for it in found if it.other)]
    known = {*others, *(int(it.address, 16) for it in named if it.address)}
    known.update(pc for stack in stacks for pc in stack)
    pieces = [np.unique(pcs) for path in paths for pcs, _ in path.pieces]
    addresses = np.unique(np.concatenate([np.array([*known], np.uint32), *pieces]))
    places: dict[Frame, int] = {}
    instructions = []
    for pc, text in _disassembled(source, addresses):
        blamed, frames = blamed_frames(source, pc, peak=True)
        own, *chain = (places.setdefault(it, len(places)) for it in (blamed, *reversed(frames)))
        instructions.append(Instruction(pc, text, own, tuple(chain), pc in tainted))
    shown: list[Place | Frame] = [*places, *named, *(step for it in found for step in it.path)]
    shown += result.coverage.lines.never_ran if result.coverage else []
    return Listing(
        instructions=instructions,
        places=[Place(**vars(it)) for it in places],
        sources=_sources(shown),
        stacks=[tuple(addresses.searchsorted(it).tolist()) for it in stacks],
        timelines=[_timeline(it, addresses, len(stacks)) for it in paths if it.pieces],
    )


def _timeline(path: Path, addresses: NDArray[Any], stacks: int) -> Timeline:
    small = np.min_scalar_type(len(addresses)), np.min_scalar_type(stacks)
    numbers = [addresses.searchsorted(pcs).astype(small[0]) for pcs, _ in path.pieces]
    return Timeline(
        label=path.label,
        instructions=np.concatenate(numbers),
        stacks=np.concatenate([each.astype(small[1]) for _, each in path.pieces]),
        whole=path.whole,
    )


def _disassembled(source: SourceMap, addresses: NDArray[Any]) -> Iterator[tuple[int, str]]:
    """A stretch at a time, which is much quicker than one by one."""
    for stretch in filter(len, np.split(addresses, np.flatnonzero(np.diff(addresses) > 4) + 1)):
        pcs = stretch.tolist()
        texts = dict(sweep(source.program.read(pcs[0], pcs[-1] + 4 - pcs[0]), pcs[0]))
        yield from ((pc, texts.get(pc) or source.instruction(pc)) for pc in pcs)


def _sources(places: Iterable[Place | Frame]) -> dict[str, dict[int, str]]:
    wanted = defaultdict[str, set[int]](set)
    for place in places:
        if place.file and place.line:
            wanted[place.file].update(range(place.line - _CONTEXT, place.line + _CONTEXT + 1))
    sources = {}
    for file, numbers in wanted.items():
        lines = source_lines(file)
        inside = sorted(it for it in numbers if 0 < it <= len(lines))
        sources[file] = {it: lines[it - 1].rstrip()[:_LINE_LENGTH] for it in inside}
    return sources
