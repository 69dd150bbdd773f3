/* Secret addresses. */
#include "planted.h"

static const uint32_t SBOX[16] = {12, 5, 6, 11, 9, 0, 10, 13, 3, 14, 15, 8, 4, 7, 1, 2};

CASE(sbox_leaky)
{
    return SBOX[(s[0] ^ p[0]) & 15] + 1; /* LEAK address */
}

CASE(sbox_clean)
{
    return scan(SBOX, 16, (s[0] ^ p[0]) & 15) + 1;
}

CASE(last_instruction_leaky)
{
    return p[s[0] >> 30]; /* LEAK address */
}

CASE(last_instruction_clean)
{
    return scan(p, 4, s[0] >> 30);
}

CASE(scatter_leaky)
{
    out[s[0] & 3] = p[0]; /* LEAK address */
    return 0;
}

CASE(scatter_clean)
{
    for (uint32_t i = 0; i < 4; i++)
        out[i] = p[0] & mask_zero(i ^ (s[0] & 3));
    return 0;
}

CASE(chosen_pointer_leaky)
{
    const uint32_t *from = (const uint32_t *)pick(mask_bit(s[0]), (uintptr_t)p, (uintptr_t)SBOX);
    return *from; /* LEAK address */
}

CASE(chosen_pointer_clean)
{
    return pick(mask_bit(s[0]), *p, *SBOX);
}

CASE(rare_index_leaky)
{
    uint32_t index = mask_zero(s[1] ^ 0xFEEDFACE) & 1;
    return p[index]; /* LEAK address unseen */
}

CASE(rare_index_clean)
{
    return pick(mask_zero(s[1] ^ 0xFEEDFACE), p[1], p[0]);
}

CASE(skipped_store_leaky)
{
    __asm__ volatile("cmp %0, #0; it lt; strlt %1, [%2]" /* LEAK address */
                     :
                     : "r"(s[0]), "r"(p[0]), "r"(out)
                     : "cc", "memory");
    return 0;
}

/* Its IT block only moves a register, which is a note. */
CASE(skipped_store_clean)
{
    uint32_t value = 0;
    __asm__("cmp %1, #0; it lt; movlt %0, %2" : "+r"(value) : "r"(s[0]), "r"(p[0]) : "cc");
    out[0] = value;
    return 0;
}

CASE(masked_copy_leaky)
{
    uint32_t mask = -(uint32_t)(s[0] == 0);
    for (size_t i = 0; i < 4; i++)
        out[i] = (p[i] & mask) | (s[i] & ~mask); /* LEAK address clang */
    return 0;
}

CASE(masked_copy_clean)
{
    uint32_t mask = mask_zero(s[0]);
    for (size_t i = 0; i < 4; i++)
        out[i] = (p[i] & mask) | (s[i] & ~mask);
    return 0;
}

CASE(after_predicate_leaky)
{
    uint32_t index = 0;
    __asm__("cmp %1, %2; it eq; moveq %0, #1" : "+r"(index) : "r"(s[0]), "r"(0xC0FFEE11) : "cc");
    return p[index]; /* LEAK address unseen */
}

CASE(after_predicate_clean)
{
    return scan(p, 2, mask_zero(s[0] ^ 0xC0FFEE11) & 1);
}
