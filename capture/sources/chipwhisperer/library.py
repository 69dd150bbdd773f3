"""The optional `chipwhisperer` package, and the faults of the USB link beneath it."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from leaklab.targets.support.errors import LeaklabError, MissingExtraError

USB_RULES = (
    "On Linux, allow access with a udev rule such as "
    'SUBSYSTEMS=="usb", ATTRS{idVendor}=="2b3e", TAG+="uaccess" '
    "in /etc/udev/rules.d/50-newae.rules, then plug the scope in again."
)
WITHOUT_PINS = (
    "Version 6.0.0 asks for a NumPy that Python 3.13 cannot have, though it runs on a newer one. "
    'So follow that with: pip install --no-deps "chipwhisperer>=6,<8"'
)


class ScopeLostError(LeaklabError):
    """The scope is not on USB, and may come back."""


def library() -> Any:
    """The package, silenced: each fault that it would log is caught and counted here instead."""
    try:
        import chipwhisperer
    except ImportError:
        missing = MissingExtraError(
            "A ChipWhisperer, real or virtual,", "chipwhisperer", "hardware"
        )
        if sys.version_info >= (3, 13):
            missing.args = (f"{missing}\n{WITHOUT_PINS}",)
        raise missing from None
    chipwhisperer.set_all_log_levels(logging.CRITICAL)
    return chipwhisperer


def connect(serial_number: str | None = None) -> Any:
    """The library's object for the scope on USB."""
    cw = library()
    try:
        return cw.scope(sn=serial_number)
    except Exception as error:  # The library raises OSError, Warning and libusb's own errors.
        raise ScopeLostError(
            f"Cannot open a ChipWhisperer: {' '.join(str(error).split())}\n{_remedy(str(error))}"
        ) from None


def disconnect(raw: Any) -> None:
    """Also of a scope that has been unplugged."""
    with suppress(ScopeLostError), usb_errors():
        raw.dis()


def _remedy(message: str) -> str:
    message = message.lower()
    if "libusb-1" in message or "find libusb" in message:
        return "Install libusb 1.0 (Debian: apt install libusb-1.0-0; macOS: brew install libusb)."
    if "serial number" in message:
        return "Choose one that is plugged in with --serial."
    if "could not find" in message:
        return "Plug it in with a USB data cable, or try --scope virtual, which needs no board."
    return f"Close any notebook that holds it. {USB_RULES}"


@contextmanager
def usb_errors() -> Iterator[None]:
    """Report a scope that is unplugged while in use."""
    library()
    from usb1 import USBError  # type: ignore[import-untyped]

    try:
        yield
    except (USBError, OSError) as error:
        raise ScopeLostError(
            f"Lost the ChipWhisperer: {error}. Plug it in again; --resume continues a capture."
        ) from None
