#include "call.h"

#include <stddef.h>

/* Shared with trampoline.S, which knows these offsets. */
struct call {
    uint32_t arguments[MAX_ARGUMENTS];
    function *callee;
    struct trigger trigger;
    volatile uint32_t *counter;
    uint32_t before, after;
};
_Static_assert(offsetof(struct call, callee) == 48 && offsetof(struct call, after) == 76,
               "trampoline.S must change with struct call");

uint32_t call_trampoline(struct call *call);
function call_nothing;

#ifdef __ARM_ARCH_6M__

/* ARMv6-M has no cycle counter, but SysTick counts down 24 bits of core cycles. */
#define SYST_CSR REGISTER(0xe000e010)
#define SYST_RVR REGISTER(0xe000e014)
#define COUNTER REGISTER(0xe000e018)

static void start_counter(void)
{
    SYST_RVR = 0xffffff;
    COUNTER = 0;                /* Also clears COUNTFLAG. */
    SYST_CSR = BIT(2) | BIT(0); /* core clock, enabled */
}

static uint32_t elapsed(const struct call *call)
{
    bool wrapped = SYST_CSR & BIT(16);
    return wrapped ? 0 : (call->before - call->after) & 0xffffff;
}

#else

#define DEMCR REGISTER(0xe000edfc)
#define DWT_CTRL REGISTER(0xe0001000)
#define COUNTER REGISTER(0xe0001004)

static void start_counter(void)
{
    DEMCR |= BIT(24);   /* TRCENA */
    DWT_CTRL |= BIT(0); /* CYCCNTENA */
    COUNTER = 0;
}

static uint32_t elapsed(const struct call *call)
{
    return call->after - call->before;
}

#endif

struct outcome call_counted(function *callee, const uint32_t arguments[MAX_ARGUMENTS],
                            struct trigger trigger)
{
    struct call call;
    for (size_t i = 0; i < MAX_ARGUMENTS; i++)
        call.arguments[i] = arguments[i];
    call.counter = &COUNTER;
    call.callee = callee;
    call.trigger = trigger;
    start_counter();
    uint32_t returned = call_trampoline(&call);
    uint32_t total = elapsed(&call);

    /* The same path again, with no edge and an empty function, measures the overhead. */
    call.callee = call_nothing;
    call.trigger.raise = trigger.lower;
    start_counter();
    call_trampoline(&call);
    return (struct outcome){returned, total ? total - elapsed(&call) : CYCLES_UNKNOWN};
}
