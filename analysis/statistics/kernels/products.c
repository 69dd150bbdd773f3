/* Passes over the sums of products.py, which are too large for the cache.
 *
 * Their rows stand for (1, x, x^2), and their columns for (1, y, y^2). As in moments.c, each vector
 * width gives the same bits.
 */
#include <stddef.h>

#include "vectors.h"

/* From sums of (1, y, y^2) to those of (1, y - step, (y - step)^2), by the binomial theorem. */
INLINE void shift(double one, double *y, double *yy, double step)
{
    double moved = *y - step * one;
    *yy = *yy - step * *y - step * moved;
    *y = moved;
}

INLINE void shift_row(double *row, size_t right, const double *steps)
{
    double one = row[0];
    for (size_t j = 0; j < right; j++)
        shift(one, row + 1 + j, row + 1 + right + j, steps[j]);
}

/* Take the sums about a pivot that lies so many steps further. */
INLINE void move_pivot(double *sums, size_t left, size_t right, const double *x_steps,
                       const double *y_steps)
{
    size_t columns = 1 + 2 * right;
    shift_row(sums, right, y_steps);
    for (size_t i = 0; i < left; i++) {
        double *x = sums + (1 + i) * columns, *xx = x + left * columns, step = x_steps[i];
        shift_row(x, right, y_steps);
        shift_row(xx, right, y_steps);
        for (size_t j = 0; j < columns; j++)
            shift(sums[j], x + j, xx + j, step);
    }
}

INLINE void add_scaled(double *restrict sums, size_t rows, size_t columns, const float *block,
                       const double *of_row, const double *of_column)
{
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            sums[i * columns + j] += block[i * columns + j] * (of_row[i] * of_column[j]);
}

#define KERNELS(width, target)                                                                     \
    target void move_pivot_##width(double *sums, size_t left, size_t right, const double *x_steps, \
                                   const double *y_steps)                                          \
    {                                                                                              \
        move_pivot(sums, left, right, x_steps, y_steps);                                           \
    }                                                                                              \
    target void add_scaled_##width(double *sums, size_t rows, size_t columns, const float *block,  \
                                   const double *of_row, const double *of_column)                  \
    {                                                                                              \
        add_scaled(sums, rows, columns, block, of_row, of_column);                                 \
    }

EACH_WIDTH(KERNELS)
