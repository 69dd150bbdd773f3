/* Private to fast_invert and masked_invert: the choice of arithmetic, and the two kernels. */
#ifndef FAST_INTERNAL_H
#define FAST_INTERNAL_H

/* The Cortex-M4 and M33, and their larger kin. */
#if defined(__ARM_ARCH_7EM__) || (defined(__ARM_ARCH_8M_MAIN__) && defined(__ARM_FEATURE_DSP))
#define FAST_M4_INSTRUCTIONS 1
#else
#define FAST_M4_INSTRUCTIONS 0
#endif

/* Is the 32 x 32 -> 64 bit multiply constant-time? The Cortex-M3's stops early on small operands
 * and the M0's is a library routine that branches, so a core that is not listed does without. */
#ifndef FAST_LONG_MULTIPLY
#if FAST_M4_INSTRUCTIONS || defined(__x86_64__) || defined(__aarch64__)
#define FAST_LONG_MULTIPLY 1
#else
#define FAST_LONG_MULTIPLY 0
#endif
#endif

/* Do the kernels come from fast_kernels_m4.S, rather than from fast_kernels.c? */
#ifndef FAST_ASSEMBLY
#if FAST_M4_INSTRUCTIONS && FAST_LONG_MULTIPLY
#define FAST_ASSEMBLY 1
#else
#define FAST_ASSEMBLY 0
#endif
#endif

/* Do those of fast_kernels_m0.S replace the C, where that file is linked in? */
#if defined(__ARM_ARCH_6M__) && !FAST_LONG_MULTIPLY
#define FAST_M0_ASSEMBLY 1
#else
#define FAST_M0_ASSEMBLY 0
#endif

#ifndef __ASSEMBLER__

#include <stddef.h>
#include <stdint.h>

/* A build with FAST_CHECKED asserts each range that a comment argues. It is not constant-time. */
#ifdef FAST_CHECKED
#include <assert.h>
#define CHECK(condition) assert(condition)
#else
#define CHECK(condition) ((void)0)
#endif
#define WITHIN(value, limit) (-(int64_t)(limit) <= (value) && (value) <= (int64_t)(limit))

#define INLINE static inline __attribute__((always_inline))

/* Numbers are held in radix 2^DIGIT_BITS. The top digit is signed; the others are not negative. */
#if FAST_LONG_MULTIPLY
#define DIGIT_BITS 30
typedef int32_t digit;
typedef int64_t digit_product;
#else
#define DIGIT_BITS 15
typedef int16_t digit;
typedef int32_t digit_product;
#endif
#define DIGIT_MASK ((INT32_C(1) << DIGIT_BITS) - 1)

/* One digit of each of the five numbers, so that one pointer walks them all. */
typedef struct {
    digit f, g, d, e, m;
} column;

/* Takes (f, g) to (u f + v g, q f + r g) / 2^DIGIT_BITS.
 * Neither |u| + |v| nor |q| + |r| exceeds 2^DIGIT_BITS. */
typedef struct {
    int32_t u, v, q, r;
} transition;

/* The columns from `low` to `top`, two or more, that hold d and e. Those below are zero. */
typedef struct {
    column *low, *top;
    uint32_t m_factor; /* -m^-1 mod 2^32 */
    uint32_t whole;    /* Until it is set, the digits in `low` are zero too. */
} cofactors;

/* Run DIGIT_BITS divsteps on the lowest digits of f and g, where f is odd.
 *
 * zeta is -(delta + 1/2); its new value is returned. t receives the steps' matrix.
 */
int32_t fast_divsteps(transition *t, uint32_t f, uint32_t g, int32_t zeta);

/* Apply t to (f, g) in the columns from `low` to `top`, rounding down, and to (d, e) modulo m.
 *
 * The multiple of m that makes a division exact is the one nearest to zero, so max(|d|, |e|) grows
 * by at most m / 2. Until they are whole, they need no such multiple.
 */
void fast_transform(column *low, column *top, const transition *t, const cofactors *de);

/* Hide a value from the optimiser, which turns masks and single bits back into branches. */
INLINE uint32_t opaque(uint32_t value)
{
    __asm__("" : "+r"(value));
    return value;
}

/* The low `bits` of value, as a signed number. */
INLINE int32_t signed_low(uint32_t value, int bits)
{
    return (int32_t)(value << (32 - bits)) >> (32 - bits);
}

/* A sum without its low digit. */
INLINE int32_t carry_of(digit_product sum)
{
    CHECK(WITHIN(sum >> DIGIT_BITS, INT32_MAX));
    return (int32_t)opaque((uint32_t)(sum >> DIGIT_BITS));
}

/* The k nearest to zero for which sum + k m ends in a zero digit. */
INLINE int32_t clearing(digit_product sum, uint32_t m_factor)
{
    return signed_low((uint32_t)sum * m_factor, DIGIT_BITS);
}

/* 1 if value is zero, else 0. */
static inline uint32_t is_zero(uint32_t value)
{
    return opaque(opaque(~value) & (value - 1)) >> 31;
}

/* -odd^-1 mod 2^32. The first guess is right in 5 bits, and each Newton step doubles that. */
static inline uint32_t montgomery_factor(uint32_t odd)
{
    uint32_t inverse = (3 * odd) ^ 2;
    for (int i = 0; i < 3; i++)
        inverse *= 2 - odd * inverse;
    return 0 - inverse;
}

#endif
#endif
