"""The STM32F4 image under QEMU: an emulator and a client that we did not write."""

import shutil
import struct
from random import Random

import pytest

pytest.importorskip("chipwhisperer")

from leaklab.capture.sources.chipwhisperer.device import SerialTarget
from leaklab.capture.sources.chipwhisperer.frames import encode
from leaklab.capture.sources.chipwhisperer.link import Link
from leaklab.targets.build.firmware import Target
from leaklab.targets.build.image import build_image
from support.qemu import QEMU, serial_port

pytestmark = pytest.mark.skipif(not shutil.which(QEMU), reason=f"{QEMU} is not installed")


@pytest.fixture(scope="module", params=["gcc", "clang"])
def booted(request, tmp_path_factory):
    if request.param == "gcc" and not shutil.which("arm-none-eabi-gcc"):
        pytest.skip("arm-none-eabi-gcc is not installed")
    image = build_image(
        Target.load("by", board="stm32f4", modulus="MODP-2048", compiler=request.param)
    )
    with serial_port(image.save(tmp_path_factory.mktemp("image"))) as port:
        yield image, port


def status(port):
    return port.read_cmd("e", 1, timeout=2000)[3]


def test_the_library_reads_version_and_commands(booted):
    _, port = booted
    port.send_cmd("v", 0, b"")
    reply = port.simpleserial_read_witherrors("r", 1, timeout=2000)
    assert (reply["valid"], reply["payload"], reply["rv"]) == (True, b"\x03", b"\x00")
    commands = b"".join(entry["cmd"] for entry in port.get_simpleserial_commands())
    assert commands == b"vwidlcsxoft"


def test_it_inverts_2048_bits_and_reports_what_it_lacks(booted):
    image, port = booted
    operation = image.target.operation
    device = SerialTarget(Link(port), image)
    identity = device.identify()
    assert identity.build == image.identity
    assert not identity.external_clock  # QEMU models no clock tree

    x = Random(1).randrange(operation.modulus)
    device.set_up(5)
    device.load({"x": x})
    device.start(tag=7)
    outcome = device.finish(7, 20)
    assert (outcome.returned, outcome.outputs) == (1, {"out": pow(x, -1, operation.modulus)})
    assert outcome.cycles is None  # nor a cycle counter


def request(command, data=b"", subcommand=0):
    return encode(command + bytes([subcommand, len(data)]) + data)


def buffer(size):
    return struct.pack("<BI", 1, size)


BAD_FRAMES = {
    "unknown command": (request(b"?"), 1),
    "bad CRC": (request(b"v")[:-2] + b"\x55\0", 2),
    "length byte lies": (encode(b"v\0\x05"), 4),
    "wrong length for the command": (request(b"x", b"abc"), 4),
    "longer than any frame": (b"\x01" * 1000 + b"\0", 4),
    "half a description": (request(b"d", b"\1\2\3"), 4),
    "cut short": (request(b"l", b"abcdefgh")[:7] + b"\0", 5),
    "one byte": (b"\x01\0", 5),
    "thirteen arguments": (request(b"d", buffer(4) * 13), 0x10),
    "no such argument": (request(b"l", b"\0\0x", 200), 0x10),
    "load past the end": (request(b"l", b"\x61\0abcd"), 0x10),
    "fetch past the end": (request(b"f", b"\xff\xff\x01"), 0x10),
    "fetch too much": (request(b"f", b"\0\0\x41"), 0x10),
    "set-up with no such argument": (request(b"s", b"\x0c"), 0x10),
    "more than the RAM": (request(b"d", buffer(0xFFFFFFFF)), 0x11),
}


@pytest.mark.parametrize("case", BAD_FRAMES)
def test_a_bad_frame_gets_its_status_and_the_next_one_an_answer(booted, case):
    _, port = booted
    frame, expected = BAD_FRAMES[case]
    port.send_cmd("d", 0, buffer(100))
    assert status(port) == 0
    port.write(frame)
    assert status(port) == expected
    assert Link(port).answers()


def test_noise_never_wedges_it(booted):
    _, port = booted
    link = Link(port)
    port.write(Random(2).randbytes(1500))
    while link.resynchronise():  # Each run between zeros gets an error status.
        pass
    assert link.answers()


def test_the_largest_frame_arrives_whole(booted):
    _, port = booted
    link, data = Link(port), bytes(range(1, 248))
    link.ask("d", buffer(600))
    link.ask("l", struct.pack("<H", 257) + data)
    assert link.ask("f", struct.pack("<HB", 257 + 190, 64), reply=64) == data[190:] + bytes(7)
