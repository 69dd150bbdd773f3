/* STM32F303: the ChipWhisperer-Lite Arm target and the CW308T-STM32F3. */
#define RCC 0x40021000
#define RCC_CFGR 0x04
#define FLASH 0x40022000
#define GPIOA 0x48000000
#define TRIGGER_PIN 12
#define USART_FUNCTION 7
#include "stm32.h"

bool board_start(void)
{
    bool clocked = use_external_clock();
    enable_fpu();
    enable_clock(0x14, 17); /* AHBENR: port A */
    enable_clock(0x18, 14); /* APB2ENR: USART1 */
    start_pins();
    return clocked;
}

bool board_trigger(uint32_t delay, struct trigger *trigger)
{
    trigger_by_pin(trigger);
    return delay == 0;
}
