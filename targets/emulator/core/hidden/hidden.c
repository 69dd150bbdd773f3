#include "hidden.h"

/* The active lanes' values: `yes` in `lanes`, and `no` in the rest. They may be put in `spare`. */
INLINE Value either(const Machine *m, Lanes lanes, Value yes, Value no, Row *spare)
{
    if (!(m->acting & lanes) || !(m->acting & ~lanes))
        return m->acting & lanes ? yes : no;
    *spare = choose(mask_of(lanes), *yes.row, *no.row);
    return (Value){spare, false};
}

/* Register `index` passes through an operand latch. */
static void stray(Machine *m, Element element, unsigned index)
{
    if (!is_heard(m, element) || index == ZERO || index == PC)
        return;
    Lanes *lanes = &m->hidden.straying[element - SHADOW_A];
    Value latched = held(m, element == SHADOW_A ? BUS_A : BUS_B), value = register_value(m, index);
    Row spare;
    change(m, element, either(m, *lanes, held(m, element), latched, &spare), value);
    hold(m, element, value);
    *lanes |= m->acting;
}

void displace_strays(Machine *m, Element bus, Value value)
{
    for (uint32_t strays = strays_of(bus); strays; strays &= strays - 1) {
        Element element = __builtin_ctz(strays);
        Lanes *lanes = &m->hidden.straying[element - SHADOW_A];
        Row spare;
        if (*lanes & m->acting)
            change(m, element, either(m, *lanes, held(m, element), value, &spare), value);
        *lanes &= ~m->acting;
    }
}

INLINE void drive_if_heard(Machine *m, Element bus, Value value)
{
    if (is_heard(m, bus))
        drive(m, bus, value);
}

void drive_multiplier(Machine *m, const Op *op)
{
    if (op->kind >= MUL && op->kind <= UMAAL) {
        drive_if_heard(m, FACTOR_A, register_value(m, op->rn));
        drive_if_heard(m, FACTOR_B, register_value(m, op->rm));
    }
    if (op->ra != ZERO)
        drive_if_heard(m, ADDEND, register_value(m, op->ra));
    if (op->rb != ZERO)
        drive_if_heard(m, ADDEND_HIGH, register_value(m, op->rb));
}

/* Memory moves the whole word at `address`, though the access has only the `bits` within `mask`.
 * Without a mask it has them all. */
static void move_word(Machine *m, bool stores, Address address, const Row *mask, Value bits)
{
    uint32_t start = address.first & ~3u;
    const Region *region = is_near(m, start, 4) ? m->data : find_region(m, start, 1);
    if (!region || region->access & STAND_IN) /* A peripheral. */
        return;
    Row spare, word;
    const Row *before = mask || stores ? word_at(m, region, address, &spare) : NULL;
    if (mask) {
        word = choose(*mask, *bits.row, *before);
        bits = value_of(m, &word);
    }
    drive_if_heard(m, stores ? BUS_WRITE : region->words ? BUS_READ : BUS_FLASH, bits);
    if (region->words && is_heard(m, RAM_OUTPUT)) {
        if (stores) /* Its word gets there with no switch that a measurement shows. */
            hold(m, RAM_OUTPUT, bits);
        drive_if_heard(m, RAM_OUTPUT, bits);
    }
    if (stores && is_heard(m, CELL))
        change(m, CELL, (Value){before, bits.shared && is_shared(m, before)}, bits);
}

void drive_memory(Machine *m, const Op *op, unsigned index, Address address, Value data)
{
    bool stores = op->kind == STORE;
    if (stores || !(op->variant & MULTIPLE))
        stray(m, stores ? STORED : DESTINATION, index);
    if (stores && m->control.levels)
        leak_weight(m, STORED, data);
    PROBE(probe_bytes(m, address.first, op->width / 8));
    uint32_t width = ~0u >> (32 - op->width), shift = address.first % 4 * 8;
    if (op->width == 32 && !shift)
        return move_word(m, stores, address, NULL, data);
    Row shifts = addresses(address) % 4 * 8, mask = splat(width) << shifts,
        bits = *data.row << shifts;
    move_word(m, stores, address, &mask, (Value){&bits, false});
    if (shift + op->width > 32) {
        mask = splat(width >> (32 - shift));
        bits = *data.row >> (32 - shift);
        move_word(m, stores, advanced(address, 4), &mask, (Value){&bits, false});
    }
}

/* The instruction after a taken branch is decoded, and reads its registers, before it is dropped.
 */
void drive_shadow(Machine *m)
{
    const Op *op = fetch(m, m->next_pc);
    if (!op || op->kind >= TRAP || op->needs & ~m->control.core.features)
        return;
    stray(m, SHADOW_A, op->rs != ZERO ? op->rs : op->rn);
    stray(m, SHADOW_B, op->rm);
}
