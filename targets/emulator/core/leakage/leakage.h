/* The leakage model. Instructions report what moves where, and only this file says what it costs.
 *
 * The level of a cycle is a weighted sum of the core's activity, the bits that toggle on the fetch
 * bus, and the weight and distance of each element that changes. Those terms can lag and lead, and
 * the activity and the fetches echo in the cycles around.
 */
#pragma once
#include "../engine/machine.h"

#ifdef __AVX2__
#include <immintrin.h>
typedef long long Part __attribute__((vector_size(32), may_alias)); /* Eight lanes of a row. */
#endif

/* Move the staged levels to each lane's own trace. */
void unstage(Machine *m);

/* Let `lanes` keep the group's echo while they wait. */
void keep_echo(Machine *m, const Row *lanes);

/* The trigger changes for `lanes`, with nothing staged. */
void gate_levels(Machine *m, const Row *lanes);

/* Add a term with lags to the coming levels, and end a cycle of a model that has such terms. */
void leak_lagging(Machine *m, const Term *term, const Row *bits);
void stage_phases(Machine *m, Activity activity, const Levels *level);

/* A new group has no echo of its own yet, and its lanes bring along what is pending. */
INLINE void clear_echo(Machine *m)
{
    for (unsigned phase = 0; phase < PHASES; phase++)
        m->leakage.echo[phase] = (Echo){0};
    m->leakage.spending = ECHO * m->control.weights.phases;
}

/* Toggles between words[k] and words[k + 1], where words[0] is the word that has just been used up.
 */
static inline int32_t fetch_level(const Weights *weights, const uint32_t words[4])
{
    int32_t level = 0;
    for (unsigned k = 0; k < 3; k++)
        level += weights->fetch[k] * __builtin_popcount(words[k] ^ words[k + 1]);
    return level;
}

INLINE Echo echo_of(const Machine *m, unsigned cause, unsigned phase)
{
    return *(const Echo *)m->control.weights.echo[cause][phase];
}

/* Note what fetching `op` adds from its first cycle on. */
INLINE void leak_fetch(Machine *m, const Op *op)
{
    m->leakage.fetch_level = op->fetch_level;
    int16_t ends_word = -(m->pc % 4 + op->length >= 4), wide = -(op->length == 4);
    unsigned phase = 0;
#pragma GCC unroll 1
    do
        m->leakage.fetch_echo[phase] = (echo_of(m, FIRST_WORD + m->pc / 4 % 4, phase) & ends_word) +
                                       (echo_of(m, WIDE, phase) & wide);
    while (++phase < m->control.weights.phases);
}

/* This cycle's share of the echo. Idling echoes as computing does, so that a lane whose IT
 * condition fails gets the same echo with any companions. */
INLINE int32_t advance_echo(Machine *m, Activity activity, unsigned phase)
{
    Echo echo = m->leakage.echo[phase] + m->leakage.fetch_echo[phase] +
                echo_of(m, activity == IDLE ? COMPUTING : activity, phase);
    m->leakage.fetch_echo[phase] = (Echo){0};
    m->leakage.echo[phase] = __builtin_shufflevector(echo, (Echo){0}, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
                                                     11, 12, 13, 14, 15, 16);
    return echo[0];
}

/* `weight` for each bit set. It fits 16 bits, which makes for a cheaper multiplication. */
INLINE Row weigh(int16_t weight, Row bits)
{
#if defined(__AVX2__) && !defined(__AVX512VPOPCNTDQ__) && LANES >= 8
    /* Bytes are counted by table. Two multiply-adds then sum and weigh them at once. */
    const __m256i table =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    Row low = bits & 0x0F0F0F0F, high = bits >> 4 & 0x0F0F0F0F, sum;
    for (unsigned i = 0; i < LANES / 8; i++) {
        __m256i bytes = _mm256_add_epi8(_mm256_shuffle_epi8(table, ((Part *)&low)[i]),
                                        _mm256_shuffle_epi8(table, ((Part *)&high)[i]));
        ((Part *)&sum)[i] = _mm256_madd_epi16(_mm256_maddubs_epi16(bytes, _mm256_set1_epi8(1)),
                                              _mm256_set1_epi16(weight));
    }
    return sum;
#else
    return (Row)((Signed)popcount(bits) * (int32_t)weight);
#endif
}

INLINE void leak_term(Machine *m, const Term *term, Row bits)
{
    if (term->count == 1 && term->first == m->control.weights.own) {
        m->leakage.level += weigh(term->taps[0], bits);
    } else if (term->count) {
        Row copy = bits;
        leak_lagging(m, term, &copy);
    }
}

INLINE void leak_change(Machine *m, Element element, Row before, Row after)
{
    if (element < SHADOW_A)
        leak_term(m, &m->control.weights.weight[element], after);
    leak_term(m, &m->control.weights.distance[element], before ^ after);
}

/* End a cycle. Lanes whose IT condition fails idle through it. */
INLINE void leak_cycle(Machine *m, Activity activity)
{
    const int32_t *levels = m->control.weights.activity;
    Row level =
        choose(m->active, m->leakage.level + (uint32_t)levels[activity], splat(levels[IDLE]));
    Levels sum = CONVERT(level, Levels) + (int16_t)m->leakage.fetch_level;
    if (m->control.weights.reach == 1) {
        m->leakage.stage[m->leakage.staged++] = sum + (int16_t)advance_echo(m, activity, 0);
    } else {
        Levels copy = sum;
        stage_phases(m, activity, &copy);
    }
    m->leakage.level = splat(0);
    m->leakage.fetch_level = 0;
    if (m->leakage.staged + m->control.weights.phases > STAGE)
        unstage(m);
}
