/* What an instruction reports as it runs, and who listens.
 *
 * Instructions know no listener: a new check, or more hidden state, is a call added here. Each
 * report comes before the change that it announces, so a listener still sees the old state.
 */
#pragma once
#include "../hidden/hidden.h"
#include "../taint/taint.h"
#include "hashes.h"

/* With many lanes something nearly always listens, and asking would take as long as telling. */
#define ELEMENT(call) (LANES > 1 || m->control.heard ? call : (void)0)
#define TAINT(call) (LANES == 1 && m->taint ? call : (void)0)

INLINE void report_fetch(Machine *m, const Op *op)
{
    m->event = (Event){.pc = LANES == 1 ? m->pc : 0};
    leak_fetch(m, op);
    TAINT(taint_fetch(m, op));
}

/* `op` has no effect, because its IT condition fails or a store-exclusive has no reservation. */
INLINE void report_skip(Machine *m, const Op *op)
{
    m->event.marks |= SKIPPED;
    TAINT(taint_skip(m, op));
}

/* An operand or a result travels on `bus`. */
INLINE void report_bus(Machine *m, Element bus, Value value)
{
    ELEMENT(drive(m, bus, value));
}

/* `op` computes its results and flags from its operands. */
INLINE void report_computation(Machine *m, const Op *op)
{
    if (RARELY(op->kind >= USAD8) && m->control.heard)
        drive_multiplier(m, op);
    TAINT(taint_computation(m, op));
}

INLINE void report_write(Machine *m, unsigned index, Value value)
{
    PROBE(probe_register(m, index));
    ELEMENT(change(m, REGISTER, register_view(m, index), value));
}

/* The flags have been `before`. This report comes after the change. */
INLINE void report_flags(Machine *m, const Row *before)
{
    PROBE(probe_change(m, FLAGS, before, &m->r[APSR]));
}

/* The operands of `op` decide that it takes `cycles`. */
INLINE void report_latency(Machine *m, const Op *op, unsigned cycles)
{
    hash(m, TIMING_HASH, cycles);
    TAINT(taint_latency(m, op, cycles));
}

/* The first address that `op` accesses. */
INLINE void report_address(Machine *m, const Op *op, Address address)
{
    if (is_scattered(address)) {
        Row each = addresses(address);
        hash_rows(m, ADDRESS_HASH, &each);
    } else {
        hash(m, ADDRESS_HASH, address.first);
    }
    m->event.address = address.first;
    TAINT(taint_address(m, op, address.first));
}

/* `data` moves between memory and register `index`. `word` is what near_word() gives. */
INLINE void report_data(Machine *m, const Op *op, bool stores, unsigned index, Address address,
                        const Row *word, Value data)
{
    if (m->control.heard)
        drive_transfer(m, op, stores, index, address, word, data);
    TAINT(taint_transfer(m, op, index, address.first));
}

INLINE void report_branch(Machine *m, const Op *op, bool taken)
{
    TAINT(taint_branch(m, op, taken));
}

/* `marks` has CALLED or RETURNED where they apply. */
INLINE void report_jump(Machine *m, uint32_t target, unsigned marks)
{
    hash(m, PATH_HASH, m->pc * 0x85EBCA6Bu + target);
    m->event.marks |= JUMPED | marks;
    note_jump(m, target, marks);
    if (is_heard(m, SHADOW_A) || is_heard(m, SHADOW_B))
        drive_shadow(m);
    TAINT(taint_jump(m, target));
}

/* report.c */
void spend_cycles(Machine *m, Activity activity, unsigned cycles);

/* The core spends `cycles` on `activity`. What was driven since the last cycle falls in the first.
 */
INLINE void report_cycles(Machine *m, Activity activity, unsigned cycles)
{
    if (cycles == 1 && (LANES > 1 ? !RARELY(!m->plain) : m->plain)) {
        m->elapsed++;
        leak_cycle(m, activity, 1);
    } else if (LANES == 1 && !m->control.levels) {
        m->elapsed += cycles;
    } else if (cycles) {
        spend_cycles(m, activity, cycles);
    }
}

/* `op` is over. This report comes after the change. */
INLINE void report_retirement(Machine *m, const Op *op, unsigned cycles)
{
    TAINT(taint_retire(m, op));
    if (LANES == 1 && m->control.events) {
        m->event.cycles = cycles;
        m->event.sp = m->r[SP][0];
        m->control.events[m->control.events_used++] = m->event;
    }
}
