/* Cores without a model of their fetch unit give each kind of instruction a fixed cost. */
#include "timing.h"

#include "../engine/memory.h"

static unsigned refill_cycles(Machine *m, const Op *op, uint32_t target)
{
    const Core *core = &m->control.core;
    const Op *next = fetch(m, target);
    unsigned refill = op->kind == LOAD                     ? core->load_pc
                      : op->kind == BRANCH_TABLE           ? core->table_branch
                      : op->kind == BRANCH && op->rd == LR ? core->call
                                                           : core->branch;
    return refill + (next && next->length == 4 && target % 4 ? core->straddle : 0);
}

Timing timing_of(Machine *m, const Op *op, Course course)
{
    const Core *core = &m->control.core;
    if (core->prefetch)
        return prefetch_timing(m, op, course);
    bool transfers = op->kind == LOAD || op->kind == STORE;
    return (Timing){
        .setup = is_idle(op, course) ? 1
                 : transfers         ? has_address_cycle(core, op) + course.extra
                                     : 0,
        .refill = course.taken ? refill_cycles(m, op, course.target) : 0,
    };
}
