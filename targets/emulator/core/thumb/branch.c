/* Branches, calls and returns. */
#include "execute.h"
#include "pipeline.h"
#include "timing.h"

/* Go to `target` after this instruction, and spend `refill` cycles on that. */
void jump(Machine *m, const Op *op, uint32_t target, unsigned refill)
{
    if (op->variant & INTERWORK && target % 2 == 0)
        return fail(m, NOT_THUMB, target);
    target &= ~1u;
    if (!fetch(m, target) && target != FINISHED)
        return fail(m, BAD_FETCH, target);
    report_jump(m, target, op->rd == LR ? CALLED : op->variant & RETURN ? RETURNED : 0);
    m->next_pc = target;
    report_cycles(m, REFILLING, refill);
}

static void report_look_up(Machine *m, const Op *op, uint32_t address, uint32_t entry,
                           unsigned setup)
{
    report_address(m, op, shared_address(address));
    report_cycles(m, ADDRESSING, setup);
    report_data(m, op, false, PC, shared_address(address), NULL, shared(entry));
    report_cycles(m, LOADING, 1);
}

/* The lanes that go further run first, so that the others never meet them at this branch again. */
static bool agree_on_condition(Machine *m, const Op *op)
{
    bool backward = op->imm <= m->pc;
    return !agree(m, holds(m->r[APSR], op->condition ^ backward)) == backward;
}

void execute_branch(Machine *m, const Op *op)
{
    uint32_t target = op->imm, address = 0, entry = 0;
    bool taken = true;
    switch (op->kind) {
    case BRANCH: taken = op->condition == ALWAYS || agree_on_condition(m, op); break;
    case BRANCH_ZERO:
        taken = !agree(m, (Row)(register_row(m, op->rn) == 0)) == !!(op->variant & SUBTRACT);
        break;
    case BRANCH_TO: target = agree(m, register_row(m, op->rn) + register_row(m, op->rm)); break;
    default:
        address = agree(m, address_of(m, op));
        entry = agree(m, load_row(m, shared_address(address), op->width / 8));
        target = m->pc + 4 + 2 * entry;
    }
    bool looks_up = op->kind == BRANCH_TABLE, flash = looks_up && in_flash(m, address);
    Timing timing = issue(m, op, (Course){.target = target & ~1u, .taken = taken, .flash = flash});
    if (looks_up)
        report_look_up(m, op, address, entry, timing.setup);
    report_branch(m, op, taken);
    read_register(m, op->rn, BUS_A);
    read_register(m, op->rm, BUS_B);
    write_number(m, op->rd, m->next_pc | 1);
    report_cycles(m, BRANCHING, !(m->pairing & (taken ? PAIRS_TAKEN : PAIRS)));
    if (taken)
        jump(m, op, target, timing.refill);
}
