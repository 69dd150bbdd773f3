/* What the weight and the distance of an element add to the stage. Most of the time goes here. */
#include "count.h"
#include "leakage.h"

/* Most terms have one tap. In one that has none, the first is all zero. */
#define EACH_TAP(tap, term, statement)                                                             \
    do {                                                                                           \
        const Tap *tap = (term)->taps;                                                             \
        statement;                                                                                 \
        if (__builtin_expect((term)->count > 1, 0))                                                \
            _Pragma("GCC unroll 1") for (const Tap *end = tap + (term)->count; ++tap < end;)       \
                statement;                                                                         \
    } while (0)

/* Each active lane adds `term` for its own count of bits. */
INLINE void add_counts(Machine *m, const Term *term, Levels counts)
{
    Levels *stage = m->leakage.stage + m->leakage.staged;
    if (!all_act(m))
        counts &= CONVERT(m->active, Levels);
    EACH_TAP(tap, term, stage[tap->lag] += counts * tap->weight);
}

/* The whole group adds `term` for the same `bits`. */
INLINE void add_shared(Machine *m, const Term *term, uint32_t bits)
{
    int16_t *levels = m->leakage.shared + m->leakage.staged;
    int count = __builtin_popcount(bits);
    EACH_TAP(tap, term, levels[tap->lag] += count * tap->weight);
}

INLINE void add_weight(Machine *m, Element element, Value value)
{
    static const Row zeros;
    const Term *weight = &m->control.weights.weight[element];
    if (value.shared)
        add_shared(m, weight, leading(m, value.row));
    else if (weight->count)
        add_counts(m, weight, count_differences(m, value.row, &zeros));
}

void leak_weight(Machine *m, Element element, Value value)
{
    add_weight(m, element, value);
}

void leak_numbers(Machine *m, Element element, uint32_t before, uint32_t after)
{
    if (element < SHADOW_A)
        add_shared(m, &m->control.weights.weight[element], after);
    add_shared(m, &m->control.weights.distance[element], before ^ after);
}

void leak_rows(Machine *m, Element element, const Row *before, Value after)
{
    const Term *distance = &m->control.weights.distance[element];
    if (element < SHADOW_A)
        add_weight(m, element, after);
    if (after.shared && is_shared(m, before))
        add_shared(m, distance, leading(m, before) ^ leading(m, after.row));
    else if (distance->count)
        add_counts(m, distance, count_differences(m, before, after.row));
}

void leak_activity(Machine *m, int16_t level)
{
    m->leakage.stage[m->leakage.staged + m->control.weights.own] +=
        CONVERT(m->active, Levels) & level;
}
