/* Taint in memory, and in the addresses that reach it. */
#include "../thumb/shifter.h"
#include "../thumb/timing.h"
#include "taint.h"

INLINE Cell *cells_in(Machine *m, const Region *region, uint32_t address)
{
    Cell *cells = region ? m->taint->memory[region - m->regions] : NULL;
    return cells ? cells + (address - region->start) : NULL;
}

/* The shadow of `size` bytes, or NULL where they have none, as most constants do. */
EXPORT Cell *taint_cells(Machine *m, uint32_t address, uint32_t size)
{
    return cells_in(m, find_region(m, address, size), address);
}

INLINE Shadow read_cells(const Taint *t, const Cell *cells, unsigned size)
{
    Shadow shadow = CLEAN;
    for (unsigned i = 0; cells && i < size; i++) {
        uint32_t secret = cells[i].secret, open = cells[i].open;
        Shadow byte = {secret << 8 * i, open << 8 * i, cells[i].origin, cells[i].inputs};
        shadow = either(t, shadow, byte);
    }
    return shadow;
}

INLINE void write_cells(Taint *t, Cell *cells, unsigned size, Shadow shadow)
{
    uint32_t origin = shadow.open ? taint_step(t, shadow) : 0;
    for (unsigned i = 0; cells && i < size; i++) {
        uint8_t secret = shadow.secret >> 8 * i;
        cells[i] = (Cell){origin, secret, shadow.open >> 8 * i, secret ? shadow.inputs : 0};
    }
}

/* An unaligned access takes longer, so the low bits of an address are an operand of the time. */
static void note_alignment(Machine *m, const Op *op, Shadow where, uint32_t address)
{
    unsigned size = op->width / 8, cycles = unaligned_cycles(address, size);
    uint32_t low = where.secret & (size - 1);
    if (!low || op->variant & ALIGNED || !(m->control.core.features & UNALIGNED_ACCESS))
        return;
    bool always_odd = address & ~where.open & 1;
    if (!always_odd && op->kind != BRANCH_TABLE)
        taint_site(m->taint, SITE_LATENCY, derived(where, low, low), cycles);
}

/* Flash and RAM time a load differently, so it matters which of them a secret leads it to. A scaled
 * index is taken to stay within its array. */
static void note_memory(Machine *m, const Op *op, Shadow base, Shadow index, uint32_t address)
{
    if (op->amount)
        index = CLEAN;
    Shadow where = either(m->taint, base, index);
    if (!where.secret || op->kind == STORE || !m->control.core.prefetch)
        return;
    bool flash = in_flash(m, address);
    uint32_t first = address - (m->r[op->rn][0] & base.secret) - (m->r[op->rm][0] & index.secret);
    uint64_t span = (uint64_t)base.secret + index.secret;
    for (const Region *other = m->regions; other < m->regions + m->region_count; other++)
        if (is_flash(other) != flash &&
            (other->start - first <= span || first - other->start < other->size))
            return (void)taint_site(m->taint, SITE_LATENCY, where, flash);
}

INLINE int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

INLINE int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

INLINE void maybe_written(Taint *t, Cell *cells, unsigned size)
{
    for (Cell *cell = cells; cell < cells + size; cell++)
        if (cell->secret != 0xFF)
            write_cells(t, cell, 1, either(t, read_cells(t, cell, 1), t->address));
}

/* Whether a store leaves a byte alone is secret too, so taint all that it could have written: the
 * addresses within its spans that the open bits of its base and index can make. */
static void scatter(Machine *m, const Op *op, Shadow base, Shadow index, uint32_t address)
{
    Taint *t = m->taint;
    uint32_t open = base.open | index.open, size = op->width / 8 * op->count;
    uint32_t bits = base.open && index.open ? open | -open : open;
    int64_t first = (int64_t)address - (m->r[op->rn][0] & base.open) -
                    (m->r[op->rm][0] << op->amount & index.open);
    int64_t last = first + base.open + index.open;
    for (const Span *span = t->spans; span < t->spans + t->span_count; span++) {
        if (span->pc != t->pc || span->stack != t->stack)
            continue;
        for (const Region *region = m->regions; region < m->regions + m->region_count; region++) {
            Cell *cells = cells_in(m, region, region->start);
            int64_t low = larger(larger(first, span->low), region->start);
            int64_t end = (int64_t)region->start + region->size - size;
            int64_t high = smaller(smaller(last, span->high), end);
            t->scattered += cells ? larger(high + 1 - low, 0) * size : 0;
            for (int64_t at = low; cells && at <= high && t->scattered <= MAX_SCATTERED; at++)
                if (!((at - first) & ~bits))
                    maybe_written(t, cells + (at - region->start), size);
        }
    }
}

void taint_address(Machine *m, const Op *op, uint32_t address)
{
    Taint *t = m->taint;
    Shadow base = t->r[op->rn], index = t->r[op->rm];
    if (!base.open && !index.open)
        return;
    index = derived(index, index.secret << op->amount, index.open << op->amount);
    Shadow where = either(t, base, index);
    t->address = spread(where);
    Site *site = taint_site(t, SITE_ADDRESS, where, address);
    if (site && site->count == 1 && op->kind != STORE) {
        site->size = op->width / 8;
        site->table = table_of(m, op, address);
    }
    if (op->kind == STORE && where.secret)
        scatter(m, op, base, index, address);
    note_alignment(m, op, where, address);
    note_memory(m, op, base, index, address);
    uint32_t least = (m->r[op->rn][0] & ~base.open) + op->step;
    uint32_t open = base.open | (least ^ (least + base.open)); /* As for any sum: see data.c. */
    t->base = derived(base, open & (base.secret | -base.secret), open);
}

/* What is read or written at a secret address counts as secret. */
void taint_transfer(Machine *m, const Op *op, unsigned index, uint32_t address)
{
    Taint *t = m->taint;
    unsigned size = op->width / 8;
    const Region *region = find_region(m, address, size);
    Cell *cells = cells_in(m, region, address);
    if (op->kind == STORE) {
        Shadow stored = either(t, t->r[index], t->address);
        if (cells && region->access & STAND_IN) {
            t->sent |= either(t, stored, t->predicate).inputs;
            cells = NULL;
        }
        if (t->predicate.open)
            stored = predicated(t, read_cells(t, cells, size), stored);
        return write_cells(t, cells, size, stored);
    }
    Shadow held = read_cells(t, cells, size);
    held = derived(held, extend(splat(held.secret), op)[0], extend(splat(held.open), op)[0]);
    if (index == PC)
        t->target = either(t, held, t->address);
    else
        taint_write(t, index, ~0u, either(t, held, t->address));
}

INLINE uint64_t marked(const Taint *t)
{
    return ~0ull << t->first_mark;
}

/* Each place is an input of its own. When the numbers run out, the last one stands for the rest. */
static unsigned mark_here(Taint *t)
{
    for (unsigned i = 0; i < t->mark_count; i++) {
        const Node *node = &t->nodes[t->marks[i].node];
        if (node->pc == t->pc && node->stack == t->stack)
            return i;
    }
    if (t->first_mark + t->mark_count < TAG_DECLASSIFIED) {
        t->marks[t->mark_count].node = taint_source(t, t->first_mark + t->mark_count);
        t->overflowed |= !t->marks[t->mark_count++].node;
    }
    return t->mark_count - 1;
}

void taint_classify(Machine *m, uint32_t address, uint32_t size)
{
    Taint *t = m->taint;
    unsigned number = mark_here(t);
    Mark *mark = &t->marks[number];
    uint32_t done = 0, constant = 0;
    const Region *region = find_region(m, address, 1);
    if (region && !region->words) { /* Constants have no shadow until one is marked. */
        Cell **cells = &t->memory[region - m->regions];
        *cells = *cells ? *cells : zero_pages(shadow_bytes(region));
        mark->read_only = true;
    }
    for (Cell *cell; done < size && (cell = taint_cells(m, address + done, 1)); done++) {
        constant += !(cell->inputs & t->varied);
        uint64_t inputs = (cell->inputs & ~marked(t)) | 1ull << (t->first_mark + number);
        *cell = (Cell){mark->node, 0xFF, 0xFF, inputs};
    }
    mark->constant = constant > mark->constant ? constant : mark->constant;
    mark->lost = size - done > mark->lost ? size - done : mark->lost;
    mark->visits++;
    mark->address = address;
    mark->size = done;
}

/* Tests also mark buffers for results. Such a one is alive, and secrets have been stored all over
 * it, when the next result is declassified. */
static void note_outputs(Machine *m)
{
    Taint *t = m->taint;
    for (Mark *mark = t->marks; mark < t->marks + t->mark_count; mark++) {
        const Cell *cells = mark->size ? taint_cells(m, mark->address, mark->size) : NULL;
        bool filled =
            cells && (mark->address < m->control.stack_limit || mark->address >= m->r[SP][0]);
        for (uint32_t i = 0; filled && i < mark->size; i++)
            filled = cells[i].secret && t->nodes[cells[i].origin].link;
        mark->outputs += filled;
        mark->size = 0;
    }
}

/* The bytes stay open: they are public, but other runs have others. Bytes without a shadow
 * hold no taint, and end the request. */
void taint_declassify(Machine *m, uint32_t address, uint32_t size)
{
    Taint *t = m->taint;
    note_outputs(m);
    const Force *force = force_due(t, FORCE_DECLASSIFIED);
    uint32_t origin = taint_source(t, TAG_DECLASSIFIED), word = 0, bits = 0;
    Cell *cell;
    for (uint32_t i = 0; i < size && (cell = taint_cells(m, address + i, 1)); i++) {
        Row byte = load_row(m, shared_address(address + i), 1);
        if (force && i < 4) {
            byte = choose(splat(cell->open), splat(force->value >> 8 * i), byte);
            store(m, shared_address(address + i), 1, shared(byte[0]));
        }
        word |= i < 4 ? byte[0] << 8 * i : 0;
        bits += __builtin_popcount(cell->secret);
        t->release_hash = (t->release_hash ^ byte[0]) * 0x9E3779B1u + 1;
        /* Memory that was marked and is only released again has not taken part. */
        uint64_t inputs = cell->inputs & (t->nodes[cell->origin].link ? ~0ull : ~marked(t));
        t->used |= inputs;
        t->reached |= inputs;
        *cell = (Cell){.origin = origin, .open = cell->open};
    }
    t->mixed = true;
    t->releases += bits != 0;
    Site *site = taint_site(t, SITE_DECLASSIFICATION, (Shadow){.open = 1, .origin = origin}, word);
    if (site) {
        site->size = size > site->size ? size : site->size;
        site->bits = bits > site->bits ? bits : site->bits;
    }
}
