/* Taint in memory, and where it decides a branch, an address or a latency. */
#include "taint.h"

#include <stdlib.h>

#include "memory.h"
#include "registers.h"
#include "timing.h"

#if LANES == 1

static const Shadow CLEAN;

/* The shadow of `size` bytes, or NULL where they are not writable memory. */
static uint32_t *cells_at(Machine *m, uint32_t address, uint32_t size)
{
    const Region *region = find_region(m, address, size);
    uint32_t *cells = region ? m->taint->memory[region - m->regions] : NULL;
    return cells ? cells + (address - region->start) : NULL;
}

static Shadow read_cells(const Taint *t, const uint32_t *cells, unsigned size)
{
    Shadow shadow = CLEAN;
    for (unsigned i = 0; cells && i < size; i++)
        shadow = either(t, shadow, (Shadow){(cells[i] & 0xFF) << 8 * i, cells[i] >> 8});
    return shadow;
}

static void write_cells(Taint *t, uint32_t *cells, unsigned size, Shadow shadow)
{
    uint32_t origin = shadow.bits ? taint_step(t, shadow.origin) : 0;
    for (unsigned i = 0; cells && i < size; i++)
        cells[i] = origin << 8 | (shadow.bits >> 8 * i & 0xFF);
}

static Shadow spread(Shadow shadow)
{
    return (Shadow){shadow.bits ? ~0u : 0, shadow.origin};
}

/* Tainted if some setting of the tainted flags changes whether `condition` holds. */
static Shadow condition_of(const Machine *m, unsigned condition)
{
    Shadow apsr = m->taint->r[APSR];
    uint32_t open = apsr.bits & 15u << FLAG_V;
    for (uint32_t flips = open; flips; flips = (flips - 1) & open)
        if (any(holds(m->r[APSR] ^ flips, condition) ^ holds(m->r[APSR], condition)))
            return spread(apsr);
    return CLEAN;
}

/* What is read or written at a secret address counts as secret. */
static void transfer(Machine *m, const Op *op, bool runs)
{
    Taint *t = m->taint;
    unsigned size = op->width / 8;
    uint32_t address = m->r[op->rn][0] + (m->r[op->rm][0] << op->amount) + op->imm;
    Shadow base = t->r[op->rn], index = t->r[op->rm];
    index.bits <<= op->amount;
    Shadow where = spread(either(t, base, index));
    if (runs)
        taint_site(t, SITE_ADDRESS, where, address);
    if (op->variant & EXCLUSIVE) {
        Shadow monitor = op->kind == STORE ? spread(t->r[MONITOR]) : CLEAN;
        taint_site(t, SITE_SKIPPED_ACCESS, monitor, m->r[MONITOR][0]);
        where = either(t, where, monitor);
    }
    bool may_fail = op->variant & EXCLUSIVE && op->kind == STORE;
    for (unsigned i = 0; i < op->count; i++) {
        uint32_t *cells = cells_at(m, address + 4 * i, size);
        Shadow held = op->kind == LOAD || may_fail ? read_cells(t, cells, size) : CLEAN;
        if (op->variant & SIGNED)
            held.bits = signed_field(splat(held.bits), 0, op->width)[0];
        held = either(t, held, where);
        if (op->kind == STORE)
            write_cells(t, cells, size, either(t, either(t, t->r[op->list[i]], held), t->doubt));
        else if (op->list[i] != PC)
            taint_write(t, op->list[i], ~0u, held);
        else if (runs && cells_at(m, address + 4 * i, 4))
            taint_site(t, SITE_TARGET, held, load(m, address + 4 * i, 4)[0]);
        else if (runs)
            taint_site(t, SITE_TARGET, held, address);
    }
    if (op->variant & EXCLUSIVE) {
        taint_write(t, op->rd, ~0u, where);
        taint_write(t, MONITOR, ~0u, CLEAN);
    }
    if (op->variant & WRITE_BACK)
        taint_write(t, op->rn, ~0u, spread(base));
}

static void branch(Machine *m, const Op *op)
{
    Taint *t = m->taint;
    uint32_t a = m->r[op->rn][0], b = m->r[op->rm][0], address = a + (b << op->amount);
    Shadow operands = either(t, t->r[op->rn], t->r[op->rm]);
    switch (op->kind) {
    case BRANCH:
        taint_site(t, SITE_BRANCH, condition_of(m, op->condition),
                   any(holds(m->r[APSR], op->condition)));
        break;
    case BRANCH_ZERO:
        taint_site(t, SITE_BRANCH, a & ~operands.bits ? CLEAN : operands, a == 0);
        break;
    case BRANCH_TO: taint_site(t, SITE_TARGET, operands, address); break;
    default: {
        Shadow entry = read_cells(t, cells_at(m, address, op->width / 8), op->width / 8);
        taint_site(t, SITE_ADDRESS, operands, address);
        taint_site(t, SITE_TARGET, either(t, operands, entry), address);
    }
    }
}

/* The secret decides whether `op` runs. That is harmless only if running looks like skipping. */
static void note_predicate(Machine *m, const Op *op, bool runs)
{
    Taint *t = m->taint;
    Core core = m->panel.core;
    bool jumps = (op->kind >= BRANCH && op->kind <= BRANCH_TABLE) || op->variant & INTERWORK;
    bool transfers = op->kind == LOAD || op->kind == STORE;
    bool multiplies = op->kind >= MUL && op->kind < MOVE_PAIR;
    bool slow =
        op->kind == LOAD || op->kind == MOVE_PAIR || op->variant & (MULTIPLE | EXCLUSIVE) ||
        (multiplies && (has_variable_latency(core, op) || fixed_multiply_cycles(core, op) > 1));
    if (jumps || op->kind >= TRAP)
        return taint_site(t, SITE_BRANCH, t->doubt, runs);
    if (transfers)
        taint_site(t, SITE_SKIPPED_ACCESS, t->doubt, runs);
    if (slow)
        taint_site(t, SITE_SKIPPED_CYCLES, t->doubt, runs);
    if (!transfers && !slow)
        taint_site(t, SITE_PREDICATE, t->doubt, runs);
}

/* Whether the moves of LEAKLAB_DECLASSIFY start here; see firmware/runtime/include/leaklab.h. */
static bool is_request(Machine *m, const Op *op)
{
    static const uint8_t marker[] = {12, 10, 12, 9};
    for (unsigned i = 0; i < sizeof marker; op = fetch(m, m->pc + 2 * ++i))
        if (!op || op->kind != ORR || op->length != 2 || op->rd != marker[i] || op->rm != op->rd)
            return false;
    return true;
}

/* Bytes outside writable memory hold no taint, and end the request. */
static void declassify(Machine *m, uint32_t address, uint32_t size)
{
    Taint *t = m->taint;
    uint32_t *cell;
    for (uint32_t i = 0; i < size && (cell = cells_at(m, address + i, 1)); i++) {
        t->release_hash = (t->release_hash ^ load(m, address + i, 1)[0]) * 0x9E3779B1u + 1;
        t->releases += (*cell & 0xFF) != 0;
        *cell = 0;
    }
}

void taint_before(Machine *m, const Op *op)
{
    Taint *t = m->taint;
    unsigned condition = m->context.it ? m->context.it >> 4 : ALWAYS;
    bool runs = any(holds(m->r[APSR], condition));
    t->pc = m->pc;
    t->doubt = m->context.it ? condition_of(m, condition) : CLEAN;
    if (t->doubt.bits)
        note_predicate(m, op, runs);
    else if (!runs)
        return;

    if (runs && has_variable_latency(m->panel.core, op))
        taint_site(t, SITE_LATENCY, either(t, t->r[op->rn], t->r[op->rm]),
                   variable_cycles(op, m->r[op->rn], m->r[op->rm])[0]);
    switch (op->kind) {
    case AND ... MOVE_PAIR:
        if (op->rd == 12 && !m->context.it && is_request(m, op))
            declassify(m, m->r[0][0], m->r[1][0]);
        return taint_data(m, op);
    case LOAD ... STORE: return transfer(m, op, runs);
    case BRANCH ... BRANCH_TABLE:
        if (runs)
            branch(m, op);
        return taint_write(t, op->rd, ~0u, CLEAN);
    }
}

void taint_free(Machine *m)
{
    for (unsigned i = 0; m->taint && i < m->region_count; i++)
        free(m->taint->memory[i]);
    free(m->taint);
    m->taint = NULL;
}

/* Track from here on, with nothing tainted yet. NULL if there is no memory for it. */
EXPORT Taint *taint_start(Machine *m)
{
    taint_free(m);
    m->taint = calloc(1, sizeof(Taint));
    for (unsigned i = 0; m->taint && i < m->region_count; i++)
        if (m->regions[i].words && !(m->taint->memory[i] = calloc(m->regions[i].size + 1, 4)))
            taint_free(m);
    return m->taint;
}

/* These two say that some `bits` of memory or a register hold the secret input with this `number`.
 */
EXPORT bool taint_memory(Machine *m, uint32_t address, uint32_t size, unsigned number,
                         const uint8_t *bits)
{
    uint32_t *cells = cells_at(m, address, size), origin = taint_input(m->taint, number);
    for (uint32_t i = 0; cells && i < size; i++)
        cells[i] = origin << 8 | bits[i];
    return cells;
}

EXPORT void taint_register(Machine *m, unsigned index, uint32_t bits, unsigned number)
{
    m->taint->r[index] = (Shadow){bits, taint_input(m->taint, number)};
}

#endif
