"""Firmware as a user would bring it: an ELF file and a HEX file, built from user_firmware.c."""

from functools import cache
from pathlib import Path

from leaklab.analysis.aes import aes_sbox
from leaklab.targets.build.cache import as_file
from leaklab.targets.build.firmware import Target
from leaklab.targets.build.flash_image import flatten
from leaklab.targets.build.image import SERIAL
from leaklab.targets.cores.boards import FOLDER
from leaklab.targets.program.elf import stored_sections
from leaklab.targets.program.intel_hex import format_hex

AES = Path(__file__).parents[2] / "examples" / "functions" / "aes-table.toml"


@cache
def user_elf(board="stm32f3", version="1.1", baud=None):
    target = Target.load(AES, board=board)
    tools, board = target.tools, target.board
    flags = ["-Os", f"-I{FOLDER}", f"-I{SERIAL}", f"-DBOARD_CLOCK_HZ={board.hardware.clock_hz}u"]
    own = [f"-D{board.name.upper()}", f"-DBAUD={baud or {'1.1': 38400, '2.1': 230400}[version]}"]
    own += [f"-I{AES.parent}", f"-DSBOX={','.join(map(str, aes_sbox()))}"]
    own += ["-DBINARY"] * (version == "2.1")
    shared = [FOLDER / "startup.c", board.hardware.bring_up, SERIAL / "simpleserial.c"]
    objects = [tools.compile(path, board, flags) for path in shared]
    objects += [tools.compile(Path(__file__).with_suffix(".c"), board, [*flags, "-O2", *own])]
    objects += target.runtime()
    return tools.link(objects, board, (FOLDER / "image.ld").read_text(), ["image_reset"])


@cache
def user_hex(board="stm32f3", version="1.1", baud=None):
    flash = Target.load(AES, board=board).board.flash
    image = flatten(stored_sections(user_elf(board, version, baud)), flash)
    return as_file(".hex", format_hex(flash.start, image).encode())
