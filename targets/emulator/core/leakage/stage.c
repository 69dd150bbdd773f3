/* Levels are made a cycle at a time for all lanes, and stored a lane at a time.
 *
 * A cycle adds to levels that are yet to come. So a trace goes on past its last cycle, with a tail
 * of unfinished levels, to which the lane's next cycles are added whatever group it is in by then.
 */
#include <string.h>

#include "count.h"
#include "leakage.h"

#if LANES == 1
INLINE void transpose(Levels *rows)
{
    (void)rows;
}

INLINE Run run_at(const Levels *rows, unsigned place)
{
    return *(const Run *)(rows + place);
}
#else
/* Squares of eight levels by eight lanes are transposed in place, side by side in a Strip. */
#define STRIP (2 * LANES < PART ? 2 * LANES : PART)
typedef uint16_t Strip __attribute__((vector_size(STRIP), may_alias));
typedef uint16_t Eight __attribute__((vector_size(16), may_alias));

#define ZIP_FOUR(i)                                                                                \
    i, i + STRIP / 2, i + 1, i + 1 + STRIP / 2, i + 2, i + 2 + STRIP / 2, i + 3, i + 3 + STRIP / 2
#if STRIP == 64
#define ZIP(i) ZIP_FOUR(i), ZIP_FOUR(i + 8), ZIP_FOUR(i + 16), ZIP_FOUR(i + 24)
#elif STRIP == 32
#define ZIP(i) ZIP_FOUR(i), ZIP_FOUR(i + 8)
#else
#define ZIP(i) ZIP_FOUR(i)
#endif

/* Three rounds of this transpose the squares. */
INLINE void interleave(Strip *to, const Strip *from)
{
    for (unsigned i = 0; i < 4; i++) {
        to[2 * i] = __builtin_shufflevector(from[i], from[i + 4], ZIP(0));
        to[2 * i + 1] = __builtin_shufflevector(from[i], from[i + 4], ZIP(4));
    }
}

/* Of eight rows. */
INLINE void transpose(Levels *rows)
{
    for (unsigned k = 0; k < sizeof(Levels) / STRIP; k++) {
        Strip one[8], other[8];
        for (unsigned i = 0; i < 8; i++)
            one[i] = ((Strip *)&rows[i])[k];
        interleave(other, one);
        interleave(one, other);
        interleave(other, one);
        for (unsigned i = 0; i < 8; i++)
            ((Strip *)&rows[i])[k] = other[i];
    }
}

/* From RUN transposed rows, the levels of the lane at `place`. */
INLINE Run run_at(const Levels *rows, unsigned place)
{
    const Eight *first = (const Eight *)&rows[place % 8] + place / 8;
    return __builtin_shufflevector(first[0], first[LANES], EIGHT_FROM(0), EIGHT_FROM(8));
}
#endif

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

/* Store `count` levels for each of `lanes`, and add the first of them to its `tail`. */
INLINE void store_runs(const Levels *stage, const Run *restrict sums, int16_t *levels,
                       const Row *starts, Lanes lanes, size_t tail, size_t count)
{
    EACH_OF (lane, lanes) {
        int16_t *to = levels + lanes_of(starts)[lane];
        unsigned place = PLACES[lane];
        size_t at = 0;
        for (; at < tail; at += RUN)
            *(Run *)(to + at) += run_at(stage + at, place) + sums[at / RUN];
        for (; at < count; at += RUN)
            *(Run *)(to + at) = run_at(stage + at, place) + sums[at / RUN];
        /* The host's own prefetcher cannot follow so many streams. */
        for (size_t line = 1; LANES > 1 && line <= 2; line++)
            __builtin_prefetch(to + count + line * 32, 1, 2);
    }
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
    size_t own = staged + weights->reach, tail = tail_length(m),
           runs = (staged + tail - 1) / RUN + 1;
    Run sums[(STAGE + REACH) / RUN + 1];
    for (size_t k = 0; k < runs; k++)
        sums[k] = sum_responses(m, staged, k * RUN);
    size_t used = 0;
    for (; used < own; used += 8)
        transpose(leakage->stage + used);

    /* With a lead, a trace is as if its hidden cycles had never run. */
    Lanes stored =
        weights->lead && m->control.gated ? m->lanes & ~lanes_in(m->r[CLOSED]) : m->lanes;
    Row starts = m->members * m->control.stride + HISTORY +
                 (m->r[CYCLES] + m->elapsed) * weights->phases - staged;
    int16_t *levels = m->control.levels;
    if (tail == RUN && runs == 2) /* The usual lengths are unrolled. */
        store_runs(leakage->stage, sums, levels, &starts, stored, RUN, 2 * RUN);
    else if (tail == RUN && runs == STAGE / RUN + 1)
        store_runs(leakage->stage, sums, levels, &starts, stored, RUN, STAGE + RUN);
    else
        store_runs(leakage->stage, sums, levels, &starts, stored, tail, runs * RUN);
    memset(leakage->stage, 0, used * sizeof(Levels));
    clear_stage(m);
}

void clear_stage(Machine *m)
{
    Leakage *leakage = &m->leakage;
    const Weights *weights = &m->control.weights;
    leakage->now = leakage->stage;
    leakage->full = leakage->stage + STAGE + 1 - weights->phases;
    leakage->response = leakage->responses + RUN;
}

void drop_levels(Machine *m, Lanes lanes)
{
    unsigned phases = m->control.weights.phases;
    EACH_OF (lane, m->control.weights.lead ? 0 : lanes) {
        int16_t *end =
            trace_of(m, lanes_of(&m->members)[lane]) + lanes_of(&m->r[CYCLES])[lane] * phases;
        memmove(end, end + m->elapsed * phases, tail_length(m) * sizeof *end);
    }
}
