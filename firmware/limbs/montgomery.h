/* Montgomery multiplication modulo an odd m > 1, with R = 2^(32 words).
 *
 * The contract of modular.h holds. The Montgomery form of a is a * R mod m.
 */
#ifndef LEAKLAB_MONTGOMERY_H
#define LEAKLAB_MONTGOMERY_H

#include "modular.h"

typedef struct {
    const uint32_t *m;
    size_t words;
    uint32_t factor; /* -1 / m mod 2^32 */
} montgomery;

/* The result points to m, which must outlive it. */
WORD_INLINE montgomery montgomery_for(const uint32_t *m, size_t words)
{
    return (montgomery){m, words, word_negated_inverse(m[0])};
}

/* out = a * b / R. */
void montgomery_multiply(uint32_t *out, const uint32_t *a, const uint32_t *b,
                         const montgomery *ring);

/* out = a * R, into Montgomery form, and out = a / R, out of it. The length of m is public. */
void montgomery_enter(uint32_t *out, const uint32_t *a, const montgomery *ring);
void montgomery_leave(uint32_t *out, const uint32_t *a, const montgomery *ring);

#endif
