/* Decides which traces run next. The order affects speed alone.
 *
 * Between calls, the lanes that have returned least go first, and of those the lowest address. That
 * lets lanes which parted at a branch meet again where its arms join. Lanes that call a function
 * wait at its entry, where others join them whoever their caller is. Once all wait so, the largest
 * group goes on.
 *
 * Lanes that wait do no work. When that has cost more than changing them would, the lanes go to the
 * traces at the point where most of the whole pool stand.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../leakage/leakage.h"
#include "pool.h"
#include "values.h"

static int T1, T2, T3, T4;
__attribute__((constructor)) static void tune(void){T1=atoi(getenv("T1")?:"1000");T2=atoi(getenv("T2")?:"192");T3=atoi(getenv("T3")?:"48");T4=atoi(getenv("T4")?:"0");}

/* The lower goes first. */
INLINE uint64_t rank(Group group)
{
    bool calls = group.at.returns == CALLING;
    uint32_t within = calls ? (uint32_t)__builtin_popcountll(~group.lanes) : group.at.pc;
    return (uint64_t)group.at.returns << 32 | within;
}

INLINE Group running(const Machine *m)
{
    return (Group){m->lanes, {m->pc, m->context, m->queue, m->returns}};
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

static Group *group_at(Machine *m, Point at)
{
    for (Group *group = m->waiting; group < m->waiting + m->waiting_count; group++)
        if (is_same(group->at, at))
            return group;
    return NULL;
}

static void enqueue(Machine *m, Group group)
{
    Group *other = group_at(m, group.at);
    if (other) {
        other->lanes |= group.lanes;
        meet(&other->at, group.at);
    } else if (group.lanes) {
        m->waiting[m->waiting_count++] = group;
    }
}

static Group *first_waiting(Machine *m)
{
    Group *first = m->waiting;
    for (Group *other = first + 1; other < m->waiting + m->waiting_count; other++)
        if (rank(*other) < rank(*first))
            first = other;
    return first;
}

static Group dequeue(Machine *m, Group *waiting)
{
    Group group = *waiting;
    *waiting = m->waiting[--m->waiting_count];
    return group;
}

/* Send waiting lanes to the pool until `wanted` lanes are free, the smallest groups first. */
static void vacate(Machine *m, unsigned wanted)
{
    for (unsigned vacant; m->waiting_count && (vacant = LANES - count_of(m->taken)) < wanted;) {
        Group *least = m->waiting;
        for (Group *other = least + 1; other < m->waiting + m->waiting_count; other++)
            if (count_of(other->lanes) < count_of(least->lanes))
                least = other;
        Group group = dequeue(m, least);
        Lanes staying = group.lanes;
        for (; staying && vacant < wanted; vacant++)
            staying &= staying - 1;
        leave_lanes(m, group.lanes & ~staying, group.at, true);
        enqueue(m, (Group){staying, group.at});
    }
}

static void retire_waiting(Machine *m)
{
    while (m->waiting_count) {
        Group group = dequeue(m, m->waiting);
        leave_lanes(m, group.lanes, group.at, false);
    }
}

/* The line that would make the largest group, with the lanes that wait at its point. One that is
 * passed over counts for more each time, or its traces would be left with no companions. */
static Line *choose_line(Machine *m)
{
    Line *best = NULL;
    unsigned most = 0;
    for (Line *line = m->lines; line < m->lines + m->line_count; line++) {
        const Group *there = group_at(m, line->at);
        unsigned claim = line->count + (there ? count_of(there->lanes) : 0);
        claim = (claim < LANES ? claim : LANES) * 16 + (30000 - state_of(m, line->first)[CYCLES])*T4/16 + T2 * line->passed++;
        if (claim >= most) {
            best = line;
            most = claim;
        }
    }
    return best;
}

static void admit(Machine *m, Line *line)
{
    Point at = line->at;
    enqueue(m, (Group){take_lanes(m, line), at});
}

/* Give the lanes to other traces. Those that are not at a call come first, to get to one. */
static void regroup(Machine *m)
{
    unsigned count = 0;
    for (const Line *line = m->lines; line < m->lines + m->line_count; line++)
        count += line->at.returns != CALLING ? line->count : 0;
    if (count) {
        vacate(m, count);
        for (unsigned i = m->line_count; i-- && m->taken != ALL_LANES;)
            if (m->lines[i].at.returns != CALLING)
                admit(m, &m->lines[i]);
    } else {
        Line *line = choose_line(m);
        Group *there = group_at(m, line->at), staying = there ? dequeue(m, there) : (Group){0};
        vacate(m, line->count);
        line->passed = 0;
        admit(m, line);
        enqueue(m, staying);
    }
    m->behind = m->taken & before(m, horizon(m));
    m->idle = 0;
}

/* Whether any trace has yet to fill the window. If so, some that have lanes do. */
static bool fill_lanes(Machine *m)
{
    const Group *first = first_waiting(m);
    if (m->behind && m->line_count && first->at.returns == CALLING && m->idle > (uint32_t)T1 && count_of(first->lanes) < (unsigned)T3)
        regroup(m);
    while (!m->behind && m->line_count) {
        retire_waiting(m);
        regroup(m);
    }
    return m->behind;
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
    if (lanes != group.lanes)
        leave_lanes(m, lanes & ~group.lanes, group.at, false);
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
    m->pc = group.at.pc;
    m->context = group.at.context;
    m->queue = group.at.queue;
    m->returns = group.at.returns;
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
        if (other->at.pc == m->pc) /* Its Queue differs, and a jump will end that. */
            m->floor_pc = FINISHED;
        else if (other->at.pc > m->pc && other->at.pc < m->yield_pc)
            m->yield_pc = other->at.pc;
        else if (other->at.pc < m->pc && other->at.pc > m->floor_pc)
            m->floor_pc = other->at.pc;
    run_instructions(m);
}

static bool must_yield(const Machine *m)
{
    for (const Group *other = m->waiting; other < m->waiting + m->waiting_count; other++)
        if (other->at.pc == m->pc || rank(*other) < rank(running(m)))
            return true;
    return m->pc == FINISHED;
}

/* Start the next window with the end of the last one, and with what ran past it. */
static void carry_over(Machine *m)
{
    for (unsigned trace = 0; trace < m->traces; trace++) {
        uint32_t *cycles = state_of(m, trace) + CYCLES;
        uint32_t used = *cycles < m->window ? *cycles : m->window;
        *cycles -= used;
        if (m->control.levels) {
            int16_t *levels = trace_of(m, trace) - HISTORY;
            size_t phases = m->control.weights.phases;
            memmove(levels, levels + used * phases,
                    (HISTORY + *cycles * phases + tail_length(m)) * sizeof *levels);
        }
    }
}

/* Go on within the same window, with the traces that have been given more to do. */
EXPORT void machine_resume(Machine *m)
{
    for (unsigned trace = 0; trace < m->traces; trace++) {
        const uint32_t *state = state_of(m, trace);
        Point at = {state[NEXT_PC], {.packed = state[CONTEXT]}, {.packed = state[QUEUE]}, 0};
        bool held_back = m->control.gated && state[HIDDEN] >= m->control.gated;
        if (at.pc != FINISHED && state[CYCLES] < horizon(m) + overrun(m) && !held_back)
            line_up(m, trace, at);
    }
    while (!(m->control.fault | m->control.paused) && fill_lanes(m)) {
        begin(m, dequeue(m, first_waiting(m)));
#ifdef DBG
 uint32_t pc0=m->pc,n0=count_of(m->lanes);
#endif
        do
            run_ahead(m);
        while (can_run(m) && !must_yield(m));
#ifdef DBG
        fprintf(stderr,"%x>%x n=%u el=%u pool=%u lines=%u wait=%u idle=%u\n",pc0&0xfff,m->pc&0xfff,n0,m->elapsed,({unsigned s=0;for(unsigned i=0;i<m->line_count;i++)s+=m->lines[i].count;s;}),m->line_count,m->waiting_count,m->idle);
#endif
        m->idle += m->elapsed * (LANES - count_of(m->lanes));
        park(m, m->lanes, &m->group);
        m->elapsed = 0;
    }
    m->behind = m->line_count = 0;
    retire_waiting(m);
}

/* Run until each trace has finished or spent `window` cycles, or until a fault or a pause.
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
