/* Probes on every element, for the masking check. Each machine logs the changes of one window of
 * cycles, and independence.c tests the logs of many machines side by side.
 */
#pragma once
#include "../engine/machine.h"

enum {
    PROBED_CYCLES = 256,   /* The longest window. */
    SECRETS = 16,          /* Lane i runs secret i % SECRETS. */
    FLAGS = ELEMENTS,      /* An element that only probes listen to. */
    SLOTS = 2 * FLAGS + 2, /* An element changes at most twice in a cycle. */
    LOGGED = PROBED_CYCLES + SLACK,
    REMEMBERED = 1 << 16,
    STORE_SITES = 1 << 17,
};

/* Lanes that did not take part have zeros. */
typedef struct {
    Row value, toggles;
    uint32_t pc, other; /* The instruction, and the one that left the old value, or 0. */
    uint32_t element, index;
} Change;

typedef struct Probes {
    Change changes[LOGGED * SLOTS]; /* In the order of their first lanes. */
    uint32_t count;
    uint16_t slots[LOGGED][SLOTS]; /* One more than a change's place, or 0. */
    uint32_t pcs[LOGGED];          /* The instruction of each cycle, or 0. */
    uint32_t parted;               /* The first cycle in which lanes ran different instructions. */
    uint32_t seen;                 /* The elements that have changed in this cycle. */
    uint32_t index, address, size; /* Of the register or the bytes that are about to be written. */
    uint32_t last[FLAGS + 1], last_of_register[REGISTERS], last_of_byte[STORE_SITES];
} Probes;

/* ---- Shared with Python, which mirrors these in native.py. ---- */

/* A change whose value, or else whose switch, depends on the secret. */
typedef struct {
    uint32_t pc, other, element, index, cycle, switches;
    uint32_t bits;        /* Those whose XOR shows it. */
    uint32_t least, most; /* In how many runs of one secret that XOR is 1. */
} Dependence;

/* The highest score of a word that has been tested. */
typedef struct {
    uint64_t hash;
    uint32_t score, bits, least, most;
} Score;

typedef struct {
    uint32_t threshold, blocks;
    uint32_t count;     /* Of the last window's dependences. */
    uint32_t parted_pc; /* Where the runs parted, with the Thumb bit; or 0. */
    uint64_t varying;   /* Values and switches so far that were not the same in every run. */
    Dependence found[LOGGED * SLOTS];
    Score scores[REMEMBERED]; /* Most words are met again in another element. */
} Tester;

/* ---- What the machine reports to. ---- */

#define PROBE(call) (LANES > 1 && RARELY(m->probes) ? call : (void)0)

void probe_change(Machine *m, unsigned element, const Row *before, const Row *after);
void probe_cycle(Machine *m);
void clear_log(Probes *probes);

INLINE void probe_register(Machine *m, unsigned index)
{
    m->probes->index = index;
}

INLINE void probe_bytes(Machine *m, uint32_t address, unsigned size)
{
    m->probes->address = address;
    m->probes->size = size;
}
