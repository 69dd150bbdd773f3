/* Gaussian noise as a function of a key and a sample's number alone.
 *
 * It uses no library routine and no fused operation, so every vector width and every host gives
 * the same values. The fitted polynomials are within 0.002, and the tails end at 6.5.
 */
#pragma once
#include <string.h>

#include "../engine/part.h"

/* A sample is a long chain of dependent steps, so a block overlaps several of the host's vectors.
 */
#define BLOCK PART

enum { NOISE_GROUP = 128 }; /* Samples that are made together. */

typedef float Floats __attribute__((vector_size(4 * BLOCK)));
typedef int32_t Ints __attribute__((vector_size(4 * BLOCK)));
typedef uint32_t Words __attribute__((vector_size(4 * BLOCK)));

/* log2(2^31 / x), for x from 1 to 2^31. */
INLINE Floats bits_of_surprise(Floats x)
{
    Ints bits = (Ints)x;
    Floats fraction = (Floats)((bits & 0x7FFFFF) | 0x3F800000) - 1;
    Floats bulge = fraction * (1 - fraction) * (0.42086454f - 0.15638611f * fraction);
    return CONVERT(0x4F000000 - bits, Floats) * 0x1p-23f - bulge;
}

INLINE Floats square_root(Floats x)
{
#if __has_builtin(__builtin_elementwise_sqrt)
    return __builtin_elementwise_sqrt(x);
#else
    for (unsigned i = 0; i < BLOCK; i++)
        x[i] = __builtin_sqrtf(x[i]);
    return x;
#endif
}

/* Fill `noise` with the samples of one group, by Box and Muller's method on a keyed hash. */
INLINE void make_noise(uint64_t key, uint32_t group, float deviation, float *noise)
{
    enum { PAIRS = NOISE_GROUP / 2 };
    Words counter;
    memcpy(&counter, NATURALS, sizeof counter);
    for (uint32_t pair = 0; pair < PAIRS; pair += BLOCK) {
        Words v = counter * 0x9E3779B1u + (group * PAIRS + pair + (uint32_t)key) * 0x9E3779B1u;
        v = (v ^ v >> 16 ^ (uint32_t)(key >> 32)) * 0x21F0AAADu;
        v ^= v >> 15;
        Floats uniform = CONVERT((Ints)(v * 0x735A2D97u >> 1 | 1), Floats);
        Floats radius =
            square_root(bits_of_surprise(uniform) * (1.3862944f * deviation * deviation));
        Floats t = CONVERT((Ints)(v * 0x85EBCA6Bu), Floats) * 0x1p-31f,
               t2 = t * t; /* Half turns. */
        Floats cosine =
            radius * (((-0.9309432f * t2 + 3.8192191f) * t2 - 4.8881957f) * t2 + 0.9985689f);
        Floats sine =
            radius * t * (((-0.4377927f * t2 + 2.4346571f) * t2 - 5.1363847f) * t2 + 3.1392765f);
        memcpy(noise + pair, &cosine, sizeof cosine);
        memcpy(noise + pair + PAIRS, &sine, sizeof sine);
    }
}
