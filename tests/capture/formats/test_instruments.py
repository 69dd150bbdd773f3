"""Riscure sets, LeCroy waveforms and ChipWhisperer projects."""

import shutil
import struct

import numpy as np
import pytest
import trsfile
from trsfile.parametermap import TraceParameterMap
from trsfile.traceparameter import ByteArrayParameter, DoubleArrayParameter, StringParameter

CODES = np.random.default_rng(0).integers(-128, 128, (4, 30))


@pytest.mark.parametrize("coding", trsfile.SampleCoding)
def test_every_trs_coding(tmp_path, imported, coding):
    with trsfile.open(tmp_path / "a.trs", "w") as file:
        for index, samples in enumerate(CODES):
            parameters = TraceParameterMap()
            parameters["INPUT"] = ByteArrayParameter(bytes([index, 255]))
            parameters["X Y"] = DoubleArrayParameter([index / 2])
            parameters["NOTE"] = StringParameter("abc")
            file.append(trsfile.Trace(coding, samples, parameters, f"trace {index}"))
    store = imported(tmp_path / "a.trs")
    assert store.dtype == coding.format and np.array_equal(store.read(), CODES)
    assert store.field("input")[3].tolist() == [3, 255]
    assert store.field("X_Y").tolist() == [0, 0.5, 1, 1.5]
    assert store.field("title")[2].tobytes().rstrip(b"\0") == b"trace 2"


def waveform(order, kind, prefix=b"#9000000000"):
    data = CODES.astype(order + kind).tobytes()
    descriptor = bytearray(b"WAVEDESC".ljust(16, b"\0") + b"LECROY_2_3".ljust(330, b"\0"))
    blocks = (346, 5, 0, 64, 0, 0, len(data))
    struct.pack_into(order + "2h7i", descriptor, 32, kind == "i2", order == "<", *blocks)
    struct.pack_into(order + "i", descriptor, 116, CODES.size)
    struct.pack_into(order + "i", descriptor, 144, len(CODES))
    struct.pack_into(order + "2f", descriptor, 156, 0.25, 3)
    return prefix + descriptor + b"hello" + np.arange(8, dtype=order + "f8").tobytes() + data


@pytest.mark.parametrize("layout", [("<", "i2"), (">", "i2"), ("<", "i1", b""), (">", "i1")])
def test_lecroy_orders_and_widths(tmp_path, imported, refused, layout):
    (tmp_path / "a.trc").write_bytes(waveform(*layout))
    store = imported(tmp_path / "a.trc")
    assert np.array_equal(store.read(), CODES * 0.25 - 3)
    assert store.field("trigger_time").tolist() == [0, 2, 4, 6]
    refused(tmp_path / "a.trc", "one channel", channel="2")
    (tmp_path / "a.trc").write_bytes(waveform(*layout)[:-1])
    refused(tmp_path / "a.trc", "truncated")


@pytest.fixture
def project(tmp_path):
    """Written by ChipWhisperer itself, in two segments."""
    cw = pytest.importorskip("chipwhisperer")
    project = cw.create_project(str(tmp_path / "run"))
    project.traces.seg_len, project.traces.seg_ind_max = 3, 2
    for index, samples in enumerate(CODES):
        project.traces.append(cw.Trace(samples, bytearray([index] * 16), None, bytearray(16)))
    project.export(str(tmp_path / "run.zip"))
    assert "tracefile1" in (tmp_path / "run.cwp").read_text()
    return tmp_path / "run.cwp"


@pytest.mark.parametrize("suffix", [".cwp", ".zip"])
def test_a_project_of_several_segments(project, imported, suffix):
    store = imported(project.with_suffix(suffix))
    assert np.array_equal(store.read(), CODES)
    assert store.field("plaintext")[:, 0].tolist() == [0, 1, 2, 3]
    assert store.fields == ["key", "plaintext"]


def test_disabled_and_missing_segments(project, imported, refused):
    project.write_text(project.read_text().replace("enabled0 = True", "enabled0 = False"))
    assert np.array_equal(imported(project).read(), CODES[3:])
    shutil.rmtree(project.with_name("run_data"))
    refused(project, "is missing")
