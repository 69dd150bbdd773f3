"""The Cortex-M emulator: many inputs in lockstep, with cycle timing and power leakage."""

from leaklab.targets.emulator.machine import Machine, MachineFault, Peripherals, Region

__all__ = ["Machine", "MachineFault", "Peripherals", "Region"]
