/* Levels are made a cycle at a time for all lanes, and stored a lane at a time.
 *
 * A cycle adds to levels that are yet to come. So a trace goes on past its last cycle, with a tail
 * of unfinished levels, to which the lane's next cycles are added whatever group it is in by then.
 */
#include <string.h>

#include "leakage.h"

#if LANES == 1
INLINE void transpose(const Levels *rows, unsigned first, Run runs[1])
{
    runs[0] = *(const Run *)(rows + first);
}
#else
typedef uint16_t Eight __attribute__((vector_size(16), may_alias));
#define FOUR_PAIRS(i) i, i + RUN, i + 1, i + 1 + RUN, i + 2, i + 2 + RUN, i + 3, i + 3 + RUN

/* Three rounds of interleaving transpose eight rows of eight, in each half of a Run. */
INLINE void interleave(Run *to, const Run *from)
{
    for (unsigned i = 0; i < 4; i++) {
        to[2 * i] = __builtin_shufflevector(from[i], from[i + 4], FOUR_PAIRS(0), FOUR_PAIRS(8));
        to[2 * i + 1] =
            __builtin_shufflevector(from[i], from[i + 4], FOUR_PAIRS(4), FOUR_PAIRS(12));
    }
}

/* RUN rows of the stage, for each of the eight lanes from `first`. */
INLINE void transpose(const Levels *rows, unsigned first, Run runs[8])
{
    Run other[8];
    for (unsigned i = 0; i < 8; i++)
        other[i] = __builtin_shufflevector(((const Eight *)&rows[i])[first / 8],
                                           ((const Eight *)&rows[i + 8])[first / 8], EIGHT_FROM(0),
                                           EIGHT_FROM(8));
    interleave(runs, other);
    interleave(other, runs);
    interleave(runs, other);
}
#endif

enum { TOGETHER = LANES < 8 ? LANES : 8 };

/* Store RUN levels from `at` for the lanes from `first`: the shared ones, and if asked to, each
 * lane's `own` and its old `tail`. */
INLINE void store_runs(const Leakage *leakage, unsigned first, int16_t *const *ends, size_t at,
                       bool own, bool tail)
{
    Run shared = *(const Run *)(leakage->shared + at), runs[TOGETHER] = {0};
    if (own)
        transpose(leakage->stage + at, first, runs);
#pragma GCC unroll 8
    for (unsigned i = 0; i < TOGETHER; i++) {
        Run *to = (Run *)(ends[i] + at);
        *to = runs[i] + shared + (tail ? *to : (Run){0});
        if (LANES > 1 && own) /* The host's own prefetcher cannot follow so many streams. */
            __builtin_prefetch(ends[i] + at + 2 * STAGE, 1, 2);
    }
}

void unstage(Machine *m)
{
    Leakage *leakage = &m->leakage;
    const Weights *weights = &m->control.weights;
    if (!m->control.levels)
        return;
    /* With a lead, a trace is as if its hidden cycles had never run. Other lanes' levels go to the
     * spare trace after the last. */
    Row stored = weights->lead ? m->group & ~m->r[CLOSED] : m->group;
    Row ends = lane_numbers() * m->control.stride + HISTORY +
               (m->r[CYCLES] + m->elapsed) * weights->phases - leakage->staged;
    ends = choose(stored, ends, splat(LANES * m->control.stride));
    size_t own = leakage->staged + weights->reach, tail = tail_length(m);
    size_t all = leakage->staged + tail;
    for (unsigned first = 0; first < LANES; first += TOGETHER) {
        if (!(uint8_t)(m->lanes >> first))
            continue;
        int16_t *traces[TOGETHER];
        for (unsigned i = 0; i < TOGETHER; i++)
            traces[i] = m->control.levels + lanes_of(&ends)[first + i];
        size_t at = 0;
        for (; at < tail; at += RUN)
            store_runs(leakage, first, traces, at, true, true);
        for (; at < own; at += RUN)
            store_runs(leakage, first, traces, at, true, false);
        for (; at < all; at += RUN)
            store_runs(leakage, first, traces, at, false, false);
    }
    memset(leakage->stage, 0, own * sizeof(Levels));
    memset(leakage->shared, 0, all * sizeof(int16_t));
    leakage->staged = 0;
}

void drop_levels(Machine *m, Lanes lanes)
{
    unsigned phases = m->control.weights.phases;
    EACH_OF (lane, m->control.weights.lead ? 0 : lanes) {
        int16_t *end = trace_of(m, lane) + lanes_of(&m->r[CYCLES])[lane] * phases;
        memmove(end, end + m->elapsed * phases, tail_length(m) * sizeof *end);
    }
}
