/* The vector table and the way from reset to main, for any Cortex-M. No interrupt is used. */
#include "board.h"

/* From image.ld. */
extern uint32_t image_data_source[], image_data_start[], image_data_end[];
extern uint32_t image_bss_start[], image_bss_end[], image_stack_top[];

int main(void);
void image_reset(void);

/* After a fault the target falls silent, which the host answers with a reset. */
static void halt(void)
{
    for (;;) {
    }
}

/* The configurable faults are disabled after reset, so each one arrives as a hard fault. */
__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void), (*unused[12])(void);
} vectors = {image_stack_top, image_reset, halt, halt, {0}};

void image_reset(void)
{
#ifndef __ARM_ARCH_6M__
    REGISTER(0xe000ed08) = (uint32_t)&vectors; /* VTOR */
#endif
    const uint32_t *source = image_data_source;
    for (volatile uint32_t *word = image_data_start; word != image_data_end; word++)
        *word = *source++;
    for (volatile uint32_t *word = image_bss_start; word != image_bss_end; word++)
        *word = 0;
    main();
    halt();
}
