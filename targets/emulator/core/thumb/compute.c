/* The instructions that go through the shifter and the ALU. */
#include "shifter.h"
#include "timing.h"

/* It may be put in `spare`. */
INLINE const Row *second_operand(Machine *m, const Op *op, Row *spare)
{
    if (op->rm == ZERO) {
        *spare = splat(op->imm);
        report_bus(m, BUS_B, shared_value(m, spare));
        return spare;
    }
    const Row *value = read_register(m, op->rm, BUS_B);
    if (op->rs != ZERO) {
        const Row *amount = read_register(m, op->rs, BUS_A);
        *spare = shift_each(*value, op->shift, *amount & 0xFF);
    } else if (op->shift != LSL || op->amount) {
        *spare = shift_all(*value, op, m->r[APSR]);
    } else {
        return value;
    }
    return spare;
}

INLINE Row logic(Machine *m, const Op *op, Row result)
{
    if (sets_flags(m, op)) {
        Row carry = shifter_carry(m, op, m->r[op->rm] | op->imm, m->r[APSR]);
        write_flags(m, NZ | C, negative_and_zero(result) | (carry & C));
    }
    return result;
}

INLINE Row add(Machine *m, const Op *op, Row a, Row b, Row carry)
{
    Row sum = a + b + carry;
    if (sets_flags(m, op)) {
        Row carries = (a & b) | ((a | b) & ~sum), overflow = (a ^ sum) & (b ^ sum);
        Row flags = (carries >> (31 - FLAG_C) & C) | (overflow >> (31 - FLAG_V) & V);
        write_flags(m, NZ | C | V, negative_and_zero(sum) | flags);
    }
    return sum;
}

INLINE Row result_of(Machine *m, const Op *op, Row a, Row b)
{
    switch (op->kind) {
    case AND: return logic(m, op, a & b);
    case BIC: return logic(m, op, a & ~b);
    case ORR: return logic(m, op, a | b);
    case ORN: return logic(m, op, a | ~b);
    case EOR: return logic(m, op, a ^ b);
    case ADD: return add(m, op, a, b, splat(0));
    case ADC: return add(m, op, a, b, m->r[APSR] >> FLAG_C & 1);
    case SUB: return add(m, op, a, ~b, splat(1));
    case SBC: return add(m, op, a, ~b, m->r[APSR] >> FLAG_C & 1);
    case RSB: return add(m, op, ~a, b, splat(1));
    case MERGE: return choose(splat(op->mask), b, a);
    case EXTEND: return a + extend(b, op);
    case REVERSE: return reverse(b, op->mask);
    case REVSH: return (Row)signed_field(reverse(b, op->mask), 0, 16);
    case CLZ: return 32 - bit_length(b);
    default: {
        Row first = a, second = b, result; /* Copies, so that a and b can stay in registers. */
        dsp_result(m, op, &first, &second, &result);
        return result;
    }
    }
}

void execute_compute(Machine *m, const Op *op)
{
    issue(m, op, (Course){0});
    report_computation(m, op);
    Row spare;
    const Row *a = read_register(m, op->rn, BUS_A), *b = second_operand(m, op, &spare);
    Row result = result_of(m, op, *a, *b);
    write_result(m, BUS_RESULT, op->rd, &result);
    report_cycles(m, COMPUTING, 1);
    report_cycles(m, IDLE, system_cycles(&m->control.core, op));
}
