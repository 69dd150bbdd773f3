/* The groups of lanes that wait, and how far they have yet to run. */
#pragma once
#include "machine.h"

#define EACH_WAITING(group, m)                                                                     \
    for (Group *group = (m)->waiting; group < (m)->waiting + (m)->waiting_count; group++)

INLINE bool is_same(Point one, Point other)
{
    return one.pc == other.pc && one.context.packed == other.context.packed &&
           one.queue.packed == other.queue.packed;
}

/* `at` takes in others that have come to the same point. */
INLINE void meet(Point *at, Point others)
{
    at->returns = at->returns > others.returns ? at->returns : others.returns;
}

static inline Group *group_at(Machine *m, Point at)
{
    EACH_WAITING (group, m)
        if (is_same(group->at, at))
            return group;
    return NULL;
}

static inline void enqueue(Machine *m, Group group)
{
    Group *other = group.lanes ? group_at(m, group.at) : NULL;
    if (other) {
        other->lanes |= group.lanes;
        meet(&other->at, group.at);
    } else if (group.lanes) {
        m->waiting[m->waiting_count++] = group;
    }
}

static inline Group dequeue(Machine *m, Group *waiting)
{
    Group group = *waiting;
    *waiting = m->waiting[--m->waiting_count];
    return group;
}

/* The window's last samples need the terms of the cycles that follow it. */
INLINE uint32_t horizon(const Machine *m)
{
    return m->window + m->control.weights.lead;
}

/* The lanes that have not spent so many cycles. */
static inline Lanes before(const Machine *m, uint32_t cycles)
{
    Lanes lanes = lanes_in((Row)(m->r[CYCLES] < cycles));
    return m->control.gated ? lanes & lanes_in((Row)(m->r[HIDDEN] < m->control.gated)) : lanes;
}
