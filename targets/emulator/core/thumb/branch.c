/* Branches, calls and returns. */
#include "execute.h"
#include "pipeline.h"
#include "timing.h"

static void note_call(Machine *m, uint32_t return_address, int change)
{
    m->context.callers += change * (int)(return_address * 0x9E3779B1u >> 24);
    m->context.depth += change;
    /* Waiting lanes cannot be met inside a call, but may be once it returns. */
    if (m->yield_pc != UINT32_MAX)
        m->yield_pc = change > 0 && m->yield_pc > m->pc ? FINISHED : 0;
}

/* Go to `target` after this instruction, and spend `refill` cycles on that. */
void jump(Machine *m, const Op *op, uint32_t target, unsigned refill)
{
    if (op->variant & INTERWORK && target % 2 == 0)
        return fail(m, NOT_THUMB, target);
    target &= ~1u;
    if (!fetch(m, target) && target != FINISHED)
        return fail(m, BAD_FETCH, target);
    if (op->rd == LR)
        note_call(m, m->next_pc, 1);
    else if (op->variant & RETURN)
        note_call(m, target, -1);
    report_jump(m, target, op->rd == LR ? CALLED : op->variant & RETURN ? RETURNED : 0);
    m->next_pc = target;
    report_cycles(m, REFILLING, refill);
}

static void report_look_up(Machine *m, const Op *op, uint32_t address, uint32_t entry,
                           unsigned setup)
{
    report_address(m, op, address);
    report_cycles(m, ADDRESSING, setup);
    report_data(m, op, PC, address, splat(entry));
    report_cycles(m, LOADING, 1);
}

void execute_branch(Machine *m, const Op *op)
{
    uint32_t target = op->imm, address = 0, entry = 0;
    bool taken = true;
    switch (op->kind) {
    case BRANCH:
        taken = op->condition == ALWAYS || agree(m, holds(m->r[APSR], op->condition));
        break;
    case BRANCH_ZERO:
        taken = !agree(m, (Row)(m->r[op->rn] == 0)) == !!(op->variant & SUBTRACT);
        break;
    case BRANCH_TO: target = agree(m, m->r[op->rn] + m->r[op->rm]); break;
    default:
        address = agree(m, address_of(m, op));
        entry = agree(m, load(m, address, op->width / 8));
        target = m->pc + 4 + 2 * entry;
    }
    bool looks_up = op->kind == BRANCH_TABLE, flash = looks_up && in_flash(m, address);
    Timing timing = issue(m, op, (Course){.target = target & ~1u, .taken = taken, .flash = flash});
    if (looks_up)
        report_look_up(m, op, address, entry, timing.setup);
    report_branch(m, op, taken);
    read_register(m, op->rn, BUS_A);
    read_register(m, op->rm, BUS_B);
    write_register(m, op->rd, splat(m->next_pc | 1));
    report_cycles(m, BRANCHING, !(m->pairing & (taken ? PAIRS_TAKEN : PAIRS)));
    if (taken)
        jump(m, op, target, timing.refill);
}
