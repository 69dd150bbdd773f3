/* Levels are made a cycle at a time for all lanes, and stored a lane at a time.
 *
 * A cycle adds to levels that are yet to come. So a trace goes on past its last cycle, with a tail
 * of unfinished levels, to which the lane's next cycles are added whatever group it is in by then.
 */
#include <string.h>

#include "count.h"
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
INLINE void store_runs(const Leakage *leakage, const Run *sums, unsigned first, int16_t *const *ends, size_t at,
                       bool own, bool tail)
{
    Run shared = sums[at / RUN], runs[TOGETHER] = {0};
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

/* The Run from level `at` of the sum of the responses, each from the first level of its cycle. */
INLINE Run sum_responses(const Machine *m, unsigned staged, unsigned at)
{
    unsigned phases = m->control.weights.phases, tail = tail_length(m);
    unsigned end = at + RUN <= staged ? at + RUN : staged + 1;
    unsigned first = at < tail ? 0 : (at - tail) / phases + 1, last = (end - 1) / phases;
    size_t step = tail + RUN - phases;
    const int16_t *from = m->leakage.responses + RUN + at;
    Run sum = {0};
#pragma GCC unroll 4
    for (size_t cycle = first; cycle <= last; cycle++)
        sum += *(const Run *)(from + cycle * step);
    return sum;
}

void unstage(Machine *m)
{
    Leakage *leakage = &m->leakage;
    const Weights *weights = &m->control.weights;
    if (!m->control.levels)
        return;
    uint32_t staged = leakage->now - leakage->stage;
    /* What has been driven since the last cycle. */
    for (size_t k = 0; k < tail_length(m); k += RUN) {
        *(Run *)(leakage->response + k) = *(Run *)(leakage->current + k);
        *(Run *)(leakage->current + k) = (Run){0};
    }
    /* With a lead, a trace is as if its hidden cycles had never run. Other lanes' levels go to the
     * spare trace after the last. */
    Row stored = weights->lead ? m->group & ~m->r[CLOSED] : m->group;
    Row ends = lane_numbers() * m->control.stride + HISTORY +
               (m->r[CYCLES] + m->elapsed) * weights->phases - staged;
    ends = choose(stored, ends, splat(LANES * m->control.stride));
    size_t own = staged + weights->reach, tail = tail_length(m);
    size_t all = staged + tail;
    Run sums[(STAGE + REACH) / RUN + 1];
    for (size_t at = 0; at < all; at += RUN)
        sums[at / RUN] = sum_responses(m, staged, at);
    for (unsigned first = 0; first < LANES; first += TOGETHER) {
        if (!((m->lanes >> lane_at(first) | m->lanes >> lane_at(first + TOGETHER / 2)) & 15))
            continue;
        int16_t *traces[TOGETHER];
        for (unsigned i = 0; i < TOGETHER; i++)
            traces[i] = m->control.levels + lanes_of(&ends)[lane_at(first) + lane_at(i)];
        size_t at = 0;
        for (; at < tail; at += RUN)
            store_runs(leakage, sums, first, traces, at, true, true);
        for (; at < own; at += RUN)
            store_runs(leakage, sums, first, traces, at, true, false);
        for (; at < all; at += RUN)
            store_runs(leakage, sums, first, traces, at, false, false);
    }
    memset(leakage->stage, 0, own * sizeof(Levels));
    clear_stage(m);
}

void clear_stage(Machine *m)
{
    Leakage *leakage = &m->leakage;
    const Weights *weights = &m->control.weights;
    leakage->now = leakage->stage;
    leakage->full = leakage->stage + STAGE + 1 - weights->phases - weights->reach % RUN;
    leakage->response = leakage->responses + RUN;
}

void drop_levels(Machine *m, Lanes lanes)
{
    unsigned phases = m->control.weights.phases;
    EACH_OF (lane, m->control.weights.lead ? 0 : lanes) {
        int16_t *end = trace_of(m, lane) + lanes_of(&m->r[CYCLES])[lane] * phases;
        memmove(end, end + m->elapsed * phases, tail_length(m) * sizeof *end);
    }
}
