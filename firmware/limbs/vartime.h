/* Operations on limbs whose time, branches and addresses depend on the values.
 * They are for public data, and for the algorithms that are here to show what leaking looks like.
 */
#ifndef LEAKLAB_VARTIME_H
#define LEAKLAB_VARTIME_H

#include <stdbool.h>

#include "limbs.h"

/* Negative, zero or positive as a is below, equal to or above b. */
int vartime_compare(const uint32_t *a, const uint32_t *b, size_t words);

bool vartime_equal_word(const uint32_t *a, uint32_t value, size_t words);

/* The length of a in bits; 0 for zero. */
size_t vartime_bit_length(const uint32_t *a, size_t words);

/* One step of binary long division: subtract from a the largest b * 2^k that fits, and return k.
 * Requires a >= b > 0. */
size_t vartime_divide_step(uint32_t *a, const uint32_t *b, size_t words);

#endif
