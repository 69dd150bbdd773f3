"""Port A, USART1, TIM14 and the RNG of the STM32F0, F3 and F4, on their clock trees."""

from collections.abc import Callable
from random import Random

from leaklab.capture.sources.virtual.chip import Chip, Wires
from leaklab.capture.sources.virtual.rcc import RccF0, RccF3, RccF4

MODER, IDR, ODR, BSRR, AFRL, BRR = 0x00, 0x10, 0x14, 0x18, 0x20, 0x28
OUTPUT, ALTERNATE = 1, 2
TX_PIN, RX_PIN = 9, 10
RE, TE, OVER8 = 1 << 2, 1 << 3, 1 << 15
NOT_8N1 = 1 << 10 | 1 << 12 | 1 << 28
ORE, RXNE, TC, TXE, TEACK, REACK = 1 << 3, 1 << 5, 1 << 6, 1 << 7, 1 << 21, 1 << 22
RXFRQ = 1 << 3


class Stm32F3(Chip):
    chip_id = 0x422
    overrun_blocks = True
    trigger_pin = 12
    usart_function = 7
    rcc_kind = RccF3
    gpio, gpio_clock = 0x48000000, (0x40021014, 17)
    usart, usart_clock = 0x40013800, (0x40021018, 14)
    cr1, brr, rqr, icr, rdr, tdr = 0x00, 0x0C, 0x18, 0x20, 0x24, 0x28
    uart_status = usart + 0x1C
    ue = 1 << 0
    has_acknowledgements = has_bit_reset = True

    def __init__(self, wires: Wires, cycles: Callable[[], int], pause: Callable[[], None]) -> None:
        super().__init__(wires, cycles, pause)
        self.rcc = self.rcc_kind(self.registers, wires)

    def read_register(self, address: int) -> int:
        if not self._clocked(address):
            return 0
        if address == self.uart_status:
            return self._flags()
        if address == self.usart + self.rdr:
            self.overrun &= self.overrun_blocks
            return self.take_received()
        if address == self.gpio + IDR:
            driven = sum(1 << pin for pin in range(16) if self._mode(pin) == OUTPUT)
            return self.registers[self.gpio + ODR] & driven
        return self.rcc.read(address) if address in self.rcc else self.registers[address]

    def write_register(self, address: int, value: int) -> None:
        if not self._clocked(address):
            return
        if address == self.usart + self.tdr:
            self.send(value)
        elif address == self.usart + self.icr:
            self.overrun &= not value & ORE
        elif address == self.usart + self.rqr:
            self.received = None if value & RXFRQ else self.received
        elif address in self.rcc:
            self.rcc.write(address, value)
        else:
            if address == self.gpio + BRR and self.has_bit_reset:
                address, value = self.gpio + BSRR, value << 16
            if address == self.gpio + BSRR:
                levels = self.registers[self.gpio + ODR]
                address, value = self.gpio + ODR, levels & ~(value >> 16) | value & 0xFFFF
            self.registers[address] = value
            self._update_trigger()

    def core_hz(self) -> float:
        return self.rcc.core_hz

    def baud(self) -> float:
        control, brr = (self.registers[self.usart + offset] for offset in (self.cr1, self.brr))
        if not (self._enabled(self.usart_clock) and control & self.ue and brr >= 16):
            return 0
        clocks_per_bit = brr // 16 * 8 + brr % 8 if control & OVER8 else brr
        return 0 if control & NOT_8N1 else self.rcc.usart_hz / clocks_per_bit

    def can_receive(self) -> bool:
        enabled = self.registers[self.usart + self.cr1] & RE
        return bool(enabled) and self._function(RX_PIN) == self.usart_function

    def can_send(self) -> bool:
        enabled = self.registers[self.usart + self.cr1] & TE
        return bool(enabled) and self._function(TX_PIN) == self.usart_function

    def _flags(self) -> int:
        flags = ORE * self.overrun | RXNE * (self.received is not None)
        control = self.registers[self.usart + self.cr1]
        if self.has_acknowledgements and control & self.ue:
            flags |= TEACK * bool(control & TE) | REACK * bool(control & RE)
        return flags | TXE * self.ready_to_send() | TC * self.has_sent()

    def _update_trigger(self) -> None:
        level = self.registers[self.gpio + ODR] >> self.trigger_pin & 1
        self.drive_trigger(bool(level) and self._mode(self.trigger_pin) == OUTPUT)

    def _clocked(self, address: int) -> bool:
        block = address & ~0x3FF
        if block == self.usart:
            return self._enabled(self.usart_clock)
        return block != self.gpio or self._enabled(self.gpio_clock)

    def _enabled(self, clock: tuple[int, int]) -> bool:
        return bool(self.registers[clock[0]] >> clock[1] & 1)

    def _mode(self, pin: int) -> int:
        return self.registers[self.gpio + MODER] >> 2 * pin & 3

    def _function(self, pin: int) -> int | None:
        function = self.registers[self.gpio + AFRL + pin // 8 * 4] >> pin % 8 * 4 & 15
        return function if self._mode(pin) == ALTERNATE else None


RNG_CR, RNG_SR, RNG_DR = 0x50060800, 0x50060804, 0x50060808
RNG_CLOCK, RNGEN, DRDY = (0x40023834, 6), 1 << 2, 1


class Stm32F4(Stm32F3):
    """Its random numbers are the same after each reset, so that a seed fixes a capture."""

    chip_id = 0x413
    overrun_blocks = has_acknowledgements = has_bit_reset = False
    rcc_kind = RccF4
    gpio, gpio_clock = 0x40020000, (0x40023830, 0)
    usart, usart_clock = 0x40011000, (0x40023844, 4)
    cr1, brr, rqr, icr, rdr, tdr = 0x0C, 0x08, -1, -1, 0x04, 0x04
    uart_status = usart
    ue = 1 << 13

    def __init__(self, wires: Wires, cycles: Callable[[], int], pause: Callable[[], None]) -> None:
        super().__init__(wires, cycles, pause)
        self._random = Random(0)

    def read_register(self, address: int) -> int:
        if address not in (RNG_SR, RNG_DR):
            return super().read_register(address)
        if not (self._enabled(RNG_CLOCK) and self.registers[RNG_CR] & RNGEN and self.rcc.pll_hz()):
            return 0
        return DRDY if address == RNG_SR else self._random.getrandbits(32)


TIM14 = 0x40002000
TIM_CR1, TIM_EGR, TIM_CCMR1, TIM_CCER, TIM_PSC, TIM_CCR1 = (
    TIM14 + offset for offset in (0x00, 0x14, 0x18, 0x20, 0x28, 0x34)
)
TIM14_CLOCK = (0x4002101C, 8)
TIM14_FUNCTION = 4
RISE_ON_MATCH = 1


class Stm32F0(Stm32F3):
    """Of TIM14, only one use is modelled: raising channel 1 on a match, counting from an update."""

    chip_id = 0x444
    has_dwt = has_bit_band = False
    trigger_pin = 7
    usart_function = 1
    rcc_kind = RccF0
    _prescaler = 1

    def write_register(self, address: int, value: int) -> None:
        if address == TIM_EGR and value & 1 and self._clocked(address):
            self._prescaler = self.registers[TIM_PSC] + 1
        super().write_register(address, value)

    def _clocked(self, address: int) -> bool:
        if address & ~0x3FF == TIM14:
            return self._enabled(TIM14_CLOCK)
        return super()._clocked(address)

    def _update_trigger(self) -> None:
        if self._function(self.trigger_pin) != TIM14_FUNCTION:
            super()._update_trigger()
            return
        running = self.registers[TIM_CR1] & self.registers[TIM_CCER] & 1
        rising = bool(running) and self.registers[TIM_CCMR1] >> 4 & 7 == RISE_ON_MATCH
        self.drive_trigger(rising, self._prescaler * self.registers[TIM_CCR1])
