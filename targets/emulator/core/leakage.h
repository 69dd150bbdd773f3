/* The leakage model. Execution says what moves where; only this file decides what that costs.
 *
 * The level of a cycle is a weighted sum of the core's activity, the bits that toggle on the fetch
 * bus and in written registers, and the weight and distance of the value on each driven bus.
 */
#pragma once
#include "machine.h"

/* Move the staged levels to each lane's own trace. */
void unstage(Machine *m);

/* Toggles between words[k] and words[k + 1], where words[0] is the word that has just been used up.
 */
static inline int32_t fetch_level(const Weights *weights, const uint32_t words[4])
{
    int32_t level = 0;
    for (unsigned k = 0; k < 3; k++)
        level += weights->fetch[k] * __builtin_popcount(words[k] ^ words[k + 1]);
    return level;
}

/* Put `value` on a bus, which holds it until it is next driven. */
INLINE void drive(Machine *m, Bus bus, Row value)
{
    if (!m->panel.levels)
        return;
    const Weights *weights = &m->panel.weights;
    m->level += (uint32_t)weights->weight[bus] * popcount(value) +
                (uint32_t)weights->distance[bus] * popcount(value ^ m->bus[bus]);
    m->bus[bus] = choose(m->active, value, m->bus[bus]);
}

INLINE void overwrite(Machine *m, Row before, Row after)
{
    if (m->panel.levels)
        m->level += (uint32_t)m->panel.weights.overwrite * popcount(before ^ after);
}

/* End a cycle. Lanes whose IT condition fails idle through it. */
INLINE void tick(Machine *m, Activity activity)
{
    m->elapsed++;
    if (!m->panel.levels)
        return;
    const int32_t *levels = m->panel.weights.activity;
    Row level = choose(m->active, m->level + (uint32_t)levels[activity], splat(levels[IDLE]));
    m->stage[m->staged++] = CONVERT(level + (uint32_t)m->fetch_level, Levels);
    m->level = splat(0);
    m->fetch_level = 0;
    if (m->staged == STAGE_CYCLES)
        unstage(m);
}

static inline void stall(Machine *m, Activity activity, unsigned cycles)
{
    while (cycles--)
        tick(m, activity);
}
