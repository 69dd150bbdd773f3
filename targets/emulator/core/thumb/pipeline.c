#include "pipeline.h"

#include "execute.h"

static bool writes_flags(const Op *op, bool in_block)
{
    return op->flags == SET_FLAGS || (op->flags == SET_FLAGS_OUTSIDE_IT && !in_block);
}

/* The shifter has the first stage and the ALU the second. A plain shift or move needs only one. */
static bool shifts_then_computes(const Op *op)
{
    bool shifts = op->amount || op->shift == RRX || op->variant & IMMEDIATE_CARRY;
    return op->kind <= RSB && shifts && (op->rn != ZERO || op->kind == ORN);
}

static bool extends_and_adds(const Op *op)
{
    return (op->kind == EXTEND || op->kind == EXTEND_PAIR) && op->rn != ZERO;
}

/* It holds up the pipeline until its flags are ready, and by then its result is too. */
static bool holds_for_flags(const Core *core, const Op *op, bool in_block)
{
    return core->late_results && writes_flags(op, in_block) &&
           (op->kind == MUL || (shifts_then_computes(op) && op->variant & IMMEDIATE_CARRY));
}

static bool is_late(const Core *core, const Op *op)
{
    if (is_float(op)) /* With late results, a multiply-add's cycles already cover its latency. */
        return op->kind != FLOAT_SELECT && !(core->late_results && op->ra != ZERO);
    bool multiplies = op->kind >= MUL && op->kind <= UMAAL;
    return core->late_results && (op->kind == LOAD || multiplies || op->needs & DSP ||
                                  op->kind == SATURATE || shifts_then_computes(op));
}

Pipeline left_by(const Core *core, const Op *op, bool runs, bool in_block)
{
    Pipeline after = {0};
    bool flags = runs && writes_flags(op, in_block);
    if (core->dual_issue && op->length == 2)
        after.pairing = flags ? PAIRS : PAIRS | PAIRS_TAKEN;
    if (runs && is_late(core, op) && !holds_for_flags(core, op, in_block)) {
        after.loaded = op->kind == LOAD;
        after.late = 1 + (after.loaded ? op->list[op->count - 1] : op->rd);
        after.late_too = 1 + (flags ? APSR : op->rd_high);
    }
    return after;
}

static bool awaits(Pipeline before, unsigned row)
{
    return before.late == row + 1 || before.late_too == row + 1;
}

/* Integer addends and stored integers are needed a stage later than other operands. */
static bool awaits_operand(Pipeline before, const Op *op)
{
    bool chains = extends_and_adds(op) && !before.loaded;
    bool reads_flags = op->kind == ADC || op->kind == SBC || op->shift == RRX;
    bool waits = (awaits(before, op->rn) && !chains) || awaits(before, op->rm) ||
                 awaits(before, op->rs) || (is_float(op) && awaits(before, op->ra)) ||
                 ((reads_flags || op->condition != ALWAYS) && awaits(before, APSR));
    for (unsigned i = 0; op->kind == STORE && op->needs & FPU && i < op->count; i++)
        waits |= !before.loaded && awaits(before, op->list[i]);
    return waits;
}

unsigned stall_cycles(const Core *core, Pipeline before, const Op *op, bool runs, bool in_block)
{
    bool waits = (in_block && awaits(before, APSR)) || (runs && awaits_operand(before, op));
    return waits + (runs && holds_for_flags(core, op, in_block));
}

unsigned pairing_of(Pipeline before, const Op *op, bool in_block)
{
    bool second = op->kind == IT || op->kind == NOP || op->kind == BRANCH;
    return second && op->length == 2 && !in_block ? before.pairing : 0;
}

/* Whether the code at `pc` can tell `ran` from `skipped`. It is in an IT block if `in_block`. */
static bool tells_apart(Machine *m, uint32_t pc, Pipeline ran, Pipeline skipped, bool runs,
                        bool in_block)
{
    const Core *core = &m->control.core;
    const Op *op = fetch(m, pc);
    if (!op)
        return false;
    if (stall_cycles(core, ran, op, runs, in_block) !=
        stall_cycles(core, skipped, op, runs, in_block))
        return true;
    unsigned pairing = pairing_of(ran, op, in_block);
    if (op->kind == BRANCH && pairing != pairing_of(skipped, op, in_block))
        return true;
    ran.pairing = skipped.pairing = 0; /* What takes no cycle passes the late results on. */
    return pairing && tells_apart(m, pc + op->length, ran, skipped, true, op->kind == IT);
}

bool condition_moves_stalls(Machine *m, const Op *op)
{
    const Core *core = &m->control.core;
    Pipeline before = {.packed = m->r[PIPELINE][0]};
    if (stall_cycles(core, before, op, true, true) != stall_cycles(core, before, op, false, true))
        return true;
    unsigned it = m->context.it;
    bool block_goes_on = it & 7;
    bool excludes_next = block_goes_on && (it ^ it << 1) & 0x10 && !writes_flags(op, true);
    return tells_apart(m, m->pc + op->length, left_by(core, op, true, true),
                       left_by(core, op, false, true), !excludes_next, block_goes_on);
}
