"""The firmware that made a store's traces, and the inputs that it was given."""

from pathlib import Path

from leaklab.capture.store import Store
from leaklab.capture.store.lines import ELF
from leaklab.targets.build.cache import as_file
from leaklab.targets.build.firmware import Firmware, Target
from leaklab.targets.cores.boards import board_names
from leaklab.targets.operations import Operation, Values
from leaklab.targets.operations.base import SEED
from leaklab.targets.operations.manifest import implementations
from leaklab.targets.program.elf import Program
from leaklab.targets.support.errors import LeaklabError


def stored_firmware(
    store: Store, target: str | Path | None = None, board: str | None = None
) -> Firmware:
    """The store's own ELF file. `target` and `board` say how to call it, unless they are built in.

    A store never names a file to read or to compile.
    """
    made = store.metadata
    if ELF not in store.attachments:
        raise LeaklabError(f"{store.path} holds no firmware: it was not made by `leaklab capture`.")
    name, built_in = str(made.name), {each.name for each in implementations()}
    if target is None and not all(it in built_in or it.isdecimal() for it in name.split(":")):
        raise LeaklabError(
            f"{name}, in {store.path}, is not built in. Give its manifest or source."
        )
    if board is None and made.board not in board_names():
        raise LeaklabError(f"The board of {store.path} is not built in. Give its file.")
    modulus = None if made.operation == "custom" else made.modulus
    loaded = Target.load(target or name, modulus=modulus, board=board or str(made.board))
    program = Program(as_file(".elf", store.attachment(ELF)))
    if not set(loaded.symbols) <= program.functions.keys():
        raise LeaklabError(f"The firmware in {store.path} is not {loaded.name}.")
    return Firmware(loaded, program)


def stored_inputs(store: Store, index: int, operation: Operation) -> Values:
    """What was passed in one call, as far as the store has it.

    A capture keeps each argument as a little-endian number. Any other field that has an argument's
    name holds its bytes in the order of memory, or a number that is passed by value.
    """
    inputs = {}
    for argument in (it for it in operation.arguments if it.kind != "output"):
        if (field := f"inputs/{argument.name}") in store.fields:
            data = store.field(field, index, index + 1)[0].tobytes()
            inputs[argument.name] = int.from_bytes(data, "little")
        elif argument.name in store.fields:
            row = store.field(argument.name, index, index + 1)[0]
            if argument.kind == "value" and row.size == 1 and row.dtype.kind in "iu":
                inputs[argument.name] = row.item() % (1 << 32)
            elif row.size == argument.size and row.dtype.kind in "iu" and not (row >> 8).any():
                inputs[argument.name] = argument.decode(bytes(row.ravel().tolist()))
            else:
                raise LeaklabError(
                    f"The field {argument.name} of {store.path} does not hold the "
                    f"{argument.size} bytes that the manifest gives that argument."
                )
    if (field := f"inputs/{SEED}") in store.fields:
        inputs[SEED] = int.from_bytes(store.field(field, index, index + 1)[0].tobytes(), "little")
    return inputs
