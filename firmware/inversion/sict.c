/* SICT-MI and SICT-GCD of Jin and Miyaji, with a masked swap for the sort that ends each step. */
#include "gcd.h"
#include "inversion.h"
#include "sict_step.h"

/* Put the larger value in v. Returns the mask of having swapped. */
static uint32_t sort(uint32_t *v, uint32_t *u, size_t words)
{
    uint32_t swap = limbs_less(v, u, words);
    limbs_cswap(v, u, swap, words);
    return swap;
}

/* out = 2^exponent / x mod m. */
static int invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words,
                  size_t exponent)
{
    /* After i steps, 2^i v = q x and 2^i u = r x, mod m. */
    uint32_t v[words], u[words], q[words], r[words];
    size_t steps = 2 * limbs_bit_length(m, words);
    limbs_copy(v, m, words);
    limbs_copy(u, x, words);
    limbs_set(q, 0, words);
    limbs_set(r, 1, words);
    for (size_t i = 0; i < steps; i++) {
        sict_case row = sict_classify(v, u);
        sict_step_values(v, u, row, words);
        sict_step_cofactors(q, r, row, m, words);
        limbs_cswap(q, r, sort(v, u, words), words);
    }
    mod_scale(q, (int)exponent - (int)steps, m, words);
    return limbs_result(out, q, limbs_equal_word(v, 1, words) & mask_odd(m[0]), words);
}

int sict_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return invert(out, x, m, words, 0);
}

int sict_montgomery(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return invert(out, x, m, words, 32 * words);
}

static void odd_sict_gcd(uint32_t *v, uint32_t *u, size_t words)
{
    for (size_t i = 0; i < 2 * 32 * words; i++) {
        sict_step_values(v, u, sict_classify(v, u), words);
        sort(v, u, words);
    }
}

int sict_gcd(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return gcd_with(odd_sict_gcd, out, x, m, words);
}
