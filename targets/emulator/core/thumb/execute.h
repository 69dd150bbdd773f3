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

INLINE bool is_like(const Machine *m, const LastRun *last, Course course)
{
    return last->before.packed == m->queue.packed && last->course.packed == course.packed;
}

/* Wait until `op` can start, and say how its other cycles fall. Call it after the last agree(). */
INLINE Timing issue(Machine *m, const Op *op, Course course)
{
    LastRun *last = (LastRun *)op->last;
    course.in_block = m->context.it != 0;
    if (!is_like(m, last, course) && !is_like(m, ++last, course)) {
        *last = last[-1];
        *--last = (LastRun){course, m->queue, timing_of(m, op, course)};
    }
    m->queue = last->timing.after;
    if (last->timing.stall)
        report_stall(m, last->timing.stall);
    return last->timing;
}

/* A register, whose value travels on `bus`. */
INLINE const Row *read_register(Machine *m, unsigned index, Element bus)
{
    if (LANES > 1 && m->unchecked >> index & 1)
        check_register(m, index);
    if (index != ZERO)
        report_bus(m, bus, register_value(m, index));
    return &m->r[index];
}

/* Fails if the stack pointer has gone below its limit. */
void check_stack(Machine *m);

INLINE void write_register(Machine *m, unsigned index, Value value)
{
    if (index == NOWHERE)
        return;
    report_write(m, index, value);
    assign(m, &m->r[index], value.row);
    if (LANES > 1)
        m->shared = (m->shared & ~(1ull << index)) | (uint16_t)((uint64_t)value.shared << index);
    if (index == SP)
        check_stack(m);
}

/* The same out of line, for rarer cases. */
void write_row(Machine *m, unsigned index, const Row *row);

INLINE void write_number(Machine *m, unsigned index, uint32_t number)
{
    if (index != NOWHERE) {
        Row row = splat(number);
        write_row(m, index, &row);
    }
}

/* A result travels on `bus` to its register. */
INLINE void write_result(Machine *m, Element bus, unsigned index, const Row *row)
{
    Value result = value_of(m, row);
    report_bus(m, bus, result);
    write_register(m, index, result);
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
