"""The library's `scope` is always replaced here, so that a board on the desk is never flashed."""

import io
import sys

import pytest

pytest.importorskip("chipwhisperer")

from leaklab.capture.doctor import Instrument, diagnose
from leaklab.capture.sources.chipwhisperer.library import library
from leaklab.capture.sources.virtual import adc
from leaklab.targets.build import toolchain
from leaklab.targets.support.errors import LeaklabError
from support.bench import image_of, no_waiting, virtual_scope  # noqa: F401
from support.programs import leaklab

HARDWARE = Instrument("chipwhisperer")


def plug_in(monkeypatch, board, kit, **options):
    scope = virtual_scope(image_of("beea", board), kit, **options)
    monkeypatch.setattr(library(), "scope", lambda sn: scope)


def failure(found):
    (failed,) = (diagnosis for diagnosis in found if diagnosis.status == "failed")
    assert {diagnosis.status for diagnosis in found[found.index(failed) + 1 :]} <= {"skipped"}
    return f"{failed.step}: {failed.message}"


@pytest.mark.parametrize(
    ("board", "kit"), [("stm32f0", "nano"), ("stm32f3", "lite"), ("sam4s", "husky-plus")]
)
def test_a_sound_kit_passes_with_the_board_that_it_comes_with(monkeypatch, board, kit):
    plug_in(monkeypatch, board, kit)
    found = diagnose(HARDWARE)
    assert [diagnosis.status for diagnosis in found] == ["ok"] * 6
    assert found[4].message.startswith(board)


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (OSError("Could not find ChipWhisperer. Is it connected?"), "USB data cable"),
        (OSError("Unable to communicate with found ChipWhisperer."), "udev rule"),
        (Warning("Multiple ChipWhisperers connected, please specify serial number."), "--serial"),
        (FileNotFoundError("cannot find a suitable libusb-1.0"), "Install libusb"),
    ],
)
def test_usb_trouble_gets_its_remedy(monkeypatch, error, advice):
    def refuse(sn):
        raise error

    monkeypatch.setattr(library(), "scope", refuse)
    assert failure(diagnose(HARDWARE)).startswith("usb")
    assert advice in failure(diagnose(HARDWARE))


def test_a_missing_library_gets_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "chipwhisperer", None)
    assert failure(diagnose(HARDWARE)).startswith("library")
    for minor in (12, 13):
        with monkeypatch.context() as patch, pytest.raises(LeaklabError) as caught:
            patch.setattr(sys, "version_info", (3, minor))
            library()
        assert ("--no-deps" in str(caught.value)) == (minor == 13)


def test_without_gcc_it_goes_on_with_clang(monkeypatch):
    monkeypatch.setattr(toolchain.shutil, "which", lambda name: None)
    compiler, *_, capture = diagnose(Instrument("virtual"))
    assert ("clang" in compiler.message, "apt install" in compiler.message) == (True, True)
    assert capture.status == "ok"


def test_another_board_than_assumed(monkeypatch):
    plug_in(monkeypatch, "stm32f4", "lite")
    assert failure(diagnose(HARDWARE)).startswith("target")
    assert diagnose(HARDWARE, "stm32f4")[-1].status == "ok"


def test_a_signal_that_is_weak_or_flat(monkeypatch):
    assert "raise --gain" in diagnose(Instrument("virtual"), gain_db=0)[-1].message
    plug_in(monkeypatch, "stm32f3", "lite")
    recording = adc.Recording.__call__
    monkeypatch.setattr(adc.Recording, "__call__", lambda self, at, it: recording(self, at, 0 * it))
    assert "measuring cable" in failure(diagnose(HARDWARE))


@pytest.mark.parametrize(
    ("options", "status", "text"),
    [([], 0, "The result is right"), (["--fault", "missed-trigger:1"], 2, "TIO4")],
)
def test_the_command(capsys, options, status, text):
    done = leaklab(capsys, "doctor", "--scope", "virtual", *options)
    assert (done.status, text in done.out) == (status, True)


@pytest.mark.parametrize(("answer", "status"), [("n\n", 3), ("\n", 3), ("y\n", 0)])
def test_at_a_terminal_it_asks_before_it_erases(capsys, monkeypatch, answer, status):
    scope = virtual_scope(image_of("beea"), "lite")
    scope.target.preload(b"precious")
    monkeypatch.setattr(library(), "scope", lambda sn: scope)
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    done = leaklab(capsys, "doctor")
    assert (done.status, "Erase the target" in done.err) == (status, True)
    assert scope.target.flash.content.startswith(b"precious") == (status == 3)
