/* What the weight and the distance of an element add to the stage. Most of the time goes here. */
#include <string.h>

#include "count.h"
#include "leakage.h"

INLINE Levels weight_in_all(const Tap *tap)
{
    typedef uint32_t Twos __attribute__((vector_size(LANES > 1 ? sizeof(Levels) : 4)));
    uint32_t two;
    memcpy(&two, tap->weight, sizeof two);
    Twos twos = (Twos){0} + two;
    Levels weight;
    memcpy(&weight, &twos, sizeof weight);
    return weight;
}

/* Each lane adds the taps for its own count of bits. There is at least one. */
INLINE void add_counts(Machine *m, const Tap *tap, Levels counts)
{
    char *now = (char *)m->leakage.now;
#pragma GCC unroll 1
    do
        *(Levels *)(now + tap->offset) += counts * weight_in_all(tap);
    while ((++tap)->weight[1]);
}

INLINE void add_weight(Machine *m, Element element, Value value)
{
    const Terms *terms = &m->control.weights.terms[element];
    if (!terms->weight_taps->weight[1])
        return;
    if (!is_shared(value))
        return add_counts(m, terms->weight_taps, weight_of(value));
    size_t k = 0;
#pragma GCC unroll 1
    do
        *(Run *)(m->leakage.current + k) += times_bits(terms->weight + k, number_of(value));
    while ((k += RUN) < m->control.weights.reach);
}

void leak_weight(Machine *m, Element element, Value value)
{
    add_weight(m, element, value);
}

INLINE Row differences(Value one, Value other)
{
    return is_shared(one)     ? *row_at(other) ^ number_of(one)
           : is_shared(other) ? *row_at(one) ^ number_of(other)
                              : *row_at(one) ^ *row_at(other);
}

void leak_change(Machine *m, Element element, Value before, Value after)
{
    const Tap *taps = m->control.weights.terms[element].distance_taps;
    if (RARELY(is_shared(before) && is_shared(after)))
        return leak_numbers(m, element, before, after, m->control.weights.reach);
    if (element < SHADOW_A)
        add_weight(m, element, after);
    if (!RARELY(before.bits == after.bits || !taps->weight[1]))
        add_counts(m, taps, count_levels(m, differences(before, after)));
}

static void add_active(Machine *m, const Tap *taps, const Row *bits)
{
    if (taps->weight[1])
        add_counts(m, taps, count_levels(m, *bits & m->active));
}

void leak_active(Machine *m, Element element, const Row *before, const Row *after)
{
    const Terms *terms = &m->control.weights.terms[element];
    Row toggled = *before ^ *after;
    if (element < SHADOW_A)
        add_active(m, terms->weight_taps, after);
    add_active(m, terms->distance_taps, &toggled);
}

void leak_activity(Machine *m, Activity activity)
{
    const Weights *weights = &m->control.weights;
    int16_t more = weights->cycles[activity][weights->own] - weights->cycles[IDLE][weights->own];
    m->leakage.now[weights->own] += count_levels(m, m->active & 1) * more;
}
