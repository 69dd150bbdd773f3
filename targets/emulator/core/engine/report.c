#include "report.h"

/* Lanes whose IT condition fails idle through the cycles. Idling echoes as computing does, so that
 * such a lane gets the same echo with any companions. */
void spend_cycles(Machine *m, Activity activity, unsigned cycles)
{
    for (; cycles && m->plain; cycles--) {
        m->elapsed++;
        leak_cycle(m, activity, 1);
    }
    for (; cycles; cycles--) {
        PROBE(probe_cycle(m));
        m->elapsed++;
        if (!m->control.levels)
            continue;
        if (!all_act(m))
            leak_activity(m, activity);
        leak_cycle(m, all_act(m) ? activity : IDLE, m->control.weights.phases);
    }
}
