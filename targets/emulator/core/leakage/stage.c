/* Levels are made a cycle at a time for all lanes, and stored a lane at a time. */
#include <string.h>

#include "leakage.h"

#if LANES == 1
static void scatter(Machine *m, uint32_t offset)
{
    for (unsigned at = 0; at < m->leakage.staged; at++)
        m->control.levels[offset + m->r[CYCLES][0] * m->control.weights.phases + at] =
            m->leakage.stage[at][0];
}
#else
/* Lanes are transposed in eights, as many side by side as one of the host's vectors holds. */
#define FOUR_PAIRS(i) i, i + SPAN, i + 1, i + 1 + SPAN, i + 2, i + 2 + SPAN, i + 3, i + 3 + SPAN
#if defined(__AVX512BW__) && LANES >= 32
#define SPAN 32
#define PAIRS(i) FOUR_PAIRS(i), FOUR_PAIRS(i + 8), FOUR_PAIRS(i + 16), FOUR_PAIRS(i + 24)
#else
#define SPAN 8
#define PAIRS(i) FOUR_PAIRS(i)
#endif

typedef int16_t Span __attribute__((vector_size(2 * SPAN), may_alias));

/* Three rounds of interleaving transpose eight rows of eight. */
INLINE void interleave(Span *to, const Span *from)
{
    for (unsigned i = 0; i < 4; i++) {
        to[2 * i] = __builtin_shufflevector(from[i], from[i + 4], PAIRS(0));
        to[2 * i + 1] = __builtin_shufflevector(from[i], from[i + 4], PAIRS(4));
    }
}

/* Writes whole blocks of eight levels: what lies past the staged ones is overwritten later. */
static void scatter(Machine *m, uint32_t offset)
{
    const uint32_t *cycles = lanes_of(&m->r[CYCLES]), *running = lanes_of(&m->group);
    int16_t *levels = m->control.levels + offset, discarded[STAGE];
    size_t stride = m->control.stride, staged = m->leakage.staged,
           phases = m->control.weights.phases;
    for (unsigned first = 0; first < LANES; first += SPAN) {
        int16_t *traces[SPAN];
        uint32_t wanted = 0;
        for (unsigned i = 0, lane = first; i < SPAN; i++, lane++) {
            traces[i] = running[lane] ? levels + lane * stride + cycles[lane] * phases : discarded;
            wanted |= running[lane];
        }
        for (unsigned at = 0; wanted && at < staged; at += 8) {
            Span block[8], other[8];
            for (unsigned i = 0; i < 8; i++)
                block[i] = ((const Span *)&m->leakage.stage[at + i])[first / SPAN];
            interleave(other, block);
            interleave(block, other);
            interleave(other, block);
#pragma GCC unroll 32
            for (unsigned i = 0; i < SPAN; i++)
                memcpy(traces[i] + at, (const int16_t *)&other[i % 8] + i / 8 * 8, 16);
            /* The host's own prefetcher cannot follow so many streams. */
            for (unsigned i = at / 8 % 4; i < SPAN; i += 4)
                __builtin_prefetch(traces[i] + at + 2 * STAGE, 1, 2);
        }
    }
}
#endif

void keep_echo(Machine *m, const Row *lanes)
{
    Levels mask = CONVERT(*lanes, Levels);
    unsigned phases = m->control.weights.phases;
    for (unsigned phase = 0; m->control.levels && phase < phases; phase++)
        for (unsigned k = 0; k < ECHO; k++)
            m->leakage.pending[k * phases + phase] += mask & m->leakage.echo[phase][k];
}

/* With a lead, the last cycles before the trigger falls have levels that are yet to come. These
 * wait until it rises again, so a trace is as if its hidden cycles had never run. */
void gate_levels(Machine *m, const Row *lanes)
{
    if (!m->control.weights.lead)
        return;
    keep_echo(m, &m->group);
    clear_echo(m);
    Levels mask = CONVERT(*lanes, Levels);
    for (unsigned k = 0; k < m->leakage.spending; k++) {
        Levels difference = (m->leakage.pending[k] ^ m->leakage.gated[k]) & mask;
        m->leakage.pending[k] ^= difference;
        m->leakage.gated[k] ^= difference;
    }
}

/* Add to the staged levels what is pending for the group's lanes. */
static void spend_pending(Leakage *leakage, const Levels *group)
{
    Levels mask = *group, *pending = leakage->pending;
    unsigned staged = leakage->staged, spending = leakage->spending;
    for (unsigned k = 0; k < spending; k++) {
        if (k < staged)
            leakage->stage[k] += pending[k];
        pending[k] &= ~mask;
        if (k + staged < spending)
            pending[k] |= mask & pending[k + staged];
    }
    leakage->spending -= staged < spending ? staged : spending;
}

/* What terms added past the staged levels becomes pending, so that the stage can start anew. */
static void keep_lagging(Leakage *leakage, const Levels *group, unsigned reach)
{
    for (unsigned k = 0; k < reach; k++) {
        leakage->pending[k] += *group & leakage->stage[leakage->staged + k];
        leakage->stage[k] = (Levels){0};
    }
    leakage->spending = leakage->spending > reach ? leakage->spending : reach;
}

void unstage(Machine *m)
{
    const Weights *weights = &m->control.weights;
    Levels group = CONVERT(m->group, Levels);
    if (m->leakage.staged) {
        spend_pending(&m->leakage, &group);
        scatter(m, HISTORY + m->elapsed * weights->phases - m->leakage.staged);
    }
    if (weights->reach > 1)
        keep_lagging(&m->leakage, &group, weights->reach);
    m->leakage.staged = 0;
}
