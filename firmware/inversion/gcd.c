#include "gcd.h"

#include "../limbs/limbs.h"

typedef void shifter(uint32_t *out, const uint32_t *a, size_t count, size_t words);

/* Shift a by a secret count below 32 * words, one masked shift for each bit of the count. */
static void shift_secretly(shifter *shift, uint32_t *a, uint32_t count, size_t words)
{
    uint32_t shifted[words];
    for (size_t step = 1; step < 32 * words; step *= 2, count >>= 1) {
        shift(shifted, a, step, words);
        limbs_cmov(a, shifted, mask_odd(count), words);
    }
}

/* The exponent of the largest power of two that divides both a and b, which are not both zero. */
static uint32_t common_twos(const uint32_t *a, const uint32_t *b, size_t words)
{
    uint32_t lowest = 0, skipped = 0;
    for (size_t i = words; i-- > 0;) {
        uint32_t limb = a[i] | b[i], empty = mask_zero(limb);
        lowest = word_select(empty, lowest, limb);
        skipped = (skipped + 32) & empty;
    }
    return skipped + 31 - word_leading_zeros(lowest & (0u - lowest));
}

int gcd_with(odd_gcd *core, uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    uint32_t a[words + 1], b[words + 1], twos = common_twos(x, m, words);
    limbs_copy(a, m, words);
    limbs_copy(b, x, words);
    a[words] = b[words] = 0;
    shift_secretly(limbs_shift_right, a, twos, words);
    shift_secretly(limbs_shift_right, b, twos, words);

    /* If a is still even then b is odd, and so is a - b. */
    limbs_csub(a, b, ~mask_odd(a[0]), words);
    limbs_cswap(a, b, limbs_less(a, b, words), words);
    core(a, b, words);

    shift_secretly(limbs_shift_left, a, twos, words);
    limbs_copy(out, a, words);
    return 1;
}
