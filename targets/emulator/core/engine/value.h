/* What a register or a bus holds in the lanes of a group.
 *
 * A value never changes, so moving one copies no lanes, and its bits are counted only once.
 * Pointers and counters are often the same in all lanes, and are then plain numbers.
 */
#pragma once
#include "row.h"

/* A number in the upper half, with SHARED; or else the address of a Row. */
typedef struct {
    uint64_t bits;
} Value;

enum { SHARED = 1 };

/* A small number for each lane, in the order that count.h gives. */
VECTOR(int16_t, Levels);

/* Where a value whose lanes differ is kept, for as long as anything holds it. */
typedef struct {
    Row row;
    Levels weight; /* Only a machine with levels counts it. */
} Slot;

INLINE Value shared(uint32_t number)
{
    return (Value){(uint64_t)number << 32 | SHARED};
}

INLINE bool is_shared(Value value)
{
    return LANES == 1 || value.bits & SHARED;
}

INLINE uint32_t number_of(Value value)
{
    return value.bits >> 32;
}

/* The present contents of `row`. It has no Slot, so it serves only as a value that is replaced. */
INLINE Value view_of(const Row *row)
{
    return LANES == 1 ? shared(*lanes_of(row)) : (Value){(uintptr_t)row};
}

/* These two are for a value that is not shared. */
INLINE const Row *row_at(Value value)
{
    return (const Row *)(uintptr_t)value.bits;
}

INLINE Levels weight_of(Value value)
{
    return ((const Slot *)row_at(value))->weight;
}

INLINE Row row_of(Value value)
{
    return is_shared(value) ? splat(number_of(value)) : *row_at(value);
}

/* The same in place, or else in `spare`. */
INLINE const Row *row_in(Value value, Row *spare)
{
    if (!is_shared(value))
        return row_at(value);
    *spare = splat(number_of(value));
    return spare;
}
