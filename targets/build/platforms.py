"""One way in for both kinds of target: Cortex-M firmware and hardware designs."""

from pathlib import Path
from typing import Any

from leaklab.targets.build.firmware import Target
from leaklab.targets.build.simpleserial import SimpleSerialTarget
from leaklab.targets.cores.boards import DEFAULT_BOARD
from leaklab.targets.operations.manifest import implementations
from leaklab.targets.operations.simpleserial import simpleserial_manifest
from leaklab.targets.program.intel_hex import HEX_SUFFIXES
from leaklab.targets.rtl.design import Design, describe_designs, is_design
from leaklab.targets.support.errors import LeaklabError

AnyTarget = Target | Design
Recordable = AnyTarget | SimpleSerialTarget

_FIRMWARE_DEFAULTS = {"board": DEFAULT_BOARD, "compiler": None, "level": "2", "randomness": True}


def load_target(target: str | Path, *, modulus: str | int | None = None, **build: Any) -> AnyTarget:
    """As `Target.load`. A design refuses `build` options that it would ignore."""
    if Path(target).suffix.lower() in (".v", ".sv"):
        raise LeaklabError(
            f"Verilog needs a manifest. Save this beside {target}, and give its name:\n"
            f'  platform = "rtl"\n  module = "THE_TOP_MODULE"\n  sources = ["{Path(target).name}"]'
        )
    if not is_design(target):
        return Target.load(target, modulus=modulus, **build)
    for option, value in build.items():
        if value is not None and str(value) != str(_FIRMWARE_DEFAULTS[option]):
            raise LeaklabError(f"{target} is a hardware design, so it has no {option} to choose.")
    return Design.load(target, modulus)


def load_recordable(
    target: str | Path, *, image: str | Path | None = None, **build: Any
) -> Recordable:
    """As `load_target`, or else firmware that a user brings on a board or as an `image`."""
    if manifest := simpleserial_manifest(target):
        return SimpleSerialTarget.load(manifest, image=image, **build)
    if Path(target).suffix.lower() in HEX_SUFFIXES:
        raise LeaklabError(
            f"An image does not say what its commands are. Give it as --image {target}, "
            "to simpleserial-aes or to a manifest; see docs/own-firmware.md."
        )
    loaded = load_target(target, **build)
    if image is not None:
        raise LeaklabError(
            f"leaklab builds the image of {loaded.name} itself. --image is for simpleserial-aes, "
            'and for manifests with platform = "simpleserial".'
        )
    return loaded


def describe_targets() -> list[dict[str, str | bool]]:
    """Every built-in, as `leaklab list --json` gives it."""
    return [*(found.describe() for found in implementations()), *describe_designs()]
