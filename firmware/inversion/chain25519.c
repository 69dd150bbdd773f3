/* 1 / x = x^(2^255 - 21) mod 2^255 - 19, by Bernstein's addition chain (Bos, example 1):
 * 254 squarings and 11 multiplications. Like Bos, it uses general Montgomery arithmetic. */
#include "../limbs/montgomery.h"
#include "inversion.h"

#define WORDS 8

static const uint32_t prime[WORDS] = {0xffffffed, 0xffffffff, 0xffffffff, 0xffffffff,
                                      0xffffffff, 0xffffffff, 0xffffffff, 0x7fffffff};

/* out = a^(2^squarings) * b, for at least one squaring. */
static void link(uint32_t *out, const uint32_t *a, int squarings, const uint32_t *b,
                 const montgomery *ring)
{
    uint32_t power[WORDS];
    montgomery_multiply(power, a, a, ring);
    while (--squarings > 0)
        montgomery_multiply(power, power, power, ring);
    montgomery_multiply(out, power, b, ring);
}

int chain25519_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    if (words != WORDS || limbs_less(m, prime, WORDS) || limbs_less(prime, m, WORDS))
        return limbs_result(out, x, 0, words);
    montgomery ring = montgomery_for(prime, WORDS);
    uint32_t z[WORDS], z11[WORDS], t[WORDS], ones10[WORDS], ones50[WORDS];
    montgomery_enter(z, x, &ring);           /* The exponent of z: */
    montgomery_multiply(z11, z, z, &ring);   /* 2 */
    link(t, z11, 2, z, &ring);               /* 9 */
    montgomery_multiply(z11, t, z11, &ring); /* 11 */
    link(t, z11, 1, t, &ring);               /* 2^5 - 1 */
    link(ones10, t, 5, t, &ring);            /* 2^10 - 1 */
    link(t, ones10, 10, ones10, &ring);      /* 2^20 - 1 */
    link(t, t, 20, t, &ring);                /* 2^40 - 1 */
    link(ones50, t, 10, ones10, &ring);      /* 2^50 - 1 */
    link(t, ones50, 50, ones50, &ring);      /* 2^100 - 1 */
    link(t, t, 100, t, &ring);               /* 2^200 - 1 */
    link(t, t, 50, ones50, &ring);           /* 2^250 - 1 */
    link(t, t, 5, z11, &ring);               /* 2^255 - 21 */
    montgomery_leave(t, t, &ring);
    return limbs_result(out, t, ~limbs_equal_word(x, 0, WORDS), WORDS);
}
