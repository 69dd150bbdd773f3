/* Exact sums of the powers of ADC codes, in 16-bit lanes. Most scopes have 12 bits or fewer. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "vectors.h"

enum {
    SPAN = 16,         /* Samples in a vector. */
    CODE_RANGE = 4096, /* A code must lie nearer than this to its pivot. */
    CODE_TRACES = 128, /* Products lie within 2^24, so that so many fit 32 bits. */
    CODE_STEP = 8,     /* Traces whose deviations still add up within 16 bits. */
};

typedef int16_t Shorts __attribute__((vector_size(2 * SPAN), aligned(2), may_alias));
typedef uint16_t Bits __attribute__((vector_size(2 * SPAN)));
typedef uint32_t Words __attribute__((vector_size(2 * SPAN)));
typedef int32_t Wide __attribute__((vector_size(4 * SPAN)));
typedef double Doubles __attribute__((vector_size(8 * SPAN), aligned(8), may_alias));

/* Of deviations d, whose squares are 4096 h + l: the sums of these products. */
enum { D, DD, DL, DH, LL, LH, HH, PRODUCTS };
typedef Words CodeSums[PRODUCTS][2];

/* These are macros because a function's vectors would have to suit every width at once. */
#define PICK __builtin_shufflevector
#define MAGNITUDE(v) ((Bits)((v) ^ (v) >> 15) - (Bits)((v) >> 15))
#define WIDEN(v) __builtin_convertvector(v, Wide)
#define FOUR_PAIRS(i) i, i + SPAN, i + 1, i + 1 + SPAN, i + 2, i + 2 + SPAN, i + 3, i + 3 + SPAN
#define ZIP(a, b, half) PICK(a, b, FOUR_PAIRS(4 * half), FOUR_PAIRS(4 * half + 8))
#define UNZIP(two) PICK((two)[0], (two)[1], 0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15)
#define EVERY_OTHER(v, i) PICK(v, v, i, i + 2, i + 4, i + 6, i + 8, i + 10, i + 12, i + 14)
#define DOT(a, b)                                                                                  \
    ((Words)EVERY_OTHER(WIDEN(a) * WIDEN(b), 0) + (Words)EVERY_OTHER(WIDEN(a) * WIDEN(b), 1))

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

/* Add CODE_STEP traces. False, with the sums spoilt, if a code is out of
 * range. */
INLINE bool add_codes(CodeSums *restrict sums, const int16_t *const *traces, const int16_t *pivots,
                      size_t width, size_t order)
{
    Bits reach = {0};
    for (size_t i = 0; i < width; i += SPAN, sums++) {
        size_t at = span_start(i, width);
        Shorts pivot = *(const Shorts *)(pivots + at), d[CODE_STEP];
        Bits total = {0};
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

/* Write the sums of the powers up to 2 * order to rows `stride` apart, or add them to those. */
INLINE void take_codes(const CodeSums *sums, double *rows, size_t stride, size_t width,
                       size_t order, bool adds)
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
            double *row = rows + power * stride;
            if (at == i && adds)
                *(Doubles *)(row + i) += powers[power];
            else if (at == i)
                *(Doubles *)(row + i) = powers[power];
            for (size_t j = i; at != i && j < width; j++)
                row[j] = (adds ? row[j] : 0) + powers[power][j - at];
        }
    }
}
