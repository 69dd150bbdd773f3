/* Masked code in which the two shares of a word meet on a bus or in a register. */
#include <stdint.h>

/* The compiler must add no moves of its own, so these are naked, a line for each instruction. */
#define SPARE __attribute__((unused))
#define CASE(name)                                                                                 \
    __attribute__((naked)) void name(SPARE const uint32_t *shares, SPARE uint32_t *out)
#define DO(instruction) __asm__(instruction)

/* Puts zeros on the operand, result and memory buses. */
#define FLUSH() DO("mov r12, #0; str r12, [sp, #-4]; ldr r12, [sp, #-4]; add r12, r12, r12")
#define LOAD()                                                                                     \
    DO("ldr r2, [r0]");                                                                            \
    FLUSH();                                                                                       \
    DO("ldr r3, [r0, #4]");                                                                        \
    FLUSH()
#define STORE()                                                                                    \
    FLUSH();                                                                                       \
    DO("str r2, [r1]");                                                                            \
    FLUSH();                                                                                       \
    DO("str r3, [r1, #4]; bx lr")

CASE(load_bus_leaky)
{
    DO("ldr r2, [r0]");
    DO("ldr r3, [r0, #4]"); /* LEAK power1 */
    STORE();
}

CASE(load_bus_clean)
{
    LOAD();
    STORE();
}

CASE(store_bus_leaky)
{
    LOAD();
    DO("str r2, [r1]");
    DO("str r3, [r1, #4]"); /* LEAK power1 */
    DO("bx lr");
}

CASE(store_bus_clean)
{
    LOAD();
    STORE();
}

CASE(operand_bus_leaky)
{
    LOAD();
    DO("ror r2, r2, #8");
    DO("ror r3, r3, #8"); /* LEAK power1 */
    STORE();
}

CASE(operand_bus_clean)
{
    LOAD();
    DO("ror r2, r2, #8");
    FLUSH();
    DO("ror r3, r3, #8");
    STORE();
}

CASE(overwrite_leaky)
{
    DO("ldr r2, [r0]; str r2, [r1]");
    FLUSH();
    DO("ldr r2, [r0, #4]"); /* LEAK power1 */
    DO("str r2, [r1, #4]; bx lr");
}

CASE(overwrite_clean)
{
    DO("ldr r2, [r0]; str r2, [r1]; mov r2, #0");
    FLUSH();
    DO("ldr r2, [r0, #4]");
    DO("str r2, [r1, #4]; bx lr");
}
