/* Gaussian noise as a function of a key and a sample's number alone.
 *
 * It uses no library routine and no fused operation, so every vector width and every host gives
 * the same values. The fitted polynomials are within 0.002, and the tails end at 6.5.
 */
#pragma once
#include <string.h>

#include "../engine/part.h"

enum { WORDS = PART / 4 };  /* In a Part. */
enum { NOISE_GROUP = 128 }; /* Samples that are made together, in pairs half a group apart. */

typedef float Floats __attribute__((vector_size(PART), may_alias));

/* log2(2^31 / x) in units of 2^-23, for x from 1 to 2^31. */
INLINE Floats bits_of_surprise(Floats x)
{
    SignedPart bits = (SignedPart)x;
    Floats fraction = (Floats)((bits & 0x7FFFFF) | 0x3F800000) - 1;
    Floats bulge =
        fraction * (1 - fraction) * (0.42086454f * 0x1p23f - 0.15638611f * 0x1p23f * fraction);
    return CONVERT(0x4F000000 - bits, Floats) - bulge;
}

INLINE Floats square_root(Floats x)
{
#if __has_builtin(__builtin_elementwise_sqrt)
    return __builtin_elementwise_sqrt(x);
#else
    for (unsigned i = 0; i < WORDS; i++)
        x[i] = __builtin_sqrtf(x[i]);
    return x;
#endif
}

/* The Floats of every other sample of half a group. */
enum { HALF = NOISE_GROUP / 4 / WORDS };

#define EACH_PAIR(one, noise, groups)                                                              \
    for (Floats *group = noise; group < noise + 2 * HALF * groups; group += 2 * HALF)              \
    _Pragma("GCC unroll 4") for (Floats *one = group; one < group + HALF; one++)

/* Fill `noise` with the even or the `odd` samples of so many groups from `first`, by Box and
 * Muller's method on a keyed hash.
 *
 * A sample is a chain of steps too long for the host to overlap with the next. So each pass makes a
 * part of it, on both numbers of a pair in place. */
INLINE void make_noise(uint64_t key, uint32_t first, size_t groups, unsigned odd, float deviation,
                       Floats *noise)
{
    Part counter;
    memcpy(&counter, NATURALS, sizeof counter);
    counter = (2 * counter + odd + first * (NOISE_GROUP / 2) + (uint32_t)key) * 0x9E3779B1u;
    EACH_PAIR (one, noise, groups) {
        Part v = (counter ^ counter >> 16 ^ (uint32_t)(key >> 32)) * 0x21F0AAADu;
        v ^= v >> 15;
        one[0] = CONVERT((SignedPart)(v * 0x735A2D97u >> 1 | 1), Floats);
        one[HALF] = CONVERT((SignedPart)(v * 0x85EBCA6Bu), Floats);
        counter += PART / 2 * 0x9E3779B1u;
    }
    float spread = 1.3862944f * deviation * deviation * 0x1p-23f;
    EACH_PAIR (one, noise, groups) {
        one[0] = bits_of_surprise(one[0]) * spread;
        one[HALF] *= 0x1p-31f;
    }
    EACH_PAIR (one, noise, groups) {
        Floats radius = square_root(one[0]), t = one[HALF], t2 = t * t; /* Half turns. */
        one[0] = radius * (((-0.9309432f * t2 + 3.8192191f) * t2 - 4.8881957f) * t2 + 0.9985689f);
        one[HALF] =
            radius * t * (((-0.4377927f * t2 + 2.4346571f) * t2 - 5.1363847f) * t2 + 3.1392765f);
    }
}
