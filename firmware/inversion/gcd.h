/* Extends a binary GCD, which needs an odd input, to any pair. */
#ifndef LEAKLAB_GCD_H
#define LEAKLAB_GCD_H

#include <stddef.h>
#include <stdint.h>

/* Leaves gcd(a, b) in a, and may overwrite b. Given: a is odd, and b <= a.
 * Both have a spare zero limb above their `words`, for algorithms that need a sign. */
typedef void odd_gcd(uint32_t *a, uint32_t *b, size_t words);

/* out = gcd(x, m), under the contract of inversion.h. Constant-time in x and m if `core` is:
 * cores take the steps for `words` full limbs, so that not even the length of m shows. */
int gcd_with(odd_gcd *core, uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words);

#endif
