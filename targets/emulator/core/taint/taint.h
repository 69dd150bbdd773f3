/* Follows the secret through one lane, bit by bit. Only the single-lane build has this.
 *
 * The promise, for runs that take the same path: a bit that is not open has the same value for
 * every secret, and a bit that is not secret has the same value for all secrets that declassify
 * the same values. Rules may taint too much, but never too little.
 */
#pragma once
#include "../engine/machine.h"
#include "../engine/pages.h"

enum {
    MAX_NODES = 1 << 19,
    MAX_SITES = 1 << 16,
    MAX_FORCES = 256,
    MAX_SPANS = 1024,
    MAX_SCATTERED = 1 << 26,
    MAX_COMPARED = 1 << 13,
    MAX_FRAMES = 64,
    SITE_VALUES = 16,
};

/* ---- Shared with Python, which mirrors these in native.py. ---- */

/* What a value decides at a site. SITE_SKIPPED_ACCESS to SITE_PREDICATE are in IT blocks. */
typedef enum {
    SITE_BRANCH,
    SITE_TARGET,
    SITE_ADDRESS,
    SITE_LATENCY,
    SITE_SKIPPED_ACCESS,
    SITE_SKIPPED_CYCLES,
    SITE_PREDICATE,
    SITE_DECLASSIFICATION,
} Use;

/* Lower tags number the secret inputs. A site's tag is TAG_SITE + 2 * use + whether it is secret.
 */
enum { TAG_DECLASSIFIED = 64, TAG_CALL, TAG_COMPARED, TAG_SITE };

/* An instruction under one call stack: a call, a site, or a step that one input's secret took.
 * Node 0 stands for none. */
typedef struct {
    uint32_t pc, stack, tag; /* `stack` is the node of the innermost call. */
    uint32_t link;           /* A step's first predecessor, or a site's index. */
    uint32_t depth;          /* Steps from the input. */
} Node;

/* The addresses first + d, for each d up to `limit` that has no bit outside `mask`. */
typedef struct {
    uint32_t first, mask, limit; /* All zero where they cannot be listed. */
} Table;

typedef struct {
    uint32_t node, origin;
    uint32_t bits, size; /* The most tainted bits, and bytes accessed or declassified. */
    uint32_t time;       /* Instructions before its last visit. */
    uint32_t low, high;  /* The least and the greatest, */
    uint32_t count, hash, varied, last; /* and more of the values that were decided here, */
    uint32_t values[SITE_VALUES];       /* and the first of them. */
    Table table;                        /* Of a load, at its first visit. */
} Site;

typedef struct {
    uint32_t secret, open; /* The open bits are the secret ones and the declassified ones. */
    uint32_t origin;       /* The last step, if any bit is open. */
    uint64_t inputs;       /* Bit n: input n flows into the secret bits. */
} Shadow;

/* The shadow of one byte of memory. */
typedef struct {
    uint32_t origin;
    uint8_t secret, open;
    uint64_t inputs;
} Cell;

typedef enum { FORCE_CONDITION, FORCE_ADDRESS, FORCE_DECLASSIFIED } Forcing;

/* Give an open condition, address or declassified word this `value`, `limit` times at most. */
typedef struct {
    uint32_t kind, pc, stack, value, limit;
    uint32_t count, time; /* How often that was done, and first when. It waits for `time`. */
} Force;

/* A place that marks memory as secret. Of its bytes, at most so many were `constant`, since they
 * came from no varied input, and so many were `lost`, outside any memory. */
typedef struct {
    uint32_t node, constant, lost, read_only;
    uint32_t visits, outputs; /* How often it was reached, and was then found to be an output. */
    uint32_t address, size;   /* Of the last visit, until the next declassification. */
} Mark;

/* A store at a secret address, and addresses from `low` to `high` that other secrets lead it to. */
typedef struct {
    uint32_t pc, stack, low, high;
} Span;

/* The operands of an instruction that may compare public values, one of them open. */
typedef struct {
    uint32_t pc, caller, flags, a, b; /* `flags` says whether it set them. */
} Compared;

enum { RAN = 1, HELD = 2, FAILED = 4 }; /* Coverage of an instruction, and of its condition. */

typedef struct Taint {
    uint32_t node_count, site_count, force_count, overflowed;
    uint32_t mixed;                  /* Whether any bit may be open and not secret. */
    uint32_t releases, release_hash; /* Of the declassified values. */
    uint32_t first_mark, mark_count; /* Marks are the inputs from this number on. */
    uint64_t used, reached;          /* Inputs that were read, and that reached a site. */
    uint64_t varied;                 /* Those that differ between the classes of a power test, */
    uint64_t sent;                   /* and those that were written to a stand-in. */
    Mark marks[TAG_DECLASSIFIED];
    Shadow r[REGISTERS];
    Node nodes[MAX_NODES];
    Site sites[MAX_SITES];
    Force forces[MAX_FORCES];       /* Each waits until the one before has been applied. */
    uint32_t span_count, comparing; /* Whether to fill `compared`. */
    uint64_t compared_count;
    uint64_t scattered; /* Bytes that spans have covered. Past MAX_SCATTERED, they are ignored. */
    Span spans[MAX_SPANS];
    Compared compared[MAX_COMPARED];

    /* ---- Private. ---- */
    uint32_t slots[2 * MAX_NODES];   /* A hash table of the nodes. */
    uint32_t slot_count;             /* Those in use: a power of two. */
    Cell *memory[MAX_REGIONS];       /* By byte. */
    uint32_t *coverage[MAX_REGIONS]; /* By halfword: marks in the low byte; see note_condition. */
    uint32_t pc, stack, time;
    uint32_t *covered;            /* This instruction's coverage, */
    Shadow address, base, target; /* its address, its base once written back, and its jump. */
    Shadow predicate;             /* Open while it is open whether this instruction runs at all. */
    bool skipped;
    struct {
        unsigned index; /* The open register that the flags come from, or NOWHERE. */
        uint32_t value, with;
    } comparison;
    struct {
        uint32_t value, limit, until; /* Of a range check, which holds up to that time. */
    } bound;
    struct {
        uint32_t stack, sp;
    } frames[MAX_FRAMES];
    unsigned depth; /* May exceed MAX_FRAMES; deeper calls are only counted. */
} Taint;

INLINE size_t shadow_bytes(const Region *region)
{
    return ((size_t)region->size + 1) * sizeof(Cell);
}

static const Shadow CLEAN;

/* The bits of both. The origin is a secret one if there is any, then the nearer to its input. */
INLINE Shadow either(const Taint *t, Shadow a, Shadow b)
{
    if (!a.open || !b.open)
        return a.open ? a : b;
    bool nearer = t->nodes[b.origin].depth < t->nodes[a.origin].depth;
    bool second = !a.secret == !b.secret ? nearer : !a.secret;
    return (Shadow){a.secret | b.secret, a.open | b.open, second ? b.origin : a.origin,
                    a.inputs | b.inputs};
}

/* Other bits that come from where `from` does. */
INLINE Shadow derived(Shadow from, uint32_t secret, uint32_t open)
{
    return (Shadow){secret, open, from.origin, secret ? from.inputs : 0};
}

INLINE uint32_t all_if(uint64_t bits)
{
    return bits ? ~0u : 0;
}

INLINE Shadow spread(Shadow shadow)
{
    return derived(shadow, all_if(shadow.secret), all_if(shadow.open));
}

INLINE Shadow within(Shadow shadow, uint32_t bits)
{
    return derived(shadow, shadow.secret & bits, shadow.open & bits);
}

/* What a place that holds `before` holds after an instruction that would write `after`. Under a
 * declassified condition only what happened counts, since the other way is followed too. */
INLINE Shadow predicated(const Taint *t, Shadow before, Shadow after)
{
    if (!t->predicate.secret)
        return either(t, t->skipped ? before : after, t->predicate);
    after = either(t, after, t->predicate);
    after.inputs |= before.inputs;
    return after;
}

/* trail.c: what is remembered. */
uint32_t taint_step(Taint *t, Shadow shadow);
uint32_t taint_source(Taint *t, unsigned tag);
Site *taint_site(Taint *t, Use use, Shadow cause, uint32_t value);
void taint_compared(Taint *t, bool flags, uint32_t a, uint32_t b);
void taint_calls(Machine *m);

/* Give the bits of a register within `which` the taint of `shadow`. */
INLINE void taint_write(Taint *t, unsigned index, uint32_t which, Shadow shadow)
{
    if (index == NOWHERE || index == ZERO || !which)
        return;
    Shadow *r = &t->r[index];
    if (t->predicate.open)
        shadow = predicated(t, *r, shadow);
    Shadow kept = within(*r, ~which);
    shadow = within(shadow, which);
    bool explains = shadow.secret || (shadow.open && !kept.secret);
    *r = (Shadow){kept.secret | shadow.secret, kept.open | shadow.open,
                  explains ? taint_step(t, shadow) : kept.origin, kept.inputs | shadow.inputs};
}

/* memory.c */
EXPORT Cell *taint_cells(Machine *m, uint32_t address, uint32_t size);
void taint_declassify(Machine *m, uint32_t address, uint32_t size);
void taint_classify(Machine *m, uint32_t address, uint32_t size);

/* force.c */
const Force *force_due(Taint *t, Forcing kind);
void force_instruction(Machine *m, const Op *op, unsigned condition);
void note_comparison(Machine *m, const Op *op);
void note_bound(Machine *m, unsigned condition);
Table table_of(const Machine *m, const Op *op, uint32_t address);

/* control.c: open if the open flags can change whether `condition` holds, and secret if it also
 * reads a secret one. `deciding_flips` gives such a change, or zero. */
Shadow condition_of(const Machine *m, unsigned condition);
uint32_t deciding_flips(const Machine *m, unsigned condition);

/* The listeners: see engine/report.h. */
void taint_fetch(Machine *m, const Op *op);
void taint_skip(Machine *m, const Op *op);
void taint_computation(Machine *m, const Op *op);
void taint_float(Machine *m, const Op *op);
void taint_latency(Machine *m, const Op *op, unsigned cycles);
void taint_address(Machine *m, const Op *op, uint32_t address);
void taint_transfer(Machine *m, const Op *op, unsigned index, uint32_t address);
void taint_branch(Machine *m, const Op *op, bool taken);
void taint_jump(Machine *m, uint32_t target);
void taint_retire(Machine *m, const Op *op);

void taint_free(Machine *m);
