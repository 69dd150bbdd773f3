/* Where taint decides a branch, a jump, a latency, or whether an instruction runs. */
#include "../thumb/execute.h"
#include "../thumb/pipeline.h"
#include "../thumb/timing.h"
#include "taint.h"

uint32_t deciding_flips(const Machine *m, unsigned condition)
{
    uint32_t open = condition == ALWAYS ? 0 : m->taint->r[APSR].open & 15u << FLAG_V;
    for (uint32_t flips = open; flips; flips = (flips - 1) & open)
        if (any(holds(m->r[APSR] ^ flips, condition) ^ holds(m->r[APSR], condition)))
            return flips;
    return 0;
}

Shadow condition_of(const Machine *m, unsigned condition)
{
    enum { N = 1u << FLAG_N, Z = 1u << FLAG_Z };
    static const uint32_t reads[] = {Z, C, N, V, C | Z, N | V, N | V | Z};
    Shadow apsr = m->taint->r[APSR];
    if (!deciding_flips(m, condition))
        return CLEAN;
    return derived(apsr, all_if(apsr.secret & reads[condition / 2]), ~0u);
}

/* A decision is one bit, however many went into it. */
static void note_decision(Taint *t, Use use, Shadow cause, bool outcome)
{
    taint_site(t, use, derived(cause, cause.secret != 0, cause.open != 0), outcome);
}

static bool takes_longer_than_skipping(const Machine *m, const Op *op)
{
    const Core *core = &m->control.core;
    const Shadow *r = m->taint->r;
    uint32_t may_be_set = address_of(m, op)[0] | r[op->rn].open | r[op->rm].open << op->amount;
    switch (op->kind) {
    case FLOAT_ADD ... FLOAT_SELECT: return float_cycles(core, op) > 1;
    case MUL ... MOVE_PAIR: return has_variable_latency(core, op) || fixed_cycles(core, op) > 1;
    case LOAD ... STORE:
        return has_address_cycle(core, op) || op->count > 1 ||
               unaligned_cycles(may_be_set, op->width / 8);
    default: return system_cycles(core, op);
    }
}

/* Whether running `op` and skipping it take other cycles, or leave the fetch unit otherwise. */
static bool condition_moves_queue(Machine *m, const Op *op)
{
    Course runs = {.in_block = true}, skips = {.in_block = true, .skipped = true};
    Timing ran = timing_of(m, op, runs), skipped = timing_of(m, op, skips);
    return ran.after.packed != skipped.after.packed ||
           ran.stall + ran.setup + work_cycles(op, runs) != (unsigned)skipped.stall + skipped.setup;
}

/* Taint decides whether `op` runs. That is harmless only if running looks like skipping. */
static void note_predicate(Machine *m, const Op *op, bool runs)
{
    Taint *t = m->taint;
    bool jumps = (op->kind >= BRANCH && op->kind <= BRANCH_TABLE) || op->variant & INTERWORK;
    bool transfers = op->kind == LOAD || op->kind == STORE;
    if (jumps || op->kind >= TRAP)
        return note_decision(t, SITE_BRANCH, t->predicate, runs);
    bool slow = takes_longer_than_skipping(m, op) ||
                (m->context.it && (condition_moves_stalls(m, op) || condition_moves_queue(m, op)));
    if (transfers)
        note_decision(t, SITE_SKIPPED_ACCESS, t->predicate, runs);
    if (slow)
        note_decision(t, SITE_SKIPPED_CYCLES, t->predicate, runs);
    if (!transfers && !slow)
        note_decision(t, SITE_PREDICATE, t->predicate, runs);
}

/* Above the marks stands the largest hash of what the condition tested. So two runs that tested
 * other values can be told apart, even if they went the same way. */
static void note_condition(Taint *t, bool holds, uint32_t tested)
{
    uint32_t hash = (tested + 1) * 0x9E3779B1u & ~0xFFu, before = *t->covered & ~0xFFu;
    *t->covered = (hash > before ? hash : before) | (*t->covered & 0xFF) | (holds ? HELD : FAILED);
}

void taint_fetch(Machine *m, const Op *op)
{
    Taint *t = m->taint;
    unsigned condition = m->context.it ? m->context.it >> 4 : ALWAYS;
    t->pc = m->pc;
    t->time++;
    t->covered = t->coverage[m->code - m->regions] + (m->pc - m->code->start) / 2;
    t->address = t->base = t->target = t->predicate = CLEAN;
    t->skipped = false;
    if (t->force_count)
        force_instruction(m, op, m->context.it ? condition : op->condition);
    bool runs = condition == ALWAYS || any(holds(m->r[APSR], condition));
    *t->covered |= runs ? RAN : 0;
    if (condition != ALWAYS)
        note_condition(t, runs, t->comparison.value - t->comparison.with);
    if (m->context.it)
        t->predicate = condition_of(m, condition);
    if (op->variant & EXCLUSIVE && op->kind == STORE)
        t->predicate = either(t, t->predicate, spread(t->r[MONITOR]));
    if (t->predicate.open)
        note_predicate(m, op, runs);
    if (op->request && runs && m->r[1][0]) {
        if (op->request == DECLASSIFY && !m->context.it)
            taint_declassify(m, m->r[0][0], m->r[1][0]);
        if (op->request == CLASSIFY)
            taint_classify(m, m->r[0][0], m->r[1][0]);
    }
}

/* If taint kept `op` from running, it reaches whatever `op` would have written. */
void taint_skip(Machine *m, const Op *op)
{
    m->taint->skipped = true;
    if (!m->taint->predicate.open)
        return;
    if (op->kind <= MOVE_PAIR)
        return taint_computation(m, op);
    for (unsigned i = 0; i < op->count; i++)
        taint_transfer(m, op, op->list[i], address_of(m, op)[0] + 4 * i);
}

void taint_latency(Machine *m, const Op *op, unsigned cycles)
{
    Taint *t = m->taint;
    taint_site(t, SITE_LATENCY, either(t, t->r[op->rn], t->r[op->rm]), cycles);
}

void taint_branch(Machine *m, const Op *op, bool taken)
{
    Taint *t = m->taint;
    if (op->kind == BRANCH_TO)
        t->target = either(t, t->r[op->rn], t->r[op->rm]);
    if (op->kind != BRANCH_ZERO && op->condition == ALWAYS)
        return;
    uint32_t difference = t->comparison.value - t->comparison.with;
    note_condition(t, taken, op->kind == BRANCH_ZERO ? m->r[op->rn][0] : difference);
    if (op->kind == BRANCH) {
        note_decision(t, SITE_BRANCH, condition_of(m, op->condition), taken);
        note_bound(m, op->condition);
    } else if (!(m->r[op->rn][0] & ~t->r[op->rn].open)) {
        note_decision(t, SITE_BRANCH, t->r[op->rn], taken);
        if (t->comparing && t->r[op->rn].open && !t->r[op->rn].secret)
            taint_compared(t, true, m->r[op->rn][0], 0);
    }
}

void taint_jump(Machine *m, uint32_t target)
{
    taint_site(m->taint, SITE_TARGET, m->taint->target, target);
}

/* A transfer or a branch may also write a base register, a status or a return address. */
void taint_retire(Machine *m, const Op *op)
{
    Taint *t = m->taint;
    if (op->kind <= MOVE_PAIR || (t->skipped && !t->predicate.open))
        return;
    taint_write(t, op->variant & WRITE_BACK ? op->rn : NOWHERE, ~0u, t->base);
    taint_write(t, op->variant & EXCLUSIVE ? MONITOR : NOWHERE, ~0u, CLEAN);
    taint_write(t, op->rd, ~0u, CLEAN);
    taint_calls(m);
}
