/* The measuring chain: from levels, through a filter and Gaussian noise, to ADC codes.
 *
 * Noise is a function of the seed, the trace and the sample alone. It uses no library routine and
 * no fused operation, so every vector width and every host gives the same codes.
 */
#include <string.h>

#include "machine.h"

/* A sample is a long chain of dependent steps, so a block overlaps several of the host's vectors.
 */
#ifdef __AVX512F__
#define BLOCK 64
#elif defined(__AVX2__)
#define BLOCK 32
#else
#define BLOCK 16
#endif

enum { MAX_PULSE = 16, CHUNK = 1024 };

typedef float Floats __attribute__((vector_size(4 * BLOCK)));
typedef int32_t Ints __attribute__((vector_size(4 * BLOCK)));
typedef uint32_t Words __attribute__((vector_size(4 * BLOCK)));
typedef int16_t Codes __attribute__((vector_size(2 * BLOCK)));

typedef struct {
    uint32_t tap_count, samples_per_cycle;
    float taps[HISTORY];    /* The response to one cycle's level, in it and in those after. */
    float pulse[MAX_PULSE]; /* How a cycle's signal is spread over its samples. */
    float offset, noise, top;
} Chain;

static uint64_t mix(uint64_t x)
{
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9u;
    x = (x ^ x >> 27) * 0x94D049BB133111EBu;
    return x ^ x >> 31;
}

/* Within 0.001, for positive normal numbers. */
INLINE Floats rough_log2(Floats x)
{
    Ints bits = (Ints)x;
    Floats fraction = (Floats)((bits & 0x7FFFFF) | 0x3F800000) - 1;
    Floats bulge = fraction * (1 - fraction) * (0.42086454f - 0.15638611f * fraction);
    return CONVERT(bits - 0x3F800000, Floats) * 0x1p-23f + bulge;
}

/* The normal quantile of a keyed hash of `index`, by a fitted polynomial. Its tails end at 5.4. */
INLINE Floats gaussian(uint64_t key, Words index)
{
    Words v = (index + (uint32_t)key) * 0x9E3779B1u;
    v = (v ^ v >> 16 ^ (uint32_t)(key >> 32)) * 0x21F0AAADu;
    v = (v ^ v >> 15) * 0x735A2D97u;
    Floats x = CONVERT((Ints)v, Floats) * 0x1.fffffep-32f; /* Strictly within -1 and 1. */
    Floats w = rough_log2(1 - x * x);
    Floats p = 4.3438932e-8f * w + 3.6056787e-6f;
    p = ((p * w + 1.1727371e-4f) * w + 1.8030175e-3f) * w + 9.1717928e-3f;
    return x * ((p * w - 0.22659587f) * w + 1.2533892f);
}

INLINE Floats block_at(const float *values)
{
    Floats block;
    memcpy(&block, values, sizeof block);
    return block;
}

/* The noiseless signal of up to CHUNK cycles, with its tail filled up to a whole block. */
INLINE void shape(const Chain *chain, const int16_t *levels, int cycles, float *signal)
{
    float input[HISTORY + CHUNK + BLOCK];
    int rate = chain->samples_per_cycle;
    memset(input + HISTORY + cycles, 0, sizeof(Floats));
    for (int i = 0; i < HISTORY + cycles; i++)
        input[i] = levels[i - HISTORY];
    for (int i = 0; i < cycles; i += BLOCK) {
        Floats sum = chain->taps[0] * block_at(input + HISTORY + i);
        for (unsigned lag = 1; lag < chain->tap_count; lag++)
            sum += chain->taps[lag] * block_at(input + HISTORY + i - lag);
        memcpy(signal + i, &sum, sizeof sum);
    }
    memset(signal + cycles * rate, 0, sizeof(Floats));
    for (int i = cycles - 1; rate > 1 && i >= 0; i--)
        for (int k = rate - 1; k >= 0; k--)
            signal[i * rate + k] = chain->pulse[k] * signal[i];
}

INLINE Codes round_to_codes(Floats voltage, float top)
{
    Ints over = voltage > top, code = ((Ints)voltage & ~over) | ((Ints)((Floats){0} + top) & over);
    return CONVERT(CONVERT((Floats)(code & (voltage > 0)), Ints), Codes);
}

/* Codes for `cycles` levels of one trace, which begin at its cycle `first`. HISTORY levels come
 * before them. `codes` has room for cycles * samples_per_cycle, rounded up to a whole block. */
static void digitise(Chain chain, uint64_t key, const int16_t *levels, uint32_t first,
                     uint32_t cycles, int16_t *codes)
{
    float signal[CHUNK * MAX_PULSE + BLOCK];
    Words index;
    for (uint32_t i = 0; i < BLOCK; i++)
        index[i] = first * chain.samples_per_cycle + i;
    for (uint32_t done = 0; done < cycles; done += CHUNK) {
        uint32_t count = cycles - done < CHUNK ? cycles - done : CHUNK;
        shape(&chain, levels + done, count, signal);
        for (uint32_t i = 0; i < count * chain.samples_per_cycle; i += BLOCK) {
            Floats noise = chain.noise * gaussian(key, index);
            Codes block =
                round_to_codes(block_at(signal + i) + (chain.offset + 0.5f) + noise, chain.top);
            memcpy(codes, &block, sizeof block);
            codes += BLOCK;
            index += BLOCK;
        }
    }
}

/* Digitise the window that has just run. Lane i is trace traces[i], and fills row i of `codes`. */
EXPORT void machine_digitise(const Machine *m, const Chain *chain, uint64_t seed,
                             const uint64_t *traces, unsigned lanes, uint32_t first, int16_t *codes,
                             size_t stride)
{
    for (size_t lane = 0; lane < lanes; lane++) {
        uint32_t cycles = m->r[CYCLES][lane] < m->window ? m->r[CYCLES][lane] : m->window;
        uint64_t key = mix(mix(seed + 0x9E3779B97F4A7C15u) + traces[lane]);
        const int16_t *levels = m->panel.levels + lane * m->panel.stride + HISTORY;
        digitise(*chain, key, levels, first, cycles, codes + lane * stride);
    }
}
