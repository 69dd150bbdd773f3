#include "memory.h"

#include <stdlib.h>
#include <string.h>

#include "../leakage/leakage.h"
#include "../thumb/timing.h"
#include "pool.h"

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
    region->words = zero_pages(pages * PAGE_WORDS * BANKS * sizeof(Row));
    if (!region->words || !(region->dirty = calloc(pages, 1)))
        return false;
    for (size_t i = 0; i < pages * PAGE_WORDS; i++)
        region->dirty[i / PAGE_WORDS] |= region->image[i] ? ALL_BANKS : 0;
    return true;
}

/* Of the banks that have traces. */
void reset_memory(Machine *m)
{
    unsigned used = (1u << (m->traces + LANES - 1) / LANES) - 1;
    for (Region *region = m->regions; region < m->regions + m->region_count; region++)
        for (size_t page = 0; region->words && page < page_count(region); page++)
            if (region->dirty[page] & used) {
                EACH_OF (bank, region->dirty[page] & used)
                    for (size_t i = page * PAGE_WORDS; i < (page + 1) * PAGE_WORDS; i++)
                        row_for(region, i)[bank * PAGE_WORDS] = splat(region->image[i]);
                region->dirty[page] &= ~used;
            }
    m->code = m->data = &m->regions[MAX_REGIONS - 1];
}

void free_memory(Machine *m)
{
    for (Region *region = m->regions; region < m->regions + m->region_count; region++) {
        free(region->image);
        free_pages(region->words, page_count(region) * PAGE_WORDS * BANKS * sizeof(Row));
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
    if (op->needs & FPU)
        use_floats(m);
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

/* The place of each lane's word in the region's `words`, or else in its image. Lanes outside the
 * group get the first. */
INLINE void find_places(const Machine *m, const Region *region, Address address, Row *places)
{
    const Piece *offsets = pieces_of(is_scattered(address) ? address.offsets : &m->r[ZERO]);
    const Piece *group = pieces_of(&m->group), *columns = pieces_of(&m->columns);
    uint32_t start = address.first - region->start;
    if (!region->words) {
        EACH_PIECE (i, PIECES)
            pieces_of(places)[i] = (offsets[i] + start) / 4 & group[i];
        return;
    }
    EACH_PIECE (i, PIECES) {
        Piece index = (offsets[i] + start) / 4;
        Piece place = index / PAGE_WORDS * (PAGE_WORDS * POOL) + index % PAGE_WORDS * LANES;
        pieces_of(places)[i] = (place + columns[i]) & group[i];
    }
}

void gather(const Machine *m, const Region *region, Address address, Row *words)
{
    Row places;
    const uint32_t *from = region->words ? lanes_of(region->words) : region->image;
    find_places(m, region, address, &places);
    __asm__("" : "+m"(places)); /* Reading each from memory is quicker than out of a vector. */
    EACH_PIECE (i, PIECES) {
        Piece piece;
        for (unsigned k = 0; k < PIECE / 4; k++)
            piece[k] = from[lanes_of(&places)[i * PIECE / 4 + k]];
        pieces_of(words)[i] = piece;
    }
}

/* The group's words that hold `address` become `words`. */
static void put_words(const Machine *m, const Region *region, Address address, const Row *words)
{
    uint8_t *dirty = region->dirty;
    size_t index = (address.first - region->start) / 4;
    dirty[index / PAGE_WORDS] = ALL_BANKS;
    if (is_one_row(m, address))
        return assign(m, row_for(region, index) + m->bank, view_of(words));
    Row places;
    uint32_t *to = (uint32_t *)region->words;
    find_places(m, region, address, &places);
    EACH_OF (lane, m->lanes) {
        uint32_t place = lanes_of(&places)[lane];
        to[place] = lanes_of(words)[lane];
        dirty[place / (PAGE_WORDS * POOL)] = ALL_BANKS;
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
}

/* Replace the bits within `mask` of the words that hold `address`. */
static void put_bits(const Machine *m, const Region *region, Address address, const Row *mask,
                     const Row *bits)
{
    Row spare, words = choose(*mask, *bits, *word_at(m, region, address, &spare));
    put_words(m, region, address, &words);
}

void store(Machine *m, Address address, unsigned size, Value stored)
{
    Region *region = region_of(m, address.first, size);
    Row spare;
    const Row *value = row_in(stored, &spare);
    uint32_t mask = ~0u >> (32 - 8 * size), written = lanes_of(value)[0] & mask;
    if (region && region->access & STAND_IN)
        return;
    if (!region || !region->words) {
        if (region || !access_peripheral(m, true, address.first, size, &written))
            fail(m, region ? READ_ONLY : BAD_WRITE, address.first);
        return;
    }
    uint32_t shift = address.first % 4 * 8;
    if (size == 4 && !shift)
        return put_words(m, region, address, value);
    Row shifts = addresses(address) % 4 * 8, within = splat(mask) << shifts,
        bits = *value << shifts;
    put_bits(m, region, address, &within, &bits);
    if (shift + 8 * size > 32) {
        within = splat(mask >> (32 - shift));
        bits = *value >> (32 - shift);
        put_bits(m, region, advanced(address, 4), &within, &bits);
    }
}

/* Copy `size` bytes for each trace, out of writable memory or into it. */
EXPORT bool machine_copy(Machine *m, bool write, uint32_t address, uint32_t size, uint8_t *data)
{
    Region *region = find_region(m, address, size);
    if (!region || !region->words)
        return false;
    for (uint32_t i = 0, offset = address - region->start; i < size; i++, offset++) {
        Row *row = row_for(region, offset / 4);
        region->dirty[offset / 4 / PAGE_WORDS] |= write ? ALL_BANKS : 0;
        for (size_t trace = 0; trace < m->traces; trace++) {
            uint8_t *byte =
                (uint8_t *)(row + trace / LANES * PAGE_WORDS) + trace % LANES * 4 + offset % 4;
            if (write)
                *byte = data[trace * size + i];
            else
                data[trace * size + i] = *byte;
        }
    }
    return true;
}
