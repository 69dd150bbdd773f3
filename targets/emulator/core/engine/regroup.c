/* Which traces of the pool get the lanes. */
#include "pool.h"

/* A line that is passed over counts for so many more traces the next time. Otherwise its traces
 * would fall behind, and be left to end the window with no companions. */
enum { SENIORITY = 8 };

/* Send waiting lanes to the pool until `wanted` lanes are free, the smallest groups first. */
static void vacate(Machine *m, unsigned wanted)
{
    for (unsigned vacant; m->waiting_count && (vacant = LANES - count_of(m->taken)) < wanted;) {
        Group *least = m->waiting;
        EACH_WAITING (other, m)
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

static void admit(Machine *m, Line *line)
{
    Point at = line->at;
    enqueue(m, (Group){take_lanes(m, line), at});
}

/* Traces that are not at a stop come first, to get to one. False if there are none. */
static bool admit_stragglers(Machine *m)
{
    unsigned count = 0;
    for (unsigned i = 0; i < m->line_count; i++)
        count += m->lines[i].at.returns == AT_STOP ? 0 : m->lines[i].count;
    if (!count)
        return false;
    vacate(m, count);
    for (unsigned i = m->line_count; i-- && m->taken != ALL_LANES;)
        if (m->lines[i].at.returns != AT_STOP)
            admit(m, &m->lines[i]);
    return true;
}

/* The line that would make the largest group, with the lanes that wait at its point. */
static Line *choose_line(Machine *m)
{
    Line *best = m->lines;
    unsigned most = 0;
    for (Line *line = m->lines; line < m->lines + m->line_count; line++) {
        const Group *there = group_at(m, line->at);
        unsigned size = line->count + (there ? count_of(there->lanes) : 0);
        unsigned claim = (size < LANES ? size : LANES) + SENIORITY * line->passed++;
        if (claim >= most) {
            best = line;
            most = claim;
        }
    }
    best->passed = 0;
    return best;
}

void regroup(Machine *m)
{
    if (!admit_stragglers(m)) {
        Line *line = choose_line(m);
        Group *there = group_at(m, line->at), staying = there ? dequeue(m, there) : (Group){0};
        vacate(m, line->count);
        admit(m, line);
        enqueue(m, staying);
    }
    m->behind = m->taken & before(m, horizon(m));
    m->idle = 0;
}
