/* Decides which lanes run next. The order affects speed alone.
 *
 * The deepest call goes first, and within it the lowest address. That lets lanes which parted at a
 * branch meet again where its arms join.
 */
#include <string.h>

#include "../hidden/hidden.h"

/* The levels of hidden cycles lie past the end of the trace, where later ones replace them. */
INLINE void count_cycles(Machine *m, Row lanes)
{
    unstage(m);
    m->r[CYCLES] += lanes & ~m->r[CLOSED] & m->elapsed;
    m->r[HIDDEN] += lanes & m->r[CLOSED] & m->elapsed;
}

/* Leave `lanes`, of the group, waiting where the group is now. */
INLINE void park(Machine *m, Row lanes)
{
    count_cycles(m, lanes);
    keep_echo(m, &lanes);
    m->r[NEXT_PC] = choose(lanes, splat(m->pc), m->r[NEXT_PC]);
    m->contexts = choose(lanes, splat(m->context.packed), m->contexts);
    m->queues = choose(lanes, splat(m->queue.packed), m->queues);
}

INLINE void set_group(Machine *m, Row lanes)
{
    m->group = m->active = lanes;
    m->leader = smallest(lane_numbers(), lanes);
}

void leave_behind(Machine *m, const Row *dissenters)
{
    park(m, *dissenters);
    set_group(m, m->group & ~*dissenters);
    m->yield_pc = 0;
}

void trigger(Machine *m, bool high)
{
    if (!m->control.gated)
        return;
    count_cycles(m, m->group);
    Row turning = m->group & (high ? m->r[CLOSED] : ~m->r[CLOSED]);
    gate_levels(m, &turning);
    m->r[CLOSED] ^= turning;
    m->elapsed = m->yield_pc = 0; /* The group's budget is worked out again. */
}

/* The window's last samples need the terms of the cycles that follow it. */
INLINE uint32_t horizon(const Machine *m)
{
    return m->window + m->control.weights.lead;
}

/* False when every lane has finished or has filled the window. */
static bool form_group(Machine *m)
{
    Row pcs = m->r[NEXT_PC];
    Row ready = (Row)(pcs != FINISHED) & (Row)(m->r[CYCLES] < horizon(m));
    if (m->control.gated)
        ready &= (Row)(m->r[HIDDEN] < m->control.gated);
    if (!any(ready))
        return false;
    Row height = (m->contexts >> 24) ^ 0x7F;
    Row deepest = ready & (Row)(height == smallest(height, ready));
    m->pc = smallest(pcs, deepest);
    Row here = deepest & (Row)(pcs == m->pc);
    m->context.packed = smallest(m->contexts, here);
    here &= (Row)(m->contexts == m->context.packed);
    m->queue.packed = smallest(m->queues, here);
    set_group(m, here & (Row)(m->queues == m->queue.packed));
    clear_echo(m);
    m->hidden.strays = m->control.heard & (STRAYS_OF_A | STRAYS_OF_B);
    uint32_t rival = smallest(pcs, deepest & ~m->group);
    m->yield_pc = rival == UINT32_MAX && any(ready & ~m->group) ? FINISHED : rival;
    return true;
}

/* Start the next window with the end of the last one, and with what ran past it. */
static void carry_over(Machine *m)
{
    EACH_LANE (lane) {
        uint32_t cycles = m->r[CYCLES][lane], used = cycles < m->window ? cycles : m->window;
        m->r[CYCLES][lane] -= used;
        if (m->control.levels) {
            int16_t *levels = m->control.levels + (size_t)lane * m->control.stride;
            size_t phases = m->control.weights.phases;
            memmove(levels, levels + used * phases,
                    (HISTORY + (cycles - used) * phases) * sizeof *levels);
        }
    }
}

/* Go on within the same window, with the lanes that have been given more to do. */
EXPORT void machine_resume(Machine *m)
{
    while (!m->control.fault && !m->control.paused && form_group(m)) {
        uint32_t budget = horizon(m) - largest(m->r[CYCLES] & m->group);
        do
            step(m);
        while (m->elapsed < budget && m->pc < m->yield_pc && m->pc != FINISHED &&
               !(m->control.fault | m->control.paused));
        park(m, m->group);
        m->elapsed = 0;
    }
}

/* Run until each lane has finished or spent `window` cycles, or until a fault or a pause.
 * With levels, their stride must be at least HISTORY + (window + SLACK + 2 * lead) * phases. */
EXPORT void machine_run(Machine *m, uint32_t window)
{
    carry_over(m);
    m->window = window;
    m->control.paused = m->control.events_used = 0;
    machine_resume(m);
}
