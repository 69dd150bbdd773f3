/* A Part is one of the host's own vectors, for the few operations that C cannot name. */
#pragma once
#include "row.h"

#if defined(__AVX512BW__)
#define PART 64
#define X86(name) _mm512_##name
#define NATIVE(part) ((__m512i)(part))
#elif defined(__AVX2__)
#define PART 32
#define X86(name) _mm256_##name
#define NATIVE(part) ((__m256i)(part))
#elif defined(__SSE2__)
#define PART 16
#define X86(name) _mm_##name
#define NATIVE(part) ((__m128i)(part))
#else
#define PART 16
#endif

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <tmmintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

typedef uint32_t Part __attribute__((vector_size(PART), may_alias));
typedef int32_t SignedPart __attribute__((vector_size(PART)));

/* A long formula on whole rows would not fit the host's registers, so it goes a Piece at a time. */
#define PIECE (4 * LANES < PART ? 4 * LANES : PART)
enum { PIECES = sizeof(Row) / PIECE };
typedef uint32_t Piece __attribute__((vector_size(PIECE), may_alias));

#define EACH_PIECE(i, count) _Pragma("GCC unroll 16") for (unsigned i = 0; i < (count); i++)

INLINE Piece *pieces_of(const Row *row)
{
    return (Piece *)row;
}

INLINE Lanes lanes_in(Row mask)
{
    Lanes lanes = 0;
#if LANES == 64 && defined(X86)
    EACH_PIECE (i, PIECES) {
        Piece piece = pieces_of(&mask)[i];
#if PART == 64
        lanes |= (Lanes)_mm512_movepi32_mask(NATIVE(piece)) << 16 * i;
#elif PART == 32
        lanes |= (Lanes)_mm256_movemask_ps((__m256)piece) << 8 * i;
#else
        lanes |= (Lanes)_mm_movemask_ps((__m128)piece) << 4 * i;
#endif
    }
#elif LANES == 64 && defined(__clang__)
    typedef bool Bits __attribute__((ext_vector_type(LANES)));
    Bits bits = CONVERT((Signed)mask < 0, Bits);
    __builtin_memcpy(&lanes, &bits, sizeof lanes);
#else
    EACH_LANE (lane)
        lanes |= (Lanes)(mask[lane] & 1) << lane;
#endif
    return lanes;
}

INLINE Row mask_of(Lanes lanes)
{
    Row mask = {0};
    Piece bits;
    __builtin_memcpy(&bits, NATURALS, sizeof bits);
    bits = ((Piece){0} + 1) << bits;
    EACH_PIECE (i, PIECES)
        pieces_of(&mask)[i] = (Piece)((bits & (uint32_t)(lanes >> i * PIECE / 4)) == bits);
    return mask;
}

/* In each word, the sum of the two products of signed halfwords. */
INLINE Part multiply_pairs(Part a, Part b)
{
#ifdef X86
    return (Part)X86(madd_epi16)(NATIVE(a), NATIVE(b));
#else
    return (Part)(((SignedPart)(a << 16) >> 16) * ((SignedPart)(b << 16) >> 16) +
                  ((SignedPart)a >> 16) * ((SignedPart)b >> 16));
#endif
}
