"""Compiles the project's C with warnings as errors, by gcc where installed and by clang."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import unicorn

from leaklab.targets.build.firmware import preprocessor_flags
from leaklab.targets.build.image import SERIAL
from leaklab.targets.build.toolchain import COMPILERS, GCC, Toolchain, zig
from leaklab.targets.build.tools import run_tool
from leaklab.targets.cores.boards import load_board
from leaklab.targets.operations.manifest import implementations
from leaklab.targets.support.errors import LeaklabError

STRICT = ["-Wall", "-Wextra", "-Werror"]
HOST = ("analysis/", "targets/", "capture/", "campaigns/runner/bench/")
# These include third parties' code, or are kept as a release read them.
LEFT_OUT = ("examples/libraries/", "capture/sources/host/upstream.c", "tests/released/")
LEFT_OUT += ("campaigns/ready/known-bugs/",)

# What the builds of files without a manifest define.
HOST_FLAGS = ["-DRECORD_BYTES=64", "-DCALL_SECONDS=1", "-Wno-psabi", "-fsyntax-only"]
HOST_FLAGS += [f"-I{Path(unicorn.__file__).with_name('include')}"]
BOARD_FLAGS = ["-DBOARD_CLOCK_HZ=7384615u", "-DHEAP_BYTES=64", "-DLEAKLAB_FUNCTION=invert"]
BOARD_FLAGS += [f"-I{Path('firmware/boards').resolve()}", "-fno-builtin", "-DLEAK=1"]
USER_FIRMWARE = Path("tests/support/user_firmware.c")
USER_FLAGS = [
    f"-I{SERIAL}",
    f"-I{Path('examples/functions').resolve()}",
    "-DBAUD=38400",
    "-DSBOX=0",
    "-DSTM32F3",
]


def compile_for_host(path: Path) -> None:
    clang = [str(zig()), "clang", "-idirafter", str(zig().parent / "lib" / "include")]
    for compiler in [["gcc"], clang] if shutil.which("gcc") else [clang]:
        run_tool([*compiler, *STRICT, *HOST_FLAGS, str(path)], f"{path} has warnings")


def compile_for_boards(path: Path, flags: list[str]) -> None:
    for name in COMPILERS if shutil.which(GCC) else ["clang"]:
        for board in ("m0", "m4") if path.parts[0] == "firmware" else ("m4",):
            Toolchain.find(name).compile(path.resolve(), load_board(board), [*STRICT, *flags])


def complaint(path: Path, flags: list[str]) -> str | None:
    try:
        if path.as_posix().startswith(HOST):
            compile_for_host(path)
        else:
            compile_for_boards(path, flags)
    except LeaklabError as error:
        return str(error)
    return None


def main() -> int:
    flags = {
        source: preprocessor_flags(found, words=8, ram=0xA000)
        for found in implementations()
        for source in found.sources
    }
    flags[USER_FIRMWARE.resolve()] = [*BOARD_FLAGS, *USER_FLAGS]
    names = subprocess.check_output(["git", "ls-files", "*.c", "*.S"], text=True).splitlines()
    paths = [Path(name) for name in names if not name.startswith(LEFT_OUT)]
    with ThreadPoolExecutor() as pool:
        options = [flags.get(path.resolve(), BOARD_FLAGS) for path in paths]
        failures = list(filter(None, pool.map(complaint, paths, options)))
    print(*failures, f"{len(paths)} C files, {len(failures)} with warnings", sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
