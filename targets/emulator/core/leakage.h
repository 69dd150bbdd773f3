/* The leakage model. Execution says what moves where; only this file decides what that costs.
 *
 * The level of a cycle is a weighted sum of the core's activity, the bits that toggle on the fetch
 * bus and in written registers, and the weight and distance of the value on each driven bus.
 * The activity and the fetches also echo in the cycles that follow.
 */
#pragma once
#include "machine.h"

/* Move the staged levels to each lane's own trace. */
void unstage(Machine *m);

/* Let `lanes` keep the group's echo while they wait. */
void keep_echo(Machine *m, const Row *lanes);

/* Toggles between words[k] and words[k + 1], where words[0] is the word that has just been used up.
 */
static inline int32_t fetch_level(const Weights *weights, const uint32_t words[4])
{
    int32_t level = 0;
    for (unsigned k = 0; k < 3; k++)
        level += weights->fetch[k] * __builtin_popcount(words[k] ^ words[k + 1]);
    return level;
}

INLINE Echo echo_of(const Machine *m, unsigned cause)
{
    return *(const Echo *)m->panel.weights.echo[cause];
}

/* Note what fetching `op` adds from its first cycle on. */
INLINE void note_fetch(Machine *m, const Op *op)
{
    m->fetch_level = op->fetch_level;
    m->fetch_echo =
        (echo_of(m, FIRST_WORD + m->pc / 4 % 4) & (int16_t)-(m->pc % 4 + op->length >= 4)) +
        (echo_of(m, WIDE) & (int16_t)-(op->length == 4));
}

/* This cycle's share of the echo. Idling echoes as computing does, so that a lane whose IT
 * condition fails gets the same echo with any companions. */
INLINE int32_t sound_echo(Machine *m, Activity activity)
{
    Echo echo = m->echo + m->fetch_echo + echo_of(m, activity == IDLE ? COMPUTING : activity);
    m->fetch_echo = (Echo){0};
    m->echo = __builtin_shufflevector(echo, (Echo){0}, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13,
                                      14, 15, 16);
    return echo[0];
}

/* Weights fit 16 bits. Saying so lets the compiler use a cheaper multiplication. */
INLINE Row weigh(int16_t weight, Row bits)
{
    return (Row)((Signed)popcount(bits) * (int32_t)weight);
}

/* Put `value` on a bus, which holds it until it is next driven. */
INLINE void drive(Machine *m, Bus bus, Row value)
{
    if (!m->panel.levels)
        return;
    const Weights *weights = &m->panel.weights;
    m->level +=
        weigh(weights->weight[bus], value) + weigh(weights->distance[bus], value ^ m->bus[bus]);
    m->bus[bus] = choose(m->active, value, m->bus[bus]);
}

INLINE void overwrite(Machine *m, Row before, Row after)
{
    if (m->panel.levels)
        m->level += weigh(m->panel.weights.overwrite, before ^ after);
}

/* End a cycle. Lanes whose IT condition fails idle through it. */
INLINE void tick(Machine *m, Activity activity)
{
    m->elapsed++;
    if (!m->panel.levels)
        return;
    const int32_t *levels = m->panel.weights.activity;
    Row level = choose(m->active, m->level + (uint32_t)levels[activity], splat(levels[IDLE]));
    m->stage[m->staged++] =
        CONVERT(level + (uint32_t)(m->fetch_level + sound_echo(m, activity)), Levels);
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
