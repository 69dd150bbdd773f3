#include "values.h"

#include <string.h>

#include "../leakage/count.h"

static const uint64_t ALL_SLOTS = (1ull << VALUE_SLOTS) - 1;

/* A group begins with views of the rows. */
void begin_values(Machine *m)
{
    for (unsigned i = 0; i < ROWS; i++)
        m->values[i] = view_of(&m->r[i]);
    m->values[ZERO] = shared(0);
    for (unsigned i = PATH_HASH; i < LATCHED && !m->waiting_count; i++)
        if (agrees(m, &m->r[i]))
            m->values[i] = shared(leading(m, &m->r[i]));
    m->free = ALL_SLOTS;
}

INLINE void save(Machine *m, unsigned first, unsigned end, Row lanes)
{
#pragma GCC unroll 1
    for (unsigned i = first; i < end; i++)
        if (m->values[i].bits != view_of(&m->r[i]).bits)
            m->r[i] = choose(lanes, row_of(m->values[i]), m->r[i]);
}

/* Bring the rows up to date, in the mask `lanes`. */
void save_values(Machine *m, const Row *lanes)
{
    save(m, 0, LANES > 1 ? PC : 0, *lanes);
    save(m, LANES > 1 ? PATH_HASH : LATCHED, LATCHED + CELL, *lanes);
}

INLINE uint64_t slots_among(const Machine *m, const Value *values, unsigned count)
{
    uint64_t found = 0;
    for (unsigned i = 0; i < count; i++) {
        uint64_t offset = values[i].bits - (uintptr_t)m->slots;
        bool in_slot = !is_shared(values[i]) & (offset < sizeof m->slots);
        found |= (uint64_t)in_slot << (uint32_t)offset / sizeof(Slot) % 64;
    }
    return found;
}

void free_slots(Machine *m)
{
    m->free =
        ALL_SLOTS & ~slots_among(m, m->values, PC) & ~slots_among(m, m->values + LATCHED, CELL);
}

INLINE Value keep(Machine *m, const Row *source, bool copies)
{
    Row row = *source;
    if (agrees(m, source))
        return shared(leading(m, source));
    Slot *slot = (Slot *)next_slot(m);
    if (copies)
        slot->row = row;
    m->free &= m->free - 1;
    if (m->control.levels)
        slot->weight = count_levels(m, row);
    return view_of(&slot->row);
}

Value take_slot(Machine *m)
{
    return keep(m, next_slot(m), false);
}

Value copy_value(Machine *m, const Row *row)
{
    return keep(m, row, true);
}

Value load_register(Machine *m, unsigned index)
{
    Value value = copy_value(m, &m->r[index]);
    if (index < PC)
        m->values[index] = value;
    return value;
}

static void restore_idle(Machine *m, Value *values, const Value *before, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        if (values[i].bits != before[i].bits)
            values[i] = value_of(m, choose(m->active, row_of(values[i]), row_of(before[i])));
}

void in_active_lanes(Machine *m, void execute(Machine *, const Op *), const Op *op)
{
    Value registers[PC], held[CELL];
    memcpy(registers, m->values, sizeof registers);
    memcpy(held, m->values + LATCHED, sizeof held);
    execute(m, op);
    restore_idle(m, m->values, registers, PC);
    restore_idle(m, m->values + LATCHED, held, CELL);
}
