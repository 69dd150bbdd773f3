"""What the tests of fast and masked share: their builds, for the host and for the emulator."""

import ctypes
from functools import cache
from itertools import product
from random import Random
from tempfile import TemporaryDirectory

import pytest

from leaklab.capture.sources.host.compiler import HostCompiler
from leaklab.targets.build.firmware import preprocessor_flags
from leaklab.targets.operations.manifest import load_implementation

each_build = pytest.mark.parametrize(
    ("board", "compiler", "level"), list(product(["m0", "m3", "m4", "m33"], ["gcc", "clang"], "2s"))
)
each_multiply = pytest.mark.parametrize("long_multiply", [0, 1], ids=["short", "long"])


@cache
def host_library(long_multiply):
    """Both functions, with either of their two kinds of arithmetic, asserting their ranges."""
    masked = load_implementation("masked")
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-DFAST_CHECKED"]
    flags += [f"-DFAST_LONG_MULTIPLY={long_multiply}", *preprocessor_flags(masked, 0, 0)]
    with TemporaryDirectory() as folder:
        return ctypes.CDLL(HostCompiler.find().link(masked.sources, f"{folder}/shipped.so", flags))


class Words:
    """A number in a C array, with a guard word behind it."""

    def __init__(self, value, words):
        self._as_parameter_ = ctypes.create_string_buffer(
            value.to_bytes(4 * words, "little") + b"end"
        )

    def __int__(self):
        data = self._as_parameter_.raw
        assert data.endswith(b"end\0")
        return int.from_bytes(data[:-4], "little")


def run_secrets(device, secrets):
    """The runs, each checked against plain integers."""
    rng = Random(1)
    return device.run([device.operation.inputs(secret, rng) for secret in secrets])


def behaviours(device):
    """The distinct (cycles, branches, addresses, latencies, IT outcomes) over many secrets."""
    operation, rng = device.operation, Random(2)
    secrets = operation.edge_secrets() + [operation.random_secret(rng) for _ in range(32)]
    return {(run.cycles, *run.signature) for run in run_secrets(device, secrets)}
