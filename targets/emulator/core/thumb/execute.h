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
    if (RARELY(!is_like(m, last, course)) && !is_like(m, ++last, course)) {
        *last = last[-1];
        *--last = (LastRun){course, m->queue, timing_of(m, op, course)};
    }
    m->queue = last->timing.after;
    if (RARELY(last->timing.stall))
        report_stall(m, last->timing.stall);
    return last->timing;
}

/* A register, whose value travels on `bus`. */
INLINE Value read_register(Machine *m, unsigned index, Element bus)
{
    if (index == ZERO)
        return shared(0);
    Value value = register_value(m, index);
    report_bus(m, bus, value);
    return value;
}

/* Fails if the stack pointer has gone below its limit. */
void check_stack(Machine *m);

INLINE void write_register(Machine *m, unsigned index, Value value)
{
    if (index == NOWHERE)
        return;
    report_write(m, index, value);
    set_register(m, index, value);
    if (RARELY(index == SP))
        check_stack(m);
}

/* The same out of line, for rarer cases. */
void write_value(Machine *m, unsigned index, Value value);

INLINE void write_number(Machine *m, unsigned index, uint32_t number)
{
    if (index != NOWHERE)
        write_value(m, index, shared(number));
}

/* A result travels on `bus` to its register. */
INLINE void write_result(Machine *m, Element bus, unsigned index, Value result)
{
    report_bus(m, bus, result);
    write_register(m, index, result);
}

/* Replace the APSR's bits within `which`. */
INLINE void write_flags(Machine *m, uint32_t which, Row flags)
{
    Row before = m->r[APSR];
    m->r[APSR] = choose(m->active & which, flags, before);
    if (LANES > 1 && m->probes) {
        Row copy = before;
        report_flags(m, &copy);
    }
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
    return register_row(m, op->rn) + (register_row(m, op->rm) << op->amount) + op->imm;
}

/* The mask of the lanes in which a condition code holds. */
INLINE Row holds(Row apsr, unsigned condition)
{
    /* From the top bit down, whether it does for each value of the four flags. */
    enum {
        IF_N = 0x00FF,
        IF_Z = 0x0F0F,
        IF_C = 0x3333,
        IF_V = 0x5555,
        IF_GE = 0xFFFF ^ IF_N ^ IF_V
    };
    static const uint16_t tables[] = {IF_Z, IF_C, IF_N, IF_V, IF_C & ~IF_Z, IF_GE, IF_GE & ~IF_Z};
    uint32_t table = condition < ALWAYS ? (tables[condition / 2] ^ -(condition & 1)) << 16 : ~0u;
    return bit_mask(splat(table) << (apsr >> FLAG_V), 31);
}
