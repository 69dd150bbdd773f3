/* The population count of each lane, in the best way that the host has. */
#pragma once
#include "../engine/machine.h"
#include "../engine/part.h"

#if LANES == 64 && defined(X86) && !defined(__AVX512VPOPCNTDQ__)
#define COUNTS_PARTS __attribute__((target("ssse3")))
#define COUNTS_BY_TABLE
#if PART == 64
#define IN_ORDER 0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15
#elif PART == 32
#define IN_ORDER 0, 1, 4, 5, 2, 3, 6, 7
#else
#define IN_ORDER 0, 1, 2, 3
#endif
typedef uint8_t PartBytes __attribute__((vector_size(PART)));

COUNTS_PARTS INLINE Part add_byte_pairs(Part bytes)
{
    return (Part)X86(maddubs_epi16)(NATIVE(bytes), X86(set1_epi8)(1));
}

/* The counts of halfwords. Those of nibbles come from a table. */
COUNTS_PARTS INLINE Part count_halves(Part bits)
{
    PartBytes table;
#pragma GCC unroll 64
    for (unsigned i = 0; i < PART; i++)
        table[i] = __builtin_popcount(i % 16);
    PartBytes low = (PartBytes)X86(shuffle_epi8)(NATIVE(table), NATIVE(bits & 0x0F0F0F0F));
    PartBytes high = (PartBytes)X86(shuffle_epi8)(NATIVE(table), NATIVE(bits >> 4 & 0x0F0F0F0F));
    return add_byte_pairs((Part)(low + high));
}

/* The counts of the lanes of two Parts, as the halfwords of one. */
COUNTS_PARTS INLINE Part count_two(Part first, Part second)
{
    Part counts = add_byte_pairs(
        (Part)X86(packus_epi16)(NATIVE(count_halves(first)), NATIVE(count_halves(second))));
    return __builtin_shufflevector(counts, counts, IN_ORDER);
}
#elif LANES == 64 && defined(__aarch64__)
#define COUNTS_PARTS

INLINE Part count_two(Part first, Part second)
{
    uint8x16_t halves = vpaddq_u8(vcntq_u8((uint8x16_t)first), vcntq_u8((uint8x16_t)second));
    return (Part)vpaddlq_u8(halves);
}
#endif

#ifdef COUNTS_PARTS
#if PART > 16 || defined(__aarch64__)
__attribute__((always_inline))
#endif
COUNTS_PARTS static inline void count_parts(const Part *a, const Part *b, Part *counts)
{
#pragma GCC unroll 8
    for (unsigned i = 0; i < sizeof(Levels) / PART; i++)
        counts[i] = count_two(a[2 * i] ^ b[2 * i], a[2 * i + 1] ^ b[2 * i + 1]);
}
#endif

/* The number of bits in which `a` and `b` differ. */
INLINE Levels count_differences(const Machine *m, const Row *a, const Row *b)
{
#ifdef COUNTS_PARTS
    if (PART > 16 || !m->lacks_ssse3) {
        Levels counts;
        count_parts((const Part *)a, (const Part *)b, (Part *)&counts);
        return counts;
    }
#endif
    (void)m;
    return CONVERT(popcount(*a ^ *b), Levels);
}

/* As popcount(), and quicker. */
INLINE Row count_bits(Row bits)
{
#if defined(COUNTS_BY_TABLE) && PART > 16
    for (Part *part = (Part *)&bits; part < (Part *)(&bits + 1); part++)
        *part = multiply_pairs(count_halves(*part), (Part){0} + 0x10001);
    return bits;
#else
    return popcount(bits);
#endif
}
