/* What a bring-up file provides. The build defines BOARD_CLOCK_HZ from the board's description. */
#ifndef LEAKLAB_BOARD_H
#define LEAKLAB_BOARD_H

#include <stdbool.h>
#include <stdint.h>

#define BOARD_BAUD 230400u
#define REGISTER(address) (*(volatile uint32_t *)(address))
#define BIT(n) (1u << (n))

struct register_write {
    volatile uint32_t *address;
    uint32_t value;
};

/* Each edge is a single store, so that it lies a fixed number of cycles from the call. */
struct trigger {
    struct register_write raise, lower;
};

/* Run from the scope's clock with no wait states, open the UART at BOARD_BAUD, 8N1, and drive
 * the trigger low. Returns false if that clock never came. */
bool board_start(void);

/* Wait for a byte. An overrun loses bytes but must not stop reception. */
uint8_t board_receive(void);

void board_send(uint8_t byte);

/* Prepare a trigger that rises `delay` cycles after its `raise` store. Only a board whose scope
 * cannot wait by itself need accept a delay other than 0; return false to refuse one. */
bool board_trigger(uint32_t delay, struct trigger *trigger);

static inline void set_field(volatile uint32_t *reg, unsigned shift, uint32_t mask, uint32_t value)
{
    *reg = (*reg & ~(mask << shift)) | value << shift;
}

/* Bounded, so that a board without its clock still starts and can say so. */
static inline bool await_field(volatile uint32_t *reg, unsigned shift, uint32_t mask,
                               uint32_t value)
{
    for (uint32_t tries = 0; tries < 20000; tries++)
        if ((*reg >> shift & mask) == value)
            return true;
    return false;
}

#endif
