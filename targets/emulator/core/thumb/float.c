/* The FPU's arithmetic. Each lane has its own FPSCR, so it runs lane by lane. */
#include "execute.h"
#include "float32.h"
#include "timing.h"

static uint32_t result_of(const Op *op, uint32_t a, uint32_t b, uint32_t addend, uint32_t *fpscr)
{
    bool subtract = op->variant & SUBTRACT, signalling = op->variant & SIGNALLING;
    uint32_t flip = subtract ? SIGN : 0;
    Fixed fixed = {op->width, op->amount, op->variant & SIGNED};
    addend ^= op->variant & NEGATE_ADDEND ? SIGN : 0;
    switch (op->kind) {
    case FLOAT_ADD: return float_add(a, b, subtract, fpscr);
    case FLOAT_MUL: {
        uint32_t product = float_multiply(a, b, fpscr) ^ flip;
        return op->ra == ZERO ? product : float_add(addend, product, false, fpscr);
    }
    case FLOAT_FUSED: return float_fused(addend, a ^ flip, b, fpscr);
    case FLOAT_DIVIDE: return float_divide(a, b, fpscr);
    case FLOAT_ROOT: return float_root(b, fpscr);
    case FLOAT_EXTREME: return float_extreme(a, b, subtract, fpscr);
    case FLOAT_ROUND: return float_round(b, op->imm, signalling, fpscr);
    case FLOAT_TO_FIXED: return float_to_fixed(b, fixed, op->imm, fpscr);
    case FLOAT_FROM_FIXED: return float_from_fixed(b, fixed, op->imm, fpscr);
    case FLOAT_TO_HALF: return float_to_half(b, fpscr) * 0x10001;
    case FLOAT_FROM_HALF: return float_from_half(op->variant & TOP_B ? b >> 16 : b, fpscr);
    default: float_compare(a, b, signalling, fpscr); return 0;
    }
}

void execute_float(Machine *m, const Op *op)
{
    Activity activity = op->kind == FLOAT_DIVIDE || op->kind == FLOAT_ROOT ? DIVIDING
                        : op->kind == FLOAT_MUL || op->kind == FLOAT_FUSED ? MULTIPLYING
                                                                           : COMPUTING;
    unsigned extra = float_cycles(&m->control.core, op) - 1;
    issue(m, op, (Course){.extra = extra});
    report_computation(m, op);
    Row a = row_of(read_register(m, op->rn, BUS_A)), b = row_of(read_register(m, op->rm, BUS_B));
    Row result = {0};
    if (op->kind == FLOAT_SELECT)
        result = choose(holds(m->r[APSR], op->condition), a, b);
    else
        EACH_LANE (lane)
            if (lanes_of(&m->active)[lane])
                ((uint32_t *)&result)[lane] =
                    result_of(op, lanes_of(&a)[lane], lanes_of(&b)[lane],
                              lanes_of(&m->r[op->ra])[lane], (uint32_t *)&m->r[FPSCR] + lane);
    report_cycles(m, activity, extra);
    if (op->rd != NOWHERE) {
        result = choose(splat(op->mask), result, register_row(m, op->rd));
        write_result(m, BUS_RESULT, op->rd, value_of(m, result));
    }
    report_cycles(m, activity, 1);
}
