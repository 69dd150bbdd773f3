/* The classic extended binary GCD (Pornin, algorithm 1), with masks in place of its conditions. */
#include "../limbs/modular.h"
#include "inversion.h"

/* If `swap`, exchange a and b; then, if `subtract`, a -= b. Returns the borrow, 0 or 1. */
static uint32_t swap_and_subtract(uint32_t *a, uint32_t *b, uint32_t swap, uint32_t subtract,
                                  size_t words)
{
    limbs_cswap(a, b, swap, words);
    return limbs_csub(a, b, subtract, words);
}

int pornin_classic_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    uint32_t a[words], b[words], u[words], v[words]; /* a = u x and b = v x, mod m; b is odd. */
    limbs_copy(a, x, words);
    limbs_copy(b, m, words);
    limbs_set(u, 1, words);
    limbs_set(v, 0, words);
    for (size_t steps = 2 * limbs_bit_length(m, words) - 1; steps > 0; steps--) {
        uint32_t odd = mask_odd(a[0]), swap = odd & limbs_less(a, b, words);
        swap_and_subtract(a, b, swap, odd, words);
        limbs_halve(a, 0, words);
        limbs_cadd(u, m, mask_odd(swap_and_subtract(u, v, swap, odd, words)), words);
        mod_halve(u, m, words);
    }
    return limbs_result(out, v, limbs_equal_word(b, 1, words) & mask_odd(m[0]), words);
}
