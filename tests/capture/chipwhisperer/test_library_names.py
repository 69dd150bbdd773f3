"""Whatever the drivers touch on a virtual scope must exist on the library's real classes."""

import inspect
import re
from functools import cache
from unittest.mock import MagicMock

import pytest

pytest.importorskip("chipwhisperer")

from chipwhisperer.capture.scopes import CWNano, OpenADC, cwnano
from chipwhisperer.capture.scopes import _OpenADCInterface as openadc
from chipwhisperer.capture.scopes.cwhardware import ChipWhispererExtra, ChipWhispererHuskyMisc
from chipwhisperer.capture.scopes.cwhardware.ChipWhispererHuskyClock import (
    CDCI6214,
    ChipWhispererHuskyClock,
)

from leaklab.capture.plan import Plan
from leaklab.capture.sources.base import CaptureSettings
from leaklab.capture.sources.chipwhisperer import scopes
from leaklab.capture.sources.chipwhisperer.bench import Bench
from leaklab.capture.sources.chipwhisperer.kits import KITS
from leaklab.capture.sources.chipwhisperer.recorder import Recorder
from leaklab.capture.sources.virtual.controls import controls, generated_hz
from support.bench import image_of, inputs_for, no_waiting, virtual_scope  # noqa: F401

LITE = {
    "": OpenADC,
    "adc": openadc.TriggerSettings,
    "gain": openadc.GainSettings,
    "clock": openadc.ClockSettings,
    "io": ChipWhispererExtra.GPIOSettings,
}
HUSKY = LITE | {"clock": ChipWhispererHuskyClock, "errors": ChipWhispererHuskyMisc.HuskyErrors}
NANO = {"": CWNano, "adc": cwnano.ADCSettings, "io": cwnano.GPIOSettings}
REAL = {"nano": NANO, "lite": LITE, "pro": LITE, "husky": HUSKY, "husky-plus": HUSKY}


class Spy:
    """Passes everything on, and notes each use as (kind, group, attribute, detail)."""

    def __init__(self, inner, uses, group=""):
        vars(self).update(inner=inner, uses=uses, group=group)

    def __getattr__(self, name):
        value = getattr(self.inner, name)
        if not self.group and name in HUSKY:
            return Spy(value, self.uses, name)
        if not callable(value):
            self.uses.append(("get", self.group, name, None))
            return value

        def call(*args, **keywords):
            self.uses.append(("call", self.group, name, (args, keywords)))
            return value(*args, **keywords)

        return call

    def __setattr__(self, name, value):
        self.uses.append(("set", self.group, name, value))
        setattr(self.inner, name, value)


@cache
def uses_of(kit):
    image = image_of("beea")
    bench, uses = Bench(virtual_scope(image, kit), image), []
    bench.scope = scopes.drive(Spy(bench.scope.raw, uses))
    bench.scope.start(7_370_000)
    bench.boot = bench.reset
    Bench(bench.scope.raw.inner, image).boot()
    recorder = Recorder(bench, CaptureSettings(), inputs_for(image))
    recorder.prepare([inputs_for(image)])
    list(recorder.records(Plan(image.target.operation).trials(0, 2)))
    recorder.describe()
    bench.scope.shift_phase()
    if kit != "nano":  # A virtual clock is always locked, so the driver never needs this.
        bench.scope.raw.clock.reset_adc()
    return uses


def check(classes, kind, group, name, detail):
    owner = classes[group]
    if owner is CWNano and name == "_timeout":  # set in __init__, and read by capture
        assert "self._timeout" in inspect.getsource(CWNano.capture)
        return
    member = inspect.getattr_static(owner, name)
    if kind == "call":
        inspect.signature(member).bind(None, *detail[0], **detail[1])
    else:
        assert member.fset if kind == "set" else member.fget


@pytest.mark.parametrize("kit", KITS)
def test_every_use_fits_the_real_class(kit):
    for use in uses_of(kit):
        check(REAL[kit], *use)


def test_those_uses_are_all_that_the_drivers_contain():
    seen = {
        f"{group}.{name}".lstrip(".")
        for kit in ("nano", "pro", "husky")
        for _, group, name, _ in uses_of(kit)
    }
    written = set(re.findall(r"\braw\.([\w.]+)", inspect.getsource(scopes)))
    assert len(written) > 20
    assert written <= seen


def test_a_misspelling_would_be_caught():
    with pytest.raises(AttributeError):
        check(LITE, "set", "adc", "sample", 5)
    with pytest.raises(AttributeError):
        check(NANO, "set", "adc", "offset", 5)
    with pytest.raises(TypeError):
        check(NANO, "call", "", "default_setup", ((), {"verbose": False}))


@pytest.mark.parametrize("kit", KITS)
def test_the_virtual_scope_invents_no_setting(kit):
    for path in controls(KITS[kit]):
        check(REAL[kit], "get", *path.split("."), None)


@pytest.mark.parametrize("kit", KITS)
def test_the_library_reports_this_name(kit):
    source = inspect.getsource(REAL[kit][""]._getCWType)
    assert re.search(f"[\"']{KITS[kit].library_name}[\"']", source)


def test_the_real_nano_accepts_the_values_too():
    """Its classes are thin enough to run over a mock of USB."""
    raw = CWNano.__new__(CWNano)
    usb = MagicMock(readCtrl=lambda request, value=0, dlen=0: bytearray([1] * dlen))
    vars(raw).update(_cwusb=usb, _timeout=2, connectStatus=True)
    vars(raw).update(io=cwnano.GPIOSettings(usb), adc=cwnano.ADCSettings(usb), glitch=MagicMock())
    scope = scopes.drive(raw)
    scope.start(7.5e6)
    scope.configure(2, None)
    scope.hold_reset(True)
    scope.hold_reset(False)
    assert scope.arm(200_000, 1000, 3) == 199_680
    sent = [(call.args[0], list(call.args[-1])) for call in usb.sendCtrl.call_args_list[:-1]]
    assert (raw.adc.USB_SAMPLES, list((2640).to_bytes(4, "little"))) in sent
    assert [data[0] for request, data in sent if request == raw.adc.USB_ADCLK_SET][-1] == 16


@pytest.mark.parametrize("multiplier", [1, 4, 26])
def test_the_virtual_husky_makes_the_clock_that_the_library_would_choose(multiplier):
    limits = {"_min_vco": 2.4e9, "_max_vco": 2.8e9, "_min_pfd": 1e6, "_max_pfd": 100e6}
    limits |= {"_max_freq": 300e6, "_warning_freq": 250e6, "_freq_warning_limit": 1}
    pll = MagicMock(pll_src="xtal", _allow_rdiv=False, **limits)
    pll.get_input_div.return_value = pll.get_pll_mul.return_value = 0
    CDCI6214.set_outfreqs(pll, 12e6, 7.37e6, multiplier, force_recalc=True)
    oscillator = 12e6 * pll.set_pll_mul.call_args[0][0] * pll.set_fb_prescale.call_args[0][0]
    divisor = pll.set_prescale.call_args[0][1] * pll.set_outdiv.call_args_list[0][0][1]
    assert generated_hz(KITS["husky"], 7.37e6, multiplier) == pytest.approx(oscillator / divisor)
