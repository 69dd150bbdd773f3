/* What an instruction reports as it runs, and who listens.
 *
 * Instructions know no listener: a new check, or more hidden state, is a call added here. Each
 * report comes before the change that it announces, so a listener still sees the old state.
 */
#pragma once
#include "../hidden/hidden.h"
#include "../taint/taint.h"

#define ELEMENT(call) (m->control.heard ? call : (void)0)
#define LEAKAGE(call) (m->control.levels ? call : (void)0)
#define TAINT(call) (LANES == 1 && m->taint ? call : (void)0)

/* Fold `value` into one of the hashes. A single difference can never cancel out. */
INLINE void hash(Machine *m, unsigned row, Row value)
{
    Row hashed = rotate_right((m->r[row] ^ value) * 0x9E3779B1u + 1, 15);
    m->r[row] = m->lanes == UINT64_MAX ? hashed : select_lanes(m->group, hashed, m->r[row]);
}

INLINE void report_fetch(Machine *m, const Op *op)
{
    m->event = (Event){.pc = m->pc};
    LEAKAGE(leak_fetch(m, op));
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
    if (op->kind >= USAD8)
        ELEMENT(drive_multiplier(m, op));
    TAINT(taint_computation(m, op));
}

INLINE void report_write(Machine *m, unsigned index, Value value)
{
    PROBE(probe_register(m, index));
    ELEMENT(change(m, REGISTER, register_value(m, index), value));
}

INLINE void report_flags(Machine *m, Row apsr)
{
    if (LANES > 1 && m->probes) {
        Row copy = apsr;
        probe_change(m, FLAGS, &m->r[APSR], &copy);
    }
}

/* The operands of `op` decide that it takes `cycles`. */
INLINE void report_latency(Machine *m, const Op *op, unsigned cycles)
{
    hash(m, TIMING_HASH, splat(cycles));
    TAINT(taint_latency(m, op, cycles));
}

/* The first address that `op` accesses. */
INLINE void report_address(Machine *m, const Op *op, Address address)
{
    hash(m, ADDRESS_HASH, addresses(address));
    m->event.address = address.first;
    TAINT(taint_address(m, op, address.first));
}

/* `data` moves between memory and register `index`. */
INLINE void report_data(Machine *m, const Op *op, unsigned index, Address address, Value data)
{
    if (m->control.heard) {
        Row where = addresses(address);
        drive(m, BUS_ADDRESS, (Value){&where, !is_scattered(address) && all_act(m)});
        drive(m, BUS_DATA, data);
    }
    if (m->control.heard & OF_MEMORY)
        drive_memory(m, op, index, address, data);
    TAINT(taint_transfer(m, op, index, address.first));
}

INLINE void report_branch(Machine *m, const Op *op, bool taken)
{
    TAINT(taint_branch(m, op, taken));
}

/* `marks` has CALLED or RETURNED where they apply. */
INLINE void report_jump(Machine *m, uint32_t target, unsigned marks)
{
    hash(m, PATH_HASH, splat(m->pc * 0x85EBCA6Bu + target));
    m->event.marks |= JUMPED | marks;
    note_jump(m, target, marks);
    if (is_heard(m, SHADOW_A) || is_heard(m, SHADOW_B))
        drive_shadow(m);
    TAINT(taint_jump(m, target));
}

/* The core spends `cycles` on `activity`. What was driven since the last cycle falls in the first.
 */
INLINE void report_cycles(Machine *m, Activity activity, unsigned cycles)
{
    while (cycles--) {
        PROBE(probe_cycle(m));
        m->elapsed++;
        LEAKAGE(leak_cycle(m, activity));
    }
}

/* `op` is over. This report alone comes after the change. */
INLINE void report_retirement(Machine *m, const Op *op, unsigned cycles)
{
    TAINT(taint_retire(m, op));
    if (LANES == 1 && m->control.events) {
        m->event.cycles = cycles;
        m->event.sp = m->r[SP][0];
        m->control.events[m->control.events_used++] = m->event;
    }
}
