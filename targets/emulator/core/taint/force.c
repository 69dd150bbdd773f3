/* Forcing: a run goes a way that its inputs do not, because its open bits are given other values.
 * The instructions then run as they always do. */
#include "../thumb/execute.h"
#include "taint.h"

enum { CARRY_SET = 2, HIGHER = 8 }; /* Condition codes; the next of each is its opposite. */
enum { FRAME_WORDS = 64 };
enum { BOUND_LIFE = 16 }; /* Instructions from a range check to the table that it guards. */

/* The force to apply to this instruction, or NULL. It is counted as applied. */
const Force *force_due(Taint *t, Forcing kind)
{
    for (Force *force = t->forces; force < t->forces + t->force_count; force++) {
        bool here = force->kind == kind && force->pc == t->pc && force->stack == t->stack;
        if (here && force->count < force->limit && t->time >= force->time) {
            force->time = force->count++ ? force->time : t->time;
            return force;
        }
        if (!force->count)
            break;
    }
    return NULL;
}

/* `op` sets the flags. Remember it if it compares an open register with a constant. */
void note_comparison(Machine *m, const Op *op)
{
    Taint *t = m->taint;
    bool plain = op->kind == SUB && op->rd == NOWHERE && op->shift == LSL && !op->amount;
    bool compares = plain && !m->context.it && t->r[op->rn].open && !t->r[op->rm].open;
    t->comparison.index = compares ? op->rn : NOWHERE;
    t->comparison.value = m->r[op->rn][0];
    t->comparison.with = m->r[op->rm][0] | op->imm;
}

/* A branch on `condition` is a range check if it follows a comparison that found a value low. */
void note_bound(Machine *m, unsigned condition)
{
    Taint *t = m->taint;
    bool strict = (condition & ~1u) == CARRY_SET, checks = strict || (condition & ~1u) == HIGHER;
    if (checks && t->comparison.index != NOWHERE &&
        (uint64_t)t->comparison.value + strict <= t->comparison.with) {
        t->bound.value = t->comparison.value;
        t->bound.limit = t->comparison.with - strict;
        t->bound.until = t->time + BOUND_LIFE;
    }
}

/* What a load at an open address can read: by the range check before it, or by its index's bits. */
Table table_of(const Machine *m, const Op *op, uint32_t address)
{
    const Taint *t = m->taint;
    uint32_t size = op->width / 8, base = m->r[op->rn][0], index = m->r[op->rm][0] << op->amount;
    uint32_t base_open = t->r[op->rn].open, index_open = t->r[op->rm].open << op->amount;
    uint32_t offset = base_open ? base : index, open = base_open | index_open;
    if (base_open && index_open)
        return (Table){0};
    bool checked = t->time < t->bound.until && t->bound.limit < 1u << 16;
    if (checked && (op->rm == ZERO || offset == t->bound.value * size))
        return (Table){address - t->bound.value * size, -size, t->bound.limit * size};
    /* Once an index has been added to its base, carries hide which values it has. */
    return op->rm == ZERO ? (Table){0} : (Table){address - (offset & open), open, open};
}

/* Give `value` to the open copies of `old` in registers and on top of the stack. */
static void replace_copies(Machine *m, uint32_t old, uint32_t value)
{
    for (unsigned index = 0; index < SP; index++)
        if (m->taint->r[index].open && m->r[index][0] == old)
            m->r[index] = splat(value);
    const Cell *cell;
    for (uint32_t i = 0, at = m->r[SP][0]; i < FRAME_WORDS && (cell = taint_cells(m, at, 4));
         i++, at += 4)
        if (cell->open && load_row(m, shared_address(at), 4)[0] == old)
            store(m, shared_address(at), 4, shared(value));
}

/* Where the flags come from a comparison, give its register a value that goes the wanted way, so
 * that the arm gets what it was checked for. False if there is none next to the constant. */
static bool force_comparison(Machine *m, unsigned condition, bool wanted)
{
    Taint *t = m->taint;
    unsigned index = t->comparison.index;
    uint32_t with = t->comparison.with, tries[] = {with, with + 1, with - 1};
    if (index == NOWHERE || m->r[index][0] != t->comparison.value)
        return false;
    for (unsigned i = 0; i < 3; i++) {
        Row flags = negative_and_zero(splat(tries[i] - with)) | (tries[i] >= with ? C : 0u);
        bool possible = !((tries[i] ^ t->comparison.value) & ~t->r[index].open);
        if (possible && any(holds(flags, condition)) == wanted) {
            if (t->comparison.value > 255) /* A smaller one may be elsewhere by chance. */
                replace_copies(m, t->comparison.value, tries[i]);
            m->r[index] = splat(t->comparison.value = tries[i]);
            write_flags(m, NZ | C | V, flags);
            return true;
        }
    }
    return false;
}

/* Apply the forces that are due before `op`, which runs or branches on `condition`. */
void force_instruction(Machine *m, const Op *op, unsigned condition)
{
    Taint *t = m->taint;
    const Force *force;
    uint32_t flips = deciding_flips(m, condition), open = t->r[op->rn].open;
    if (flips && (force = force_due(t, FORCE_CONDITION)) &&
        any(holds(m->r[APSR], condition)) != force->value &&
        !force_comparison(m, condition, force->value))
        m->r[APSR] ^= flips;

    bool may_be_zero = open && !(m->r[op->rn][0] & ~open);
    if (op->kind == BRANCH_ZERO && may_be_zero && (force = force_due(t, FORCE_CONDITION))) {
        uint32_t nonzero = m->r[op->rn][0] ? m->r[op->rn][0] : open & -open;
        m->r[op->rn] = splat(force->value == !(op->variant & SUBTRACT) ? 0 : nonzero);
    }

    bool loads = op->kind == LOAD || op->kind == BRANCH_TABLE;
    if (loads && (open || t->r[op->rm].open) && (force = force_due(t, FORCE_ADDRESS))) {
        int32_t change = force->value - address_of(m, op)[0];
        m->r[open ? op->rn : op->rm] += (uint32_t)(open ? change : change >> op->amount);
    }
}
