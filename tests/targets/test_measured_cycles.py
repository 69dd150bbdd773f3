"""Cycles against NewAE's measurements. docs/simulator.md says where the images are published."""

import contextlib
import json
import os
from pathlib import Path

import numpy as np
import pytest

from leaklab.targets.build.flash_image import flatten
from leaklab.targets.cores.boards import load_board
from leaklab.targets.emulator import Machine, MachineFault, Region
from leaklab.targets.program.intel_hex import read_hex
from support.oracle import RAM, run_to_end
from support.trace_files import published

STACK, ARGUMENT = RAM + 0x8000, RAM + 0x9000


def booted(name, board_name):
    """NewAE's image, run until it first touches a peripheral. By then its data is in RAM."""
    path = Path(os.environ.get("LEAKLAB_NEWAE_IMAGES", "")) / name
    if not path.is_file():
        pytest.skip(f"LEAKLAB_NEWAE_IMAGES does not name a folder with {name}")
    board = load_board(board_name)
    flash = flatten(read_hex(path), board.flash)
    regions = [
        Region(board.flash.start, flash, executable=True),
        Region(board.ram.start, bytes(board.ram.size), writable=True),
        Region(0x48000000, bytes(64), stand_in=True),  # The STM32F3's trigger pin.
    ]
    machine = Machine(board.core, board.fpu, regions, timing=board.timing, single=True)
    machine.start(int.from_bytes(flash[4:8], "little"), STACK)
    with contextlib.suppress(MachineFault):
        machine.run(100_000)
    machine.record()
    return machine


def call(machine, entry, argument):
    machine.start(entry, STACK, keep=True)
    machine.write(ARGUMENT, argument)
    machine.registers[0] = ARGUMENT


def timeline(machine):
    """The instructions up to the return, and the cycle in which each one ends."""
    windows = []
    while not machine.finished.all():
        machine.run()
        windows.append(machine.events)
    events = np.concatenate(windows)
    return events, np.cumsum(events["cycles"], dtype=np.int64)


def test_every_gap_in_a_scalar_multiplication_on_the_stm32f3():
    machine = booted("simpleserial-ecc-nofwtrigger-CW308_STM32F3.hex", "stm32f3")
    run = np.load(published("stm32f3_p256/scalar_mult_full.npz"))
    call(machine, 0x08001144, run["k"])
    machine.write(0x20000168, np.r_[run["Px"][::-1], run["Py"][::-1]])
    events, ends = timeline(machine)
    assert np.array_equal(machine.read(0x20000128, 32)[0, ::-1], run["Rx"])
    for routine, file, key in (
        (0x08000490, "multiplications.json", "positions"),
        (0x08000944, "modinv.json", "shift_positions"),
    ):
        measured = json.loads(published(f"stm32f3_p256/{file}").read_text())[key]
        emulated = ends[events["pc"] == routine][-len(measured) :]
        assert np.array_equal(np.diff(emulated), np.diff(measured))


def test_a_round_of_aes_on_the_sam4s():
    """From the second store of one AddRoundKey to the last of the next, found by their leaks."""
    machine = booted("simpleserial-aes-CWHUSKY.hex", "sam4s")
    run = np.load(published("sam4s_aes/two_classes.npz"))
    call(machine, 0x400E0C, run["key"].reshape(-1, 16)[0])
    run_to_end(machine)
    call(machine, 0x400E14, run["plaintext"][0])
    events, ends = timeline(machine)
    emulated, measured = [], []
    for store in np.flatnonzero(events["pc"] == 0x400C76)[[1, 31]]:
        weights = []
        for plaintext in run["plaintext"]:
            call(machine, 0x400E14, plaintext)
            machine.run(int(ends[store]))
            weights.append(np.unpackbits(machine.read(int(events["address"][store]), 1)).sum())
        # The trace starts about 100 cycles before the call, and has four samples in a cycle.
        first = 4 * (ends[store] + 90)
        near = run["traces"][:, first : first + 4 * 30].T
        emulated.append(ends[store])
        measured.append((first + np.corrcoef(weights, near)[0, 1:].argmin()) / 4)
    assert np.diff(emulated) == pytest.approx(np.diff(measured), abs=1)
