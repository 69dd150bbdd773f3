"""Published trace files, which cannot be part of the project, and stores to test with."""

from pathlib import Path

import numpy as np
import pytest

from leaklab.capture.store import Store, StoreWriter

PUBLISHED = Path(__file__).parents[3] / "shared" / "traces"


def published(name):
    if not (PUBLISHED / name).exists():
        pytest.skip(f"the published trace file {name} is not in ../shared/traces")
    return PUBLISHED / name


def make_store(path, traces, origin="simulated", **fields):
    with StoreWriter(path, {"origin": origin, "name": "example"}) as writer:
        writer.append(traces, fields)
    return Store(path)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)
