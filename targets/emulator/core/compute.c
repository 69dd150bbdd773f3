/* The instructions that go through the shifter and the ALU. */
#include "registers.h"
#include "timing.h"

#define NZ (1u << FLAG_N | 1u << FLAG_Z)
#define C (1u << FLAG_C)
#define V (1u << FLAG_V)

/* `value` shifted by 0 to 255 places, other than by RRX. */
INLINE Row shift_each(Row value, Shift shift, Row amount)
{
    Row small = (Row)(amount < 32), places = amount & 31;
    switch (shift) {
    case LSL: return value << places & small;
    case LSR: return value >> places & small;
    case ASR: return (Row)((Signed)value >> (Signed)(places | (~small & 31)));
    default: return value >> places | value << (-places & 31);
    }
}

INLINE Row shift_all(Row value, const Op *op, Row apsr)
{
    switch (op->shift) {
    case LSL: return value << op->amount;
    case LSR: return value >> (op->amount - 1) >> 1;
    case ASR: return (Row)((Signed)value >> (op->amount - 1) >> 1);
    case ROR: return rotate_right(value, op->amount);
    default: return value >> 1 | (apsr & C) << (31 - FLAG_C);
    }
}

INLINE Row second_operand(Machine *m, const Op *op)
{
    if (op->rm == ZERO) {
        drive(m, BUS_B, splat(op->imm));
        return splat(op->imm);
    }
    Row value = read_register(m, op->rm, BUS_B);
    if (op->rs != ZERO)
        return shift_each(value, op->shift, read_register(m, op->rs, BUS_A) & 0xFF);
    return shift_all(value, op, m->r[APSR]);
}

/* The last bit shifted out, at the place of C; C itself when nothing is shifted. */
INLINE Row shifter_carry(const Machine *m, const Op *op)
{
    Row value = m->r[op->rm], apsr = m->r[APSR];
    if (op->rm == ZERO)
        return op->variant & IMMEDIATE_CARRY ? splat(op->imm >> 31 << FLAG_C) : apsr;
    if (op->rs != ZERO) {
        Row amount = m->r[op->rs] & 0xFF, almost = shift_each(value, op->shift, amount - 1);
        return choose((Row)(amount == 0), apsr, op->shift == LSL ? almost >> 2 : almost << FLAG_C);
    }
    if (op->shift == RRX)
        return value << FLAG_C;
    if (op->amount == 0)
        return apsr;
    return (op->shift == LSL ? value >> (32 - op->amount) : value >> (op->amount - 1)) << FLAG_C;
}

INLINE Row logic(Machine *m, const Op *op, Row result)
{
    if (sets_flags(m, op))
        write_flags(m, NZ | C, negative_and_zero(result) | (shifter_carry(m, op) & C));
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

INLINE Row reverse(Row value, uint32_t swaps)
{
    static const uint32_t lower[] = {0x55555555, 0x33333333, 0x0F0F0F0F, 0x00FF00FF, 0x0000FFFF};
    for (unsigned k = 0; k < 5; k++)
        if (swaps >> k & 1)
            value = (value >> (1 << k) & lower[k]) | (value & lower[k]) << (1 << k);
    return value;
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
    case EXTEND:
        return a + (op->variant & SIGNED ? (Row)signed_field(b, 0, op->width)
                                         : b & ~0u >> (32 - op->width));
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
    Row a = read_register(m, op->rn, BUS_A);
    Row result = result_of(m, op, a, second_operand(m, op));
    drive(m, BUS_RESULT, result);
    write_register(m, op->rd, result);
    tick(m, COMPUTING);
    stall(m, IDLE, system_cycles(m->panel.core, op));
}
