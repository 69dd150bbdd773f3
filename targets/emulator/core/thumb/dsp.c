/* Saturating instructions, and those that work on packed bytes and halfwords. */
#include "execute.h"

/* The field of `width` bits at bit `low`, with or without its sign. */
INLINE Signed field(Row row, unsigned low, unsigned width, bool is_signed)
{
    return is_signed ? signed_field(row, low, width) : (Signed)(row >> low & ~0u >> (32 - width));
}

/* The nearest value that fits `width` bits: 1 to 32 with a sign, or 0 to 31 without. */
INLINE Row clamp(Signed value, unsigned width, bool is_signed)
{
    int32_t most = (int32_t)((1u << (width - is_signed)) - 1), least = is_signed ? ~most : 0;
    Row low = choose((Row)(value < least), splat(least), (Row)value);
    return choose((Row)(value > most), splat(most), low);
}

INLINE Row saturate(Machine *m, const Op *op, Signed value)
{
    Row result = clamp(value, op->width, op->variant & SIGNED);
    note_saturation(m, (Row)(result != (Row)value));
    return result;
}

INLINE Row saturating_add(Machine *m, Row a, Row b, bool subtract)
{
    Row sum = subtract ? a - b : a + b;
    Row overflow = bit_mask((a ^ sum) & (subtract ? a ^ b : ~(a ^ b)), 31);
    note_saturation(m, overflow);
    return choose(overflow, bit_mask(a, 31) ^ 0x7FFFFFFF, sum);
}

INLINE Row parallel(Machine *m, const Op *op, Row a, Row b)
{
    bool is_signed = op->variant & SIGNED;
    unsigned width = op->width;
    Row result = {0}, ge = {0};
    b = rotate_right(b, op->variant & TOP_B ? 16 : 0);
    for (unsigned low = 0; low < 32; low += width) {
        bool subtract = op->variant & (low / width % 2 ? SUBTRACT_HIGH : SUBTRACT);
        Signed x = field(a, low, width, is_signed), y = field(b, low, width, is_signed);
        Signed sum = subtract ? x - y : x + y;
        int32_t threshold = is_signed || subtract ? 0 : 1 << width;
        ge |= (Row)(sum >= threshold) & (width == 8 ? 1u : 3u) << (FLAG_GE + low / 8);
        if (op->variant & CLAMP)
            sum = (Signed)clamp(sum, width, is_signed);
        result |= (Row)field((Row)sum, op->variant & HALVE ? 1 : 0, width, false) << low;
    }
    if (!(op->variant & (CLAMP | HALVE)))
        write_flags(m, GE, ge);
    return result;
}

INLINE Row halfwords(Row low, Row high)
{
    return (low & 0xFFFF) | high << 16;
}

INLINE Row result_of(Machine *m, const Op *op, Row a, Row b)
{
    bool is_signed = op->variant & SIGNED;
    Row sum = {0};
    switch (op->kind) {
    case EXTEND_PAIR:
        return halfwords(a + (Row)field(b, 0, 8, is_signed),
                         (a >> 16) + (Row)field(b, 16, 8, is_signed));
    case SEL:
        for (unsigned byte = 0; byte < 4; byte++)
            sum |= bit_mask(m->r[APSR], FLAG_GE + byte) & 0xFFu << 8 * byte;
        return choose(sum, a, b);
    case SATURATE: return saturate(m, op, (Signed)b);
    case SATURATE_PAIR:
        return halfwords(saturate(m, op, signed_field(b, 0, 16)),
                         saturate(m, op, signed_field(b, 16, 16)));
    case SATURATING_ADD:
        if (op->variant & DOUBLE)
            b = saturating_add(m, b, b, false);
        return saturating_add(m, a, b, op->variant & SUBTRACT);
    case USAD8:
        for (unsigned low = 0; low < 32; low += 8)
            sum += absolute((a >> low & 0xFF) - (b >> low & 0xFF));
        return sum + register_row(m, op->ra);
    default: return parallel(m, op, a, b);
    }
}

void dsp_result(Machine *m, const Op *op, const Row *a, const Row *b, Row *result)
{
    *result = result_of(m, op, *a, *b);
}
