"""The watchdog, clock tree, port A and UART0 of the SAM4S."""

from collections.abc import Callable

from leaklab.capture.sources.virtual.chip import Chip, Wires

WDT_CR, WDT_MR, WDT_RESTART, WDDIS = 0x400E1450, 0x400E1454, 0xA5000001, 1 << 15
WATCHDOG_SECONDS = 16
EEFC_FSR, FRDY = 0x400E0A08, 1
PMC_PCSR0, PMC_PCSR1 = 0x400E0418, 0x400E0508
CKGR_MOR, CKGR_PLLAR, CKGR_PLLBR = 0x400E0420, 0x400E0428, 0x400E042C
PMC_MCKR, PMC_SR = 0x400E0430, 0x400E0468
MOR_KEY, BYPASS, INTERNAL_ON, SELECT_EXTERNAL = 0x37, 1 << 1, 1 << 3, 1 << 24
MOSCXTS, LOCKA, LOCKB, MCKRDY, MOSCSELS, MOSCRCS = (1 << bit for bit in (0, 1, 2, 3, 16, 17))
SLOW_HZ, INTERNAL_HZ = 32_768, 4e6

PIO_PSR, PIO_OSR, PIO_ODSR = 0x400E0E08, 0x400E0E18, 0x400E0E38
PIO_PDSR, PIO_OWSR = 0x400E0E3C, 0x400E0EA8
PIO_ABCDSR1, PIO_ABCDSR2 = 0x400E0E70, 0x400E0E74
TRIGGER, RX_PIN, TX_PIN = 1 << 7, 1 << 9, 1 << 10

UART_CR, UART_MR, UART_SR = 0x400E0600, 0x400E0604, 0x400E0614
UART_RHR, UART_THR, UART_BRGR = 0x400E0618, 0x400E061C, 0x400E0620
UART_CLOCK, NO_PARITY = 1 << 8, 4 << 9
RXRDY, TXRDY, OVRE, TXEMPTY = 1 << 0, 1 << 1, 1 << 5, 1 << 9

# A status register has one register that sets its bits and one that clears them.
SETS = {it - 8: it for it in (PMC_PCSR0, PMC_PCSR1, PIO_PSR, PIO_OSR, PIO_ODSR, PIO_OWSR)}
CLEARS = {address + 4: status for address, status in SETS.items()}


class Sam4s(Chip):
    uart_status = UART_SR

    def __init__(self, wires: Wires, cycles: Callable[[], int], pause: Callable[[], None]) -> None:
        super().__init__(wires, cycles, pause)
        self.registers |= {CKGR_MOR: INTERNAL_ON, PMC_MCKR: 1, PIO_PSR: 0xFFFFFFFF, EEFC_FSR: FRDY}
        self._receiving = self._sending = False
        self._watched_since = 0

    def read_register(self, address: int) -> int:
        if address == UART_SR:
            sending = TXRDY * self.ready_to_send() | TXEMPTY * self.has_sent()
            return (
                RXRDY * (self.received is not None) | OVRE * self.overrun | sending * self._sending
            )
        if address == UART_RHR:
            return self.take_received()
        if address == PMC_SR:
            return self._clock_flags()
        if address == PIO_PDSR:
            return self._levels()
        return self.registers[address]

    def write_register(self, address: int, value: int) -> None:
        if address == UART_THR:
            self.send(value)
        elif address == UART_CR:
            self._control_uart(value)
        elif address == WDT_CR:
            self._watched_since = self.cycles() if value == WDT_RESTART else self._watched_since
        elif address == PIO_ODSR:
            writable = self.registers[PIO_OWSR]
            self.registers[address] = self.registers[address] & ~writable | value & writable
        elif address in SETS:
            self.registers[SETS[address]] |= value
        elif address in CLEARS:
            self.registers[CLEARS[address]] &= ~value
        elif address != CKGR_MOR:
            self.registers[address] = value
        elif value >> 16 & 0xFF == MOR_KEY:
            self.registers[address] = value & ~0xFF0000
        self.drive_trigger(bool(self._levels() & TRIGGER))

    def core_hz(self) -> float:
        source, divider = self.registers[PMC_MCKR] & 3, self.registers[PMC_MCKR] >> 4 & 7
        hz = self._pll_hz(source - 2) if source > 1 else self._main_hz() if source else SLOW_HZ
        return hz / (1, 2, 4, 8, 16, 32, 64, 3)[divider]

    def baud(self) -> float:
        """An unserved watchdog is modelled as a target that falls silent."""
        watched = not self.registers[WDT_MR] & WDDIS
        if watched and self.cycles() - self._watched_since > WATCHDOG_SECONDS * self.core_hz():
            return 0
        running = self.registers[PMC_PCSR0] & UART_CLOCK and self.registers[UART_BRGR]
        if not running or self.registers[UART_MR] != NO_PARITY:
            return 0
        return self.core_hz() / 16 / self.registers[UART_BRGR]

    def can_receive(self) -> bool:
        return self._receiving and self._belongs_to_uart(RX_PIN)

    def can_send(self) -> bool:
        return self._sending and self._belongs_to_uart(TX_PIN)

    def _control_uart(self, value: int) -> None:
        self._receiving = bool(self._receiving or value & 0x10) and not value & 0x24
        self._sending = bool(self._sending or value & 0x40) and not value & 0x88
        self.overrun &= not value & 0x100

    def _levels(self) -> int:
        return self.registers[PIO_PSR] & self.registers[PIO_OSR] & self.registers[PIO_ODSR]

    def _belongs_to_uart(self, pin: int) -> bool:
        return not any(self.registers[other] & pin for other in (PIO_PSR, PIO_ABCDSR1, PIO_ABCDSR2))

    def _clock_flags(self) -> int:
        running = {
            MOSCXTS: self._external_hz(),
            LOCKA: self._pll_hz(0),
            LOCKB: self._pll_hz(1),
            MCKRDY: self.core_hz(),
            MOSCSELS: self._main_hz(),
            MOSCRCS: self.registers[CKGR_MOR] & INTERNAL_ON,
        }
        return sum(flag for flag, hz in running.items() if hz)

    def _pll_hz(self, number: int) -> float:
        fields = self.registers[(CKGR_PLLAR, CKGR_PLLBR)[number]]
        multiplier, divider = fields >> 16 & 0x7FF, fields & 0xFF
        divider <<= self.registers[PMC_MCKR] >> 12 + number & 1
        return self._main_hz() * (multiplier + 1) / divider if multiplier and divider else 0

    def _main_hz(self) -> float:
        if (fields := self.registers[CKGR_MOR]) & SELECT_EXTERNAL:
            return self._external_hz()
        return INTERNAL_HZ * ((fields >> 4 & 7) + 1) if fields & INTERNAL_ON else 0

    def _external_hz(self) -> float:
        """There is no crystal, so the oscillator must be bypassed."""
        return self.wires.clock_hz if self.registers[CKGR_MOR] & 3 == BYPASS else 0
