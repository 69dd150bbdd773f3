/* Runs one instruction for the group. */
#include "execute.h"
#include "pipeline.h"
#include "timing.h"

void check_stack(Machine *m)
{
    Value sp = register_view(m, SP);
    uint32_t lowest = is_shared(sp) ? number_of(sp) : smallest(*row_at(sp), m->active);
    if (lowest < m->control.lowest_sp)
        m->control.lowest_sp = lowest;
    if (lowest < m->control.stack_limit) {
        m->leader = smallest(lane_numbers(), m->active & (Row)(row_of(sp) == lowest));
        fail(m, STACK_OVERFLOW, lowest);
    }
}

void write_value(Machine *m, unsigned index, Value value)
{
    write_register(m, index, value);
}

/* It is out of line, to keep the instructions small. */
void report_stall(Machine *m, unsigned cycles)
{
    report_cycles(m, IDLE, cycles);
}

static __attribute__((noinline)) void execute_idle(Machine *m, const Op *op)
{
    unsigned cycles = m->pairing ? 0 : issue(m, op, (Course){0}).setup;
    report_cycles(m, IDLE, cycles + system_cycles(&m->control.core, op));
}

INLINE void execute(Machine *m, const Op *op)
{
    switch (op->kind) {
    case AND ... USAD8: return execute_compute(m, op);
    case FLOAT_ADD ... FLOAT_SELECT: return execute_float(m, op);
    case MUL ... MOVE_PAIR: return execute_multiply(m, op);
    case LOAD ... STORE: return execute_transfer(m, op);
    case BRANCH ... BRANCH_TABLE: return execute_branch(m, op);
    case IT ... BARRIER: return execute_idle(m, op);
    case TRAP: return fail(m, TRAPPED, 0);
    case DOUBLE_PRECISION: return fail(m, NO_DOUBLE_PRECISION, 0);
    case TRUSTZONE: return fail(m, NO_TRUSTZONE, 0);
    default: return fail(m, UNKNOWN_INSTRUCTION, 0);
    }
}

static __attribute__((noinline)) void execute_if(Machine *m, const Op *op)
{
    Row passing = holds(m->r[APSR], m->context.it >> 4);
    /* The group can stay whole where running takes as long as skipping, now and afterwards. */
    bool alike = op->kind <= USAD8 && !op->feeds && m->queue.tail != LOAD_TAIL;
    bool executes = alike ? any(passing & m->group) : agree(m, passing);
    if (executes) {
        set_active(m, passing);
        if (all_act(m))
            execute(m, op);
        else
            in_active_lanes(m, execute_compute, op);
        set_active(m, m->group);
    } else {
        report_skip(m, op);
        report_cycles(m, IDLE, issue(m, op, (Course){.skipped = true}).setup);
    }
    hash_rows(m, PREDICATE_HASH, &passing);
    m->context.it = m->context.it & 7 ? (m->context.it & 0xE0) | (m->context.it << 1 & 0x1F) : 0;
}

/* The stall is spent last, because a lane that leaves the group begins the instruction again. */
static __attribute__((noinline)) void execute_stalling(Machine *m, const Op *op)
{
    const Core *core = &m->control.core;
    Pipeline before = {.packed = agree(m, m->r[PIPELINE])};
    bool in_block = m->context.it;
    bool runs = !in_block || agree(m, holds(m->r[APSR], m->context.it >> 4));
    uint32_t began = m->elapsed;
    m->pairing = pairing_of(before, op, in_block);
    if (in_block)
        execute_if(m, op);
    else
        execute(m, op);
    report_cycles(m, IDLE, stall_cycles(core, before, op, runs, in_block));
    Pipeline after = m->elapsed == began ? before : left_by(core, op, runs, in_block);
    if (m->pairing)
        after.pairing = 0;
    m->r[PIPELINE] =
        choose(m->group, splat(m->event.marks & JUMPED ? 0 : after.packed), m->r[PIPELINE]);
}

INLINE void step(Machine *m)
{
    const Op *op = fetch(m, m->pc);
    if (!op)
        return fail(m, BAD_FETCH, m->pc);
    if (RARELY(op->needs & ~m->control.core.features)) {
        if (!(op->needs & TRIGGER))
            return fail(m, WRONG_CORE, op->needs);
        trigger(m, op->request == TRIGGER_HIGH);
    }
    uint32_t began = m->elapsed;
    m->next_pc = m->pc + op->length;
    if (RARELY(op->rn == PC || op->rm == PC))
        m->r[PC] = splat(m->pc + 4);
    make_room(m);
    report_fetch(m, op);

    if (RARELY(m->stalls))
        execute_stalling(m, op);
    else if (RARELY(m->context.it))
        execute_if(m, op);
    else
        execute(m, op);
    if (RARELY(op->kind == IT))
        m->context.it = op->imm;
    m->pc = m->next_pc;
    report_retirement(m, op, m->elapsed - began);
}

void run_instructions(Machine *m)
{
    do
        step(m);
    while (m->pc < m->yield_pc && can_run(m));
}
