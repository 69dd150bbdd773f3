/* What taint tracking remembers: call stacks, the steps that the secret took, and its sites. */
#include <stdlib.h>
#include <string.h>

#include "taint.h"

/* The slot that holds such a node, or else the empty one where it belongs. */
static uint32_t *slot_of(Taint *t, uint32_t pc, uint32_t stack, uint32_t tag)
{
    uint32_t slot = (pc * 0x9E3779B1u ^ stack * 0x85EBCA6Bu ^ tag * 0xC2B2AE35u) >> 12;
    for (; t->slots[slot &= t->slot_count - 1]; slot++) {
        const Node *node = &t->nodes[t->slots[slot]];
        if (node->pc == pc && node->stack == stack && node->tag == tag)
            break;
    }
    return &t->slots[slot];
}

/* The table grows with the nodes, since a short run would take longer to touch its pages. */
static void grow_slots(Taint *t)
{
    memset(t->slots, 0, t->slot_count * sizeof *t->slots);
    t->slot_count *= 2;
    for (uint32_t i = 1; i <= t->node_count; i++)
        *slot_of(t, t->nodes[i].pc, t->nodes[i].stack, t->nodes[i].tag) = i;
}

/* The node for this instruction and `tag`. It is made if there is none, and fewer than `room`. */
static uint32_t intern(Taint *t, uint32_t tag, uint32_t link, uint32_t depth, uint32_t room)
{
    uint32_t *slot = slot_of(t, t->pc, t->stack, tag);
    if (*slot || t->node_count + 1 >= room)
        return *slot;
    t->nodes[ *slot = ++t->node_count] = (Node){t->pc, t->stack, tag, link, depth};
    if (2 * t->node_count > t->slot_count)
        grow_slots(t);
    return t->node_count;
}

/* Steps and calls only explain a site, so they give way when room runs out. */
static uint32_t extend(Taint *t, uint32_t from, uint32_t tag)
{
    uint32_t node = intern(t, tag, from, t->nodes[from].depth + 1, MAX_NODES - MAX_SITES);
    return node ? node : from;
}

/* The first step of a value: an input's, or a declassified one's. */
uint32_t taint_source(Taint *t, unsigned tag)
{
    return extend(t, 0, tag);
}

uint32_t taint_step(Taint *t, Shadow shadow)
{
    t->used |= shadow.inputs;
    return extend(t, shadow.origin, t->nodes[shadow.origin].tag);
}

/* If `cause` is open, note that it decided `value` here, and give the site. */
Site *taint_site(Taint *t, Use use, Shadow cause, uint32_t value)
{
    if (!cause.open)
        return NULL;
    t->used |= cause.inputs;
    t->reached |= cause.inputs;
    uint32_t room = t->site_count < MAX_SITES ? MAX_NODES : 0;
    uint32_t node = intern(t, TAG_SITE + 2 * use + (cause.secret != 0), t->site_count, 0, room);
    if (!node) {
        t->overflowed = true;
        return NULL;
    }
    Site *site = &t->sites[t->nodes[node].link];
    bool is_new = site == t->sites + t->site_count;
    if (is_new || !site->count)
        *site = (Site){.node = node, .origin = cause.origin, .low = value};
    t->site_count += is_new;
    if (site->count < SITE_VALUES)
        site->values[site->count] = value;
    unsigned bits = __builtin_popcount(cause.secret ? cause.secret : cause.open);
    if (use != SITE_DECLASSIFICATION && bits > site->bits)
        site->bits = bits;
    site->count++;
    site->hash = (site->hash ^ value) * 0x9E3779B1u + 1;
    site->varied |= value != site->values[0];
    site->low = value < site->low ? value : site->low;
    site->high = value > site->high ? value : site->high;
    site->last = value;
    site->time = t->time;
    return site;
}

/* The first visits of each instruction are kept. Those that set no flags get half the room. */
void taint_compared(Taint *t, bool flags, uint32_t a, uint32_t b)
{
    enum { VISITS = 64 };
    uint32_t node = intern(t, TAG_COMPARED, 0, 0, MAX_NODES - MAX_SITES);
    if (node && t->nodes[node].depth++ < VISITS && t->compared_count < MAX_COMPARED / (2u - flags))
        t->compared[t->compared_count++] = (Compared){t->pc, t->nodes[t->stack].pc, flags, a, b};
}

/* A frame also ends when the stack pointer rises past it, since `bl` can be a long jump. */
void taint_calls(Machine *m)
{
    Taint *t = m->taint;
    uint32_t sp = m->r[SP][0];
    if (m->event.marks & CALLED && t->depth++ < MAX_FRAMES) {
        t->frames[t->depth - 1].stack = t->stack;
        t->frames[t->depth - 1].sp = sp;
        t->stack = extend(t, t->stack, TAG_CALL);
    } else if (m->event.marks & RETURNED && t->depth && --t->depth < MAX_FRAMES) {
        while (t->depth && t->frames[t->depth - 1].sp < sp)
            t->depth--;
        t->stack = t->frames[t->depth].stack;
    }
}

void taint_free(Machine *m)
{
    for (unsigned i = 0; m->taint && i < m->region_count; i++) {
        free_pages(m->taint->memory[i], shadow_bytes(&m->regions[i]));
        free(m->taint->coverage[i]);
    }
    free_pages(m->taint, sizeof(Taint));
    m->taint = NULL;
}

/* Track from here on, with nothing tainted yet. NULL if there is no memory for it. */
EXPORT Taint *taint_start(Machine *m)
{
    taint_free(m);
    Taint *t = m->taint = zero_pages(sizeof(Taint));
    for (unsigned i = 0; m->taint && i < m->region_count; i++) {
        const Region *region = &m->regions[i];
        t->slot_count = 1024;
        t->comparison.index = NOWHERE;
        t->first_mark = TAG_DECLASSIFIED - 1;
        bool shadowed = region->words || region->access & STAND_IN;
        if ((shadowed && !(t->memory[i] = zero_pages(shadow_bytes(region)))) ||
            (region->ops && !(t->coverage[i] = calloc(region->size / 2 + 1, sizeof *t->covered))))
            taint_free(m);
    }
    return m->taint;
}

/* Before the run: the node of an input, or that of a call at `pc` within `stack`. */
EXPORT uint32_t taint_node(Machine *m, uint32_t tag, uint32_t pc, uint32_t stack)
{
    Taint *t = m->taint;
    t->pc = pc;
    t->stack = stack;
    uint32_t node = extend(t, stack, tag);
    t->stack = 0;
    return node;
}

/* The coverage of the executable region with this `index`, in the order of mapping. */
EXPORT const uint32_t *taint_coverage(const Machine *m, unsigned index)
{
    return m->taint->coverage[index];
}
