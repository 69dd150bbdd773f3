/* Arithmetic on residues modulo m.
 *
 * The contract of limbs.h holds. Inputs and outputs lie in [0, m), and m may be secret.
 */
#ifndef LEAKLAB_MODULAR_H
#define LEAKLAB_MODULAR_H

#include "limbs.h"

/* out = a + b and out = a - b. */
void mod_add(uint32_t *out, const uint32_t *a, const uint32_t *b, const uint32_t *m, size_t words);
void mod_sub(uint32_t *out, const uint32_t *a, const uint32_t *b, const uint32_t *m, size_t words);

/* If mask, a = -a. */
void mod_cnegate(uint32_t *a, uint32_t mask, const uint32_t *m, size_t words);

/* a = 2a. */
void mod_double(uint32_t *a, const uint32_t *m, size_t words);

/* a = a / 2. Requires an odd m. */
void mod_halve(uint32_t *a, const uint32_t *m, size_t words);

/* a = a * 2^exponent, for a public exponent of either sign. Requires an odd m. */
void mod_scale(uint32_t *a, int exponent, const uint32_t *m, size_t words);

/* out = a mod m, for any a of `a_words` limbs. `out` must not overlap a. */
void mod_reduce(uint32_t *out, const uint32_t *a, size_t a_words, const uint32_t *m, size_t words);

/* Reduce a + carry * 2^(32 words), which must be below 2m, into a. */
void mod_reduce_once(uint32_t *a, uint32_t carry, const uint32_t *m, size_t words);

#endif
