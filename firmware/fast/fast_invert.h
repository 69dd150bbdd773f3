/* Constant-time modular inversion for any odd modulus of up to 2048 bits. */
#ifndef FAST_INVERT_H
#define FAST_INVERT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FAST_INVERT_MAX_WORDS 64

/* Set out to x^-1 mod m and return 1. If there is no inverse, set it to 0 and return 0.
 *
 * Numbers are `words` 32-bit words, least significant first. out may be x.
 *
 * Requires: x < m.
 * Refuses:  an even m, as if there were no inverse; and `words` outside 1..FAST_INVERT_MAX_WORDS,
 *           by returning 0 without touching out.
 * Secret:   x, m and the result.  Public: words and the addresses.
 * Timing:   cycles, branches and addresses depend on public values only.
 * Power:    unprotected; one trace can reveal x. See masked_invert.
 */
int fast_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words);

#ifdef __cplusplus
}
#endif

#endif
