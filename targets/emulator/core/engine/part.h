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

#define EACH_PIECE(i, count) _Pragma("GCC unroll 8") for (unsigned i = 0; i < (count); i++)

INLINE Piece *pieces_of(const Row *row)
{
    return (Piece *)row;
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
