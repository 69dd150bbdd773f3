"""What Windows and macOS lack, as far as Linux can show it. .ci/platforms runs the real builds."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from leaklab.targets.build.toolchain import zig

ROOT = Path(__file__).parents[1]
WITHOUT_POSIX = """
import os, runpy, sys
import filelock, multiprocessing.popen_fork, zarr  # These know their platform by themselves.
sys.modules["fcntl"] = None
del os.fork, os.O_DIRECTORY, os.sched_getaffinity
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize(
    ("target", "cpu"), [("x86_64-windows-gnu", "x86_64_v3"), ("aarch64-macos", "baseline")]
)
def test_the_native_code_compiles_for(target, cpu, tmp_path):
    """With one lane, which is quick, but for the leakage, which has each processor's own vectors.

    Nothing is linked: for Windows, zig would first spend minutes on its C library.
    """
    command = [zig(), "cc", "-target", target, f"-mcpu={cpu}", "-std=gnu11", "-g0", "-c"]
    command += ["-fno-sanitize=undefined", "-Wall", "-Wextra", "-Wno-psabi", "-o", "out.o"]
    for folder in ["analysis/statistics/kernels", "targets/emulator/core"]:
        for source in (ROOT / folder).rglob("*.c"):
            wide = source.parent.name in ("leakage", "probes", "kernels")
            options = ["-O1"] if wide else ["-O0", "-DLANES=1"]
            done = subprocess.run([*command, *options, source], cwd=tmp_path, capture_output=True)
            assert (done.returncode, done.stderr.decode()) == (0, "")


def test_an_audit_a_capture_and_a_campaign_need_no_fork_and_no_fcntl(tmp_path):
    tour = [ROOT / "tests" / "support" / "tour.py", tmp_path / "tour", "clang"]
    found = json.loads(subprocess.check_output([sys.executable, "-c", WITHOUT_POSIX, *tour]))
    assert found["audit"]["look_up"]["address"] == ["leak", [5]]
    assert found["tvla"] == 1
    assert found["campaign"]["look_up.toml"]["address"] == ["leak", [5]]
    assert [it for it, _ in found["campaign"]["mix.toml"].values()] == ["pass"] * 3 + ["leak"]
