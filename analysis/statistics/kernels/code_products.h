/* The sums of products.py for ADC codes, in 16-bit lanes, which is twice as quick as in floats.
 *
 * The products of deviations are exact. A square of more than 12 bits is rounded to 12, up or down
 * so that the errors cancel. Squares serve only for variances, which that moves by about 0.01 %.
 */
#include "span.h"

enum {
    PANEL = SPAN,    /* Columns that are stored together: two vectors of pairs of traces. */
    ROWS = SPAN / 4, /* Of the sums that stay in registers. */
    STRETCH = CODE_TRACES / 2, /* Pairs of traces whose products fit 32 bits. */
    BAND = 32,                 /* Rows that stay in the cache while all panels pass. */
    WIDEST_STRAY =
        12 /* In standard deviations. A code further out would coarsen the others' squares. */
};

/* The columns (1, x, x^2) of some samples, as 16-bit numbers of `units`. */
typedef struct {
    size_t samples, columns;
    float *steps; /* For each sample, the steps of its square in one squared code. */
    double *units;
    Shorts *panels; /* By panel, pair of traces and half of the panel. */
} Side;

/* False if the codes spread too far, or if some stray far from the rest. */
INLINE bool choose_units(Side *side, const int16_t *codes, size_t stride, size_t count,
                         const int16_t *pivots)
{
    size_t n = side->samples;
    float *largest = side->steps;
    double *sums = side->units + 1 + n;
    for (size_t k = 0; k < count; k++)
        for (size_t i = 0; i < n; i++) {
            float d = codes[k * stride + i] - pivots[i];
            largest[i] = d * d > largest[i] ? d * d : largest[i];
            sums[i] += d * d;
        }
    for (size_t i = 0; i < n; i++) {
        bool exact = largest[i] < CODE_RANGE;
        if (!exact && (largest[i] >= CODE_RANGE * CODE_RANGE ||
                       largest[i] * count > WIDEST_STRAY * WIDEST_STRAY * sums[i]))
            return false;
        side->steps[i] = exact ? 1 : (CODE_RANGE - 2) / largest[i];
        side->units[1 + i] = 1;
        side->units[1 + n + i] = 1.0 / side->steps[i];
    }
    side->units[0] = 1;
    return true;
}

/* `row` has room for the columns of two traces, which alternate in it. */
INLINE void pack(const Side *side, const int16_t *codes, size_t stride, size_t count,
                 const int16_t *pivots, uint32_t *restrict row)
{
    size_t n = side->samples, pairs = (count + 1) / 2;
    for (size_t pair = 0; pair < pairs; pair++) {
        memset(row, 0, side->columns * sizeof *row);
        for (size_t k = 2 * pair; k < 2 * pair + 2 && k < count; k++) {
            float dither =
                ((uint32_t)k * 0x9E3779B9u >> 22) * 0x1p-10f + 0x1p-11f; /* Evenly from 0 to 1. */
            unsigned shift = k % 2 * 16;
            row[0] |= 1u << shift;
            for (size_t i = 0; i < n; i++) {
                int32_t d = codes[k * stride + i] - pivots[i];
                row[1 + i] |= (uint32_t)(uint16_t)d << shift;
                row[1 + n + i] |= (uint32_t)(int32_t)((float)d * (float)d * side->steps[i] + dither)
                                  << shift;
            }
        }
        for (size_t panel = 0; panel * PANEL < side->columns; panel++)
            memcpy(side->panels + 2 * (panel * pairs + pair), row + panel * PANEL,
                   2 * sizeof(Shorts));
    }
}

typedef int32_t Totals __attribute__((vector_size(2 * SPAN)));
typedef float Singles __attribute__((vector_size(2 * SPAN)));

/* Add the products of ROWS columns from `left` with a panel, over so many `pairs` of traces.
 * Meanwhile its share of the panel's `next` traces arrives. */
INLINE void multiply(Singles tile[ROWS][2], const uint32_t *left, const Shorts *right, size_t pairs,
                     const char *next)
{
    Words sums[ROWS][2] = {0};
#pragma GCC unroll 2
    for (size_t k = 0; k < pairs; k++) {
        __builtin_prefetch(next + k * 2 * sizeof(Shorts) * ROWS / BAND);
#pragma GCC unroll 8
        for (size_t i = 0; i < ROWS; i++) {
            Shorts two = (Shorts)((Words){0} + left[k * PANEL + i]);
            sums[i][0] += DOT(two, right[2 * k]);
            sums[i][1] += DOT(two, right[2 * k + 1]);
        }
    }
    for (size_t i = 0; i < 2 * ROWS; i++)
        tile[i / 2][i % 2] += __builtin_convertvector((Totals)sums[i / 2][i % 2], Singles);
}

/* If both sides are one, only the upper triangle is multiplied. */
INLINE void add_products(double *restrict sums, const Side *left, const Side *right, size_t pairs)
{
    size_t columns = right->columns;
    for (size_t top = 0; top < left->columns; top += BAND)
        for (size_t first = left == right ? top : 0; first < columns; first += PANEL) {
            Singles tile[BAND][2] = {0};
            size_t height = smaller(BAND, left->columns - top),
                   width = smaller(PANEL, columns - first);
            for (size_t k = 0; k < pairs; k += STRETCH) {
                const Shorts *panel = right->panels + 2 * (first / PANEL * pairs + k);
                for (size_t i = top; i < top + height; i += ROWS)
                    multiply(tile + i - top,
                             (uint32_t *)(left->panels + 2 * (i / PANEL * pairs + k)) + i % PANEL,
                             panel, smaller(STRETCH, pairs - k),
                             (const char *)(panel + 2 * STRETCH * (BAND + i - top) / BAND));
            }
            const double *of_row = left->units + top, *of_column = right->units + first;
            for (size_t i = 0; i < height; i++)
                for (size_t j = 0; j < width; j++)
                    sums[(top + i) * columns + first + j] +=
                        ((float *)tile[i])[j] * (of_row[i] * of_column[j]);
            for (size_t j = 0; left == right && first >= top + BAND && j < width; j++)
                for (size_t i = 0; i < height; i++)
                    sums[(first + j) * columns + top + i] +=
                        ((float *)tile[i])[j] * (of_row[i] * of_column[j]);
        }
}

/* Add `count` traces of `left` and `right` samples to `sums`, about `pivots`. `room` has 4 * count
 * + 256 bytes for each of those samples and 64 more. False, with nothing added, for codes that do
 * not suit. */
TARGET int NAMED(add_code_products, WIDTH)(double *sums, size_t left, size_t right, size_t count,
                                           const int16_t *codes, const int16_t *pivots, char *room)
{
    Side sides[] = {{.samples = left}, {.samples = right}};
    size_t pairs = (count + 1) / 2;
    room += -(uintptr_t)room % 64;
    for (size_t k = 0, first = 0; k < (right ? 2 : 1); first += sides[k++].samples) {
        Side *side = &sides[k];
        side->columns = 1 + 2 * side->samples;
        size_t padded = (side->columns + PANEL - 1) / PANEL * PANEL;
        side->units = memset(room, 0, 16 * padded);
        side->steps = (float *)(room + 8 * padded);
        side->panels = (Shorts *)(room + 16 * padded);
        if (!choose_units(side, codes + first, left + right, count, pivots + first))
            return false;
        pack(side, codes + first, left + right, count, pivots + first,
             (uint32_t *)(room + 12 * padded));
        room += (16 + 4 * pairs) * padded;
    }
    add_products(sums, sides, right ? sides + 1 : sides, pairs);
    return true;
}
