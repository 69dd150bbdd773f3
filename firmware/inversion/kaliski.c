/* Kaliski's almost inverse, 2^k / x (Bos, algorithm 1), then a division by 2^k.
 * Variable time: each step takes one of four branches, and k depends on x. */
#include "../limbs/modular.h"
#include "../limbs/vartime.h"
#include "inversion.h"

/* out = 2^exponent / x mod m. */
static int invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words, int exponent)
{
    if (m[0] % 2 == 0)
        return limbs_result(out, x, 0, words);
    uint32_t u[words], v[words], r[words], s[words]; /* m = u s + v r, so r and s fit. */
    limbs_copy(u, m, words);
    limbs_copy(v, x, words);
    limbs_set(r, 0, words);
    limbs_set(s, 1, words);
    for (; !vartime_equal_word(v, 1, words); exponent--) {
        if (vartime_equal_word(v, 0, words))
            return limbs_result(out, x, 0, words);
        if (u[0] % 2 == 0) {
            limbs_halve(u, 0, words);
            limbs_double(s, 0, words);
        } else if (v[0] % 2 == 0) {
            limbs_halve(v, 0, words);
            limbs_double(r, 0, words);
        } else if (vartime_compare(u, v, words) > 0) {
            limbs_sub(u, u, v, words);
            limbs_halve(u, 0, words);
            limbs_add(r, r, s, words);
            limbs_double(s, 0, words);
        } else {
            limbs_sub(v, v, u, words);
            limbs_halve(v, 0, words);
            limbs_add(s, s, r, words);
            limbs_double(r, 0, words);
        }
    }
    mod_scale(s, exponent, m, words);
    limbs_copy(out, s, words);
    return 1;
}

int kaliski_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return invert(out, x, m, words, 0);
}

int kaliski_montgomery(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return invert(out, x, m, words, 32 * (int)words);
}
