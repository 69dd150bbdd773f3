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
INLINE Wide accumulate(Machine *m, Row addend, Wide product)
{
    Wide sum = product + widen_signed((Signed)addend);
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

INLINE Wide result_of(Machine *m, const Op *op, Row a, Row b, Row low, Row high)
{
    switch (op->kind) {
    case MUL_HALVES:
    case MUL_DUAL: return accumulate(m, low, halfword_products(op, a, b));
    case MUL_WORD_HALF: {
        Wide product = widen_signed((Signed)a) * widen_signed(half(b, op->variant & TOP_B));
        return accumulate(m, low, (Wide)((SignedWide)product >> 16));
    }
    case MUL_HIGH: {
        Wide product = widen_signed((Signed)a) * widen_signed((Signed)b);
        Wide addend = widen(low) << 32 | (op->variant & ROUND ? 0x80000000u : 0u);
        return (op->variant & SUBTRACT ? addend - product : addend + product) >> 32;
    }
    case LONG_HALVES:
    case LONG_DUAL: return (widen(high) << 32 | widen(low)) + halfword_products(op, a, b);
    case DIVIDE: return widen(divide(op, a, b));
    default: return widen(b) << 32 | widen(a);
    }
}

/* The pairs of lanes of a Piece. A single lane is a pair with nothing. */
typedef uint64_t Pairs __attribute__((vector_size(PIECE < 8 ? 8 : PIECE)));
typedef int64_t SignedPairs __attribute__((vector_size(sizeof(Pairs))));

INLINE Pairs pairs_at(const Row *row, unsigned i)
{
    Pairs pairs = {0};
    __builtin_memcpy(&pairs, pieces_of(row) + i, PIECE);
    return pairs;
}

/* Of the first lane of each pair. */
INLINE Pairs first_product(Pairs a, Pairs b, bool is_signed)
{
    if (is_signed)
        return (Pairs)(((SignedPairs)(a << 32) >> 32) * ((SignedPairs)(b << 32) >> 32));
    return (a & UINT32_MAX) * (b & UINT32_MAX);
}

/* LONG_MUL and UMAAL, of which long arithmetic is made, on the operands rn, rm, ra and rb. */
INLINE void multiply_long(const Row *in[4], Row *restrict out, bool is_signed, bool adds_both)
{
    EACH_PIECE (i, PIECES) {
        Pairs a = pairs_at(in[0], i), b = pairs_at(in[1], i);
        Pairs low = pairs_at(in[2], i), high = pairs_at(in[3], i);
        Pairs even = first_product(a, b, is_signed) + (low & UINT32_MAX) +
                     (adds_both ? high & UINT32_MAX : high << 32);
        Pairs odd = first_product(a >> 32, b >> 32, is_signed) + (low >> 32) +
                    (adds_both ? high >> 32 : high >> 32 << 32);
        Pairs halves[] = {(even & UINT32_MAX) | odd << 32, even >> 32 | odd >> 32 << 32};
        __builtin_memcpy(pieces_of(out) + i, halves, PIECE);
        __builtin_memcpy(pieces_of(out + 1) + i, halves + 1, PIECE);
    }
}

/* The low and the high word. */
static __attribute__((noinline)) void other_results(Machine *m, const Op *op, const Row *in[4],
                                                    Row out[2])
{
    Wide result = result_of(m, op, *in[0], *in[1], *in[2], *in[3]);
    out[0] = CONVERT(result, Row);
    out[1] = CONVERT(result >> 32, Row);
}

INLINE unsigned latency(Machine *m, const Op *op)
{
    if (!has_variable_latency(&m->control.core, op))
        return fixed_cycles(&m->control.core, op);
    unsigned cycles =
        agree(m, variable_cycles(op, register_row(m, op->rn), register_row(m, op->rm)));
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
    Value a = read_register(m, op->rn, BUS_A), b = read_register(m, op->rm, BUS_B);
    Row spares[4], out[2];
    const Row *in[] = {row_in(a, spares), row_in(b, spares + 1),
                       row_in(register_view(m, op->ra), spares + 2),
                       row_in(register_view(m, op->rb), spares + 3)};
    if (op->kind == UMAAL)
        multiply_long(in, out, false, true);
    else if (op->kind == LONG_MUL && op->variant & SIGNED)
        multiply_long(in, out, true, false);
    else if (op->kind == LONG_MUL)
        multiply_long(in, out, false, false);
    else if (op->kind == MUL)
        out[0] = op->variant & SUBTRACT ? *in[2] - *in[0] * *in[1] : *in[2] + *in[0] * *in[1];
    else
        other_results(m, op, in, out);
    report_cycles(m, activity, cycles - 1);
    if (sets_flags(m, op))
        write_flags(m, NZ, negative_and_zero(out[0]));
    write_result(m, BUS_RESULT, op->rd, value_at(m, &out[0]));
    if (op->rd_high != NOWHERE)
        write_result(m, BUS_RESULT_HIGH, op->rd_high, value_at(m, &out[1]));
    report_cycles(m, activity, 1);
}
