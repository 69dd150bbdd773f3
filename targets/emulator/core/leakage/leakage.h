/* The leakage model. Instructions report what moves where, and only this file says what it costs.
 *
 * The level of a cycle is a weighted sum of the core's activity, the bits that toggle on the fetch
 * bus, and the weight and distance of each element that changes. Those terms can lag and lead, and
 * the activity and the fetches echo in the cycles around.
 */
#pragma once
#include "../engine/machine.h"

/* terms.c: `element` goes from `before` to `after`, in the whole group or in its active lanes. */
void leak_change(Machine *m, Element element, Value before, Value after);
void leak_active(Machine *m, Element element, const Row *before, const Row *after);

/* The weight term alone, for the whole group. A change includes it only for a bus. */
void leak_weight(Machine *m, Element element, Value value);

/* The active lanes spend this cycle on `activity`, where the group as a whole idles. */
void leak_activity(Machine *m, Activity activity);

/* stage.c: move the staged levels to each lane's own trace, and take the group's elapsed cycles out
 * of the traces of `lanes` again. */
void unstage(Machine *m);
void drop_levels(Machine *m, Lanes lanes);

/* Begin with an empty stage. */
void clear_stage(Machine *m);

/* A trace's levels in this window. HISTORY more lie before them. */
INLINE int16_t *trace_of(const Machine *m, size_t trace)
{
    return m->control.levels + trace * m->control.stride + HISTORY;
}

/* The unfinished levels after a trace's last cycle. */
INLINE unsigned tail_length(const Machine *m)
{
    return ECHO * m->control.weights.phases;
}

/* For an instruction of `length` bytes at `pc`, whose first word is the first of `words`. */
static inline Fetch fetch_of(const Weights *weights, uint32_t pc, unsigned length,
                             const uint32_t words[4])
{
    Fetch fetch = {.echo = length == 4};
    if (pc % 4 + length < 4)
        return fetch;
    for (unsigned k = 0; k < 3; k++)
        fetch.level += weights->fetch[k] * __builtin_popcount(words[k] ^ words[k + 1]);
    fetch.echo += 2 * (1 + pc / 4 % 4);
    return fetch;
}

INLINE void leak_fetch(Machine *m, const Op *op)
{
    m->leakage.fetch = op->fetch;
}

INLINE Run times_bits(const int16_t *lags, uint32_t bits)
{
    return *(const Run *)lags * (uint16_t)__builtin_popcount(bits);
}

/* As leak_change() for two shared values, if no term has more lags than `reach`. */
INLINE void leak_numbers(Machine *m, Element element, Value before, Value after, size_t reach)
{
    const Terms *terms = &m->control.weights.terms[element];
    uint32_t set = element < SHADOW_A ? number_of(after) : 0;
    uint32_t toggled = number_of((Value){before.bits ^ after.bits});
#pragma GCC unroll 1
    for (size_t k = 0; k < reach; k += RUN)
        *(Run *)(m->leakage.current + k) +=
            times_bits(terms->weight + k, set) + times_bits(terms->distance + k, toggled);
}

/* End a cycle, which has so many `phases`. */
INLINE void leak_cycle(Machine *m, Activity activity, size_t phases)
{
    Leakage *leakage = &m->leakage;
    const Weights *weights = &m->control.weights;
    Fetch fetch = leakage->fetch;
    int16_t *response = leakage->response;
    size_t own = weights->own;
#pragma GCC unroll 1
    for (size_t k = 0; k < ECHO * phases; k += RUN) {
        Run *current = (Run *)(leakage->current + k);
        *(Run *)(response + k) = *current + *(Run *)(weights->cycles[activity] + k) +
                                 *(Run *)(weights->fetches[fetch.echo] + k);
        *current = (Run){0};
    }
    response[own] += fetch.level;
    leakage->fetch = (Fetch){0};
    leakage->response = response + ECHO * phases + RUN;
    if (RARELY((leakage->now += phases) >= leakage->full))
        unstage(m);
}
