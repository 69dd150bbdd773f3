/* Models whose terms spread over several samples. They add to the stage ahead of its end. */
#include "leakage.h"

/* The number of bits set in each lane. */
INLINE Levels count_bits(Row bits)
{
#if defined(__AVX2__) && !defined(__AVX512VPOPCNTDQ__) && LANES >= 16
    Row counts = weigh(1, bits);
    Levels packed;
    for (unsigned i = 0; i < LANES / 16; i++)
        ((Part *)&packed)[i] = _mm256_permute4x64_epi64(
            _mm256_packs_epi32(((Part *)&counts)[2 * i], ((Part *)&counts)[2 * i + 1]), 0xD8);
    return packed;
#else
    return CONVERT(popcount(bits), Levels);
#endif
}

void leak_lagging(Machine *m, const Term *term, const Row *bits)
{
    Levels count = count_bits(*bits & m->active);
    Levels *ahead = m->leakage.stage + m->leakage.staged + term->first;
    for (unsigned k = 0, taps = term->count; k < taps; k++)
        ahead[k] += count * term->taps[k];
}

void stage_phases(Machine *m, Activity activity, const Levels *level)
{
    const Weights *weights = &m->control.weights;
    Levels *now = m->leakage.stage + m->leakage.staged;
    now[weights->own] += *level;
    for (unsigned phase = 0; phase < weights->phases; phase++) {
        now[phase] += (int16_t)advance_echo(m, activity, phase);
        now[weights->reach + phase] = (Levels){0};
    }
    m->leakage.staged += weights->phases;
}
