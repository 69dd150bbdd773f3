#include "pool.h"

enum { LAG = 1500 /* Cycles. */ };

INLINE void copy_state(Machine *m, unsigned lane, unsigned first, unsigned end, bool leaves)
{
    uint32_t *state = state_of(m, lanes_of(&m->members)[lane]), *column = (uint32_t *)m->r + lane;
#pragma GCC unroll 32
    for (size_t i = first; i < end; i++)
        if (leaves)
            state[i] = column[i * LANES];
        else
            column[i * LANES] = state[i];
}

/* Between a lane and the pool. */
INLINE void move_state(Machine *m, unsigned lane, bool leaves)
{
    if (LANES == 1)
        return;
    copy_state(m, lane, 0, S0, leaves);
    if (m->floats)
        copy_state(m, lane, S0, FPSCR, leaves);
    copy_state(m, lane, FPSCR, ZERO, leaves);
    copy_state(m, lane, CYCLES, STRAYING, leaves);

    uint32_t *bits = state_of(m, lanes_of(&m->members)[lane]) + STRAYING, own = 0;
    for (unsigned k = 0; k < STRAYS; k++)
        if (leaves)
            own |= (m->straying[k] >> lane & 1) << k;
        else
            m->straying[k] ^= ((m->straying[k] >> lane ^ *bits >> k) & 1) << lane;
    if (leaves)
        *bits = own;
}

void use_floats(Machine *m)
{
    EACH_OF (lane, m->floats || LANES == 1 ? 0 : m->taken)
        copy_state(m, lane, S0, FPSCR, false);
    m->floats = true;
}

static Line *line_at(Machine *m, Point at)
{
    Line *line = m->lines, *end = line + m->line_count;
    while (line < end && !is_same(line->at, at))
        line++;
    if (line == end)
        m->lines[m->line_count++] = (Line){.at = at};
    meet(&line->at, at);
    return line;
}

/* A trace that lags behind the last in line goes first, so that all end the window together. */
INLINE void append(Machine *m, Line *line, unsigned trace)
{
    if (!line->count++) {
        line->first = line->last = trace;
    } else if (state_of(m, trace)[CYCLES] + LAG < state_of(m, line->last)[CYCLES]) {
        m->next[trace] = line->first;
        line->first = trace;
    } else {
        m->next[line->last] = trace;
        line->last = trace;
    }
}

void line_up(Machine *m, unsigned trace, Point at)
{
    append(m, line_at(m, at), trace);
}

void leave_lanes(Machine *m, Lanes lanes, Point at, bool waits)
{
    Line *line = waits ? line_at(m, at) : NULL;
    EACH_OF (lane, lanes) {
        unsigned trace = lanes_of(&m->members)[lane];
        uint32_t *state = state_of(m, trace);
        move_state(m, lane, true);
        state[NEXT_PC] = at.pc;
        state[CONTEXT] = at.context.packed;
        state[QUEUE] = at.queue.packed;
        if (waits)
            append(m, line, trace);
    }
    m->taken &= ~lanes;
}

/* Memory is the quickest where the traces of one bank have their own lanes. */
static void note_columns(Machine *m)
{
    Row banks = m->members / LANES;
    uint32_t bank = lanes_of(&banks)[__builtin_ctzll(m->taken)];
    m->columns = banks * (PAGE_WORDS * LANES) + m->members % LANES;
    m->bank = bank * PAGE_WORDS;
    m->mixed = lanes_in((Row)(m->members != lane_numbers() + bank * LANES)) & m->taken;
}

Lanes take_lanes(Machine *m, Line *line)
{
    Lanes vacant = ALL_LANES & ~m->taken, given = 0;
    for (; vacant && line->count; line->count--, line->first = m->next[line->first]) {
        unsigned own = line->first % LANES;
        unsigned lane = vacant >> own & 1 ? own : (unsigned)__builtin_ctzll(vacant);
        ((uint32_t *)&m->members)[lane] = line->first;
        move_state(m, lane, false);
        given |= (Lanes)1 << lane;
        vacant &= ~given;
    }
    if (!line->count)
        *line = m->lines[--m->line_count];
    m->taken |= given;
    note_columns(m);
    return given;
}
