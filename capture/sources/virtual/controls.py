"""The settings that each kit has, under the library's names, with the values that it accepts."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from leaklab.capture.sources.chipwhisperer.kits import Kit

NANO_RATES = tuple(240e6 / 2**k for k in range(7))
LEVELS = ("low", "high", "high_z", "default", None, 0, 1)


@dataclass(frozen=True)
class Between:
    """The library takes counts as the built-in int only; a numpy integer raises."""

    low: float
    high: float
    types: tuple[type, ...] = (int,)

    def __contains__(self, value: Any) -> bool:
        return type(value) in self.types and self.low <= value <= self.high


Control = tuple[Any, Container[Any]]
"""A setting's first value and the values that it accepts."""


def controls(kit: Kit) -> dict[str, Control]:
    """By dotted path, as in `scope.adc.samples`. What is left out, the kit does not have."""
    real = (int, float)
    table: dict[str, Control] = {
        f"io.{pin}": ("high_z", LEVELS) for pin in ("nrst", "pdic", "pdid", "tio3")
    }
    table |= {"io.tio1": ("serial_rx", ()), "io.tio2": ("serial_tx", ())}
    table["adc.samples"] = (5000, Between(1, 2**32 - 1))
    if kit.name == "nano":
        return table | {
            "io.clkout": (0, NANO_RATES),
            "adc.clk_src": ("int", ("int",)),
            "adc.clk_freq": (7.5e6, NANO_RATES),
        }
    low, high = kit.gains or (0, 0)
    table |= {
        "gain.db": (25, Between(low, high, real)),
        "adc.offset": (0, Between(0, 2**32 - 1)),
        "adc.timeout": (2, Between(0, float("inf"), real)),
        "adc.decimate": (1, (1,)),  # Neither decimation nor presamples are modelled.
        "adc.presamples": (0, (0,)),
        "adc.stream_mode": (False, (False, True) if kit.stream_rate else ()),
        "adc.trig_count": (0, ()),
        "clock.adc_locked": (True, ()),
        "clock.clkgen_freq": (0, Between(5e6, 200e6, real)),
    }
    if not kit.name.startswith("husky"):
        return table | {"clock.adc_src": ("clkgen_x4", ("clkgen_x1", "clkgen_x4"))}
    return table | {
        "clock.adc_mul": (4, Between(1, max(kit.multipliers))),
        "adc.bits_per_sample": (12, (12,)),
        "adc.lo_gain_errors_disabled": (False, (False, True)),
        "adc.errors": (False, ()),
        "adc.segments": (1, Between(1, 2**16 - 1)),
        "adc.segment_cycle_counter_en": (False, (False,)),
    }


def generated_hz(kit: Kit, asked_hz: float, multiplier: int) -> float:
    """The nearest clock that the scope can make. A Husky's must divide into its ADC's."""
    if not kit.name.startswith("husky"):
        return 96e6 / round(96e6 / asked_hz)
    oscillators = {12e6 * scale * n for scale in (4, 5, 6) for n in range(30, 60)}
    sources = (hz / scale for hz in oscillators if 2.4e9 <= hz <= 2.8e9 for scale in (4, 5, 6))
    made = (hz / (round(hz / asked_hz) // multiplier * multiplier) for hz in sources)
    return min(made, key=lambda hz: abs(hz - asked_hz))


class Group:
    """One part of a scope, such as `scope.adc`, whose attributes are served by two functions."""

    def __init__(self, name: str, get: Callable[[str], Any], put: Callable[[str, Any], None]):
        vars(self).update(_name=name, _get=get, _put=put)

    def __getattr__(self, attribute: str) -> Any:
        return self._get(f"{self._name}.{attribute}")

    def __setattr__(self, attribute: str, value: Any) -> None:
        self._put(f"{self._name}.{attribute}", value)
