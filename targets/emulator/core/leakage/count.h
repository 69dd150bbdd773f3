/* The population count of each lane, in the best way that the host has. */
#pragma once
#include "../engine/part.h"
#include "state.h"

/* count_two() gives the counts of the lanes of two Parts, as the halfwords of one. */
#if LANES < 64 || defined(__AVX512VPOPCNTDQ__) || !(defined(X86) || defined(__ARM_NEON))
#define COUNTS_ROWS
#elif defined(__AVX2__)
#define COUNTS_BY_TABLE
#if PART == 64
#define IN_ORDER 0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15
#else
#define IN_ORDER 0, 1, 4, 5, 2, 3, 6, 7
#endif
typedef uint8_t PartBytes __attribute__((vector_size(PART)));

/* The counts of halfwords. Those of nibbles come from a table. */
INLINE Part count_halves(Part bits)
{
    PartBytes table;
#pragma GCC unroll 64
    for (unsigned i = 0; i < PART; i++)
        table[i] = __builtin_popcount(i % 16);
    PartBytes low = X86(shuffle_epi8)(table, bits & 0x0F0F0F0F);
    PartBytes high = X86(shuffle_epi8)(table, bits >> 4 & 0x0F0F0F0F);
    return X86(maddubs_epi16)(low + high, X86(set1_epi8)(1));
}

INLINE Part count_two(Part first, Part second)
{
    Part packed = X86(packus_epi16)(count_halves(first), count_halves(second));
    Part counts = X86(maddubs_epi16)(packed, X86(set1_epi8)(1));
    return __builtin_shufflevector(counts, counts, IN_ORDER);
}
#elif defined(__ARM_NEON)
INLINE Part count_two(Part first, Part second)
{
    uint8x16_t halves = vpaddq_u8(vcntq_u8((uint8x16_t)first), vcntq_u8((uint8x16_t)second));
    return (Part)vpaddlq_u8(halves);
}
#else
/* The counts of nibbles, with those of both halfwords added, and sign-extended. */
INLINE Part count_nibbles(Part bits)
{
    bits -= bits >> 1 & 0x55555555;
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
    return (Part)_mm_srai_epi32(bits + (bits << 16), 16);
}

INLINE Part count_two(Part first, Part second)
{
    Part nibbles = (Part)_mm_packs_epi32(count_nibbles(first), count_nibbles(second));
    Part bytes = (nibbles & 0x0F0F0F0F) + (nibbles >> 4 & 0x0F0F0F0F);
    return (Part)_mm_srli_epi16(_mm_mullo_epi16(bytes, _mm_set1_epi16(0x0101)), 8);
}
#endif

/* The number of bits in which `a` and `b` differ. */
INLINE Levels count_differences(const Row *a, const Row *b)
{
#ifdef COUNTS_ROWS
    return CONVERT(popcount(*a ^ *b), Levels);
#else
    const Part *x = (const Part *)a, *y = (const Part *)b;
    Levels counts;
#pragma GCC unroll 8
    for (unsigned i = 0; i < sizeof counts / PART; i++)
        ((Part *)&counts)[i] = count_two(x[2 * i] ^ y[2 * i], x[2 * i + 1] ^ y[2 * i + 1]);
    return counts;
#endif
}

/* As popcount(), and quicker. */
INLINE Row count_bits(Row bits)
{
#ifdef COUNTS_BY_TABLE
    for (Part *part = (Part *)&bits; part < (Part *)(&bits + 1); part++)
        *part = multiply_pairs(count_halves(*part), (Part){0} + 0x10001);
    return bits;
#else
    return popcount(bits);
#endif
}
