/* Instructions whose time depends on their operands. */
#include "planted.h"

INLINE uint32_t long_division(uint32_t a, uint32_t b, uint32_t *remainder)
{
    uint32_t quotient = 0, rest = 0;
    for (int bit = 31; bit >= 0; bit--) {
        rest = rest << 1 | (a >> bit & 1);
        uint32_t fits = ~mask_less(rest, b);
        rest -= b & fits;
        quotient = quotient << 1 | (fits & 1);
    }
    *remainder = rest;
    return quotient;
}

CASE(dividend_leaky)
{
    return hide(s[0] / hide(3329)); /* LEAK time */
}

CASE(dividend_clean)
{
    uint32_t remainder;
    return long_division(s[0], 3329, &remainder);
}

CASE(modulus_leaky)
{
    return hide(p[0] % (s[0] >> 1 | 1)); /* LEAK time */
}

/* It divides too, but only what is public. */
CASE(modulus_clean)
{
    uint32_t remainder;
    long_division(p[0] / hide(1), s[0] >> 1 | 1, &remainder);
    return remainder;
}

CASE(optimised_for_size_leaky)
{
    return hide((s[0] & 0xFFFFFF) / 3329); /* LEAK time gcc -Os */
}

CASE(optimised_for_size_clean)
{
    return (uint64_t)(s[0] & 0xFFFFFF) * 2642262849u >> 43;
}

CASE(library_division_leaky)
{
    return hide(s[0] / hide(1000)); /* LEAK time m0 */
}

CASE(library_division_clean)
{
    uint32_t remainder;
    return long_division(s[0], 1000, &remainder);
}

CASE(early_multiplier_leaky)
{
    return hide((uint64_t)hide(s[0] & 0xFFFF) * s[1] >> 32); /* LEAK time m3 */
}

CASE(early_multiplier_clean)
{
    uint32_t a = hide(s[0] & 0xFFFF);
    return (a * hide(s[1] >> 16) + (a * hide(s[1] & 0xFFFF) >> 16)) >> 16;
}

CASE(rare_operand_leaky)
{
    uint32_t dividend = mask_zero(s[0] ^ 0xDEADBEEF);
    return hide(dividend / hide(5)); /* LEAK time unseen */
}

CASE(rare_operand_clean)
{
    return mask_zero(s[0] ^ 0xDEADBEEF) & UINT32_MAX / 5;
}
