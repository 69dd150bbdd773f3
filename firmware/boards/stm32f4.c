/* STM32F405 and F415: the CW308T-STM32F4. Flash caches and prefetch stay off, as after reset. */
#define RCC 0x40023800
#define RCC_CFGR 0x08
#define FLASH 0x40023c00
#define GPIOA 0x40020000
#define TRIGGER_PIN 12
#define USART_FUNCTION 7
#define USART_HAS_ONE_DR
#include "stm32.h"

bool board_start(void)
{
    bool clocked = use_external_clock();
    enable_fpu();
    enable_clock(0x30, 0); /* AHB1ENR: port A */
    enable_clock(0x44, 4); /* APB2ENR: USART1 */
    start_pins();
    return clocked;
}

bool board_trigger(uint32_t delay, struct trigger *trigger)
{
    trigger_by_pin(trigger);
    return delay == 0;
}
