/* ATSAM4S2A: the target that comes with the ChipWhisperer-Husky. */
#include "board.h"

#define WDT_MR REGISTER(0x400e1454)
#define EEFC_FMR REGISTER(0x400e0a00)

#define PMC_PCER0 REGISTER(0x400e0410)
#define CKGR_MOR REGISTER(0x400e0420)
#define PMC_MCKR REGISTER(0x400e0430)
#define PMC_SR REGISTER(0x400e0468)
#define PMC_WPMR REGISTER(0x400e04e4)

#define PIO_PER REGISTER(0x400e0e00)
#define PIO_PDR REGISTER(0x400e0e04)
#define PIO_OER REGISTER(0x400e0e10)
#define PIO_SODR REGISTER(0x400e0e30)
#define PIO_CODR REGISTER(0x400e0e34)
#define PIO_ABCDSR1 REGISTER(0x400e0e70)
#define PIO_ABCDSR2 REGISTER(0x400e0e74)

#define UART_CR REGISTER(0x400e0600)
#define UART_MR REGISTER(0x400e0604)
#define UART_SR REGISTER(0x400e0614)
#define UART_RHR REGISTER(0x400e0618)
#define UART_THR REGISTER(0x400e061c)
#define UART_BRGR REGISTER(0x400e0620)

enum { TRIGGER = BIT(7), UART_PINS = BIT(9) | BIT(10), SLOW_CLOCK = 0, MAIN_CLOCK = 1 };

static bool select_master_clock(uint32_t source)
{
    set_field(&PMC_MCKR, 0, 3, source);   /* CSS */
    return await_field(&PMC_SR, 3, 1, 1); /* MCKRDY */
}

/* The core runs from the slow clock while the main clock changes its source. */
static bool use_external_clock(void)
{
    PMC_WPMR = 0x504d4300; /* the key, and protection off */
    if (!select_master_clock(SLOW_CLOCK))
        return false;
    CKGR_MOR = (CKGR_MOR & ~BIT(0)) | 0x37u << 16 | BIT(1) | BIT(24); /* key, MOSCXTBY, MOSCSEL */
    if (!await_field(&PMC_SR, 16, 1, 1))                              /* MOSCSELS */
        return false;
    set_field(&PMC_MCKR, 4, 7, 0); /* PRES */
    return await_field(&PMC_SR, 3, 1, 1) && select_master_clock(MAIN_CLOCK);
}

static void start_uart(void)
{
    PIO_ABCDSR1 &= ~UART_PINS; /* peripheral A */
    PIO_ABCDSR2 &= ~UART_PINS;
    PIO_PDR = UART_PINS;
    UART_CR = BIT(2) | BIT(3); /* reset both directions */
    UART_MR = 4u << 9;         /* no parity */
    UART_BRGR = (BOARD_CLOCK_HZ + 8 * BOARD_BAUD) / (16 * BOARD_BAUD);
    UART_CR = BIT(4) | BIT(6); /* enable both directions */
}

bool board_start(void)
{
    WDT_MR = BIT(15); /* WDDIS */
    bool clocked = use_external_clock();
    /* No wait states, and no loop optimisation (CLOE), which would make timing vary. */
    EEFC_FMR &= ~(15u << 8 | BIT(26));
    PMC_PCER0 = BIT(8) | BIT(11); /* UART0, PIOA */
    PIO_CODR = TRIGGER;
    PIO_OER = TRIGGER;
    PIO_PER = TRIGGER;
    start_uart();
    return clocked;
}

uint8_t board_receive(void)
{
    while (!(UART_SR & BIT(0))) { /* RXRDY; an overrun only sets a flag */
    }
    return (uint8_t)UART_RHR;
}

void board_send(uint8_t byte)
{
    while (!(UART_SR & BIT(1))) { /* TXRDY */
    }
    UART_THR = byte;
}

bool board_trigger(uint32_t delay, struct trigger *trigger)
{
    trigger->raise = (struct register_write){&PIO_SODR, TRIGGER};
    trigger->lower = (struct register_write){&PIO_CODR, TRIGGER};
    return delay == 0;
}
