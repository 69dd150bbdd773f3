/* The measuring chain: from levels, through a filter and Gaussian noise, to ADC codes.
 *
 * Noise is a function of the seed, the trace and the sample alone. It uses no library routine and
 * no fused operation, so every vector width and every host gives the same codes.
 */
#include <string.h>

#include "machine.h"

enum { MAX_PULSE = 16, CHUNK = 256 };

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

/* Within 0.001, for a positive normal number. */
INLINE float rough_log2(float x)
{
    int32_t bits;
    memcpy(&bits, &x, sizeof bits);
    float fraction = (float)(bits & 0x7FFFFF) * 0x1p-23f;
    float bulge = fraction * (1 - fraction) * (0.42086454f - 0.15638611f * fraction);
    return (float)(bits - 0x3F800000) * 0x1p-23f + bulge;
}

/* The normal quantile of a keyed hash of `index`, by a fitted polynomial. Its tails end at 5.4. */
INLINE float gaussian(uint64_t key, uint32_t index)
{
    uint32_t v = (index + (uint32_t)key) * 0x9E3779B1u;
    v = (v ^ v >> 16 ^ (uint32_t)(key >> 32)) * 0x21F0AAADu;
    v = (v ^ v >> 15) * 0x735A2D97u;
    float x = (float)((int32_t)v >> 7 | 1) * 0x1p-24f;
    float w = -rough_log2(1 - x * x);
    float p = 4.3438932e-8f * w - 3.6056787e-6f;
    p = ((p * w + 1.1727371e-4f) * w - 1.8030175e-3f) * w + 9.1717928e-3f;
    return x * ((p * w + 0.22659587f) * w + 1.2533892f);
}

INLINE void filter(const Chain *chain, const int16_t *levels, int cycles, float *restrict signal)
{
    for (int i = 0; i < cycles; i++)
        signal[i] = chain->taps[0] * levels[i];
    for (int lag = 1; lag < (int)chain->tap_count; lag++)
        for (int i = 0; i < cycles; i++)
            signal[i] += chain->taps[lag] * levels[i - lag];
}

/* In place, from the end. */
INLINE void oversample(const Chain *chain, int cycles, float *signal)
{
    int rate = chain->samples_per_cycle;
    for (int i = cycles - 1; rate > 1 && i >= 0; i--)
        for (int k = rate - 1; k >= 0; k--)
            signal[i * rate + k] = chain->pulse[k] * signal[i];
}

/* Codes for `cycles` levels of one trace, which begin at its cycle `first`. HISTORY levels come
 * before them. `codes` has room for cycles * samples_per_cycle. */
static void digitise(Chain chain, uint64_t key, const int16_t *levels, uint32_t first,
                     uint32_t cycles, int16_t *restrict codes)
{
    float signal[CHUNK * MAX_PULSE];
    uint32_t rate = chain.samples_per_cycle;
    for (uint32_t done = 0; done < cycles; done += CHUNK) {
        uint32_t count = cycles - done < CHUNK ? cycles - done : CHUNK,
                 index = (first + done) * rate;
        filter(&chain, levels + done, count, signal);
        oversample(&chain, count, signal);
        for (uint32_t i = 0; i < count * rate; i++) {
            float code = signal[i] + (chain.offset + 0.5f) + chain.noise * gaussian(key, index + i);
            code = code > 0 ? code : 0;
            *codes++ = (int16_t)(int32_t)(code < chain.top ? code : chain.top);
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
