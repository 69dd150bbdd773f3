/* Decides which traces run next. The order affects speed alone.
 *
 * Between stops, the lanes that have returned least go first, and of those the lowest address. That
 * lets lanes which parted at a branch meet again where its arms join. The entry of a function is a
 * stop: lanes wait there, and others join them whoever their caller is. Once all wait at stops, the
 * largest group goes on, or else the pool fills the lanes with a larger one.
 */
#include <string.h>

#include "../leakage/leakage.h"
#include "memory.h"
#include "pool.h"

enum {
    FULL_ENOUGH = LANES * 3 / 4, /* A smaller group is worth exchanging, */
    EXCHANGE_COST = 1000,        /* once lanes have idled for so many cycles. */
    /* Inlined code has no calls. Once lanes have idled for this long, any place becomes a stop from
     * which fewer than half of them go on for a long stretch of cycles. */
    PATIENCE = 300000,
    LONG_STRETCH = 40,
};

/* The lower goes first. */
INLINE uint64_t rank(Group group)
{
    uint32_t within = group.at.returns == AT_STOP ? count_of(~group.lanes) : group.at.pc;
    return (uint64_t)group.at.returns << 32 | within;
}

INLINE Group running(Machine *m)
{
    const Op *op = m->line_count ? fetch(m, m->pc) : NULL;
    return (Group){m->lanes,
                   {m->pc, m->context, m->queue, op && op->is_stop ? AT_STOP : m->returns}};
}

static Group *first_waiting(Machine *m)
{
    Group *first = m->waiting;
    EACH_WAITING (other, m)
        if (rank(*other) < rank(*first))
            first = other;
    return first;
}

/* Traces with levels may run somewhat past the window while others are behind. Otherwise the groups
 * would dwindle at the end of each window. */
INLINE uint32_t overrun(const Machine *m)
{
    return LANES > 1 && m->control.levels ? m->window / OVERRUN_SHARE : 0;
}

/* The waiting lanes will go on in a later run. */
static void retire_waiting(Machine *m)
{
    EACH_WAITING (group, m)
        leave_lanes(m, group->lanes, group->at, false);
    m->waiting_count = 0;
}

/* Whether any trace has yet to fill the window. If so, some that have lanes do. */
static bool fill_lanes(Machine *m)
{
    if (m->behind && m->line_count && m->idle > EXCHANGE_COST) {
        const Group *first = first_waiting(m);
        if (first->at.returns == AT_STOP && count_of(first->lanes) < FULL_ENOUGH)
            regroup(m);
    }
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
    if (m->returns == AT_STOP)
        m->returns = 0;
    m->yield_pc = FINISHED;
    m->floor_pc = 0;
    EACH_WAITING (other, m)
        if (other->at.pc == m->pc) /* Its Queue differs, and a jump will end that. */
            m->floor_pc = FINISHED;
        else if (other->at.pc > m->pc && other->at.pc < m->yield_pc)
            m->yield_pc = other->at.pc;
        else if (other->at.pc < m->pc && other->at.pc > m->floor_pc)
            m->floor_pc = other->at.pc;
    uint32_t pc = m->pc, began = m->elapsed;
    run_instructions(m);
    bool wasteful =
        m->idle > PATIENCE && count_of(m->lanes) < LANES / 2 && m->elapsed > began + LONG_STRETCH;
    if (wasteful && m->line_count && !m->control.fault)
        ((Op *)fetch(m, pc))->is_stop = true;
}

static bool must_yield(Machine *m)
{
    uint64_t own = rank(running(m));
    EACH_WAITING (other, m)
        if (other->at.pc == m->pc || rank(*other) < own)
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
        m->control.before[trace] += used;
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
        do
            run_ahead(m);
        while (can_run(m) && !must_yield(m));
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
