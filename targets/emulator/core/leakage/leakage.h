/* The leakage model. Instructions report what moves where, and only this file says what it costs.
 *
 * The level of a cycle is a weighted sum of the core's activity, the bits that toggle on the fetch
 * bus, and the weight and distance of each element that changes. Those terms can lag and lead, and
 * the activity and the fetches echo in the cycles around.
 */
#pragma once
#include "../engine/machine.h"

/* terms.c: in the active lanes, `element` goes from `before` to `after`, or they add `level`. */
void leak_numbers(Machine *m, Element element, uint32_t before, uint32_t after);
void leak_rows(Machine *m, Element element, const Row *before, Value after);
void leak_activity(Machine *m, int16_t level);

/* The weight term alone. A change includes it only for a bus. */
void leak_weight(Machine *m, Element element, Value value);

/* stage.c: move the staged levels to each lane's own trace, and take the group's elapsed cycles out
 * of the traces of `lanes` again. */
void unstage(Machine *m);
void drop_levels(Machine *m, Lanes lanes);

/* A lane's levels in this window. HISTORY more lie before them. */
INLINE int16_t *trace_of(const Machine *m, size_t lane)
{
    return m->control.levels + lane * m->control.stride + HISTORY;
}

/* The unfinished levels after a trace's last cycle. */
INLINE unsigned tail_length(const Machine *m)
{
    return ECHO * m->control.weights.phases;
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

/* Note what fetching `op` adds from its first cycle on. */
INLINE void leak_fetch(Machine *m, const Op *op)
{
    m->leakage.fetch_level = op->fetch_level;
    m->leakage.word = m->pc % 4 + op->length >= 4 ? FIRST_WORD + m->pc / 4 % 4 : IDLE;
    m->leakage.wide = op->length == 4 ? WIDE : IDLE;
}

INLINE void leak_change(Machine *m, Element element, Value before, Value after)
{
    if (LANES == 1 || before.shared & after.shared)
        leak_numbers(m, element, leading(m, before.row), leading(m, after.row));
    else
        leak_rows(m, element, before.row, after);
}

/* End a cycle. Lanes whose IT condition fails idle through it. Idling echoes as computing does, so
 * that such a lane gets the same echo with any companions. */
INLINE void leak_cycle(Machine *m, Activity activity)
{
    Leakage *leakage = &m->leakage;
    const Weights *weights = &m->control.weights;
    int16_t *now = leakage->shared + leakage->staged;
    const int16_t *echo = weights->echo[activity == IDLE ? COMPUTING : activity];
    const int16_t *word = weights->echo[leakage->word], *wide = weights->echo[leakage->wide];
    unsigned k = 0;
#pragma GCC unroll 1
    do
        *(Run *)(now + k) += *(Run *)(echo + k) + *(Run *)(word + k) + *(Run *)(wide + k);
    while ((k += RUN) < tail_length(m));
    if (!all_act(m)) {
        leak_activity(m, weights->activity[activity] - weights->activity[IDLE]);
        activity = IDLE;
    }
    now[weights->own] += weights->activity[activity] + leakage->fetch_level;
    leakage->fetch_level = 0;
    leakage->word = leakage->wide = IDLE;
    leakage->staged += weights->phases;
    if (leakage->staged + weights->phases + weights->reach % RUN > STAGE)
        unstage(m);
}
