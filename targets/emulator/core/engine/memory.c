#include "memory.h"

#include <stdlib.h>
#include <string.h>

#include "../leakage/leakage.h"
#include "../thumb/timing.h"

/* Whole pages, with a word to spare for the second half of an unaligned access. */
static size_t page_count(const Region *region)
{
    return (region->size / 4 + 2) / PAGE_WORDS + 1;
}

/* Add a region with a copy of `image`. `start` is word-aligned. False if there is no room. */
EXPORT bool machine_map(Machine *m, uint32_t start, uint32_t size, unsigned access,
                        const uint8_t *image)
{
    if (m->region_count == MAX_REGIONS - 1) /* The last stays empty, for `code` and `data`. */
        return false;
    Region *region = &m->regions[m->region_count++];
    *region = (Region){.start = start, .size = size, .access = access};
    size_t pages = page_count(region);
    if (!(region->image = calloc(pages * PAGE_WORDS, 4)))
        return false;
    memcpy(region->image, image, size);
    if (access & EXECUTABLE && !(region->ops = calloc(size / 2 + 1, sizeof(Op))))
        return false;
    if (!(access & WRITABLE))
        return true;
    region->words = zero_pages(pages * PAGE_WORDS * sizeof(Row));
    if (!region->words || !(region->dirty = calloc(pages, 1)))
        return false;
    for (size_t i = 0; i < pages * PAGE_WORDS; i++)
        region->dirty[i / PAGE_WORDS] |= region->image[i] != 0;
    return true;
}

void reset_memory(Machine *m)
{
    for (Region *region = m->regions; region < m->regions + m->region_count; region++)
        for (size_t page = 0; region->words && page < page_count(region); page++)
            if (region->dirty[page]) {
                for (size_t i = page * PAGE_WORDS; i < (page + 1) * PAGE_WORDS; i++)
                    region->words[i] = splat(region->image[i]);
                region->dirty[page] = false;
            }
    m->code = m->data = &m->regions[MAX_REGIONS - 1];
}

void free_memory(Machine *m)
{
    for (Region *region = m->regions; region < m->regions + m->region_count; region++) {
        free(region->image);
        free_pages(region->words, page_count(region) * PAGE_WORDS * sizeof(Row));
        free(region->dirty);
        free(region->ops);
    }
}

Region *find_region(Machine *m, uint32_t address, uint32_t size)
{
    for (Region *region = m->regions; region < m->regions + m->region_count; region++)
        if (address >= region->start && (uint64_t)(address - region->start) + size <= region->size)
            return region;
    return NULL;
}

/* Code is read from the image: what a program writes over it is not executed. */
static uint32_t code_word(const Region *region, uint32_t offset)
{
    return offset < region->size ? region->image[offset / 4] >> offset % 4 * 8 : 0;
}

/* A request moves r12, r10 and r12 to themselves. A fourth such move says which it is. */
static uint16_t request_at(const Region *region, uint32_t offset)
{
    static const uint16_t marker[] = {0x46E4, 0x46D2, 0x46E4};
    for (unsigned i = 0; i < 3; i++, offset += 2)
        if ((uint16_t)code_word(region, offset) != marker[i])
            return 0;
    return code_word(region, offset);
}

static Op decode_in(const Region *region, uint32_t offset)
{
    return decode(code_word(region, offset) & 0xFFFF, code_word(region, offset + 2) & 0xFFFF,
                  region->start + offset);
}

const Op *decode_at(Machine *m, uint32_t pc)
{
    Region *region = find_region(m, pc, 2);
    if (!region || !region->ops)
        return NULL;
    m->code = region;
    uint32_t offset = pc - region->start, words[4];
    Op *op = &region->ops[offset / 2];
    if (op->kind)
        return op;
    *op = decode_in(region, offset);
    op->last[0].before.packed = op->last[1].before.packed = ~0u; /* No queue is so. */
    if (m->control.core.prefetch) {
        Op next = decode_in(region, offset + op->length);
        Op second = decode_in(region, offset + op->length + next.length);
        note_neighbours(op, &next, &second);
    }
    op->request = request_at(region, offset);
    if (op->request == TRIGGER_HIGH || op->request == TRIGGER_LOW)
        op->needs |= TRIGGER;
    m->stalls |= m->control.core.late_results || m->control.core.dual_issue || is_float(op);
    for (unsigned k = 0; k < 4; k++)
        words[k] = code_word(region, (offset & ~3u) + 4 * k);
    op->fetch = fetch_of(&m->control.weights, pc, op->length, words);
    return op;
}

static bool access_peripheral(Machine *m, bool write, uint32_t address, unsigned size,
                              uint32_t *value)
{
    bool in_range = address >> 29 == 2 || address >> 29 == 7;
    return LANES == 1 && in_range && m->control.peripherals &&
           m->control.peripherals(write, address, size, value);
}

/* A keyed counter, scrambled. It is for tests, and no cryptographic generator. */
static Row draw(Machine *m)
{
    m->r[RANDOM_COUNT] += m->active & 0x9E3779B9u;
    Row bits = m->r[RANDOM_COUNT];
    for (unsigned round = 0; round < 3; round++)
        bits = ((bits ^ bits >> 16) + m->r[RANDOM_KEY]) * 0x85EBCA6Bu;
    return bits ^ bits >> 16;
}

INLINE Region *region_of(Machine *m, uint32_t address, unsigned size)
{
    return is_near(m, address, size) ? m->data : find_region(m, address, size);
}

bool can_scatter(Machine *m, const Row *address, unsigned size, unsigned count)
{
    const Region *region = region_of(m, leading(m, address), size);
    uint32_t bytes = size + 4 * (count - 1);
    if (!region || region->access & (STAND_IN | RANDOM) || region->size < bytes)
        return false;
    Row outside = (Row)(*address - region->start > region->size - bytes);
    return !any((outside | (*address & (size - 1))) & m->group);
}

/* Lanes often fall into a few classes, one for each array that their callers passed. So many
 * classes are accessed as rows, and any further lanes one by one. */
enum { CLASSES = 3 };

void gather(const Machine *m, const Region *region, Address address, Row *words)
{
    Row row = (addresses(address) - region->start) / 4;
    const uint32_t *index = lanes_of(&row), *image = region->image;
    const Row *own = region->words;
    uint32_t *found = (uint32_t *)words;
    if (!own) {
        *words = splat(0);
        EACH_OF (lane, m->lanes)
            found[lane] = image[index[lane]];
        return;
    }
    *words = own[index[m->leader]];
    Lanes rest = m->lanes & ~lanes_in((Row)(row == index[m->leader]));
#pragma GCC unroll 1
    for (unsigned k = 1; rest && k < CLASSES; k++) {
        uint32_t at = index[__builtin_ctzll(rest)];
        Row alike = (Row)(row == at);
        *words = choose(alike, own[at], *words);
        rest &= ~lanes_in(alike);
    }
    EACH_OF (lane, rest)
        found[lane] = lanes_of(own + index[lane])[lane];
}

static void scatter(const Machine *m, const Region *region, Address address, const Row *words)
{
    Row row = (addresses(address) - region->start) / 4 | ~m->group, *own = region->words;
    const uint32_t *index = lanes_of(&row);
    bool *dirty = region->dirty;
    Lanes rest = m->lanes;
#pragma GCC unroll 1
    for (unsigned k = 0; rest && k < CLASSES; k++) {
        uint32_t at = index[__builtin_ctzll(rest)];
        Row alike = (Row)(row == at);
        own[at] = choose(alike, *words, own[at]);
        dirty[at / PAGE_WORDS] = true;
        rest &= ~lanes_in(alike);
    }
    EACH_OF (lane, rest) {
        ((uint32_t *)(own + index[lane]))[lane] = lanes_of(words)[lane];
        dirty[index[lane] / PAGE_WORDS] = true;
    }
}

void load_any(Machine *m, Address address, unsigned size, Row *value)
{
    Region *region = find_region(m, address.first, size);
    uint32_t mask = ~0u >> (32 - 8 * size), read = 0, shift = address.first % 4 * 8;
    if (!region) {
        if (!access_peripheral(m, false, address.first, size, &read))
            fail(m, BAD_READ, address.first);
        *value = splat(read & mask);
        return;
    }
    Row bits = *word_at(m, region, address, value) >> addresses(address) % 4 * 8;
    if (shift + 8 * size > 32)
        bits |= *word_at(m, region, advanced(address, 4), value) << (32 - shift);
    *value = (region->access & RANDOM ? draw(m) : bits) & mask;
    if (region->words)
        m->data = region;
}

/* Replace the bits within `mask` of one word of a writable region. */
INLINE void store_bits(Region *region, uint32_t index, Row mask, Row value)
{
    region->words[index] = choose(mask, value, region->words[index]);
    region->dirty[index / PAGE_WORDS] = true;
}

void store(Machine *m, Address address, unsigned size, Value stored)
{
    Region *region = region_of(m, address.first, size);
    Row row = row_of(stored), *value = &row;
    uint32_t mask = ~0u >> (32 - 8 * size), written = lanes_of(value)[0] & mask;
    if (region && region->access & STAND_IN)
        return;
    if (!region || !region->words) {
        if (region || !access_peripheral(m, true, address.first, size, &written))
            fail(m, region ? READ_ONLY : BAD_WRITE, address.first);
        return;
    }
    m->data = region;
    if (is_scattered(address) && size == 4)
        return scatter(m, region, address, value);
    if (is_scattered(address)) {
        Row shifts = addresses(address) % 4 * 8, words;
        gather(m, region, address, &words);
        words = choose(splat(mask) << shifts, *value << shifts, words);
        return scatter(m, region, address, &words);
    }
    uint32_t index = (address.first - region->start) / 4, shift = address.first % 4 * 8;
    store_bits(region, index, m->active & mask << shift, *value << shift);
    if (shift + 8 * size > 32)
        store_bits(region, index + 1, m->active & mask >> (32 - shift), *value >> (32 - shift));
}

/* Copy `size` bytes for each of the first `lanes` lanes, out of writable memory or into it. */
EXPORT bool machine_copy(Machine *m, bool write, uint32_t address, uint32_t size, unsigned lanes,
                         uint8_t *data)
{
    Region *region = find_region(m, address, size);
    if (!region || !region->words || lanes > LANES)
        return false;
    for (uint32_t i = 0, offset = address - region->start; i < size; i++, offset++) {
        uint8_t *bytes = (uint8_t *)&region->words[offset / 4] + offset % 4;
        region->dirty[offset / 4 / PAGE_WORDS] |= write;
        for (size_t lane = 0; lane < lanes; lane++)
            if (write)
                bytes[4 * lane] = data[lane * size + i];
            else
                data[lane * size + i] = bytes[4 * lane];
    }
    return true;
}
