"""Virtual benches for tests."""

import time
from functools import cache
from random import Random

import pytest

from leaklab.capture.sources.base import CaptureSettings
from leaklab.capture.sources.chipwhisperer.bench import Bench
from leaklab.capture.sources.chipwhisperer.kits import KITS
from leaklab.capture.sources.chipwhisperer.recorder import Recorder
from leaklab.capture.sources.virtual.scope import VirtualScope
from leaklab.targets.build.firmware import Target
from leaklab.targets.build.image import build_image
from leaklab.targets.models import load_model

SMALL = "fffffffb"
"""A prime at which the inversions fit one buffer."""
LOAD_LINE = 12


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    """The library sleeps for seconds to let hardware settle; a virtual bench needs none of it."""
    monkeypatch.setattr(time, "sleep", lambda seconds: None)


@cache
def image_of(name="by", board="stm32f3", modulus=SMALL, **options):
    return build_image(Target.load(name, board=board, modulus=modulus, **options))


def virtual_scope(image, kit=None, faults=(), noise=0, defects=None):
    board = image.target.board
    kit = KITS[kit or {"stm32f0": "nano", "sam4s": "husky"}.get(board.hardware.chip, "lite")]
    return VirtualScope(kit, board, load_model("default", noise), faults=faults, defects=defects)


def inputs_for(image, seed=0):
    operation, rng = image.target.operation, Random(seed)
    return operation.inputs(operation.random_secret(rng), rng)


def recorder_of(image, kit=None, faults=(), defects=None, **settings):
    bench = Bench(virtual_scope(image, kit, faults, defects=defects), image)
    return Recorder(bench, CaptureSettings(**settings), inputs_for(image))


def byte_load(folder, code="ldrb r3, [r0]"):
    """The manifest of a short call that loads its secret byte on line LOAD_LINE, among no-ops."""
    start = [".syntax unified", ".thumb", ".global f", ".type f, %function", "f: movs r3, #0"]
    (folder / "load.S").write_text(
        "\n".join([*start, *["nop"] * 6, code, *["nop"] * 12, "bx lr\n"])
    )
    (folder / "load.toml").write_text(
        'function = "f"\nsources = ["load.S"]\n'
        'arguments = [{name = "k", role = "secret", bytes = 1}]\n'
    )
    return folder / "load.toml"
