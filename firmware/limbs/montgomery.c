#include "montgomery.h"

void montgomery_multiply(uint32_t *out, const uint32_t *a, const uint32_t *b,
                         const montgomery *ring)
{
    const uint32_t *m = ring->m;
    size_t words = ring->words;
    uint32_t sum[words], top = 0; /* Together below 2m after every round, so top is 0 or 1. */
    limbs_set(sum, 0, words);
    for (size_t i = 0; i < words; i++) {
        uint32_t digit = b[i], product_carry = 0, reduction_carry = 0;
        uint32_t limb = word_multiply_add(a[0], digit, sum[0], &product_carry);
        uint32_t quotient = limb * ring->factor;
        word_multiply_add(m[0], quotient, limb, &reduction_carry);
        for (size_t j = 1; j < words; j++) {
            limb = word_multiply_add(a[j], digit, sum[j], &product_carry);
            sum[j - 1] = word_multiply_add(m[j], quotient, limb, &reduction_carry);
        }
        sum[words - 1] = word_add(product_carry, reduction_carry, &top);
    }
    uint32_t borrow = limbs_sub(out, sum, m, words);
    limbs_cadd(out, m, mask_odd(borrow ^ top), words);
}

/* out = R^2 mod m, the Montgomery form of 2^(32 words): that of 2^words, squared five times. */
static void radix_squared(uint32_t *out, const montgomery *ring)
{
    size_t words = ring->words, top_bit = limbs_bit_length(ring->m, words) - 1;
    limbs_set(out, 0, words);
    out[words - 1] = 1u << top_bit % 32;
    mod_scale(out, (int)(33 * words - top_bit), ring->m, words);
    for (int i = 0; i < 5; i++)
        montgomery_multiply(out, out, out, ring);
}

void montgomery_enter(uint32_t *out, const uint32_t *a, const montgomery *ring)
{
    uint32_t square[ring->words];
    radix_squared(square, ring);
    montgomery_multiply(out, a, square, ring);
}

void montgomery_leave(uint32_t *out, const uint32_t *a, const montgomery *ring)
{
    uint32_t one[ring->words];
    limbs_set(one, 1, ring->words);
    montgomery_multiply(out, a, one, ring);
}
