/* What the leakage model is given, and what it keeps between instructions.
 *
 * A cycle has one level for each of its `phases`. So that a term can act before its own cycle, all
 * levels are made `lead` cycles late, and are read that far ahead.
 */
#pragma once
#include "../engine/core.h"
#include "../hidden/state.h"

enum {
    RUN = 16,   /* Levels of one trace that are handled together. */
    STAGE = 64, /* Levels that are gathered before they go to their traces. */
    MAX_PULSE = 16,
    OVERRUN_SHARE = 4,     /* A lane may run past a window by the window over this. */
    PHASES = 4,            /* The most levels in a cycle. */
    HISTORY = 16,          /* Levels kept from the window before, for the filter. */
    ECHO = 16,             /* Cycles that the response to one cycle lasts, */
    REACH = ECHO * PHASES, /* and levels. */
    SLACK = 136,           /* Cycles of room for the instruction that runs past a window's end. */
};

/* What else leaves an echo: using up each word of a 16-byte line, and a 32-bit instruction. */
enum { FIRST_WORD = ACTIVITIES, WIDE = FIRST_WORD + 4, CAUSES };

/* What one bit adds to the level that comes `lag` after the first of its cycle. */
typedef struct {
    uint16_t lag;
    int16_t weight;
} Tap;

typedef struct {
    uint32_t count;
    Tap taps[REACH];
} Term;

/* Integer weights of the leakage model. */
typedef struct {
    uint32_t phases, lead;
    uint32_t own;   /* Where activities, fetches and most terms act, counted as Tap.lag is. */
    uint32_t reach; /* The levels that a cycle's terms can touch. No fewer than `phases`. */
    int32_t activity[ACTIVITIES], fetch[3];
    Term weight[ELEMENTS], distance[ELEMENTS];
    int16_t echo[CAUSES][REACH];
} Weights;

/* The measuring chain. */
typedef struct {
    uint32_t tap_count, samples_per_cycle;
    /* The response to one level, last tap first. Their number is even, and times `gain` they are
     * in codes. No sum of them and of levels leaves 32 bits. */
    int16_t taps[HISTORY];
    uint32_t phase[MAX_PULSE]; /* The phase that each sample of a cycle shows, */
    float pulse[MAX_PULSE];    /* and how strongly. Unused if each phase has one sample. */
    float gain, offset, noise, top;
} Chain;

VECTOR(int16_t, Levels);
/* Unsigned, because sums wrap around in the spare trace. */
typedef uint16_t Run __attribute__((vector_size(2 * RUN), aligned(2), may_alias));

/* A level is the sum of what `stage` has for its lane, and of what `shared` has for the group.
 * Those past `staged` are still being summed. */
typedef struct {
    unsigned staged;
    int32_t fetch_level; /* Of an instruction that has yet to spend a cycle, */
    unsigned word, wide; /* and the causes of its echo. IDLE has none. */
    int16_t shared[STAGE + 2 * REACH + RUN];
    Levels stage[STAGE + REACH];
} Leakage;
