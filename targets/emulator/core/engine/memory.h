/* Memory: a list of regions. Every access is checked against them, so firmware cannot escape. */
#pragma once
#include "machine.h"
#include "pages.h"

/* The region that holds all of [address, address + size), or NULL. */
Region *find_region(Machine *m, uint32_t address, uint32_t size);

/* The decoded instruction at `pc`, or NULL where there is no code. */
const Op *decode_at(Machine *m, uint32_t pc);

/* Accesses of 1, 2 or 4 bytes at any alignment, by the active lanes. Both may fail(). */
void load_any(Machine *m, uint32_t address, unsigned size, Row *value);
void store_any(Machine *m, uint32_t address, unsigned size, const Row *value);

void reset_memory(Machine *m);
void free_memory(Machine *m);

INLINE const Op *fetch(Machine *m, uint32_t pc)
{
    const Region *code = m->code;
    uint32_t offset = pc - code->start;
    return offset < code->size && code->ops[offset / 2].kind ? &code->ops[offset / 2]
                                                             : decode_at(m, pc);
}

INLINE Row word_at(const Region *region, uint32_t index)
{
    return region->words ? region->words[index] : splat(region->image[index]);
}

/* Whether this is an aligned word of the RAM region last used: most accesses are. */
INLINE bool is_near(const Machine *m, uint32_t address, unsigned size)
{
    return size == 4 && address % 4 == 0 && address - m->data->start < (m->data->size & ~3u);
}

INLINE bool is_flash(const Region *region)
{
    return region && !(region->access & (WRITABLE | STAND_IN));
}

INLINE bool in_flash(Machine *m, uint32_t address)
{
    return address - m->data->start >= m->data->size && is_flash(find_region(m, address, 1));
}

INLINE Row load(Machine *m, uint32_t address, unsigned size)
{
    if (is_near(m, address, size))
        return m->data->words[(address - m->data->start) / 4];
    Row value;
    load_any(m, address, size, &value);
    return value;
}

/* Replace the bits within `mask` of one word of a writable region. */
INLINE void store_bits(Region *region, uint32_t index, Row mask, Row value)
{
    region->words[index] = choose(mask, value, region->words[index]);
    region->dirty[index / PAGE_WORDS] = true;
}

INLINE void store(Machine *m, uint32_t address, unsigned size, Row value)
{
    if (is_near(m, address, size)) {
        store_bits(m->data, (address - m->data->start) / 4, m->active, value);
    } else {
        Row copy = value;
        store_any(m, address, size, &copy);
    }
}
