/* The SumCodes of one width. */
#include "span.h"

/* Of deviations d, whose squares are 4096 h + l: the sums of these products. */
enum { D, DD, DL, DH, LL, LH, HH, PRODUCTS };
typedef Words CodeSums[PRODUCTS][2];

/* Add one half of the samples, in which the deviations of two traces alternate. */
INLINE void add_pairs(CodeSums sums, size_t half, const Shorts *pairs, size_t order)
{
    Shorts d = *pairs;
    sums[DD][half] += DOT(d, d);
    if (order == 1)
        return;
    Shorts scaled = (Shorts)((Bits)d << 2), l = (Shorts)((Bits)d * (Bits)d & 4095);
    Shorts h = __builtin_convertvector(WIDEN(scaled) * WIDEN(scaled) >> 16, Shorts);
    sums[DL][half] += DOT(d, l);
    sums[DH][half] += DOT(d, h);
    sums[LL][half] += DOT(l, l);
    sums[LH][half] += DOT(l, h);
    sums[HH][half] += DOT(h, h);
}

/* The last vector of a row overlaps the one before it. */
INLINE size_t span_start(size_t i, size_t width)
{
    return i + SPAN < width ? i : width - SPAN;
}

/* Add CODE_STEP traces. As many more follow them in `traces`, to be fetched from memory meanwhile.
 * False, with the sums spoilt, if a code is out of range. */
INLINE bool add_codes(CodeSums *restrict sums, const int16_t *const *traces, const int16_t *pivots,
                      size_t width, size_t order)
{
    Bits reach = {0};
    for (size_t i = 0; i < width; i += SPAN, sums++) {
        size_t at = span_start(i, width);
        Shorts pivot = *(const Shorts *)(pivots + at), d[CODE_STEP];
        Bits total = {0};
        for (size_t k = 0; k < CODE_STEP; k += LINE / SPAN)
            __builtin_prefetch(traces[CODE_STEP + k + i % LINE / SPAN] + at);
        reach |= MAGNITUDE(pivot) >> 2; /* Then no deviation can wrap around to a small one. */
#pragma GCC unroll 8
        for (size_t k = 0; k < CODE_STEP; k++) {
            d[k] = (Shorts)((Bits) * (const Shorts *)(traces[k] + at) - (Bits)pivot);
            reach |= MAGNITUDE(d[k]);
            total += (Bits)d[k];
        }
        (*sums)[D][0] += DOT(ZIP((Shorts)total, (Shorts){0}, 0), (Shorts){0} + 1);
        (*sums)[D][1] += DOT(ZIP((Shorts)total, (Shorts){0}, 1), (Shorts){0} + 1);
#pragma GCC unroll 4
        for (size_t k = 0; k < CODE_STEP; k += 2) {
            Shorts pairs[] = {ZIP(d[k], d[k + 1], 0), ZIP(d[k], d[k + 1], 1)};
            add_pairs(*sums, 0, pairs, order);
            add_pairs(*sums, 1, pairs + 1, order);
        }
    }
    uint16_t widest = 0;
    for (size_t i = 0; i < SPAN; i++)
        widest |= reach[i];
    return widest < CODE_RANGE;
}

/* Write the sums of the powers up to 2 * order to `rows`, or add them to those. */
INLINE void take_codes(const CodeSums *sums, double rows[][MOST_CODES], size_t width, size_t order,
                       bool adds)
{
#define SUM(product) __builtin_convertvector((Wide)UNZIP((*sums)[product]), Doubles)
    for (size_t i = 0; i < width; i += SPAN, sums++) {
        Doubles powers[4] = {SUM(D), SUM(DD)};
        if (order == 2) {
            powers[2] = SUM(DL) + 4096 * SUM(DH);
            powers[3] = SUM(LL) + 8192 * (SUM(LH) + 2048 * SUM(HH));
        }
        size_t at = span_start(i, width);
        for (size_t power = 0; power < 2 * order; power++) {
            double *row = rows[power];
            if (at == i && adds)
                *(Doubles *)(row + i) += powers[power];
            else if (at == i)
                *(Doubles *)(row + i) = powers[power];
            for (size_t j = i; at != i && j < width; j++)
                row[j] = (adds ? row[j] : 0) + powers[power][j - at];
        }
    }
}

INLINE bool sum_codes(double rows[][MOST_CODES], const int16_t *const *traces, size_t count,
                      size_t width, size_t order)
{
    CodeSums sums[MOST_CODES / SPAN];
    for (size_t done = 0; done < count;) {
        size_t began = done;
        for (size_t i = 0; i * SPAN < width; i++)
            memset(sums[i], 0, (order == 1 ? DL : PRODUCTS) * sizeof sums[i][0]);
        for (; done < count && done < began + CODE_TRACES; done += CODE_STEP)
            if (!add_codes(sums, traces + done, traces[0], width, order))
                return false;
        take_codes(sums, rows, width, order, began > 0);
    }
    return true;
}

TARGET bool NAMED(sum_codes, WIDTH)(double sums[][MOST_CODES], const int16_t *const *traces,
                                    size_t count, size_t width, size_t order)
{
    return order == 1 ? sum_codes(sums, traces, count, width, 1)
                      : sum_codes(sums, traces, count, width, 2);
}
