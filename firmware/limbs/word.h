/* Branch-free operations on one 32-bit word. Everything constant-time is built on these.
 *
 * A mask is all zeros (false) or all ones (true). Masks protect time, flow and addresses, not
 * power: the two values differ in every bit, so a trace shows which one was used.
 */
#ifndef LEAKLAB_WORD_H
#define LEAKLAB_WORD_H

#include <stdint.h>

#define WORD_INLINE static inline __attribute__((always_inline))

/* `value`, with all that the optimiser knows about it forgotten. A compiler that can see that a
 * word has only two values may turn arithmetic on it into a branch or a choice of address. */
WORD_INLINE uint32_t word_hide(uint32_t value)
{
    __asm__("" : "+r"(value));
    return value;
}

/* The mask of the lowest bit of `value`. */
WORD_INLINE uint32_t mask_odd(uint32_t value)
{
    return word_hide(0u - word_hide(value & 1u));
}

/* The mask of the highest bit of `value`. */
WORD_INLINE uint32_t mask_negative(uint32_t value)
{
    return word_hide(0u - (word_hide(value) >> 31));
}

WORD_INLINE uint32_t mask_zero(uint32_t value)
{
    return mask_negative(~value & word_hide(value - 1u));
}

/* The mask of a < b, unsigned: the borrow out of the top bit of a - b. */
WORD_INLINE uint32_t mask_less(uint32_t a, uint32_t b)
{
    uint32_t difference = word_hide(a - b);
    return mask_negative(difference ^ ((a ^ b) & (b ^ difference)));
}

/* mask ? a : b. */
WORD_INLINE uint32_t word_select(uint32_t mask, uint32_t a, uint32_t b)
{
    return b ^ ((a ^ b) & mask);
}

WORD_INLINE void word_cswap(uint32_t *a, uint32_t *b, uint32_t mask)
{
    uint32_t difference = (*a ^ *b) & mask;
    *a ^= difference;
    *b ^= difference;
}

/* The low word of a * b + addend + *carry; the high word goes to *carry. It cannot overflow. */
WORD_INLINE uint32_t word_multiply_add(uint32_t a, uint32_t b, uint32_t addend, uint32_t *carry)
{
#if defined(__arm__) && defined(__ARM_FEATURE_DSP) && defined(__thumb2__)
    __asm__("umaal %0, %1, %2, %3" : "+r"(addend), "+r"(*carry) : "r"(a), "r"(b));
    return addend;
#elif defined(__arm__)
    /* The Cortex-M3's long multiply stops early on small operands, and the Cortex-M0 has none, so
     * it would call a library routine that branches. Use 16-bit digits: no sum below overflows. */
    uint32_t a0 = word_hide(a & 0xffff), a1 = word_hide(a >> 16);
    uint32_t b0 = word_hide(b & 0xffff), b1 = word_hide(b >> 16);
    uint32_t low = a0 * b0 + (addend & 0xffff) + (*carry & 0xffff);
    uint32_t cross = a1 * b0 + (low >> 16) + (addend >> 16);
    uint32_t middle = a0 * b1 + (cross & 0xffff) + (*carry >> 16);
    *carry = a1 * b1 + (cross >> 16) + (middle >> 16);
    return middle << 16 | (low & 0xffff);
#else
    uint64_t sum = (uint64_t)a * b + addend + *carry;
    *carry = (uint32_t)(sum >> 32);
    return (uint32_t)sum;
#endif
}

/* The low word of a + b + *carry; the high word goes to *carry.
 * To subtract, add ~b and start with a carry of 1; a final carry of 0 is then a borrow. */
WORD_INLINE uint32_t word_add(uint32_t a, uint32_t b, uint32_t *carry)
{
#if defined(__arm__) && defined(__ARM_FEATURE_DSP) && defined(__thumb2__)
    return word_multiply_add(b, 1, a, carry); /* One cycle, where C takes four. */
#else
    uint64_t sum = (uint64_t)a + b + *carry;
    *carry = word_hide((uint32_t)(sum >> 32));
    return (uint32_t)sum;
#endif
}

/* -1 / odd mod 2^32. */
WORD_INLINE uint32_t word_negated_inverse(uint32_t odd)
{
    uint32_t inverse = (3u * odd) ^ 2u; /* Right to 5 bits; each Newton step doubles that. */
    for (int i = 0; i < 3; i++)
        inverse *= 2u - odd * inverse;
    return 0u - inverse;
}

/* The number of zeros above the highest set bit; 31 for zero. */
WORD_INLINE uint32_t word_leading_zeros(uint32_t value)
{
    uint32_t zeros = 0;
    for (uint32_t width = 16; width > 0; width /= 2) {
        uint32_t shift = width & mask_zero(value >> (32 - width));
        value <<= shift;
        zeros += shift;
    }
    return zeros;
}

#endif
