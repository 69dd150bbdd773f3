"""The trace store: a Zarr 3 group that survives crashes and reports damage."""

from leaklab.capture.store.reader import Batch, Store
from leaklab.capture.store.record import ORIGINS
from leaklab.capture.store.writer import StoreWriter, staged_store

__all__ = ["ORIGINS", "Batch", "Store", "StoreWriter", "staged_store"]
