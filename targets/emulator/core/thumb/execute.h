/* What the instructions share: registers, flags and addresses, for the active lanes. */
#pragma once
#include "../engine/memory.h"
#include "../engine/report.h"
#include "timing.h"

enum { NZ = 3u << FLAG_Z, C = 1u << FLAG_C, V = 1u << FLAG_V, Q = 1u << FLAG_Q };
enum { GE = 15u << FLAG_GE };

void report_stall(Machine *m, unsigned cycles);
void execute_compute(Machine *m, const Op *op);
void execute_float(Machine *m, const Op *op);
void execute_multiply(Machine *m, const Op *op);
void execute_transfer(Machine *m, const Op *op);
void execute_branch(Machine *m, const Op *op);
void dsp_result(Machine *m, const Op *op, const Row *a, const Row *b, Row *result);
void jump(Machine *m, const Op *op, uint32_t target, unsigned refill);

/* Wait until `op` can start, and say how its other cycles fall. Call it after the last agree(). */
INLINE Timing issue(Machine *m, const Op *op, Course course)
{
    LastRun *last = (LastRun *)&op->last;
    course.in_block = m->context.it != 0;
    if (last->before.packed != m->queue.packed || last->course.packed != course.packed)
        *last = (LastRun){course, m->queue, timing_of(m, op, course)};
    m->queue = last->timing.after;
    if (last->timing.stall)
        report_stall(m, last->timing.stall);
    return last->timing;
}

/* The value of a register, which travels on `bus`. */
INLINE Row read_register(Machine *m, unsigned index, Element bus)
{
    if (index != ZERO)
        report_bus(m, bus, m->r[index]);
    return m->r[index];
}

/* Fails if the stack pointer has gone below its limit. */
void check_stack(Machine *m);

INLINE void write_register(Machine *m, unsigned index, Row value)
{
    if (index == NOWHERE)
        return;
    report_write(m, index, value);
    m->r[index] = choose(m->active, value, m->r[index]);
    if (index == SP)
        check_stack(m);
}

/* Replace the APSR's bits within `which`. */
INLINE void write_flags(Machine *m, uint32_t which, Row flags)
{
    Row apsr = choose(m->active & which, flags, m->r[APSR]);
    report_flags(m, apsr);
    m->r[APSR] = apsr;
}

/* Q is sticky: it is set where `saturated` is, and left alone elsewhere. */
INLINE void note_saturation(Machine *m, Row saturated)
{
    m->r[APSR] |= m->active & saturated & (uint32_t)Q;
}

INLINE bool sets_flags(const Machine *m, const Op *op)
{
    return op->flags == SET_FLAGS || (op->flags == SET_FLAGS_OUTSIDE_IT && !m->context.it);
}

INLINE Row negative_and_zero(Row result)
{
    return (result & 1u << FLAG_N) | ((Row)(result == 0) & 1u << FLAG_Z);
}

INLINE Row address_of(const Machine *m, const Op *op)
{
    return m->r[op->rn] + (m->r[op->rm] << op->amount) + op->imm;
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
