"""The clock trees of the STM32F0, F3 and F4. Each oscillator is ready as soon as it can be."""

from collections import defaultdict

from leaklab.capture.sources.virtual.chip import Wires

HSION, HSEON, HSEBYP, PLLON = 1 << 0, 1 << 16, 1 << 18, 1 << 24
"""The bit above each one that ends in ON says that this clock is ready."""
LSION = 1 << 0
HSI, HSE, PLL = range(3)
PLL_FROM_HSE = 1 << 16


class RccF3:
    start = 0x40021000
    cr, cfgr, csr, cfgr2, cfgr3 = start, start + 0x04, start + 0x24, start + 0x2C, start + 0x30
    internal_hz = 8e6
    apb_shift = 11

    def __init__(self, registers: defaultdict[int, int], wires: Wires) -> None:
        self.registers = registers
        self._wires = wires
        self._source = HSI
        registers[self.cr] = 16 << 3 | HSION  # The trimming is at its middle.

    def __contains__(self, address: int) -> bool:
        return address & ~0x3FF == self.start

    def read(self, address: int) -> int:
        value = self.registers[address]
        if address == self.cr:
            running = zip((HSION, HSEON, PLLON), map(self._hz, (HSI, HSE, PLL)), strict=True)
            return value | sum(on << 1 for on, hz in running if hz)
        if address == self.cfgr:
            return value & ~0xC | self._source << 2
        return value & ~2 | (value & LSION) << 1 if address == self.csr else value

    def write(self, address: int, value: int) -> None:
        """A clock in use cannot be stopped, and the core moves only to one that runs."""
        if address == self.cr:
            before = self.registers[address]
            kept = before if before & HSEON else value
            value &= ~(HSEBYP | (HSION | HSEON | PLLON) << 1)
            value |= kept & HSEBYP | self._in_use()
        self.registers[address] = value
        wanted = self.registers[self.cfgr] & 3
        if wanted <= PLL and self._hz(wanted):
            self._source = wanted

    @property
    def core_hz(self) -> float:
        divider = self.registers[self.cfgr] >> 4 & 15
        return self._hz(self._source) / (1, 2, 4, 8, 16, 64, 128, 256, 512)[max(0, divider - 7)]

    @property
    def usart_hz(self) -> float:
        """There is no watch crystal, so the third choice gives no clock."""
        choice = self.registers[self.cfgr3] & 3
        return (0, self._hz(self._source), 0, self._hz(HSI))[choice] if choice else self._apb_hz

    def pll_hz(self) -> float:
        return self._hz(self._pll_source()) * self._pll_factor() * self._is_on(PLLON)

    @property
    def _apb_hz(self) -> float:
        divider = self.registers[self.cfgr] >> self.apb_shift & 7
        return self.core_hz / (1 << max(0, divider - 3))

    def _pll_source(self) -> int:
        return HSE if self.registers[self.cfgr] & PLL_FROM_HSE else HSI

    def _pll_factor(self) -> float:
        divider = (self.registers[self.cfgr2] & 15) + 1 if self._pll_source() == HSE else 2
        return min(16, (self.registers[self.cfgr] >> 18 & 15) + 2) / divider

    def _hz(self, clock: int) -> float:
        """There is no crystal, so the external oscillator must be bypassed."""
        if clock == HSE:
            return self._wires.clock_hz * self._is_on(HSEON | HSEBYP)
        return self.internal_hz * self._is_on(HSION) if clock == HSI else self.pll_hz()

    def _is_on(self, bits: int) -> bool:
        return self.registers[self.cr] & bits == bits

    def _in_use(self) -> int:
        oscillator = self._pll_source() if self._source == PLL else self._source
        return (HSION, HSEON)[oscillator] | PLLON * (self._source == PLL)


class RccF0(RccF3):
    apb_shift = 8


class RccF4(RccF3):
    start = 0x40023800
    cr, pllcfgr, cfgr, csr = start, start + 0x04, start + 0x08, start + 0x74
    internal_hz = 16e6
    apb_shift = 13

    def __init__(self, registers: defaultdict[int, int], wires: Wires) -> None:
        super().__init__(registers, wires)
        registers[self.pllcfgr] = 0x24003010

    @property
    def usart_hz(self) -> float:
        return self._apb_hz

    def _pll_source(self) -> int:
        return HSE if self.registers[self.pllcfgr] >> 22 & 1 else HSI

    def _pll_factor(self) -> float:
        fields = self.registers[self.pllcfgr]
        m, n, p = fields & 63, fields >> 6 & 511, 2 * (fields >> 16 & 3) + 2
        return n / m / p if m > 1 else 0
