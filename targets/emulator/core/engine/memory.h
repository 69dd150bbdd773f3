/* Memory: a list of regions. Every access is checked against them, so firmware cannot escape. */
#pragma once
#include "pages.h"
#include "values.h"

enum { ALL_BANKS = (1 << BANKS) - 1 };

/* The region that holds all of [address, address + size), or NULL. */
Region *find_region(Machine *m, uint32_t address, uint32_t size);

/* The decoded instruction at `pc`, or NULL where there is no code. */
const Op *decode_at(Machine *m, uint32_t pc);

/* Where the group accesses memory. Lanes may differ only in aligned addresses of one region. */
typedef struct {
    uint32_t first;     /* One lane's address, */
    const Row *offsets; /* and what each lane adds to it. NULL if they all agree. */
} Address;

/* Whether each lane can have its own `address`, for `count` accesses of `size` bytes in a row. */
bool can_scatter(Machine *m, const Row *address, unsigned size, unsigned count);

/* The words of `region` that hold each lane's address, one by one. */
void gather(const Machine *m, const Region *region, Address address, Row *words);

/* Accesses of 1, 2 or 4 bytes at any alignment, by the active lanes. Both may fail(). */
void load_any(Machine *m, Address address, unsigned size, Row *value);
void store(Machine *m, Address address, unsigned size, Value value);

void reset_memory(Machine *m);
void free_memory(Machine *m);

INLINE const Op *fetch(Machine *m, uint32_t pc)
{
    const Region *code = m->code;
    uint32_t offset = pc - code->start;
    return RARELY(offset >= code->size || !code->ops[offset / 2].kind) ? decode_at(m, pc)
                                                                       : &code->ops[offset / 2];
}

INLINE Address shared_address(uint32_t address)
{
    return (Address){address, NULL};
}

INLINE Address advanced(Address address, uint32_t bytes)
{
    return (Address){address.first + bytes, address.offsets};
}

INLINE bool is_scattered(Address address)
{
    return LANES > 1 && address.offsets;
}

INLINE Row addresses(Address address)
{
    return is_scattered(address) ? *address.offsets + address.first : splat(address.first);
}

/* As agree(), but lanes stay in the group where they can. `*address` becomes their offsets. */
INLINE Address agree_on_address(Machine *m, Row *address, unsigned size, unsigned count)
{
    uint32_t first = leading(m, address);
    if (agrees(m, address))
        return shared_address(first);
    if (!can_scatter(m, address, size, count))
        return shared_address(keep_largest(m, address));
    *address -= first;
    return (Address){first, address};
}

/* The first bank's row for the word `index`. */
INLINE Row *row_for(const Region *region, size_t index)
{
    return region->words + index / PAGE_WORDS * PAGE_WORDS * (BANKS - 1) + index;
}

/* Whether the group's words at `address` are the lanes of one row. */
INLINE bool is_one_row(const Machine *m, Address address)
{
    return LANES == 1 || !(m->mixed || is_scattered(address));
}

/* The words that hold `address`. They may be put into `spare`. */
INLINE const Row *word_at(const Machine *m, const Region *region, Address address, Row *spare)
{
    uint32_t index = (address.first - region->start) / 4;
    if (region->words && is_one_row(m, address))
        return row_for(region, index) + m->bank;
    if (region->words || is_scattered(address))
        gather(m, region, address, spare);
    else
        *spare = splat(region->image[index]);
    return spare;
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

/* Make the region of `address` the one last used, if it is RAM. */
INLINE void approach(Machine *m, uint32_t address)
{
    Region *region = address - m->data->start < m->data->size ? NULL : find_region(m, address, 1);
    if (region && region->words)
        m->data = region;
}

/* Where the group's such words are the lanes of one row, that row; or else NULL. */
INLINE Row *near_word(const Machine *m, Address address, unsigned size)
{
    bool near = is_one_row(m, address) && is_near(m, address.first, size);
    return near ? row_for(m->data, (address.first - m->data->start) / 4) + m->bank : NULL;
}

/* The value may be put in `spare`. Any other lasts until the next store. */
INLINE const Row *load(Machine *m, Address address, unsigned size, Row *spare)
{
    if (is_near(m, address.first, size))
        return word_at(m, m->data, address, spare);
    load_any(m, address, size, spare);
    return spare;
}

INLINE Row load_row(Machine *m, Address address, unsigned size)
{
    Row spare;
    return *load(m, address, size, &spare);
}

INLINE void store_near(Machine *m, Row *word, Value value)
{
    m->data->dirty[(size_t)(word - m->data->words) / (BANKS * PAGE_WORDS)] = ALL_BANKS;
    assign(m, word, value);
}
