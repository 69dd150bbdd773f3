/* Exact sums of the powers of ADC codes, in 16-bit lanes. Most scopes have 12 bits or fewer. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "vectors.h"

enum {
    CODE_STEP = 8,     /* Traces whose deviations still add up within 16 bits. */
    FEWEST_CODES = 32, /* In a row, for the widest vector. */
    MOST_CODES = 1024
};

/* The sums of the powers, up to 2 * order, of the deviations of `count` traces from the first one.
 * `order` is 1 or 2, and `count` a multiple of CODE_STEP. So many more traces follow them, which
 * are only fetched from memory. False, with the sums spoilt, if the codes spread too far. */
typedef bool SumCodes(double sums[][MOST_CODES], const int16_t *const *traces, size_t count,
                      size_t width, size_t order);

#define DECLARE(width, target) SumCodes sum_codes_##width;
EACH_WIDTH(DECLARE)
