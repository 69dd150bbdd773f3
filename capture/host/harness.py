"""Runs an implementation on the host, in a process of its own, and checks every result."""

import re
import signal
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from leaklab.capture.host.compiler import HostCompiler
from leaklab.capture.host.records import Layout
from leaklab.targets.build import preprocessor_flags
from leaklab.targets.errors import FirmwareError, LeaklabError, UnsupportedError
from leaklab.targets.manifest import SOURCE_SUFFIXES, Implementation
from leaklab.targets.operations import Operation, Values

CALL_SECONDS = 10  # A call that takes longer is taken for an endless loop.
_RAM_BYTES = 1 << 20  # What `{ram}` stands for in a manifest.
_HERE = Path(__file__).parent


@dataclass(frozen=True)
class UpstreamReport:
    """What the upstream dudect made of the same harness."""

    leaks: bool
    max_t: float | None  # None when it had too few measurements.
    last_line: str


class Harness:
    """An implementation built for the host. It keeps its files in `folder`."""

    def __init__(
        self,
        implementation: Implementation,
        operation: Operation,
        compiler: HostCompiler,
        folder: Path,
    ) -> None:
        self._name, self._operation = implementation.name, operation
        self._compiler, self._folder = compiler, folder
        self._layout = Layout(operation)
        glue, manifest = folder / "glue.c", implementation.manifest
        glue.write_text(self._layout.glue(manifest.function, manifest.setup))
        sources = {glue: [], **dict(self._sources(implementation))}
        self._objects = [
            compiler.compile(source, folder / f"{index}.o", flags)
            for index, (source, flags) in enumerate(sources.items())
        ]
        self._timer = self._program("timer")

    def time(self, inputs: Sequence[Values]) -> NDArray[np.int64]:
        """The ticks of one call for each input. A crash, a hang or a wrong result is an error."""
        done, records = self._run(self._timer, self._layout.pack(inputs))
        if done.returncode or not records["done"].all():
            culprit = inputs[int(records["done"].argmin())]
            raise FirmwareError(f"{self._failure(done)}, with {_shown(culprit)}.")
        for values, record in zip(inputs, records, strict=True):
            result = self._layout.result(record)
            if not self._operation.is_right(values, result):
                answer = "no result" if result is None else f"{result:x}"
                raise FirmwareError(
                    f"{self._name} gives a wrong answer on the host: {answer} for {_shown(values)}."
                )
        return records["ticks"].astype(np.int64)

    def build_upstream(self, header: Path) -> Path:
        """A program that runs the dudect.h at `header` on this harness."""
        if header.name != "dudect.h" or not header.is_file():
            raise LeaklabError(f"{header} is not a file named dudect.h.")
        return self._program("upstream", f"-I{header.absolute().parent}")

    def run_upstream(
        self, program: Path, inputs: Sequence[Values], groups: NDArray[np.intp]
    ) -> UpstreamReport:
        """Let that program time `inputs`, whose classes `groups` are 0 and 1."""
        done, _ = self._run(program, self._layout.pack(inputs, groups))
        if done.returncode:
            raise FirmwareError(f"{self._failure(done)}, under dudect.")
        *report, verdict = ["", *filter(None, done.stdout.splitlines())]
        t = re.search(r"max t: *\+?([\d.]+)", report[-1])
        return UpstreamReport(verdict == "leak", float(t[1]) if t else None, report[-1])

    def _sources(self, implementation: Implementation) -> Iterator[tuple[Path, list[str]]]:
        for part in implementation.parts.values():
            yield from self._sources(part)
        flags = preprocessor_flags(implementation, self._operation.words, _RAM_BYTES)
        for source in implementation.sources:
            if source.suffix.lower() not in SOURCE_SUFFIXES:
                raise UnsupportedError(
                    f"Timing on the host needs source code, and {source.name} is none."
                )
            yield source, flags

    def _program(self, name: str, *flags: str) -> Path:
        sizes = [f"-DRECORD_BYTES={self._layout.dtype.itemsize}", f"-DCALL_SECONDS={CALL_SECONDS}"]
        path = self._folder / name
        main = self._compiler.compile(_HERE / f"{name}.c", path.with_suffix(".o"), [*sizes, *flags])
        return self._compiler.link([main, *self._objects], path, ["-lm"])

    def _run(
        self, program: Path, records: NDArray[np.void]
    ) -> tuple[subprocess.CompletedProcess[str], NDArray[np.void]]:
        path = self._folder / "records"
        records.tofile(path)
        done = subprocess.run(
            [program, path],
            cwd=self._folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        return done, np.fromfile(path, self._layout.dtype)

    def _failure(self, done: subprocess.CompletedProcess[str]) -> str:
        if done.returncode == -signal.SIGALRM:
            return f"{self._name} did not return within {CALL_SECONDS} s on the host"
        status = done.returncode
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        said = "".join(f": {line}" for line in done.stderr.splitlines()[-1:])
        return f"{self._name} stopped on the host ({cause}{said})"


def _shown(inputs: Values) -> str:
    return ", ".join(f"{name} = {value:x}" for name, value in inputs.items())
