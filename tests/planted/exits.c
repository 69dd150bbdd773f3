/* Early exits, and loops whose bound is secret. */
#include "planted.h"

CASE(compare_leaky)
{
    for (size_t i = 0; i < 16; i++)
        if (BYTES(s)[i] != BYTES(p)[i]) /* LEAK flow */
            return 0;
    return 1;
}

CASE(compare_clean)
{
    return equal_words(s, p);
}

CASE(library_compare_leaky)
{
    int order = memcmp(s, p, hide(16)); /* LEAK flow */
    return mask_zero(order) & 1;
}

CASE(library_compare_clean)
{
    return equal_words(s, p);
}

CASE(zero_shortcut_leaky)
{
    if (s[0] == 0) /* LEAK flow */
        return 0;
    SIDE_EFFECT();
    return s[0] * p[0];
}

CASE(zero_shortcut_clean)
{
    return s[0] * p[0];
}

CASE(length_leaky)
{
    uint32_t length = 4;
    for (; length > 0; length--)
        if (hide(s[length - 1])) /* LEAK flow */
            break;
        else
            SIDE_EFFECT();
    return length;
}

CASE(length_clean)
{
    uint32_t length = 0;
    for (uint32_t i = 0; i < 4; i++)
        length = pick(mask_zero(s[i]), length, i + 1);
    return length;
}

CASE(carry_leaky)
{
    memcpy(out, s, 16);
    for (size_t i = 0; i < 4; i++)
        if (++out[i]) /* LEAK flow */
            break;
    return 0;
}

CASE(carry_clean)
{
    uint32_t carry = 1;
    for (size_t i = 0; i < 4; i++) {
        out[i] = s[i] + carry;
        carry &= mask_zero(out[i]);
    }
    return 0;
}

CASE(bound_leaky)
{
    uint32_t sum = 0;
    for (uint32_t i = 0; i < (s[0] & 15); i++) /* LEAK flow */
        sum = hide(sum + p[0]);
    return sum;
}

CASE(bound_clean)
{
    uint32_t sum = 0;
    for (uint32_t i = 0; i < 15; i++)
        sum += p[0] & mask_less(hide(i), s[0] & 15);
    return sum;
}

CASE(population_leaky)
{
    uint32_t count = 0;
    for (uint32_t x = s[1]; x; x = hide(x & (x - 1))) /* LEAK flow */
        count++;
    return count;
}

CASE(population_clean)
{
    uint32_t count = 0;
    for (uint32_t bit = 0; bit < 32; bit++)
        count += s[1] >> bit & 1;
    return count;
}

CASE(copy_length_leaky)
{
    memcpy(out, p, hide(4 * (s[0] & 3))); /* LEAK flow */
    return 0;
}

CASE(copy_length_clean)
{
    for (uint32_t i = 0; i < 3; i++)
        out[i] = p[i] & mask_less(i, s[0] & 3);
    return 0;
}
