/* The operations that only move bits. Applied to masks, they also say where taint goes. */
#pragma once
#include "execute.h"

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

/* The last bit shifted out of `value`, at the place of C; C itself when nothing is shifted. */
INLINE Row shifter_carry(const Machine *m, const Op *op, Row value, Row apsr)
{
    if (op->rm == ZERO)
        return op->variant & IMMEDIATE_CARRY ? value >> 31 << FLAG_C : apsr;
    if (op->rs != ZERO) {
        Row amount = register_row(m, op->rs) & 0xFF,
            almost = shift_each(value, op->shift, amount - 1);
        return choose((Row)(amount == 0), apsr, op->shift == LSL ? almost >> 2 : almost << FLAG_C);
    }
    if (op->shift == RRX)
        return value << FLAG_C;
    if (op->amount == 0)
        return apsr;
    return (op->shift == LSL ? value >> (32 - op->amount) : value >> (op->amount - 1)) << FLAG_C;
}

INLINE Row reverse(Row value, uint32_t swaps)
{
    static const uint32_t lower[] = {0x55555555, 0x33333333, 0x0F0F0F0F, 0x00FF00FF, 0x0000FFFF};
    for (unsigned k = 0; k < 5; k++)
        if (swaps >> k & 1)
            value = (value >> (1 << k) & lower[k]) | (value & lower[k]) << (1 << k);
    return value;
}

INLINE Row extend(Row value, const Op *op)
{
    return op->variant & SIGNED ? (Row)signed_field(value, 0, op->width)
                                : value & ~0u >> (32 - op->width);
}
