"""A C compiler for this computer's own processor."""

import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from leaklab.targets.build.toolchain import Toolchain, zig
from leaklab.targets.build.tools import run_tool, tool_version
from leaklab.targets.support.errors import LeaklabError


@dataclass(frozen=True)
class HostCompiler:
    name: str
    level: str

    @staticmethod
    def find(name: str | None = None, level: str = "2") -> "HostCompiler":
        """gcc or the packaged clang at -O`level`; by default gcc, if it is installed."""
        if sys.platform == "win32":
            raise LeaklabError("Timing code on the host needs Linux or macOS. Run it under WSL.")
        name = name or ("gcc" if shutil.which("gcc") else "clang")
        if name == "gcc" and not shutil.which("gcc"):
            raise LeaklabError("gcc is not on the PATH. Install it, or use --compiler clang.")
        checked = Toolchain.find("clang" if name == "gcc" else name, level)
        return HostCompiler(name, checked.level)

    @property
    def version(self) -> str:
        return tool_version(self._driver)

    @property
    def flags(self) -> list[str]:
        """The flags that decide what code comes out. Both compilers aim at a baseline processor."""
        baseline = [] if self.name == "gcc" else ["-mcpu=baseline", "-fno-sanitize=undefined"]
        return [f"-O{self.level}", *baseline]

    def compile(self, source: Path, output: Path, flags: Sequence[str] = ()) -> Path:
        """The object file `output`. A failure carries the compiler's message."""
        language = ["-x", "c"] if source.suffix == ".C" else []
        command = [*self._driver, *self.flags, *flags, *language, "-c", str(source)]
        if self.name != "gcc":  # zig's own cache misses a header that comes to hide another.
            command = ["env", f"ZIG_LOCAL_CACHE_DIR={output.parent / 'zig'}", *command]
        run_tool([*command, "-o", str(output)], f"{source.name} does not compile for the host")
        return output

    def link(self, inputs: Sequence[Path], output: Path, flags: Sequence[str] = ()) -> Path:
        command = [*self._driver, *self.flags, *map(str, inputs), *flags, "-o", str(output)]
        run_tool(command, "The code does not link for the host")
        return output

    @property
    def _driver(self) -> tuple[str, ...]:
        return ("gcc",) if self.name == "gcc" else (str(zig()), "cc")
