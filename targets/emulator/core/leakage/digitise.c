/* The measuring chain: from levels, through a filter and noise, to ADC codes. */
#include "../engine/machine.h"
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

/* The noiseless signal of up to CHUNK levels, with its tail filled up to a whole block. */
INLINE void filter(const Chain *chain, const int16_t *levels, int count, float *signal)
{
    _Alignas(64) float input[HISTORY + CHUNK + BLOCK];
    memset(input + HISTORY + count, 0, sizeof(Floats));
    for (int i = 0; i < HISTORY; i++)
        input[i] = levels[i - HISTORY];
    for (int i = 0; i < count; i++)
        input[HISTORY + i] = levels[i];
    for (int i = 0; i < count; i += BLOCK) {
        Floats sum = chain->taps[0] * block_at(input + HISTORY + i);
        for (unsigned lag = 1; lag < chain->tap_count; lag++)
            sum += chain->taps[lag] * block_at(input + HISTORY + i - lag);
        memcpy(signal + i, &sum, sizeof sum);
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

/* The caller keeps voltages within the range of an int32_t. */
INLINE Codes clip(Floats voltage, int32_t top)
{
    Ints code = CONVERT(voltage, Ints), over = code > top;
    return CONVERT(((code & ~over) | (top & over)) & (code > 0), Codes);
}

/* Codes for the levels of `cycles` of one trace, from its cycle `first`. HISTORY levels come
 * before them. `codes` has room for cycles * samples_per_cycle, rounded up to a whole block. */
static void digitise(Chain chain, unsigned phases, uint64_t key, const int16_t *levels,
                     uint32_t first, uint32_t cycles, int16_t *codes)
{
    _Alignas(64) float signal[CHUNK * MAX_PULSE + BLOCK],
        noise[CHUNK * MAX_PULSE + 2 * NOISE_GROUP];
    uint32_t rate = chain.samples_per_cycle, chunk = CHUNK / phases / BLOCK * BLOCK;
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
            Codes block = clip(voltage + (chain.offset + 0.5f), chain.top);
            memcpy(codes, &block, sizeof block);
        }
    }
}

/* The levels of the lead, past a lane's last cycle, are still pending. Any later run replaces them.
 */
static void complete(const Machine *m, size_t lane, int16_t *levels)
{
    const Weights *weights = &m->control.weights;
    const Levels *pending = m->r[CLOSED][lane] ? m->leakage.gated : m->leakage.pending;
    levels += m->r[CYCLES][lane] * weights->phases;
    for (unsigned k = 0; k < weights->lead * weights->phases; k++)
        levels[k] = ((const int16_t *)&pending[k])[lane];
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
        int16_t *levels = m->control.levels + lane * m->control.stride + HISTORY;
        complete(m, lane, levels);
        digitise(*chain, phases, key, levels + ahead, first, cycles, codes + lane * stride);
    }
}
