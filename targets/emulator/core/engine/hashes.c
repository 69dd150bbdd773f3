#include "hashes.h"

INLINE void hash_pieces(Machine *m, unsigned index, const Piece *values, size_t step)
{
    Row *row = &m->r[index];
    if (LANES > 1 && is_shared(m->values[index]))
        *row = choose(m->group, row_of(m->values[index]), *row);
    m->values[index] = view_of(row);
    Piece *hashes = pieces_of(row);
    EACH_PIECE (i, PIECES)
        hashes[i] ^= (hashes[i] ^ hashed(hashes[i], values[i * step])) & pieces_of(&m->group)[i];
}

void hash_rows(Machine *m, unsigned index, const Row *row)
{
    hash_pieces(m, index, pieces_of(row), 1);
}

void hash_number(Machine *m, unsigned index, uint32_t number)
{
    Piece piece = (Piece){0} + number;
    hash_pieces(m, index, &piece, 0);
}
