/* Modular inversion of a secret held in two shares, protected against first-order power analysis.
 */
#ifndef MASKED_INVERT_H
#define MASKED_INVERT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How many random words one call consumes. */
#define MASKED_INVERT_RANDOM_WORDS(words) (2 * ((words) + 2))

/* With x = x0 + x1 mod m, write fresh shares of x^-1 mod m and return 1. If x is 0, write shares
 * of 0 and return 0.
 *
 * Numbers are `words` 32-bit words, least significant first. out0 may be x0, and out1 may be x1.
 *
 * Requires: m is an odd prime; x0 < m and x1 < m.
 * Refuses:  `words` outside 1..64, by returning 0 without touching the outputs.
 * Secret:   the shares and `random`.  Public: m, words, the addresses, and whether x is 0.
 * Timing:   cycles, branches and addresses depend on words and the addresses only.
 * Power:    on a Cortex-M, no single instant depends on x, provided that x is split afresh for
 *           each call and that `random` holds MASKED_INVERT_RANDOM_WORDS(words) fresh uniform
 *           words. Bad randomness loses the protection, never the result. Two instants together
 *           do depend on x.
 */
int masked_invert(uint32_t *out0, uint32_t *out1, const uint32_t *x0, const uint32_t *x1,
                  const uint32_t *random, const uint32_t *m, size_t words);

#ifdef __cplusplus
}
#endif

#endif
