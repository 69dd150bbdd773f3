/* The values of the running group.
 *
 * While a group runs, the registers up to LR, the hashes and the hidden state are Values. Their
 * rows in the Machine are brought up to date only for lanes that leave the group. A single lane
 * needs none of this, and its registers are always in their rows.
 */
#pragma once
#include "machine.h"

/* The most slots that an instruction takes, or one register of a transfer. */
enum { SLOTS_AT_ONCE = 20 };
_Static_assert(VALUE_SLOTS >= PC + CELL + SLOTS_AT_ONCE, "all that can be held must fit");

/* values.c */
void begin_values(Machine *m);
void save_values(Machine *m, const Row *lanes);
void free_slots(Machine *m);
Value take_slot(Machine *m);
Value copy_value(Machine *m, const Row *row);
Value load_register(Machine *m, unsigned index);

/* Run `op`, which takes no more slots than it may at once, in the active lanes alone. */
void in_active_lanes(Machine *m, void execute(Machine *, const Op *), const Op *op);

/* After this, only the values that a register or an element holds are still good. */
INLINE void make_room(Machine *m)
{
    if (LANES > 1 && RARELY(count_of(m->free) < SLOTS_AT_ONCE))
        free_slots(m);
}

/* Where to put a new value, before new_value(). */
INLINE Row *next_slot(Machine *m)
{
    return &m->slots[LANES > 1 ? __builtin_ctzll(m->free) : 0].row;
}

/* The value of a copy of `row`. */
INLINE Value value_at(Machine *m, const Row *row)
{
    return LANES == 1 ? view_of(row) : copy_value(m, row);
}

INLINE Value new_value(Machine *m)
{
    return LANES == 1 ? view_of(next_slot(m)) : take_slot(m);
}

INLINE Value value_of(Machine *m, Row row)
{
    *next_slot(m) = row;
    return new_value(m);
}

/* A register's value, which may be a view. */
INLINE Value register_view(const Machine *m, unsigned index)
{
    return LANES == 1 ? view_of(&m->r[index]) : m->values[index];
}

INLINE Row register_row(const Machine *m, unsigned index)
{
    return row_of(register_view(m, index));
}

/* A register with a slot of its own, so that it can go on a bus. */
INLINE Value register_value(Machine *m, unsigned index)
{
    Value value = register_view(m, index);
    return LANES > 1 && RARELY(value.bits == view_of(&m->r[index]).bits) ? load_register(m, index)
                                                                         : value;
}

INLINE void set_register(Machine *m, unsigned index, Value value)
{
    if (LANES > 1 && !RARELY(index >= PC))
        m->values[index] = value;
    else
        assign(m, &m->r[index], value);
}
