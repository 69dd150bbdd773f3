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

    has_dwt = True
    overrun_blocks = False
    """Whether nothing is received until an overrun is cleared."""

    def __init__(self, wires: Wires, cycles: Callable[[], int], pause: Callable[[], None]) -> None:
        self.wires = wires
        self.cycles = cycles
        self.registers: defaultdict[int, int] = defaultdict(int)
        self.idle = False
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
        self._notice_polling(address)
        self._catch_up()
        word = address & ~3
        value = self._read_core(word) if word >= 0xE0000000 else self.read_register(word)
        return value >> 8 * (address & 3) & (1 << 8 * size) - 1

    def write(self, address: int, size: int, value: int) -> None:
        self._polled = (0, 0)
        self._catch_up()
        if address < 0xE0000000:
            self.write_register(address, value)
            return
        if address in (SYST_CVR, DWT_CYCCNT):
            self._counting_since = self.cycles()
        self.registers[address] = value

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
        if not repeats:
            return
        events = [self._incoming[0][0]] if self._incoming else []
        if not self.ready_to_send():
            events.append(self._sending_until - self._byte_cycles())
        if events:
            self._skipped += max(0, min(events) - self._now())
        elif repeats > 2:
            self.idle = True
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
