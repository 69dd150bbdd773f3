/* Streaming central moments of traces, loaded by moments.py.
 *
 * A block of traces is summed in powers about its first trace, which keeps the sums small whatever
 * the offset, then centred and merged into the totals (Pebay, SAND2008-6212).
 *
 * Every loop runs across samples, so vectorising it reorders no sum: each vector width gives the
 * same bits, provided that the compiler does not fuse multiplications (-ffp-contract=off).
 */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "codes.h"

enum {
    BLOCK = 256,       /* Traces between merges. It bounds cancellation and the integer sums. */
    TILE = MOST_CODES, /* Samples whose sums stay in the first-level cache. */
    STEP = 8,          /* Traces read for each visit to those sums. */
};

enum type { INT16, FLOAT32, FLOAT64 };

/* The mean of each sample, then its sums of deviations to the powers 2 to 2 * order. */
struct moments {
    double *rows; /* Two for each order. Unset while count is 0. */
    size_t stride;
    size_t samples;
    size_t order;
    uint64_t count;
};

struct traces {
    const char *data;
    const ptrdiff_t *offsets; /* Bytes from data to each trace, whose samples are contiguous. */
    size_t count;
    size_t type;
    SumCodes *sum_codes;
};

INLINE void merge_rows(double *restrict mean, double *restrict m2, double *restrict m3,
                       double *restrict m4, const double *restrict b, size_t stride, size_t samples,
                       double na, double nb, bool second)
{
    double wa = na / (na + nb), wb = nb / (na + nb);
    double c2 = na * wb, c3 = c2 * (wa - wb), c4 = c2 * (wa * wa - wa * wb + wb * wb);
    for (size_t i = 0; i < samples; i++) {
        double d = b[i] - mean[i], dd = d * d, a2 = m2[i], b2 = b[stride + i];
        mean[i] += d * wb;
        m2[i] = a2 + b2 + dd * c2;
        if (second) {
            double a3 = m3[i], b3 = b[2 * stride + i], b4 = b[3 * stride + i];
            m3[i] = a3 + b3 + d * (dd * c3 + 3 * (wa * b2 - wb * a2));
            m4[i] += b4 + dd * (dd * c4 + 6 * (wa * wa * b2 + wb * wb * a2)) +
                     4 * d * (wa * b3 - wb * a3);
        }
    }
}

/* The sums of fifth and sixth powers of n deviations, once d is added to each of them. `sums` holds
 * those of the powers from 1 to 6, but the first is passed apart. */
INLINE double fifth(const double *sums, size_t stride, double first, double n, double d)
{
    double s2 = sums[stride], s3 = sums[2 * stride], s4 = sums[3 * stride];
    return sums[4 * stride] +
           d * (5 * s4 + d * (10 * s3 + d * (10 * s2 + d * (5 * first + d * n))));
}

INLINE double sixth(const double *sums, size_t stride, double first, double n, double d)
{
    double s2 = sums[stride], s3 = sums[2 * stride], s4 = sums[3 * stride], s5 = sums[4 * stride];
    double low = 15 * s2 + d * (6 * first + d * n);
    return sums[5 * stride] + d * (6 * s5 + d * (15 * s4 + d * (20 * s3 + d * low)));
}

/* The two rows of order 3. It reads the others as they are before their own merge. */
INLINE void merge_third(const struct moments *into, const struct moments *from)
{
    double na = (double)into->count, nb = (double)from->count, wb = nb / (na + nb);
    size_t s = into->stride, t = from->stride;
    for (size_t i = 0; i < into->samples; i++) {
        double *a = into->rows + i, *b = from->rows + i, da = (*a - *b) * wb, db = *b - *a + da;
        a[5 * s] = sixth(a, s, 0, na, da) + sixth(b, t, 0, nb, db);
        a[4 * s] = fifth(a, s, 0, na, da) + fifth(b, t, 0, nb, db);
    }
}

INLINE void merge(const struct moments *into, const struct moments *from)
{
    double *a = into->rows, na = (double)into->count, nb = (double)from->count;
    size_t n = into->samples, s = into->stride;
    if (into->count == 0) {
        for (size_t row = 0; row < 2 * into->order; row++)
            memcpy(a + row * s, from->rows + row * from->stride, n * sizeof *a);
    } else if (into->order == 1) {
        merge_rows(a, a + s, NULL, NULL, from->rows, from->stride, n, na, nb, false);
    } else {
        if (into->order == 3)
            merge_third(into, from);
        merge_rows(a, a + s, a + 2 * s, a + 3 * s, from->rows, from->stride, n, na, nb, true);
    }
}

/* Sums of the first to sixth powers of (sample - pivot) over one block and one tile. */
struct tile {
    _Alignas(64) double pivot[TILE];
    double sums[6][TILE];
};

INLINE double sample(const void *trace, size_t i, enum type type)
{
    switch (type) {
    case INT16: return ((const int16_t *)trace)[i];
    case FLOAT32: return ((const float *)trace)[i];
    default: return ((const double *)trace)[i];
    }
}

INLINE void add_powers(struct tile *restrict tile, const char *data, const ptrdiff_t *offsets,
                       size_t count, size_t width, enum type type, size_t order)
{
    for (size_t i = 0; i < width; i++) {
        double s1 = 0, s2 = 0, s3 = 0, s4 = 0, s5 = 0, s6 = 0;
#pragma GCC unroll 8
        for (size_t k = 0; k < count; k++) {
            double d = sample(data + offsets[k], i, type) - tile->pivot[i], dd = d * d;
            s1 += d;
            s2 += dd;
            s3 += dd * d;
            s4 += dd * dd;
            s5 += dd * dd * d;
            s6 += dd * dd * dd;
        }
        tile->sums[0][i] += s1;
        tile->sums[1][i] += s2;
        if (order >= 2) {
            tile->sums[2][i] += s3;
            tile->sums[3][i] += s4;
        }
        if (order == 3) {
            tile->sums[4][i] += s5;
            tile->sums[5][i] += s6;
        }
    }
}

INLINE void sum_powers(struct tile *restrict tile, const struct traces *block, size_t width,
                       enum type type, size_t order)
{
    for (size_t i = 0; i < width; i++) {
        tile->pivot[i] = sample(block->data + block->offsets[0], i, type);
        tile->sums[0][i] = tile->sums[1][i] = tile->sums[2][i] = tile->sums[3][i] = 0;
        if (order == 3)
            tile->sums[4][i] = tile->sums[5][i] = 0;
    }
    size_t k = 0;
    for (; k + STEP <= block->count; k += STEP)
        add_powers(tile, block->data, block->offsets + k, STEP, width, type, order);
    for (; k < block->count; k++)
        add_powers(tile, block->data, block->offsets + k, 1, width, type, order);
}

/* Exact sums of int16 samples and of their squares. The latter need 38 bits: `low` holds them
 * modulo 2^32, and `high` their upper parts, which falls short of the sum by less than 2^24. */
struct integers {
    _Alignas(64) int32_t sum[TILE];
    uint32_t low[TILE], high[TILE];
};

INLINE void add_integers(struct integers *restrict sums, const char *data, const ptrdiff_t *offsets,
                         size_t count, size_t width)
{
    for (size_t i = 0; i < width; i++) {
        int32_t sum = 0;
        uint32_t low = 0, high = 0;
#pragma GCC unroll 8
        for (size_t k = 0; k < count; k++) {
            int32_t x = ((const int16_t *)(data + offsets[k]))[i];
            sum += x;
            low += (uint32_t)(x * x);
            high += (uint32_t)(x * x) >> 16;
        }
        sums->sum[i] += sum;
        sums->low[i] += low;
        sums->high[i] += high;
    }
}

/* What sum_powers gives for int16 at order 1, in lanes half as wide. */
INLINE void sum_integers(struct tile *restrict tile, const struct traces *block, size_t width)
{
    struct integers sums;
    for (size_t i = 0; i < width; i++)
        sums.sum[i] = sums.low[i] = sums.high[i] = 0;
    size_t k = 0;
    for (; k + STEP <= block->count; k += STEP)
        add_integers(&sums, block->data, block->offsets + k, STEP, width);
    for (; k < block->count; k++)
        add_integers(&sums, block->data, block->offsets + k, 1, width);

    double n = (double)block->count;
    for (size_t i = 0; i < width; i++) {
        double pivot = sample(block->data + block->offsets[0], i, INT16), sum = sums.sum[i];
        int32_t rest = (int32_t)(sums.low[i] - (sums.high[i] << 16));
        double squares = 65536.0 * (int32_t)sums.high[i] + rest;
        tile->pivot[i] = pivot;
        tile->sums[0][i] = sum - n * pivot;
        tile->sums[1][i] = squares - pivot * (2 * sum - n * pivot);
    }
}

/* What sum_powers gives for int16 up to order 2. False if the codes spread too far. */
INLINE bool sum_codes(struct tile *restrict tile, const struct traces *block, size_t width,
                      size_t order)
{
    const int16_t *traces[BLOCK + CODE_STEP];
    size_t count = (block->count + CODE_STEP - 1) / CODE_STEP * CODE_STEP;
    for (size_t k = 0; k < count + CODE_STEP; k++) /* The pivot adds nothing. */
        traces[k] = (const int16_t *)(block->data + block->offsets[k < block->count ? k : 0]);
    for (size_t i = 0; i < width; i++)
        tile->pivot[i] = traces[0][i];
    return block->sum_codes(tile->sums, traces, count, width, order);
}

INLINE void sum_shorts(struct tile *restrict tile, const struct traces *block, size_t width,
                       size_t order)
{
    if (order < 3 && width >= FEWEST_CODES && sum_codes(tile, block, width, order))
        return;
    if (order == 1)
        sum_integers(tile, block, width);
    else
        sum_powers(tile, block, width, INT16, order);
}

/* Turn the sums about the pivot into the rows of `struct moments`. */
INLINE void centre(struct tile *tile, size_t width, double n, size_t order)
{
    double share = 1 / n;
    for (size_t i = 0; i < width; i++) {
        double s1 = tile->sums[0][i], s2 = tile->sums[1][i], d = s1 * share;
        if (order == 3) {
            tile->sums[5][i] = sixth((double *)tile->sums + i, TILE, s1, n, -d);
            tile->sums[4][i] = fifth((double *)tile->sums + i, TILE, s1, n, -d);
        }
        tile->sums[0][i] = tile->pivot[i] + d;
        tile->sums[1][i] = s2 - d * s1;
        if (order >= 2) {
            double s3 = tile->sums[2][i];
            tile->sums[2][i] = s3 - d * (3 * s2 - 2 * d * s1);
            tile->sums[3][i] -= d * (4 * s3 - d * (6 * s2 - 3 * d * s1));
        }
    }
}

INLINE void add_block(const struct moments *into, const struct traces *block, size_t order)
{
    struct tile tile;
    size_t width = into->samples;
    if (block->type == FLOAT64)
        sum_powers(&tile, block, width, FLOAT64, order);
    else if (block->type == FLOAT32)
        sum_powers(&tile, block, width, FLOAT32, order);
    else
        sum_shorts(&tile, block, width, order);
    centre(&tile, width, (double)block->count, order);
    merge(into, &(struct moments){(double *)tile.sums, TILE, width, into->order, block->count});
}

INLINE void update(const struct moments *into, const struct traces *traces)
{
    static const size_t bytes[] = {[INT16] = 2, [FLOAT32] = 4, [FLOAT64] = 8};
    for (size_t done = 0; done < traces->count; done += BLOCK) {
        for (size_t at = 0; at < into->samples; at += TILE) {
            struct moments part = {into->rows + at, into->stride, smaller(TILE, into->samples - at),
                                   into->order, into->count + done};
            struct traces block = {traces->data + at * bytes[traces->type], traces->offsets + done,
                                   smaller(BLOCK, traces->count - done), traces->type,
                                   traces->sum_codes};
            if (into->order == 1)
                add_block(&part, &block, 1);
            else if (into->order == 2)
                add_block(&part, &block, 2);
            else
                add_block(&part, &block, 3);
        }
    }
}

/* Neither entry point changes a count: that is left to the caller. `from` is not empty. */
#define ENTRY_POINTS(name, target)                                                                 \
    target void update_##name(double *rows, size_t samples, size_t order, size_t count,            \
                              const char *data, const ptrdiff_t *offsets, size_t traces,           \
                              size_t type)                                                         \
    {                                                                                              \
        update(&(struct moments){rows, samples, samples, order, count},                            \
               &(struct traces){data, offsets, traces, type, sum_codes_##name});                   \
    }                                                                                              \
    target void merge_##name(double *rows, size_t samples, size_t order, size_t count,             \
                             double *from, size_t traces)                                          \
    {                                                                                              \
        merge(&(struct moments){rows, samples, samples, order, count},                             \
              &(struct moments){from, samples, samples, order, traces});                           \
    }

EACH_WIDTH(ENTRY_POINTS)
