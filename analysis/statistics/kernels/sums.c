/* Sums of traces by the values of known bytes, loaded by cpa.py.
 *
 * A narrow tile of all the traces is copied to where it stays in the cache. The members of each
 * cell are then summed in registers. As in moments.c, each vector width gives the same bits.
 */
#include <stddef.h>
#include <stdint.h>

#include "vectors.h"

enum {
    TILE = 32, /* Samples. cpa.py allots the scratch space by it. */
    AHEAD = 8, /* Rows that are fetched early, since they lie too far apart for the hardware. */
};

enum type { INT16, FLOAT32, FLOAT64 };

typedef float lanes __attribute__((vector_size(TILE * sizeof(float) / 2), aligned(4)));
typedef uint32_t pairs __attribute__((vector_size(TILE * sizeof(int16_t)), aligned(4), may_alias));

INLINE void fetch(const void *start, size_t bytes)
{
    for (size_t at = 0; at <= bytes; at += 64)
        __builtin_prefetch((const char *)start + at, 0, 0); /* It must not push the tile out. */
}

/* A row of the scratch space. Each word of an int16 tile holds two samples, half a tile apart. */
INLINE size_t row_bytes(size_t type)
{
    return type == INT16 ? sizeof(pairs) : 2 * sizeof(lanes);
}

INLINE void copy_row(void *restrict to, const void *from, const double *origin, size_t n,
                     size_t type)
{
    const uint16_t *codes = from;
    if (type == INT16) /* With the sign bits flipped, each half is its sample plus 32768. */
        for (size_t i = 0, j = TILE / 2; i < TILE / 2; i++, j++)
            ((uint32_t *)to)[i] =
                ((i < n ? codes[i] : 0) | (uint32_t)(j < n ? codes[j] : 0) << 16) ^ 0x80008000;
    else if (type == FLOAT32)
        for (size_t i = 0; i < n; i++)
            ((float *)to)[i] = ((const float *)from)[i] - (float)origin[i];
    else
        for (size_t i = 0; i < n; i++)
            ((float *)to)[i] = (float)(((const double *)from)[i] - origin[i]);
}

INLINE void add_floats(double *to, size_t n, const lanes *rows, const uint16_t *members,
                       size_t count)
{
    lanes total[2] = {{0}};
    for (size_t k = 0; k < count; k++) {
        total[0] += rows[2 * (size_t)members[k]];
        total[1] += rows[2 * (size_t)members[k] + 1];
    }
    for (size_t i = 0; i < n; i++)
        to[i] += ((const float *)total)[i];
}

/* Exact below 32768 members: whole words add up modulo 2^32, and their upper halves apart. */
INLINE void add_codes(double *restrict to, size_t n, const pairs *rows, const uint16_t *members,
                      size_t count, const double *origin)
{
    pairs words = {0}, upper = {0};
    for (size_t k = 0; k < count; k++) {
        words += rows[members[k]];
        upper += rows[members[k]] >> 16;
    }
    const pairs total[2] = {words - (upper << 16), upper};
    for (size_t i = 0; i < n; i++)
        to[i] += ((const int32_t *)total)[i] - (double)count * (32768 + origin[i]);
}

/* sum_cells for `n` samples of each trace and each cell. */
INLINE void sum_tile(double *sums, size_t cells, size_t samples, const double *origin,
                     const char *traces, size_t count, size_t type, const uint16_t *members,
                     const uint32_t *ends, void *scratch, size_t n)
{
    size_t size = (size_t)2 << type;
    for (size_t row = 0; row < count; row++, traces += samples * size) {
        if (row + AHEAD < count)
            fetch(traces + AHEAD * samples * size, n * size);
        copy_row((char *)scratch + row * row_bytes(type), traces, origin, n, type);
    }
    for (size_t cell = 0, next = 0; cell < cells; next = ends[cell++], sums += samples) {
        if (next == ends[cell])
            continue;
        if (cell + AHEAD < cells)
            fetch(sums + AHEAD * samples, n * sizeof *sums);
        if (type == INT16)
            add_codes(sums, n, scratch, members + next, ends[cell] - next, origin);
        else
            add_floats(sums, n, scratch, members + next, ends[cell] - next);
    }
}

/* Add to each row of sums[cells][samples] its members among traces[count][samples], less origin.
 *
 * The members of cell c are members[ends[c - 1] .. ends[c]). scratch holds count * TILE zeros.
 */
INLINE void sum_cells(double *sums, size_t cells, size_t samples, const double *origin,
                      const char *traces, size_t count, size_t type, const uint16_t *members,
                      const uint32_t *ends, float *scratch)
{
    size_t first = 0, size = (size_t)2 << type;
    for (; first + TILE <= samples; first += TILE)
        sum_tile(sums + first, cells, samples, origin + first, traces + first * size, count, type,
                 members, ends, scratch, TILE);
    if (first < samples)
        sum_tile(sums + first, cells, samples, origin + first, traces + first * size, count, type,
                 members, ends, scratch, samples - first);
}

#define KERNEL(width, target)                                                                      \
    target void sum_cells_##width(                                                                 \
        double *sums, size_t cells, size_t samples, const double *origin, const char *traces,      \
        size_t count, size_t type, const uint16_t *members, const uint32_t *ends, float *scratch)  \
    {                                                                                              \
        sum_cells(sums, cells, samples, origin, traces, count, type, members, ends, scratch);      \
    }

EACH_WIDTH(KERNEL)
