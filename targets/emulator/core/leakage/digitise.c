/* The measuring chain: from levels, through a filter and noise, to ADC codes.
 *
 * The filter takes two taps at a time, which parts the even samples from the odd ones. They stay
 * apart until they are codes.
 */
#include "leakage.h"
#include "noise.h"

enum {
    CHUNK = 1024,     /* Levels that go through all the steps together. */
    BLOCK = 4 * WORDS /* Samples for each turn of a loop. */
};

/* The even samples of a chunk, or the odd ones. The spare room keeps two out of one cache set. */
typedef struct {
    _Alignas(64) float at[CHUNK * MAX_PULSE / 2 + 3 * NOISE_GROUP];
} Alternate;

static uint64_t mix(uint64_t x)
{
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9u;
    x = (x ^ x >> 27) * 0x94D049BB133111EBu;
    return x ^ x >> 31;
}

INLINE Part part_at(const void *address)
{
    Part part;
    memcpy(&part, address, sizeof part);
    return part;
}

/* The noiseless signal of `count` levels, and of more up to a whole block. */
INLINE void filter(const Chain *chain, const int16_t *levels, size_t count, float *even, float *odd)
{
    levels += 1 - (int)chain->tap_count;
    for (size_t done = 0; done < count; done += BLOCK) {
        Part sums[4] = {0};
        size_t k = 0;
#pragma GCC unroll 1
        do {
            uint32_t two;
            memcpy(&two, chain->taps + k, sizeof two);
            for (unsigned i = 0; i < 4; i++)
                sums[i] += multiply_pairs(part_at(levels + done + k + i % 2 + i / 2 * 2 * WORDS),
                                          (Part){0} + two);
        } while ((k += 2) < chain->tap_count);
        for (unsigned i = 0; i < 4; i++)
            *(Floats *)((i % 2 ? odd : even) + done / 2 + i / 2 * WORDS) =
                CONVERT((SignedPart)sums[i], Floats) * chain->gain;
    }
}

/* The same for so many cycles, at the chain's rate. */
INLINE void shape(const Chain *chain, unsigned phases, const int16_t *levels, unsigned cycles,
                  Alternate signal[2])
{
    _Alignas(64) float filtered[2][CHUNK / 2];
    unsigned rate = chain->samples_per_cycle;
    if (rate == phases)
        return filter(chain, levels, cycles * phases, signal[0].at, signal[1].at);
    filter(chain, levels, cycles * phases, filtered[0], filtered[1]);
    unsigned sample = 0;
    for (unsigned i = 0; i < cycles; i++)
        for (unsigned k = 0; k < rate; k++, sample++) {
            unsigned level = i * phases + chain->phase[k];
            signal[sample % 2].at[sample / 2] = chain->pulse[k] * filtered[level % 2][level / 2];
        }
    for (; sample % BLOCK; sample++)
        signal[sample % 2].at[sample / 2] = 0;
}

/* A block of codes, from those of the even samples and the odd ones in turn. */
INLINE void clip(const SignedPart wide[4], int16_t top, int16_t *codes)
{
#ifdef X86
    typeof(NATIVE(*wide)) both[2];
    for (unsigned i = 0; i < 2; i++) {
        both[i] = X86(packs_epi32)(NATIVE(wide[i]), NATIVE(wide[i + 2]));
        both[i] = X86(max_epi16)(X86(min_epi16)(both[i], X86(set1_epi16)(top)), X86(set1_epi16)(0));
    }
    Part parts[] = {(Part)X86(unpacklo_epi16)(both[0], both[1]),
                    (Part)X86(unpackhi_epi16)(both[0], both[1])};
#else
    Part parts[2] = {0};
    for (unsigned i = 0; i < 4; i++) {
        SignedPart code = (wide[i] & (wide[i] >= 0) & (wide[i] <= top)) | (top & (wide[i] > top));
        parts[i / 2] |= (Part)code << i % 2 * 16;
    }
#endif
    memcpy(codes, parts, sizeof parts);
}

/* Codes for the levels of `cycles` of one trace, from its cycle `first`. HISTORY levels come
 * before them. `codes` has room for cycles * samples_per_cycle, rounded up to a whole block. The
 * caller keeps voltages within the range of an int32_t. */
static void digitise(Chain chain, unsigned phases, uint64_t key, const int16_t *levels,
                     uint32_t first, uint32_t cycles, int16_t *codes)
{
    Alternate signal[2], noise[2];
    uint32_t rate = chain.samples_per_cycle, chunk = CHUNK / phases / BLOCK * BLOCK;
    float offset = chain.offset + 0.5f;
    for (uint32_t done = 0; done < cycles; done += chunk) {
        uint32_t count = cycles - done < chunk ? cycles - done : chunk;
        uint64_t start = ((uint64_t)first + done) * rate;
        size_t skip = start % NOISE_GROUP, samples = (count * rate + BLOCK - 1) / BLOCK * BLOCK;
#pragma GCC unroll 1
        for (unsigned odd = 0; odd < 2; odd++) {
            /* Making noise needs no memory, so let the levels and the codes arrive meanwhile. */
            for (size_t line = 0; line < samples; line += 32)
                __builtin_prefetch(odd ? codes + line : levels + done * phases + line);
            make_noise(key, start / NOISE_GROUP, (skip + samples - 1) / NOISE_GROUP + 1, odd,
                       chain.noise, (Floats *)noise[odd].at);
        }
        shape(&chain, phases, levels + done * phases, count, signal);
        const float *added[] = {noise[skip % 2].at + skip / 2,
                                noise[1 - skip % 2].at + (skip + 1) / 2};
        for (size_t at = 0; at < samples / 2; at += BLOCK / 2, codes += BLOCK) {
            SignedPart wide[4];
            for (unsigned i = 0; i < 4; i++) {
                size_t k = at + i / 2 * WORDS;
                Floats voltage =
                    *(Floats *)(signal[i % 2].at + k) + (Floats)part_at(added[i % 2] + k);
                wide[i] = CONVERT(voltage + offset, SignedPart);
            }
            clip(wide, chain.top, codes);
        }
    }
}

/* Digitise the window that has just run, and return the most cycles that a trace has in it. The
 * pool's trace i has the number numbers[i], and fills row i of `codes`. */
EXPORT uint32_t machine_digitise(const Machine *m, const Chain *chain, uint64_t seed,
                                 const uint64_t *numbers, int16_t *codes, size_t stride)
{
    unsigned phases = m->control.weights.phases, ahead = m->control.weights.lead * phases;
    uint32_t longest = 0;
    for (size_t i = 0; i < m->traces; i++) {
        uint32_t spent = state_of(m, i)[CYCLES], cycles = spent < m->window ? spent : m->window;
        uint64_t key = mix(mix(seed + 0x9E3779B97F4A7C15u) + numbers[i]);
        digitise(*chain, phases, key, trace_of(m, i) + ahead, m->control.before[i], cycles,
                 codes + i * stride);
        longest = cycles > longest ? cycles : longest;
    }
    return longest;
}
