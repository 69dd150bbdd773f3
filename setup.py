"""Compiles the native libraries with the packaged clang, so that no host compiler is needed.

They are plain shared libraries that Python loads through ctypes. LEAKLAB_TARGET names another
platform to compile for, as zig does: x86_64-windows-gnu, aarch64-macos or aarch64-linux-gnu. If it
is `native`, the only vector width that is built is the widest that this processor runs.
"""

import ctypes
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

# Without contraction, floating-point results are the same for every vector width.
FLAGS = ["-std=gnu11", "-O3", "-g0", "-fPIC", "-shared", "-ffp-contract=off", "-fno-math-errno"]
FLAGS += ["-fno-sanitize=undefined", "-Wall", "-Wextra", "-Wno-psabi", "-fomit-frame-pointer"]
TARGET = os.environ.get("LEAKLAB_TARGET", "")
OTHER = TARGET.removeprefix("native")
if OTHER:
    FLAGS += ["-target", OTHER]
elif sys.platform == "darwin" and (oldest := os.environ.get("MACOSX_DEPLOYMENT_TARGET")):
    FLAGS += ["-target", f"native-macos.{oldest}"]

EMULATORS = {"single": ["-mcpu=baseline", "-DLANES=1"], "portable": ["-mcpu=baseline"]}
if (OTHER or platform.machine()).lower().startswith(("x86_64", "amd64")):
    EMULATORS["avx2"] = ["-mcpu=x86_64_v3"]
    EMULATORS["avx512"] = [
        "-mcpu=x86_64_v4+avx512vpopcntdq+avx512vnni",
        "-mprefer-vector-width=512",
    ]


def library(name: str, folder: str, flags: list[str], without: str = "") -> Extension:
    """All C in and below `folder`, but for that in the subfolder `without`."""
    sources = [path for path in Path(folder).rglob("*.c") if path.parent.name != without]
    return Extension(
        name,
        sources=sorted(path.as_posix() for path in sources),
        depends=sorted(path.as_posix() for path in Path(folder).rglob("*.h")),
        extra_compile_args=flags,
    )


class BuildLibraries(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split("."))) + ".so"

    def build_extensions(self) -> None:
        if TARGET == "native":
            kernels, single, *widths = self.extensions
            self.build_extension(single)
            path = Path(self.get_ext_fullpath(single.name)).resolve()
            self.extensions = [kernels, single, widths[ctypes.CDLL(str(path)).machine_vectors()]]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(self.build_extension, self.extensions))

    def build_extension(self, ext: Extension) -> None:
        output = Path(self.get_ext_fullpath(ext.name))
        newest = max(Path(path).stat().st_mtime for path in [*ext.sources, *ext.depends])
        if output.exists() and output.stat().st_mtime > newest:
            return
        output.parent.mkdir(parents=True, exist_ok=True)
        compiler = [sys.executable, "-m", "ziglang", "cc", *FLAGS, *ext.extra_compile_args]
        subprocess.run([*compiler, *map(str, ext.sources), "-o", str(output)], check=True)


class AnyPythonWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


LIBRARIES = [
    library(
        "leaklab.analysis.statistics._kernels", "analysis/statistics/kernels", ["-mcpu=baseline"]
    )
]
LIBRARIES += [
    library(
        f"leaklab.targets.emulator._{name}",
        "targets/emulator/core",
        [*flags, "-fvisibility=hidden"],
        without="probes" if name == "single" else "taint",
    )
    for name, flags in EMULATORS.items()
]

setup(
    ext_modules=LIBRARIES,
    cmdclass={"build_ext": BuildLibraries, "bdist_wheel": AnyPythonWheel},
    options={"build": {"build_base": f"build/{OTHER or 'native'}"}},
)
