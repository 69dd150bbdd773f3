/* The measuring chain: from levels, through a filter and noise, to ADC codes. */
#include "../engine/part.h"
#include "leakage.h"
#include "noise.h"

enum { CHUNK = 1024 };

typedef int16_t Codes __attribute__((vector_size(2 * BLOCK)));

static uint64_t mix(uint64_t x)
{
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9u;
    x = (x ^ x >> 27) * 0x94D049BB133111EBu;
    return x ^ x >> 31;
}

INLINE Floats block_at(const float *values)
{
    Floats block;
    memcpy(&block, values, sizeof block);
    return block;
}

#define TWO_PAIRS(i) i, i + PART / 4, i + 1, i + 1 + PART / 4
#if PART == 64
#define PAIRS(i) TWO_PAIRS(i), TWO_PAIRS(i + 2), TWO_PAIRS(i + 4), TWO_PAIRS(i + 6)
#elif PART == 32
#define PAIRS(i) TWO_PAIRS(i), TWO_PAIRS(i + 2)
#else
#define PAIRS(i) TWO_PAIRS(i)
#endif
typedef float FloatPart __attribute__((vector_size(PART), may_alias));

INLINE Part part_at(const int16_t *halfwords)
{
    Part part;
    memcpy(&part, halfwords, sizeof part);
    return part;
}

/* The noiseless signal of `count` levels, and of more up to a whole block. It takes two taps at a
 * time, so the even samples and the odd ones are summed apart. */
INLINE void filter(const Chain *chain, const int16_t *levels, unsigned count, float *signal)
{
    enum { PARTS = 4, HALFWORDS = PART / 2 };
    _Static_assert(PARTS * PART == sizeof(Floats), "a block is four parts");
    FloatPart *out = (FloatPart *)signal;
    levels += 1 - (int)chain->tap_count;
    for (unsigned done = 0; done < count; done += BLOCK, levels += BLOCK) {
        Part sums[PARTS] = {0};
#pragma GCC unroll 1
        for (size_t k = 0; k < chain->tap_count; k += 2) {
            uint32_t two;
            memcpy(&two, chain->taps + k, sizeof two);
            for (unsigned i = 0; i < PARTS; i++)
                sums[i] += multiply_pairs(part_at(levels + k + i % 2 + i / 2 * HALFWORDS),
                                          (Part){0} + two);
        }
        for (unsigned i = 0; i < PARTS; i += 2) {
            FloatPart even = CONVERT((SignedPart)sums[i], FloatPart) * chain->gain;
            FloatPart odd = CONVERT((SignedPart)sums[i + 1], FloatPart) * chain->gain;
            *out++ = __builtin_shufflevector(even, odd, PAIRS(0));
            *out++ = __builtin_shufflevector(even, odd, PAIRS(PART / 8));
        }
    }
}

/* The same for so many cycles, at the chain's rate. */
INLINE void shape(const Chain *chain, unsigned phases, const int16_t *levels, unsigned cycles,
                  float *signal)
{
    _Alignas(64) float filtered[CHUNK + BLOCK];
    unsigned rate = chain->samples_per_cycle;
    filter(chain, levels, cycles * phases, rate == phases ? signal : filtered);
    for (unsigned i = 0; rate != phases && i < cycles; i++)
        for (unsigned k = 0; k < rate; k++)
            signal[i * rate + k] = chain->pulse[k] * filtered[i * phases + chain->phase[k]];
    memset(signal + cycles * rate, 0, sizeof(Floats));
}

#if __has_builtin(__builtin_elementwise_min)
#define CLAMPED(v, low, high)                                                                      \
    __builtin_elementwise_max(__builtin_elementwise_min(v, (typeof(v)){0} + high),                 \
                              (typeof(v)){0} + low)
#else
#define CLAMPED(v, low, high)                                                                      \
    ((v & (v >= low) & (v <= high)) | (low & (v < low)) | (high & (v > high)))
#endif

/* The caller keeps voltages within the range of an int32_t. */
INLINE Codes clip(Floats voltage, int16_t top)
{
    Ints wide = CONVERT(voltage, Ints);
    Codes code = CONVERT(CLAMPED(wide, INT16_MIN, INT16_MAX), Codes);
    return CLAMPED(code, 0, top);
}

/* Codes for the levels of `cycles` of one trace, from its cycle `first`. HISTORY levels come
 * before them. `codes` has room for cycles * samples_per_cycle, rounded up to a whole block. */
static void digitise(Chain chain, unsigned phases, uint64_t key, const int16_t *levels,
                     uint32_t first, uint32_t cycles, int16_t *codes)
{
    _Alignas(64) float signal[CHUNK * MAX_PULSE + BLOCK],
        noise[CHUNK * MAX_PULSE + 2 * NOISE_GROUP];
    uint32_t rate = chain.samples_per_cycle, chunk = CHUNK / phases / BLOCK * BLOCK;
    float offset = chain.offset + 0.5f;
    int16_t top = chain.top;
    for (uint32_t done = 0; done < cycles; done += chunk) {
        uint32_t count = cycles - done < chunk ? cycles - done : chunk;
        uint64_t start = ((uint64_t)first + done) * rate;
        uint32_t skip = start % NOISE_GROUP, samples = (count * rate + BLOCK - 1) / BLOCK * BLOCK;
        for (uint32_t i = 0; i < skip + samples; i += NOISE_GROUP) {
            /* Making noise needs no memory, so let the levels and the codes arrive meanwhile. */
            for (uint32_t line = i; line < i + NOISE_GROUP; line += 32) {
                __builtin_prefetch(levels + done * phases + line);
                __builtin_prefetch(codes + line, 1);
            }
            make_noise(key, (start + i) / NOISE_GROUP, chain.noise, noise + i);
        }
        shape(&chain, phases, levels + done * phases, count, signal);
        for (uint32_t i = 0; i < samples; i += BLOCK, codes += BLOCK) {
            Floats voltage = block_at(signal + i) + block_at(noise + skip + i);
            Codes block = clip(voltage + offset, top);
            memcpy(codes, &block, sizeof block);
        }
    }
}

/* Digitise the window that has just run. Lane i is trace traces[i], and fills row i of `codes`. */
EXPORT void machine_digitise(const Machine *m, const Chain *chain, uint64_t seed,
                             const uint64_t *traces, unsigned lanes, uint32_t first, int16_t *codes,
                             size_t stride)
{
    unsigned phases = m->control.weights.phases, ahead = m->control.weights.lead * phases;
    for (size_t lane = 0; lane < lanes; lane++) {
        uint32_t cycles = m->r[CYCLES][lane] < m->window ? m->r[CYCLES][lane] : m->window;
        uint64_t key = mix(mix(seed + 0x9E3779B97F4A7C15u) + traces[lane]);
        digitise(*chain, phases, key, trace_of(m, lane) + ahead, first, cycles,
                 codes + lane * stride);
    }
}
