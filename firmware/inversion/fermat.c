/* 1 / x = x^(m - 2) for a prime m, by square and multiply (Jin and Miyaji, algorithm 4).
 * It branches on the bits of m, which must therefore be public. */
#include "../limbs/montgomery.h"
#include "inversion.h"

/* One iteration. Out of line, so that the papers' campaigns can count them. */
static __attribute__((noinline)) void square_and_multiply(uint32_t *power, const uint32_t *base,
                                                          uint32_t bit, const montgomery *ring)
{
    montgomery_multiply(power, power, power, ring);
    if (bit)
        montgomery_multiply(power, power, base, ring);
}

int fermat_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    if (m[0] % 2 == 0)
        return limbs_result(out, x, 0, words);
    montgomery ring = montgomery_for(m, words);
    uint32_t exponent[words], base[words], power[words];
    limbs_set(exponent, 2, words);
    limbs_sub(exponent, m, exponent, words);
    size_t position = limbs_bit_length(m, words) - 1;
    if (!limbs_bit(exponent, position)) /* m is one more than a power of two. */
        position--;

    montgomery_enter(base, x, &ring);
    limbs_copy(power, base, words);
    while (position-- > 0)
        square_and_multiply(power, base, limbs_bit(exponent, position), &ring);

    /* Multiply back, so that zero, or a composite m, gives no result rather than a wrong one. */
    montgomery_multiply(base, power, x, &ring);
    montgomery_leave(power, power, &ring);
    return limbs_result(out, power, limbs_equal_word(base, 1, words), words);
}
