/* The hashes by which runs are compared. Each is one number for as long as the group agrees on it.
 */
#pragma once
#include "values.h"

/* A single difference can never cancel out. */
INLINE Piece hashed(Piece before, Piece value)
{
    Piece mixed = (before ^ value) * 0x9E3779B1u + 1;
    return mixed >> 15 | mixed << 17;
}

/* Fold `row` or `number` into the hash in the row `index`. */
void hash_number(Machine *m, unsigned index, uint32_t number);
void hash_rows(Machine *m, unsigned index, const Row *row);

/* As hash_number(), and quicker. */
INLINE void hash(Machine *m, unsigned index, uint32_t number)
{
    Value before = register_view(m, index);
    if (!is_shared(before))
        return hash_number(m, index, number);
    Value after = shared(hashed((Piece){0} + number_of(before), (Piece){0} + number)[0]);
    if (LANES > 1)
        m->values[index] = after;
    else
        m->r[index] = row_of(after);
}
