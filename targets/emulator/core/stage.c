/* Levels are made a cycle at a time for all lanes, and stored a lane at a time. */
#include <string.h>

#include "leakage.h"

#if LANES == 1
static void scatter(Machine *m, uint32_t offset)
{
    for (unsigned cycle = 0; cycle < m->staged; cycle++)
        m->panel.levels[offset + m->r[CYCLES][0] + cycle] = m->stage[cycle][0];
}
#else
typedef int16_t Eight __attribute__((vector_size(16), may_alias));

/* Three rounds of interleaving transpose eight rows of eight. */
INLINE void interleave(Eight *to, const Eight *from)
{
    for (unsigned i = 0; i < 4; i++) {
        to[2 * i] = __builtin_shufflevector(from[i], from[i + 4], 0, 8, 1, 9, 2, 10, 3, 11);
        to[2 * i + 1] = __builtin_shufflevector(from[i], from[i + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
}

/* Writes whole blocks of eight cycles: what lies past the staged ones is overwritten later. */
static void scatter(Machine *m, uint32_t offset)
{
    const uint32_t *cycles = lanes_of(&m->r[CYCLES]), *running = lanes_of(&m->group);
    int16_t discarded[STAGE_CYCLES];
    for (unsigned first = 0; first < LANES; first += 8) {
        int16_t *traces[8];
        uint32_t wanted = 0;
        for (unsigned i = 0, lane = first; i < 8; i++, lane++) {
            size_t position = (size_t)lane * m->panel.stride + offset + cycles[lane];
            traces[i] = running[lane] ? m->panel.levels + position : discarded;
            wanted |= running[lane];
            /* The host's own prefetcher cannot follow so many streams. */
            __builtin_prefetch(m->panel.levels + position + 2 * STAGE_CYCLES, 1, 2);
            __builtin_prefetch(m->panel.levels + position + 5 * STAGE_CYCLES / 2, 1, 2);
        }
        for (unsigned cycle = 0; wanted && cycle < m->staged; cycle += 8) {
            Eight block[8], other[8];
            for (unsigned i = 0; i < 8; i++)
                block[i] = ((const Eight *)&m->stage[cycle + i])[first / 8];
            interleave(other, block);
            interleave(block, other);
            interleave(other, block);
            for (unsigned i = 0; i < 8; i++)
                memcpy(traces[i] + cycle, &other[i], sizeof other[i]);
        }
    }
}
#endif

void keep_echo(Machine *m, const Row *lanes)
{
    Levels mask = CONVERT(*lanes, Levels);
    for (unsigned k = 0; m->panel.levels && k < ECHO; k++)
        m->echoes[k] += mask & m->echo[k];
}

/* Add to the staged cycles the echoes that the group's lanes brought along. */
static void spend_echoes(Machine *m)
{
    Levels mask = CONVERT(m->group, Levels);
    for (unsigned k = 0; k < m->echoing; k++) {
        if (k < m->staged)
            m->stage[k] += m->echoes[k];
        m->echoes[k] &= ~mask;
        if (k + m->staged < m->echoing)
            m->echoes[k] |= mask & m->echoes[k + m->staged];
    }
    m->echoing -= m->staged < m->echoing ? m->staged : m->echoing;
}

void unstage(Machine *m)
{
    if (m->staged && m->echoing)
        spend_echoes(m);
    if (m->staged)
        scatter(m, HISTORY + m->elapsed - m->staged);
    m->staged = 0;
}
