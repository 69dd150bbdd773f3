/* The log of changes, by cycle. Lanes that part at an address fill the same entries in turn. */
#include <string.h>

#include "../engine/memory.h"
#include "../hidden/hidden.h"

/* From now on, log the elements in `heard`. False if there is no room. */
EXPORT bool probes_attach(Machine *m, uint32_t heard)
{
    if (!m->probes && !(m->probes = zero_pages(sizeof(Probes))))
        return false;
    m->control.heard = heard;
    clear_log(m->probes);
    return true;
}

void clear_log(Probes *probes)
{
    memset(probes->slots, 0, sizeof probes->slots);
    memset(probes->pcs, 0, sizeof probes->pcs);
    probes->count = 0;
    probes->parted = LOGGED;
}

static void note_parting(Probes *probes, uint32_t cycle)
{
    if (cycle < probes->parted)
        probes->parted = cycle;
}

/* The group's cycle within the window; LOGGED while its trigger is low. */
INLINE uint32_t cycle_of(const Machine *m)
{
    uint32_t cycle = smallest(m->r[CYCLES], m->group & ~m->r[CLOSED]);
    return cycle < LOGGED && cycle + m->elapsed < LOGGED ? cycle + m->elapsed : LOGGED;
}

void probe_cycle(Machine *m)
{
    Probes *probes = m->probes;
    uint32_t cycle = cycle_of(m);
    probes->seen = 0;
    if (cycle == LOGGED)
        return;
    bool together = largest(m->r[CYCLES] & m->group & ~m->r[CLOSED]) + m->elapsed == cycle;
    if (!together || (probes->pcs[cycle] && probes->pcs[cycle] != (m->pc | 1)))
        note_parting(probes, cycle);
    probes->pcs[cycle] = m->pc | 1;
}

/* Note that this instruction changes `element`, and return the one that did so before. */
static uint32_t take_over(Probes *probes, unsigned element, uint32_t pc)
{
    uint32_t *last = element == REGISTER ? &probes->last_of_register[probes->index]
                     : element == CELL   ? &probes->last_of_byte[probes->address % STORE_SITES]
                                         : &probes->last[element];
    uint32_t other = *last;
    *last = pc;
    for (unsigned i = 1; element == CELL && i < probes->size; i++)
        probes->last_of_byte[(probes->address + i) % STORE_SITES] = pc;
    for (uint32_t strays = strays_of(element); strays; strays &= strays - 1)
        probes->last[__builtin_ctz(strays)] = pc;
    return other;
}

void probe_change(Machine *m, unsigned element, const Row *before, const Row *after)
{
    Probes *probes = m->probes;
    uint32_t cycle = cycle_of(m);
    if (cycle == LOGGED) {
        take_over(probes, element, m->pc);
        return;
    }
    uint16_t *slot = &probes->slots[cycle][2 * element + (probes->seen >> element & 1)];
    probes->seen |= 1u << element;
    Row lanes = m->active & ~m->r[CLOSED], value = {0}, toggles = {0};
    Change *change = &probes->changes[*slot ? *slot - 1u : probes->count];
    if (*slot) {
        value = change->value;
        toggles = change->toggles;
    } else {
        *slot = ++probes->count;
        change->pc = m->pc;
        change->other = take_over(probes, element, m->pc);
        change->element = element;
        change->index = element == REGISTER ? probes->index : 0;
    }
    change->value = choose(lanes, *after, value);
    change->toggles = choose(lanes, *before ^ *after, toggles);
}

/* The elements that were heard go on keeping their values. */
EXPORT void probes_detach(Machine *m)
{
    free_pages(m->probes, sizeof(Probes));
    m->probes = NULL;
}

/* For those of `count` cycles from `first` that the log holds, note the instruction, and add to
 * `bits` how many are set in each element's new value, and how many toggle. False if the lanes have
 * parted before the last of those cycles ends. */
EXPORT bool probes_read(const Machine *m, int32_t first, int32_t count, uint32_t *pcs,
                        uint8_t bits[][ELEMENTS][2][LANES])
{
    const Probes *probes = m->probes;
    for (int32_t k = first < 0 ? -first : 0; k < count && first + k < LOGGED; k++) {
        if (probes->pcs[first + k])
            pcs[k] = probes->pcs[first + k] & ~1u;
        for (unsigned slot = 0; slot < 2 * ELEMENTS; slot++) {
            unsigned place = probes->slots[first + k][slot];
            if (!place)
                continue;
            const Change *change = &probes->changes[place - 1];
            Row counts[2] = {popcount(change->value), popcount(change->toggles)};
            for (unsigned kind = 0; kind < 2; kind++)
                for (unsigned lane = 0; lane < LANES; lane++)
                    bits[k][slot / 2][kind][lane] += lanes_of(&counts[kind])[lane];
        }
    }
    return probes->parted == LOGGED || (int32_t)probes->parted >= first + count;
}
