/* Reading and writing registers and flags, for the active lanes. */
#pragma once
#include "leakage.h"

/* The value of a register, which travels on `bus`. */
INLINE Row read_register(Machine *m, unsigned index, Bus bus)
{
    if (index != ZERO)
        drive(m, bus, m->r[index]);
    return m->r[index];
}

/* Fails if the stack pointer has gone below its limit. */
void check_stack(Machine *m);

INLINE void write_register(Machine *m, unsigned index, Row value)
{
    if (index == NOWHERE)
        return;
    overwrite(m, m->r[index], value);
    m->r[index] = choose(m->active, value, m->r[index]);
    if (index == SP)
        check_stack(m);
}

/* Replace the APSR's bits within `which`. */
INLINE void write_flags(Machine *m, uint32_t which, Row flags)
{
    m->r[APSR] = choose(m->active & which, flags, m->r[APSR]);
}

/* Q is sticky: it is set where `saturated` is, and left alone elsewhere. */
INLINE void note_saturation(Machine *m, Row saturated)
{
    m->r[APSR] |= m->active & saturated & 1u << FLAG_Q;
}

INLINE bool sets_flags(const Machine *m, const Op *op)
{
    return op->flags == SET_FLAGS || (op->flags == SET_FLAGS_OUTSIDE_IT && !m->context.it);
}

INLINE Row negative_and_zero(Row result)
{
    return (result & 1u << FLAG_N) | ((Row)(result == 0) & 1u << FLAG_Z);
}

/* The mask of the lanes in which a condition code holds. */
INLINE Row holds(Row apsr, unsigned condition)
{
    Row n = apsr, z = apsr << 1, c = apsr << 2, v = apsr << 3, top;
    switch (condition / 2) {
    case 0: top = z; break;
    case 1: top = c; break;
    case 2: top = n; break;
    case 3: top = v; break;
    case 4: top = c & ~z; break;
    case 5: top = ~(n ^ v); break;
    case 6: top = ~(n ^ v) & ~z; break;
    default: return splat(~0u);
    }
    return bit_mask(top, 31) ^ -(condition & 1);
}
