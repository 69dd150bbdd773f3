/* Runs one instruction for the group. */
#include "memory.h"
#include "registers.h"
#include "taint.h"
#include "timing.h"

void check_stack(Machine *m)
{
    uint32_t lowest = smallest(m->r[SP], m->active);
    if (lowest < m->panel.lowest_sp)
        m->panel.lowest_sp = lowest;
    if (lowest < m->panel.stack_limit) {
        m->leader = smallest(lane_numbers(), m->active & (Row)(m->r[SP] == lowest));
        fail(m, STACK_OVERFLOW, lowest);
    }
}

static bool is_available(const Panel *panel, const Op *op)
{
    return op->needs == FPU ? panel->fpu : op->needs <= panel->core;
}

static void execute(Machine *m, const Op *op)
{
    switch (op->kind) {
    case AND ... USAD8: return execute_compute(m, op);
    case MUL ... MOVE_PAIR: return execute_multiply(m, op);
    case LOAD ... STORE: return execute_transfer(m, op);
    case BRANCH ... BRANCH_TABLE: return execute_branch(m, op);
    case IT ... BARRIER: return stall(m, IDLE, 1 + system_cycles(m->panel.core, op));
    case TRAP: return fail(m, TRAPPED, 0);
    case FLOATING_POINT: return fail(m, NO_FLOATING_POINT, 0);
    default: return fail(m, UNKNOWN_INSTRUCTION, 0);
    }
}

/* Runs an instruction within an IT block, and says whether any lane's condition held. */
static bool execute_if(Machine *m, const Op *op)
{
    Row passing = holds(m->r[APSR], m->context.it >> 4);
    /* A one-cycle computation takes as long as skipping it does, so the group can stay whole. */
    bool executes = op->kind <= USAD8 ? any(passing & m->group) : agree(m, passing);
    if (executes) {
        m->active &= passing;
        execute(m, op);
        m->active = m->group;
    } else {
        m->event.marks |= SKIPPED;
        tick(m, IDLE);
    }
    hash(m, PREDICATE_HASH, passing);
    m->context.it = m->context.it & 7 ? (m->context.it & 0xE0) | (m->context.it << 1 & 0x1F) : 0;
    return executes;
}

void step(Machine *m)
{
    const Op *op = fetch(m, m->pc);
    if (!op)
        return fail(m, BAD_FETCH, m->pc);
    if (!is_available(&m->panel, op))
        return fail(m, WRONG_CORE, op->needs);
    uint32_t began = m->elapsed;
    m->event = (Event){.pc = m->pc};
    m->next_pc = m->pc + op->length;
    note_fetch(m, op);
    if (op->rn == PC || op->rm == PC)
        m->r[PC] = splat(m->pc + 4);
    if (LANES == 1 && m->taint)
        taint_before(m, op);

    bool executed = true;
    if (m->context.it)
        executed = execute_if(m, op);
    else
        execute(m, op);
    if (op->kind != LOAD || !executed)
        m->context.loaded = NOWHERE;
    if (op->kind == IT)
        m->context.it = op->imm;
    m->pc = m->next_pc;

    if (LANES == 1 && m->taint)
        taint_after(m);
    if (LANES == 1 && m->panel.events) {
        m->event.cycles = m->elapsed - began;
        m->event.sp = m->r[SP][0];
        m->panel.events[m->panel.events_used++] = m->event;
    }
}
