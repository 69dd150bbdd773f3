/* Decides which lanes run next. The order affects speed alone.
 *
 * Between calls, the lanes that have returned least go first, and of those the lowest address. That
 * lets lanes which parted at a branch meet again where its arms join. Lanes that call a function
 * wait at its entry, where others join them whoever their caller is. Once all wait so, the largest
 * group goes on.
 */
#include <string.h>

#include "../leakage/leakage.h"
#include "values.h"

/* The lower goes first. */
INLINE uint64_t rank(Group group)
{
    uint32_t within = group.returns == CALLING ? __builtin_popcountll(~group.lanes) : group.pc;
    return (uint64_t)group.returns << 32 | within;
}

INLINE Group running(const Machine *m)
{
    return (Group){m->lanes, m->pc, m->context, m->queue, m->returns};
}

/* The window's last samples need the terms of the cycles that follow it. */
INLINE uint32_t horizon(const Machine *m)
{
    return m->window + m->control.weights.lead;
}

/* Lanes with levels may run somewhat past the window while others are behind. Otherwise the groups
 * would dwindle at the end of each window. */
INLINE uint32_t overrun(const Machine *m)
{
    return LANES > 1 && m->control.levels ? m->window / OVERRUN_SHARE : 0;
}

/* The lanes that have not spent so many cycles. */
static Lanes before(const Machine *m, uint32_t cycles)
{
    Lanes lanes = lanes_in((Row)(m->r[CYCLES] < cycles));
    return m->control.gated ? lanes & lanes_in((Row)(m->r[HIDDEN] < m->control.gated)) : lanes;
}

/* Note where `lanes` of `group` will go on in a later run. */
static void retire(Machine *m, Group group, Lanes lanes)
{
    EACH_OF (lane, lanes) {
        ((uint32_t *)&m->r[NEXT_PC])[lane] = group.pc;
        ((uint32_t *)&m->contexts)[lane] = group.context.packed;
        ((uint32_t *)&m->queues)[lane] = group.queue.packed;
    }
}

static void enqueue(Machine *m, Group group)
{
    for (Group *other = m->waiting; other < m->waiting + m->waiting_count; other++)
        if (other->pc == group.pc && other->context.packed == group.context.packed &&
            other->queue.packed == group.queue.packed) {
            other->lanes |= group.lanes;
            other->returns = other->returns > group.returns ? other->returns : group.returns;
            return;
        }
    if (group.lanes)
        m->waiting[m->waiting_count++] = group;
}

static Group dequeue(Machine *m)
{
    Group *first = m->waiting;
    for (Group *other = first + 1; other < m->waiting + m->waiting_count; other++)
        if (rank(*other) < rank(*first))
            first = other;
    Group group = *first;
    *first = m->waiting[--m->waiting_count];
    return group;
}

/* For `lanes`, of the group. Hidden cycles leave no levels. */
static void count_cycles(Machine *m, const Row *lanes)
{
    unstage(m);
    if (!m->control.gated) {
        m->r[CYCLES] += *lanes & m->elapsed;
        return;
    }
    if (m->control.levels)
        drop_levels(m, lanes_in(*lanes & m->r[CLOSED]));
    m->r[HIDDEN] += *lanes & m->r[CLOSED] & m->elapsed;
    m->r[CYCLES] += *lanes & ~m->r[CLOSED] & m->elapsed;
}

/* Leave `lanes`, whose mask is `mask`, waiting where the group is now. */
static void park(Machine *m, Lanes lanes, const Row *mask)
{
    count_cycles(m, mask);
    save_values(m, mask);
    Group group = running(m);
    group.lanes = m->pc == FINISHED ? 0 : lanes & before(m, horizon(m));
    m->behind &= ~lanes | group.lanes;
    if (m->pc != FINISHED && group.lanes != lanes)
        group.lanes = lanes & before(m, horizon(m) + overrun(m));
    retire(m, group, lanes & ~group.lanes);
    enqueue(m, group);
}

static void set_group(Machine *m, Lanes lanes)
{
    m->group = m->active = mask_of(lanes);
    m->lanes = lanes;
    note_acting(m, lanes);
    m->leader = __builtin_ctzll(lanes);
}

uint32_t keep_largest(Machine *m, const Row *value)
{
    uint32_t most = largest(*value & m->group);
    Row mask = (Row)(*value != most) & m->group;
    Lanes dissenters = lanes_in(mask);
    park(m, dissenters, &mask);
    set_group(m, m->lanes & ~dissenters);
    m->yield_pc = 0;
    return most;
}

void trigger(Machine *m, bool high)
{
    if (!m->control.gated)
        return;
    count_cycles(m, &m->group);
    m->r[CLOSED] = choose(m->group, splat(high ? 0 : ~0u), m->r[CLOSED]);
    m->elapsed = m->budget = 0; /* It is worked out again. */
}

static void begin(Machine *m, Group group)
{
    set_group(m, group.lanes);
    m->pc = group.pc;
    m->context = group.context;
    m->queue = group.queue;
    m->returns = group.returns;
    m->elapsed = 0;
    begin_values(m);
    m->budget = horizon(m) + overrun(m) - largest(m->r[CYCLES] & m->group);
    if (!(m->behind & ~m->lanes)) {
        uint32_t needed = horizon(m) - smallest(m->r[CYCLES], m->group);
        m->budget = needed < m->budget ? needed : m->budget;
    }
}

/* Run the group up to the next point at which it may have to yield. */
static void run_ahead(Machine *m)
{
    if (m->returns == CALLING)
        m->returns = 0;
    m->yield_pc = FINISHED;
    m->floor_pc = 0;
    for (const Group *other = m->waiting; other < m->waiting + m->waiting_count; other++)
        if (other->pc >= m->pc && other->pc < m->yield_pc)
            m->yield_pc = other->pc;
        else if (other->pc < m->pc && other->pc > m->floor_pc)
            m->floor_pc = other->pc;
    run_instructions(m);
}

static bool must_yield(const Machine *m)
{
    for (const Group *other = m->waiting; other < m->waiting + m->waiting_count; other++)
        if (other->pc == m->pc || rank(*other) < rank(running(m)))
            return true;
    return m->pc == FINISHED;
}

/* Start the next window with the end of the last one, and with what ran past it. */
static void carry_over(Machine *m)
{
    EACH_LANE (lane) {
        uint32_t cycles = m->r[CYCLES][lane], used = cycles < m->window ? cycles : m->window;
        m->r[CYCLES][lane] -= used;
        if (m->control.levels) {
            int16_t *levels = trace_of(m, lane) - HISTORY;
            size_t phases = m->control.weights.phases;
            memmove(levels, levels + used * phases,
                    (HISTORY + (cycles - used) * phases + tail_length(m)) * sizeof *levels);
        }
    }
}

/* Go on within the same window, with the lanes that have been given more to do. */
EXPORT void machine_resume(Machine *m)
{
    Lanes unfinished = lanes_in((Row)(m->r[NEXT_PC] != FINISHED));
    m->behind = unfinished & before(m, horizon(m));
    EACH_OF (lane, unfinished & before(m, horizon(m) + overrun(m))) {
        Group alone = {.lanes = (Lanes)1 << lane, .pc = lanes_of(&m->r[NEXT_PC])[lane]};
        alone.context.packed = lanes_of(&m->contexts)[lane];
        alone.queue.packed = lanes_of(&m->queues)[lane];
        enqueue(m, alone);
    }
    while (m->behind && !(m->control.fault | m->control.paused)) {
        begin(m, dequeue(m));
        do
            run_ahead(m);
        while (can_run(m) && !must_yield(m));
        park(m, m->lanes, &m->group);
        m->elapsed = 0;
    }
    while (m->waiting_count) {
        Group group = dequeue(m);
        retire(m, group, group.lanes);
    }
}

/* Run until each lane has finished or spent `window` cycles, or until a fault or a pause.
 * With levels, their stride must be at least HISTORY + (window + overrun + SLACK + lead + 2 * ECHO)
 * * phases.
 */
EXPORT void machine_run(Machine *m, uint32_t window)
{
    carry_over(m);
    m->window = window;
    m->control.paused = m->control.events_used = 0;
    machine_resume(m);
}
