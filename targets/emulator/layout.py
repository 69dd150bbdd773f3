"""Where a call's code, data, stack and arguments lie in the simulated board's memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from leaklab.targets.build.firmware import Firmware
from leaklab.targets.emulator import Region
from leaklab.targets.operations.peripherals import Peripheral
from leaklab.targets.program.elf import ElfSection
from leaklab.targets.support.errors import LeaklabError, UnsupportedError

GUARD = 16
"""Unmapped bytes between argument buffers, so that an overrun is a fault and not a wrong result."""

_LEAST_STACK = 64


@dataclass(frozen=True)
class Layout:
    """From the bottom of RAM: static data, the stack, then a buffer for each argument."""

    regions: list[Region]
    buffers: dict[str, int]
    stack_limit: int
    stack_top: int

    @property
    def lasting(self) -> list[Region]:
        """The memory that outlives a call: all that is writable, but for the stack."""
        return [region for region in self.regions[1:] if region.writable]


def lay_out(firmware: Firmware) -> Layout:
    ram, sections = firmware.target.board.ram, firmware.program.sections
    top, buffers, regions = ram.end, {}, []
    manifest = firmware.target.implementation.manifest
    placed = {each.name: each.address for each in manifest.arguments}
    for argument in firmware.target.operation.arguments:
        if address := placed.get(argument.name):
            buffers[argument.name], end = address, address + argument.size
            if not any(it.writable and it.start <= address and end <= it.end for it in sections):
                raise LeaklabError(
                    f"{argument.name}, at {address:#010x}, is not within the static data of "
                    f"{firmware.target.name}."
                )
        elif argument.kind != "value":
            buffers[argument.name] = (top - argument.size) // 8 * 8
            regions.append(Region(buffers[argument.name], bytes(argument.size), writable=True))
            top = buffers[argument.name] - GUARD
    used = [
        section.end for section in sections if ram.start < section.end and section.start < ram.end
    ]
    limit = -(-max(used, default=ram.start) // 8) * 8
    if top - limit < _LEAST_STACK:
        raise UnsupportedError(
            f"{firmware.target.name} is too large for the board {firmware.target.board.name}: "
            f"its data and arguments leave no stack in {ram.size} bytes of RAM."
        )
    stack = Region(limit, bytes(top - limit), writable=True)
    writable = _join(sections, (section for section in sections if section.writable))
    constant = _join(sections, (section for section in sections if not section.writable))
    regions = [stack, *regions, *writable, *constant]
    for peripheral in manifest.peripherals:
        taken = [(it.start, it.start + len(it.data)) for it in regions] + [(ram.start, ram.end)]
        if any(start < peripheral.end and peripheral.address < end for start, end in taken):
            raise LeaklabError(
                f"The peripheral at {peripheral.address:#010x} overlaps RAM, the program or "
                "another peripheral."
            )
        regions.append(_stand_in(peripheral))
    return Layout(regions, buffers, limit, top)


def _stand_in(peripheral: Peripheral) -> Region:
    word = 0 if isinstance(peripheral.reads, str) else peripheral.reads
    data = (word.to_bytes(4, "little") * peripheral.bytes)[: peripheral.bytes]
    return Region(peripheral.address, data, stand_in=True, random=peripheral.reads == "random")


def _join(everything: list[ElfSection], sections: Iterable[ElfSection]) -> Iterator[Region]:
    """Word-aligned regions, each covering a run of sections with at most padding between."""
    run: list[ElfSection] = []
    for section in sections:
        if run and section.start > run[-1].end + 256:
            yield _region(everything, run)
            run = []
        run.append(section)
    if run:
        yield _region(everything, run)


def _region(everything: list[ElfSection], run: list[ElfSection]) -> Region:
    start, end = run[0].start // 4 * 4, -(-max(section.end for section in run) // 4) * 4
    data = bytearray(end - start)
    for section in everything:  # A neighbour may share the first word or the last.
        low, high = max(start, section.start), min(end, section.end)
        if low < high:
            data[low - start : high - start] = section.data[
                low - section.start : high - section.start
            ]
    return Region(start, bytes(data), run[0].writable, any(section.executable for section in run))
