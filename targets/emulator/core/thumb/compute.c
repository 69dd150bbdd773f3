/* The instructions that go through the shifter and the ALU. */
#include "shifter.h"
#include "timing.h"

/* The second operand, before its shift. */
INLINE Value second_operand(Machine *m, const Op *op)
{
    Value value = op->rm == ZERO ? shared(op->imm) : register_value(m, op->rm);
    report_bus(m, BUS_B, value);
    if (RARELY(op->rs != ZERO))
        read_register(m, op->rs, BUS_A);
    return value;
}

INLINE bool shifts(const Op *op)
{
    return op->rm != ZERO && (op->rs != ZERO || op->shift != LSL || op->amount);
}

/* The second operand after its shift. It may be a view of `spare`. */
INLINE Value shifted(Machine *m, const Op *op, Value value, Row *spare)
{
    if (!shifts(op))
        return value;
    if (is_shared(value) && op->rs == ZERO && op->shift != RRX)
        return shared(shift_all(row_of(value), op, splat(0))[0]);
    const Row *row = row_in(value, spare);
    if (op->rs == ZERO)
        *spare = shift_all(*row, op, m->r[APSR]);
    else
        *spare = shift_each(*row, op->shift, register_row(m, op->rs) & 0xFF);
    return view_of(spare);
}

/* Set N and Z from `count` pieces of a result, and if it is a sum, C and V. A single piece stands
 * for all lanes. */
INLINE void set_flags(Machine *m, const Op *op, const Piece *a, const Piece *b, const Piece *result,
                      unsigned count, bool adds)
{
    uint32_t not_a = -(op->kind == RSB), not_b = -(op->kind == SUB || op->kind == SBC);
    Piece *apsr = pieces_of(&m->r[APSR]), flags = {0};
    EACH_PIECE (i, PIECES) {
        if (i < count) {
            Piece sum = result[i], x = a[i] ^ not_a, y = b[i] ^ not_b;
            Piece carries = (x & y) | ((x | y) & ~sum), overflow = (x ^ sum) & (y ^ sum);
            flags = (sum & 1u << FLAG_N) | ((Piece)(sum == 0) & 1u << FLAG_Z);
            if (adds)
                flags |= carries >> 31 << FLAG_C | overflow >> 31 << FLAG_V;
        }
        apsr[i] ^= (apsr[i] ^ flags) & pieces_of(&m->active)[i] & (adds ? NZ | C | V : NZ);
    }
}

/* The ALU's own operations, on `count` pieces. Only PIECES of them can add the carry. */
INLINE void alu(Machine *m, const Op *op, const Piece *a, const Piece *b, Piece *restrict result,
                unsigned count)
{
#define EACH(formula)                                                                              \
    EACH_PIECE (i, count)                                                                          \
        result[i] = formula;                                                                       \
    break
#define CARRY (pieces_of(&m->r[APSR])[i] >> FLAG_C & 1)
    switch (op->kind) {
    case AND: EACH(a[i] & b[i]);
    case BIC: EACH(a[i] & ~b[i]);
    case ORR: EACH(a[i] | b[i]);
    case ORN: EACH(a[i] | ~b[i]);
    case EOR: EACH(a[i] ^ b[i]);
    case ADD: EACH(a[i] + b[i]);
    case ADC: EACH(a[i] + b[i] + CARRY);
    case SUB: EACH(a[i] - b[i]);
    case SBC: EACH(a[i] + ~b[i] + CARRY);
    case RSB: EACH(b[i] - a[i]);
    default: __builtin_unreachable();
    }
    if (!sets_flags(m, op))
        return;
    if (op->kind >= ADD)
        set_flags(m, op, a, b, result, count, true);
    else
        set_flags(m, op, a, b, result, count, false);
}

INLINE Value alu_result(Machine *m, const Op *op, Value a, Value b)
{
    if (LANES > 1 && op->kind == ORR && op->rn == ZERO && !shifts(op) && !sets_flags(m, op))
        return b;
    if (is_shared(a) && is_shared(b) && op->kind != ADC && op->kind != SBC) {
        Piece x = (Piece){0} + number_of(a), y = (Piece){0} + number_of(b), result;
        alu(m, op, &x, &y, &result, 1);
        return shared(result[0]);
    }
    Row spares[2];
    alu(m, op, pieces_of(row_in(a, spares)), pieces_of(row_in(b, spares + 1)),
        pieces_of(next_slot(m)), PIECES);
    return new_value(m);
}

static __attribute__((noinline)) Value other_result(Machine *m, const Op *op, Value first,
                                                    Value second)
{
    Row spares[2], *result = next_slot(m);
    const Row *a = row_in(first, spares), *b = row_in(second, spares + 1);
    switch (op->kind) {
    case MERGE: *result = choose(splat(op->mask), *b, *a); break;
    case EXTEND: *result = *a + extend(*b, op); break;
    case REVERSE: *result = reverse(*b, op->mask); break;
    case REVSH: *result = (Row)signed_field(reverse(*b, op->mask), 0, 16); break;
    case CLZ: *result = 32 - bit_length(*b); break;
    default: dsp_result(m, op, a, b, result);
    }
    return new_value(m);
}

/* A logical operation leaves the shifter's carry in C. `operand` is as it was before the shift. */
static __attribute__((noinline)) void set_carry(Machine *m, const Op *op, Value operand)
{
    Row carry = shifter_carry(m, op, row_of(operand), m->r[APSR]);
    m->r[APSR] = choose(m->active & (uint32_t)C, carry, m->r[APSR]);
}

void execute_compute(Machine *m, const Op *op)
{
    issue(m, op, (Course){0});
    report_computation(m, op);
    Row spare, flags;
    Value a = read_register(m, op->rn, BUS_A), operand = second_operand(m, op);
    Value b = shifted(m, op, operand, &spare);
    bool probed = LANES > 1 && RARELY(m->probes) && op->kind <= RSB && sets_flags(m, op);
    if (probed)
        flags = m->r[APSR];
    Value result = op->kind <= RSB ? alu_result(m, op, a, b) : other_result(m, op, a, b);
    if (op->kind < ADD && sets_flags(m, op) && (shifts(op) || op->variant & IMMEDIATE_CARRY))
        set_carry(m, op, operand);
    if (probed)
        report_flags(m, &flags);
    write_result(m, BUS_RESULT, op->rd, result);
    report_cycles(m, COMPUTING, 1);
    if (RARELY(op->variant & SYSTEM))
        report_stall(m, system_cycles(&m->control.core, op));
}
