#include "hidden.h"

void change_watched(Machine *m, Element element, Value before, Value after)
{
    Row rows[] = {row_of(before), row_of(after)};
    if (m->control.levels)
        leak_active(m, element, &rows[0], &rows[1]);
    PROBE(probe_change(m, element, &rows[0], &rows[1]));
}

/* The active lanes' values: `yes` in `lanes`, and `no` in the rest. It may be a view of `spare`. */
INLINE Value either(const Machine *m, Lanes lanes, Value yes, Value no, Row *spare)
{
    if (!(m->acting & lanes) || !(m->acting & ~lanes))
        return m->acting & lanes ? yes : no;
    *spare = choose(mask_of(lanes), row_of(yes), row_of(no));
    return view_of(spare);
}

/* Register `index` passes through an operand latch. */
void stray(Machine *m, Element element, unsigned index)
{
    if (index == ZERO || index == PC)
        return;
    Lanes *lanes = &m->straying[element - SHADOW_A];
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
        Lanes *lanes = &m->straying[element - SHADOW_A];
        Row spare;
        if (*lanes & m->acting)
            change(m, element, either(m, *lanes, held(m, element), value, &spare), value);
        *lanes &= ~m->acting;
    }
}

void drive_multiplier(Machine *m, const Op *op)
{
    if (op->kind >= MUL && op->kind <= UMAAL) {
        drive(m, FACTOR_A, register_value(m, op->rn));
        drive(m, FACTOR_B, register_value(m, op->rm));
    }
    if (op->ra != ZERO)
        drive(m, ADDEND, register_value(m, op->ra));
    if (op->rb != ZERO)
        drive(m, ADDEND_HIGH, register_value(m, op->rb));
}

/* Memory moves the whole word at `address`, though the access has only the `bits` within `mask`.
 * Without a mask it has them all, and they are `data`. */
static void move_word(Machine *m, bool stores, Address address, const Row *mask, const Row *bits,
                      Value data)
{
    uint32_t start = address.first & ~3u;
    const Region *region = is_near(m, start, 4) ? m->data : find_region(m, start, 1);
    if (!region || region->access & STAND_IN) /* A peripheral. */
        return;
    Row spare;
    const Row *before = mask || stores ? word_at(m, region, address, &spare) : NULL;
    Value word = mask ? value_of(m, choose(*mask, *bits, *before)) : data;
    if (region->words)
        drive_ram(m, stores, before, word);
    else if (!stores) /* Or else it is a fault. */
        drive(m, BUS_FLASH, word);
}

void drive_memory(Machine *m, const Op *op, Address address, Value data)
{
    bool stores = op->kind == STORE;
    uint32_t width = ~0u >> (32 - op->width), shift = address.first % 4 * 8;
    if (op->width == 32 && !shift)
        return move_word(m, stores, address, NULL, NULL, data);
    Row shifts = addresses(address) % 4 * 8, mask = splat(width) << shifts,
        bits = row_of(data) << shifts;
    move_word(m, stores, address, &mask, &bits, data);
    if (shift + op->width > 32) {
        mask = splat(width >> (32 - shift));
        bits = row_of(data) >> (32 - shift);
        move_word(m, stores, advanced(address, 4), &mask, &bits, data);
    }
}

/* The instruction after a taken branch is decoded, and reads its registers, before it is dropped.
 */
void drive_shadow(Machine *m)
{
    const Op *op = fetch(m, m->next_pc);
    if (!op || op->kind >= TRAP || op->needs & ~m->control.core.features)
        return;
    if (is_heard(m, SHADOW_A))
        stray(m, SHADOW_A, op->rs != ZERO ? op->rs : op->rn);
    if (is_heard(m, SHADOW_B))
        stray(m, SHADOW_B, op->rm);
}
