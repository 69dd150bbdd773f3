"""The emulator under the address and undefined-behaviour sanitizers, on sound code and on noise."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from random import Random

import numpy as np
import pytest

from leaklab.targets import emulator
from leaklab.targets.emulator import Machine, MachineFault, Region, native
from leaklab.targets.emulator.device import Call
from leaklab.targets.models import load_model
from support.programs import device_for

CORE = Path(emulator.__file__).with_name("core")
FLAGS = ["-std=gnu11", "-Og", "-fPIC", "-shared", "-Wno-psabi", "-fvisibility=hidden"]
FLAGS += ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def run_programs():
    for name, board in [("eea", "m3"), ("sict-table", "m0"), ("masked", "m4"), ("bos", "m4")]:
        device, rng = device_for(name, board=board, modulus="1fffffffffffffff"), Random(0)
        call = Call(device, model=load_model("default"), samples_per_cycle=3)
        call.start([device.operation.inputs(3**n, rng) for n in range(call.machine.pool)])
        while call.advance():
            call.machine.samples(0, range(call.machine.pool))
        call.finish()


def run_noise():
    """Random bytes as code, with registers that point in and around memory."""
    rng, faults, cycles = np.random.default_rng(0), set(), 0
    for core in ("cortex-m0", "cortex-m4", "cortex-m33"):
        regions = [Region(0, rng.bytes(0x20002), executable=True)]
        regions += [Region(0x20000000, rng.bytes(1021), writable=True, executable=True)]
        regions += [Region(0xFFFFFF00, bytes(256), writable=True)]
        machine = Machine(core, True, regions, model=load_model("default"))
        for _ in range(6000):
            machine.start(int(rng.integers(0x20004)), 0x20000200, lanes=machine.lanes)
            bases = rng.choice([0, 0, 0x1FF80, 0x20000000, 0x20000380, 0xFFFFFF00], (15, 1))
            machine.registers[:15] = bases + rng.integers(
                64, size=(15, machine.lanes)
            ) * rng.choice([1, 4])
            try:
                machine.run(int(rng.integers(1, 200)))
                machine.samples(0, range(machine.lanes))
            except MachineFault as fault:
                faults.add(fault.cause[:12])
            cycles += machine.cycles.sum()
    assert len(faults) >= 6
    assert cycles > 12_000


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc on Linux")
@pytest.mark.parametrize("lanes", [1, 8])
def test_nothing_is_reported(tmp_path, lanes):
    library = tmp_path / "sanitized.so"
    subprocess.run(
        ["gcc", *FLAGS, f"-DLANES={lanes}", *CORE.rglob("*.c"), "-o", library], check=True
    )
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    environment = os.environ | {
        "LD_PRELOAD": runtime,
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONPATH": str(Path(__file__).parents[1]),
    }
    # capstone loads its library with RTLD_DEEPBIND where there is one, which the sanitizer refuses.
    script = (
        f"import os, runpy; del os.RTLD_DEEPBIND; runpy.run_path({__file__!r}, None, '__main__')"
    )
    command = [sys.executable, "-c", script, library]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")


if __name__ == "__main__":
    del os.environ["LD_PRELOAD"]  # The compilers that this process starts do not want it.
    sanitized = native.load(Path(sys.argv[1]))
    native.library = lambda build: sanitized
    run_programs()
    run_noise()
