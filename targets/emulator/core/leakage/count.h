/* The population count of each lane, in the best way that the host has. */
#pragma once
#include "../engine/machine.h"
#include "../engine/part.h"

#if LANES == 64 && defined(X86)
#if PART > 16
#define COUNTS_PARTS
#else
#define COUNTS_PARTS __attribute__((target("ssse3")))
#endif
#ifdef __AVX512VPOPCNTDQ__
INLINE Part count_two(Part first, Part second)
{
    return (Part)_mm512_packus_epi32(_mm512_popcnt_epi32(NATIVE(first)),
                                     _mm512_popcnt_epi32(NATIVE(second)));
}
#else
#define COUNTS_BY_TABLE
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

/* The counts of the lanes of two Parts, as the halfwords of one: four of each in turn. */
COUNTS_PARTS INLINE Part count_two(Part first, Part second)
{
    return add_byte_pairs(
        (Part)X86(packus_epi16)(NATIVE(count_halves(first)), NATIVE(count_halves(second))));
}
#endif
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
COUNTS_PARTS static inline void count_parts(const Part *bits, Part *counts)
{
#pragma GCC unroll 8
    for (unsigned i = 0; i < sizeof(Levels) / PART; i++)
        counts[i] = count_two(bits[2 * i], bits[2 * i + 1]);
}
#endif

/* Where each lane's count stands in Levels. Putting them in order would take longer. */
#define COUNTED (LANES == 64 ? PART / 4 : 4)
#define PLACE(lane)                                                                                \
    ((lane) / (2 * COUNTED) * 2 * COUNTED + (lane) % COUNTED / 4 * 8 + (lane) / COUNTED % 2 * 4 +  \
     (lane) % 4)
#define FOUR(lane) PLACE(lane), PLACE(lane + 1), PLACE(lane + 2), PLACE(lane + 3)
#define SIXTEEN(lane) FOUR(lane), FOUR(lane + 4), FOUR(lane + 8), FOUR(lane + 12)
static const uint8_t PLACES[] = {SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)};

/* The number of bits that are set in each lane. */
INLINE Levels count_levels(const Machine *m, Row bits)
{
#ifdef COUNTS_PARTS
    if (PART > 16 || !m->lacks_ssse3) {
        Levels counts;
        count_parts((const Part *)&bits, (Part *)&counts);
        return counts;
    }
#endif
    (void)m;
    return CONVERT(popcount(bits), Levels);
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
