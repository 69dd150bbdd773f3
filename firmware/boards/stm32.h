/* Bring-up common to the STM32 families. It defines board_receive and board_send, so include it
 * in one file only, after defining:
 *
 *   RCC, GPIOA, FLASH      base addresses
 *   RCC_CFGR               offset of the clock configuration register
 *   TRIGGER_PIN            a pin of port A
 *   USART_FUNCTION         the alternate function that joins USART1 to PA9 and PA10
 *   USART_HAS_ONE_DR       only for the older USART of the F1, F2 and F4
 */
#include "board.h"

#ifdef USART_HAS_ONE_DR
#define USART_STATUS REGISTER(0x40011000)
#define USART_RDR REGISTER(0x40011004)
#define USART_TDR USART_RDR
#define USART_BRR REGISTER(0x40011008)
#define USART_CR1 REGISTER(0x4001100c)
#define USART_UE BIT(13)
#else
#define USART_CR1 REGISTER(0x40013800)
#define USART_BRR REGISTER(0x4001380c)
#define USART_STATUS REGISTER(0x4001381c)
#define USART_ICR REGISTER(0x40013820)
#define USART_RDR REGISTER(0x40013824)
#define USART_TDR REGISTER(0x40013828)
#define USART_UE BIT(0)
#endif
#define USART_RE BIT(2)
#define USART_TE BIT(3)
#define USART_ORE BIT(3)
#define USART_RXNE BIT(5)
#define USART_TXE BIT(7)

#define GPIO_MODER REGISTER(GPIOA + 0x00)
#define GPIO_OSPEEDR REGISTER(GPIOA + 0x08)
#define GPIO_PUPDR REGISTER(GPIOA + 0x0c)
#define GPIO_BSRR REGISTER(GPIOA + 0x18)
#define GPIO_AFR(pin) REGISTER(GPIOA + 0x20 + (pin) / 8 * 4)

enum { PIN_OUTPUT = 1, PIN_ALTERNATE = 2, TX_PIN = 9, RX_PIN = 10 };

static inline void enable_clock(uint32_t rcc_offset, unsigned bit)
{
    REGISTER(RCC + rcc_offset) |= BIT(bit);
    (void)REGISTER(RCC + rcc_offset); /* The peripheral needs two bus cycles to wake. */
}

/* Hand-written assembly may park values in the floating-point registers. */
static inline void enable_fpu(void)
{
    set_field(&REGISTER(0xe000ed88), 20, 15, 15); /* CPACR */
    __asm__ volatile("dsb\n\tisb" ::: "memory");
}

static inline void configure_pin(unsigned pin, uint32_t mode, uint32_t function)
{
    set_field(&GPIO_AFR(pin), pin % 8 * 4, 15, function);
    set_field(&GPIO_OSPEEDR, pin * 2, 3, 3);
    set_field(&GPIO_MODER, pin * 2, 3, mode);
}

static inline bool use_external_clock(void)
{
    set_field(&REGISTER(FLASH), 0, 7, 0); /* LATENCY */
    REGISTER(RCC) |= BIT(18);             /* HSEBYP, which is writable only before HSEON */
    REGISTER(RCC) |= BIT(16);             /* HSEON */
    if (!await_field(&REGISTER(RCC), 17, 1, 1))
        return false;
    REGISTER(RCC + RCC_CFGR) = 1; /* SW = HSE, and every prescaler 1 */
    return await_field(&REGISTER(RCC + RCC_CFGR), 2, 3, 1);
}

/* Requires: port A and USART1 are clocked. */
static inline void start_pins(void)
{
    configure_pin(TRIGGER_PIN, PIN_OUTPUT, 0);
    set_field(&GPIO_PUPDR, RX_PIN * 2, 3, 1); /* Pull up: an open line idles. */
    configure_pin(RX_PIN, PIN_ALTERNATE, USART_FUNCTION);
    configure_pin(TX_PIN, PIN_ALTERNATE, USART_FUNCTION);
    USART_BRR = (BOARD_CLOCK_HZ + BOARD_BAUD / 2) / BOARD_BAUD;
    USART_CR1 = USART_UE | USART_TE | USART_RE;
}

static inline void trigger_by_pin(struct trigger *trigger)
{
    trigger->raise = (struct register_write){&GPIO_BSRR, BIT(TRIGGER_PIN)};
    trigger->lower = (struct register_write){&GPIO_BSRR, BIT(TRIGGER_PIN + 16)};
}

uint8_t board_receive(void)
{
    for (;;) {
        uint32_t status = USART_STATUS;
#ifdef USART_ICR /* The older USART clears an overrun when its data is read. */
        if (status & USART_ORE)
            USART_ICR = USART_ORE;
#endif
        if (status & USART_RXNE)
            return (uint8_t)USART_RDR;
    }
}

void board_send(uint8_t byte)
{
    while (!(USART_STATUS & USART_TXE)) {
    }
    USART_TDR = byte;
}
