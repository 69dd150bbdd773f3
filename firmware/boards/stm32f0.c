/* STM32F030: the target on the ChipWhisperer-Nano.
 *
 * The Nano cannot wait between its trigger and its first sample. So that it can still record the
 * later parts of a long call, TIM14, whose channel 1 shares the trigger pin, raises the pin late.
 */
#define RCC 0x40021000
#define RCC_CFGR 0x04
#define FLASH 0x40022000
#define GPIOA 0x48000000
#define TRIGGER_PIN 7
#define USART_FUNCTION 1
#include "stm32.h"

#define TIM14_CR1 REGISTER(0x40002000)
#define TIM14_EGR REGISTER(0x40002014)
#define TIM14_CCMR1 REGISTER(0x40002018)
#define TIM14_CCER REGISTER(0x40002020)
#define TIM14_PSC REGISTER(0x40002028)
#define TIM14_ARR REGISTER(0x4000202c)
#define TIM14_CCR1 REGISTER(0x40002034)

enum {
    TIM14_FUNCTION = 4,
    RISE_ON_MATCH = 1 << 4,
    FORCE_LOW = 4 << 4,
    DELAY_STEP = 1024,
    LAST_COUNT = 0xffff,
};

bool board_start(void)
{
    bool clocked = use_external_clock();
    enable_clock(0x14, 17); /* AHBENR: port A */
    enable_clock(0x18, 14); /* APB2ENR: USART1 */
    enable_clock(0x1c, 8);  /* APB1ENR: TIM14 */
    start_pins();
    return clocked;
}

static void trigger_by_timer(uint32_t steps, struct trigger *trigger)
{
    TIM14_CCMR1 = FORCE_LOW;
    TIM14_CCER = 1; /* CC1E */
    TIM14_PSC = DELAY_STEP - 1;
    TIM14_ARR = LAST_COUNT;
    TIM14_CCR1 = steps;
    TIM14_EGR = 1; /* UG: load the prescaler and count from 0 */
    TIM14_CCMR1 = RISE_ON_MATCH;
    configure_pin(TRIGGER_PIN, PIN_ALTERNATE, TIM14_FUNCTION);
    trigger->raise = (struct register_write){&TIM14_CR1, 1};
    trigger->lower = (struct register_write){&TIM14_CCMR1, FORCE_LOW};
}

bool board_trigger(uint32_t delay, struct trigger *trigger)
{
    if (delay % DELAY_STEP || delay / DELAY_STEP > LAST_COUNT)
        return false;
    TIM14_CR1 = 0;
    if (delay) {
        trigger_by_timer(delay / DELAY_STEP, trigger);
    } else {
        configure_pin(TRIGGER_PIN, PIN_OUTPUT, 0);
        trigger_by_pin(trigger);
    }
    return true;
}
