"""Other tools' trace files, to and from the store."""

from leaklab.capture.formats.exporter import export_traces
from leaklab.capture.formats.importer import import_traces
from leaklab.capture.formats.values import read_values

__all__ = ["export_traces", "import_traces", "read_values"]
