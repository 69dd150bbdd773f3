#include "modular.h"

void mod_reduce_once(uint32_t *a, uint32_t carry, const uint32_t *m, size_t words)
{
    uint32_t borrow = limbs_sub(a, a, m, words);
    limbs_cadd(a, m, mask_odd(borrow ^ carry), words);
}

void mod_add(uint32_t *out, const uint32_t *a, const uint32_t *b, const uint32_t *m, size_t words)
{
    mod_reduce_once(out, limbs_add(out, a, b, words), m, words);
}

void mod_sub(uint32_t *out, const uint32_t *a, const uint32_t *b, const uint32_t *m, size_t words)
{
    limbs_cadd(out, m, mask_odd(limbs_sub(out, a, b, words)), words);
}

void mod_cnegate(uint32_t *a, uint32_t mask, const uint32_t *m, size_t words)
{
    mask &= ~limbs_equal_word(a, 0, words);
    limbs_cnegate(a, mask, words);
    limbs_cadd(a, m, mask, words);
}

void mod_double(uint32_t *a, const uint32_t *m, size_t words)
{
    uint32_t below = 0, carry = 1;
    for (size_t i = 0; i < words; i++) { /* 2a - m, in one pass: this is a hot loop. */
        uint32_t limb = a[i];
        a[i] = word_add(limb << 1 | below >> 31, ~m[i], &carry);
        below = limb;
    }
    limbs_cadd(a, m, ~mask_odd(carry | below >> 31), words);
}

void mod_halve(uint32_t *a, const uint32_t *m, size_t words)
{
    limbs_halve(a, limbs_cadd(a, m, mask_odd(a[0]), words), words);
}

/* a = a / 2^32: add the multiple of m that clears the low limb. (a + (2^32 - 1) m) / 2^32 < m. */
static void drop_limb(uint32_t *a, const uint32_t *m, size_t words)
{
    uint32_t top = limbs_add_multiple(a, m, a[0] * word_negated_inverse(m[0]), words);
    limbs_shift_right(a, a, 32, words);
    a[words - 1] = top;
}

void mod_scale(uint32_t *a, int exponent, const uint32_t *m, size_t words)
{
    for (; exponent <= -32; exponent += 32)
        drop_limb(a, m, words);
    for (; exponent < 0; exponent++)
        mod_halve(a, m, words);
    for (; exponent > 0; exponent--)
        mod_double(a, m, words);
}

void mod_reduce(uint32_t *out, const uint32_t *a, size_t a_words, const uint32_t *m, size_t words)
{
    limbs_set(out, 0, words);
    for (size_t position = 32 * a_words; position-- > 0;)
        mod_reduce_once(out, limbs_double(out, limbs_bit(a, position), words), m, words);
}
