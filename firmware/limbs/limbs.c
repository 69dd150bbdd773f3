#include "limbs.h"

void limbs_set(uint32_t *out, uint32_t value, size_t words)
{
    out[0] = value;
    for (size_t i = 1; i < words; i++)
        out[i] = 0;
}

void limbs_copy(uint32_t *out, const uint32_t *a, size_t words)
{
    for (size_t i = 0; i < words; i++)
        out[i] = a[i];
}

int limbs_result(uint32_t *out, const uint32_t *a, uint32_t mask, size_t words)
{
    for (size_t i = 0; i < words; i++)
        out[i] = a[i] & mask;
    return (int)(mask & 1u);
}

void limbs_cmov(uint32_t *a, const uint32_t *b, uint32_t mask, size_t words)
{
    for (size_t i = 0; i < words; i++)
        a[i] = word_select(mask, b[i], a[i]);
}

void limbs_cswap(uint32_t *a, uint32_t *b, uint32_t mask, size_t words)
{
    for (size_t i = 0; i < words; i++) {
        uint32_t first = a[i], second = b[i];
        word_cswap(&first, &second, mask);
        a[i] = first;
        b[i] = second;
    }
}

uint32_t limbs_add(uint32_t *out, const uint32_t *a, const uint32_t *b, size_t words)
{
    uint32_t carry = 0;
    for (size_t i = 0; i < words; i++)
        out[i] = word_add(a[i], b[i], &carry);
    return carry;
}

uint32_t limbs_sub(uint32_t *out, const uint32_t *a, const uint32_t *b, size_t words)
{
    uint32_t carry = 1;
    for (size_t i = 0; i < words; i++)
        out[i] = word_add(a[i], ~b[i], &carry);
    return carry ^ 1u;
}

uint32_t limbs_cadd(uint32_t *a, const uint32_t *b, uint32_t mask, size_t words)
{
    uint32_t carry = 0;
    for (size_t i = 0; i < words; i++)
        a[i] = word_add(a[i], b[i] & mask, &carry);
    return carry;
}

uint32_t limbs_csub(uint32_t *a, const uint32_t *b, uint32_t mask, size_t words)
{
    uint32_t carry = 1;
    for (size_t i = 0; i < words; i++)
        a[i] = word_add(a[i], ~(b[i] & mask), &carry);
    return carry ^ 1u;
}

void limbs_cnegate(uint32_t *a, uint32_t mask, size_t words)
{
    uint32_t carry = mask & 1u;
    for (size_t i = 0; i < words; i++)
        a[i] = word_add(a[i] ^ mask, 0, &carry);
}

uint32_t limbs_add_multiple(uint32_t *a, const uint32_t *b, uint32_t factor, size_t words)
{
    uint32_t carry = 0;
    for (size_t i = 0; i < words; i++)
        a[i] = word_multiply_add(b[i], factor, a[i], &carry);
    return carry;
}

uint32_t limbs_double(uint32_t *a, uint32_t low, size_t words)
{
    for (size_t i = 0; i < words; i++) {
        uint32_t limb = a[i];
        a[i] = limb << 1 | low;
        low = limb >> 31;
    }
    return low;
}

void limbs_halve(uint32_t *a, uint32_t high, size_t words)
{
    for (size_t i = words; i-- > 0;) {
        uint32_t limb = a[i];
        a[i] = limb >> 1 | high << 31;
        high = limb;
    }
}

/* Both shifts move the neighbour's bits in two steps, since C leaves a shift by 32 undefined. */

void limbs_shift_left(uint32_t *out, const uint32_t *a, size_t count, size_t words)
{
    size_t skip = count / 32, bits = count % 32;
    for (size_t i = words; i-- > 0;) {
        uint32_t limb = i >= skip ? a[i - skip] : 0;
        uint32_t below = i > skip ? a[i - skip - 1] : 0;
        out[i] = limb << bits | below >> 1 >> (31 - bits);
    }
}

void limbs_shift_right(uint32_t *out, const uint32_t *a, size_t count, size_t words)
{
    size_t skip = count / 32, bits = count % 32;
    for (size_t i = 0; i < words; i++) {
        uint32_t limb = i + skip < words ? a[i + skip] : 0;
        uint32_t above = i + skip + 1 < words ? a[i + skip + 1] : 0;
        out[i] = limb >> bits | above << 1 << (31 - bits);
    }
}

uint32_t limbs_less(const uint32_t *a, const uint32_t *b, size_t words)
{
    uint32_t carry = 1;
    for (size_t i = 0; i < words; i++)
        word_add(a[i], ~b[i], &carry);
    return ~mask_odd(carry);
}

uint32_t limbs_equal_word(const uint32_t *a, uint32_t value, size_t words)
{
    uint32_t difference = a[0] ^ value;
    for (size_t i = 1; i < words; i++)
        difference |= a[i];
    return mask_zero(difference);
}

size_t limbs_bit_length(const uint32_t *a, size_t words)
{
    return 32 * words - word_leading_zeros(a[words - 1]);
}
