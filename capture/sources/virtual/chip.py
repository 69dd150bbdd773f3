"""What every modelled microcontroller has: registers, a UART, a trigger pin and cycle counters.

The models are strict. A peripheral without its clock ignores writes and reads as zero, and the
UART is heard only when its pins, frame and baud rate are right.
"""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass

BAUD_TOLERANCE = 0.03
BITS_PER_BYTE = 10

DEMCR, DWT_CTRL, DWT_CYCCNT = 0xE000EDFC, 0xE0001000, 0xE0001004
SYST_CSR, SYST_RVR, SYST_CVR = 0xE000E010, 0xE000E014, 0xE000E018
CORE, PERIPHERALS = 0xE0000000, 0x40000000
BIT_BAND = range(0x42000000, 0x44000000)
"""One word for each bit of the peripherals."""

UART_POLLS, OTHER_POLLS = 8, 200
"""Firmware that reads one register so often in a row, to no effect, is taken to wait."""


@dataclass
class Wires:
    """What the scope drives."""

    clock_hz: float = 0
    baud: int = 38_400
    parity: str = "none"


class Chip(ABC):
    """The peripherals as they are after a reset. The emulator calls `read` and `write`.

    Waiting for the UART is not emulated cycle by cycle: when the firmware polls, the UART's time
    jumps to its next event. With none to come, the chip is `idle`.
    """

    uart_status: int
    """The address of the register that firmware polls."""
    has_dwt = has_bit_band = True
    overrun_blocks = False
    """Whether nothing is received until an overrun is cleared."""

    def __init__(self, wires: Wires, cycles: Callable[[], int], pause: Callable[[], None]) -> None:
        self.wires = wires
        self.cycles = cycles
        self.registers: defaultdict[int, int] = defaultdict(int)
        self.idle = False
        self.awaited: int | None = None
        """The register that it is idle for, unless that is the UART's."""
        self.rises: list[int] = []
        """The cycles of the trigger's rising edges. A timer may put the last in the future."""
        self.high_cycles = 0
        """How long the trigger has been high after those edges, up to its last fall."""
        self.sent = bytearray()
        self.received: int | None = None
        self.overrun = False
        self._pause = pause
        self._high = False
        self._incoming: deque[tuple[float, int]] = deque()
        self._skipped = 0.0
        self._sending_until = 0.0
        self._polled = (0, 0)
        self._last_read = 0
        self._counting_since = 0

    @abstractmethod
    def read_register(self, address: int) -> int: ...

    @abstractmethod
    def write_register(self, address: int, value: int) -> None: ...

    @abstractmethod
    def core_hz(self) -> float: ...

    @abstractmethod
    def baud(self) -> float:
        """The UART's rate, or 0 unless it is running with 8N1 frames."""

    @abstractmethod
    def can_receive(self) -> bool: ...

    @abstractmethod
    def can_send(self) -> bool: ...

    def read(self, address: int, size: int) -> int:
        if address in BIT_BAND:
            word, bit = self._aliased(address)
            return self.read(word, 4) >> bit & 1
        word = address & ~3
        self._notice_polling(word)
        self._catch_up()
        value = self._read_core(word) if word >= CORE else self.read_register(word)
        if value != self._last_read:
            self._last_read, self._polled = value, (word, 0)
        return value >> 8 * (address & 3) & (1 << 8 * size) - 1

    def write(self, address: int, size: int, value: int) -> None:
        if address in BIT_BAND:
            word, bit = self._aliased(address)
            self.write(word, 4, self.read(word, 4) & ~(1 << bit) | (value & 1) << bit)
            return
        self._polled = (0, 0)
        self._catch_up()
        word, shift = address & ~3, 8 * (address & 3)
        lanes = (1 << 8 * size) - 1 << shift
        value = self.registers[word] & ~lanes | value << shift & lanes
        if word < CORE:
            self.write_register(word, value)
            return
        if word in (SYST_CVR, DWT_CYCCNT):
            self._counting_since = self.cycles()
        self.registers[word] = value

    def hear(self, data: bytes) -> None:
        """Bytes from the scope, which arrive one after another at the line's rate."""
        at = self._incoming[-1][0] if self._incoming else self._now()
        for byte in data:
            at += self._byte_cycles()
            self._incoming.append((at, byte))

    def take_received(self) -> int:
        byte, self.received = self.received, None
        return byte or 0

    def ready_to_send(self) -> bool:
        return self._sending_until - self._byte_cycles() <= self._now()

    def has_sent(self) -> bool:
        """Whether the last byte has left the shift register too."""
        return self._sending_until <= self._now()

    def send(self, byte: int) -> None:
        if self.ready_to_send() and self.can_send() and self._in_tune():
            self._sending_until = max(self._sending_until, self._now()) + self._byte_cycles()
            self.sent.append(byte & 0xFF)

    def drive_trigger(self, high: bool, delay: int = 0) -> None:
        if high and not self._high:
            self.rises.append(self.cycles() + delay)
        elif self._high and not high and self.rises:
            if self.rises[-1] > self.cycles():
                self.rises.pop()
            else:
                self.high_cycles += self.cycles() - self.rises[-1]
        self._high = high

    def _aliased(self, address: int) -> tuple[int, int]:
        """The register and the bit behind an address in BIT_BAND."""
        if not self.has_bit_band:
            raise LookupError(address)
        word, bit = divmod((address - BIT_BAND.start) // 4, 32)
        return PERIPHERALS + 4 * word, bit

    def _now(self) -> float:
        return self.cycles() + self._skipped

    def _byte_cycles(self) -> int:
        return round(BITS_PER_BYTE * self.core_hz() / self.wires.baud)

    def _in_tune(self) -> bool:
        error = abs(self.baud() / self.wires.baud - 1)
        return error <= BAUD_TOLERANCE and self.wires.parity == "none"

    def _catch_up(self) -> None:
        while self._incoming and self._incoming[0][0] <= self._now():
            _, byte = self._incoming.popleft()
            if not (self.can_receive() and self._in_tune()):
                continue
            if self.received is None and not (self.overrun and self.overrun_blocks):
                self.received = byte
            else:
                self.overrun = True

    def _notice_polling(self, address: int) -> None:
        repeats = self._polled[1] + 1 if address == self._polled[0] else 0
        self._polled = (address, repeats)
        if address != self.uart_status:
            if repeats > OTHER_POLLS and address != SYST_CSR:
                self._rest(address)
        # With a byte in hand, a second look at the flags is not yet a wait.
        elif repeats > (0 if self.received is None else 3):
            now, done = self._now(), self._sending_until
            events = [at for at in (done - self._byte_cycles(), done) if at > now]
            events += [self._incoming[0][0]] if self._incoming else []
            if events:
                self._skipped += max(0, min(events) - now)
            elif repeats > UART_POLLS:
                self._rest()

    def _rest(self, awaited: int | None = None) -> None:
        self.idle, self.awaited = True, awaited
        self._pause()

    def _read_core(self, address: int) -> int:
        elapsed = self.cycles() - self._counting_since
        period = self.registers[SYST_RVR] + 1
        ticking = self.registers[SYST_CSR] & 5 == 5
        if address == DWT_CYCCNT:
            counting = self.registers[DEMCR] >> 24 & self.registers[DWT_CTRL] & self.has_dwt
            return elapsed & 0xFFFFFFFF if counting else 0
        if address == SYST_CVR:
            return -elapsed % period if ticking else 0
        if address == SYST_CSR:
            return self.registers[SYST_CSR] | (ticking and elapsed >= period) << 16
        return self.registers[address]
