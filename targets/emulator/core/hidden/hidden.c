#include "hidden.h"

#include "../engine/memory.h"

static void drive_if_heard(Machine *m, Element bus, const Row *value)
{
    if (is_heard(m, bus))
        drive(m, bus, *value);
}

/* Register `index` passes through an operand latch. */
static void stray(Machine *m, Element element, unsigned index)
{
    if (!is_heard(m, element) || index == ZERO || index == PC)
        return;
    Row *held = m->hidden.held, *lanes = &m->hidden.straying[element - SHADOW_A];
    Row latched = held[element == SHADOW_A ? BUS_A : BUS_B];
    change(m, element, choose(*lanes, held[element], latched), m->r[index]);
    held[element] = choose(m->active, m->r[index], held[element]);
    *lanes |= m->active;
    m->hidden.strays |= 1u << element;
}

void displace_strays(Machine *m, uint32_t strays, const Row *value)
{
    for (; strays; strays &= strays - 1) {
        Element element = __builtin_ctz(strays);
        Row *lanes = &m->hidden.straying[element - SHADOW_A];
        if (any(*lanes & m->active))
            change(m, element, choose(*lanes, m->hidden.held[element], *value), *value);
        *lanes &= ~m->active;
        if (!m->context.it || !any(*lanes & m->group))
            m->hidden.strays &= ~(1u << element);
    }
}

void drive_multiplier(Machine *m, const Op *op)
{
    if (op->kind >= MUL && op->kind <= UMAAL) {
        drive_if_heard(m, FACTOR_A, &m->r[op->rn]);
        drive_if_heard(m, FACTOR_B, &m->r[op->rm]);
    }
    if (op->ra != ZERO)
        drive_if_heard(m, ADDEND, &m->r[op->ra]);
    if (op->rb != ZERO)
        drive_if_heard(m, ADDEND_HIGH, &m->r[op->rb]);
}

/* Memory moves the whole word at `address`, though the access has only the `bits` within `mask`. */
INLINE void move_word(Machine *m, bool stores, uint32_t address, uint32_t mask, Row bits)
{
    const Region *region = is_near(m, address, 4) ? m->data : find_region(m, address, 1);
    if (!region || region->access & STAND_IN) /* A peripheral. */
        return;
    Row before = word_at(region, (address - region->start) / 4);
    Row word = choose(splat(mask), bits, before);
    drive_if_heard(m, stores ? BUS_WRITE : region->words ? BUS_READ : BUS_FLASH, &word);
    if (stores && is_heard(m, CELL))
        change(m, CELL, before, word);
}

void drive_memory(Machine *m, const Op *op, unsigned index, uint32_t address, const Row *data)
{
    bool stores = op->kind == STORE;
    if (stores || !(op->variant & MULTIPLE))
        stray(m, stores ? STORED : DESTINATION, index);
    if (stores && m->control.levels)
        leak_term(m, &m->control.weights.weight[STORED], *data);
    PROBE(probe_bytes(m, address, op->width / 8));
    uint32_t mask = ~0u >> (32 - op->width), shift = address % 4 * 8;
    move_word(m, stores, address & ~3u, mask << shift, *data << shift);
    if (shift + op->width > 32)
        move_word(m, stores, (address & ~3u) + 4, mask >> (32 - shift), *data >> (32 - shift));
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
