/* Multiplication, division, and the move of two registers, which also has two results. */
#include "execute.h"
#include "timing.h"

INLINE Wide widen(Row row)
{
    return CONVERT(row, Wide);
}

INLINE Wide widen_signed(Signed row)
{
    return (Wide)CONVERT(row, SignedWide);
}

INLINE Signed half(Row row, bool top)
{
    return signed_field(row, top ? 16 : 0, 16);
}

/* The product of two signed halfwords, or the sum or difference of two such products. */
INLINE Wide halfword_products(const Op *op, Row a, Row b)
{
    bool top_b = op->variant & TOP_B;
    Wide first = widen_signed(half(a, op->variant & TOP_A) * half(b, top_b));
    if (op->kind == MUL_HALVES || op->kind == LONG_HALVES)
        return first;
    Wide second = widen_signed(half(a, true) * half(b, !top_b));
    return op->variant & SUBTRACT ? first - second : first + second;
}

/* The addend plus `product`, setting Q if that does not fit 32 bits. */
INLINE Wide accumulate(Machine *m, const Op *op, Wide product)
{
    Wide sum = product + widen_signed((Signed)m->r[op->ra]);
    note_saturation(m, (Row)(CONVERT(sum >> 32, Row) != bit_mask(CONVERT(sum, Row), 31)));
    return sum;
}

/* Division by zero gives zero, as it does while the core's trap for it is off. */
INLINE Row divide(const Op *op, Row a, Row b)
{
    bool is_signed = op->variant & SIGNED;
    Row negative = is_signed ? bit_mask(a ^ b, 31) : splat(0), by_zero = (Row)(b == 0);
    Row quotient = (is_signed ? absolute(a) : a) / ((is_signed ? absolute(b) : b) | by_zero);
    return ((quotient ^ negative) - negative) & ~by_zero;
}

INLINE Wide result_of(Machine *m, const Op *op, Row a, Row b)
{
    Row low = m->r[op->ra], high = m->r[op->rb];
    switch (op->kind) {
    case MUL: return widen(op->variant & SUBTRACT ? low - a * b : low + a * b);
    case MUL_HALVES:
    case MUL_DUAL: return accumulate(m, op, halfword_products(op, a, b));
    case MUL_WORD_HALF: {
        Wide product = widen_signed((Signed)a) * widen_signed(half(b, op->variant & TOP_B));
        return accumulate(m, op, (Wide)((SignedWide)product >> 16));
    }
    case MUL_HIGH: {
        Wide product = widen_signed((Signed)a) * widen_signed((Signed)b);
        Wide addend = widen(low) << 32 | (op->variant & ROUND ? 0x80000000u : 0u);
        return (op->variant & SUBTRACT ? addend - product : addend + product) >> 32;
    }
    case LONG_MUL:
        return (widen(high) << 32 | widen(low)) +
               (op->variant & SIGNED ? widen_signed((Signed)a) * widen_signed((Signed)b)
                                     : widen(a) * widen(b));
    case LONG_HALVES:
    case LONG_DUAL: return (widen(high) << 32 | widen(low)) + halfword_products(op, a, b);
    case UMAAL: return widen(a) * widen(b) + widen(low) + widen(high);
    case DIVIDE: return widen(divide(op, a, b));
    default: return widen(b) << 32 | widen(a);
    }
}

INLINE unsigned latency(Machine *m, const Op *op)
{
    if (!has_variable_latency(&m->control.core, op))
        return fixed_cycles(&m->control.core, op);
    unsigned cycles = agree(m, variable_cycles(op, m->r[op->rn], m->r[op->rm]));
    report_latency(m, op, cycles);
    return cycles;
}

void execute_multiply(Machine *m, const Op *op)
{
    Activity activity = op->kind == DIVIDE      ? DIVIDING
                        : op->kind == MOVE_PAIR ? COMPUTING
                                                : MULTIPLYING;
    unsigned cycles = latency(m, op);
    issue(m, op, (Course){.extra = cycles - 1});
    report_computation(m, op);
    const Row *a = read_register(m, op->rn, BUS_A), *b = read_register(m, op->rm, BUS_B);
    Wide result = result_of(m, op, *a, *b);
    Row low = CONVERT(result, Row), high = CONVERT(result >> 32, Row);
    report_cycles(m, activity, cycles - 1);
    if (sets_flags(m, op))
        write_flags(m, NZ, negative_and_zero(low));
    write_result(m, BUS_RESULT, op->rd, &low);
    if (op->rd_high != NOWHERE)
        write_result(m, BUS_RESULT_HIGH, op->rd_high, &high);
    report_cycles(m, activity, 1);
}
