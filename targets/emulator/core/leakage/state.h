/* What the leakage model is given, and what it keeps between instructions.
 *
 * A cycle has one level for each of its `phases`. So that a term can act before its own cycle, all
 * levels are made `lead` cycles late, and are read that far ahead.
 */
#pragma once
#include "../engine/core.h"
#include "../hidden/state.h"

enum {
    STAGE = 64, /* Levels that are gathered before they go to their traces. */
    MAX_PULSE = 16,
    PHASES = 4,            /* The most levels in a cycle. */
    HISTORY = 16,          /* Levels kept from the window before, for the filter. */
    ECHO = 16,             /* Cycles that the response to one cycle lasts, */
    REACH = ECHO * PHASES, /* and levels. */
    SLACK = 136,           /* Cycles of room for the instruction that runs past a window's end. */
};

/* What else leaves an echo: using up each word of a 16-byte line, and a 32-bit instruction. */
enum { FIRST_WORD = ACTIVITIES, WIDE = FIRST_WORD + 4, CAUSES };

/* What one bit adds to `count` levels, from the `first` after its cycle began. */
typedef struct {
    uint32_t first, count;
    int16_t taps[REACH];
} Term;

/* Integer weights of the leakage model. */
typedef struct {
    uint32_t phases, lead;
    uint32_t own;   /* Where activities, fetches and most terms act, counted as Term.first is. */
    uint32_t reach; /* The levels that a cycle's terms can touch. No fewer than `phases`. */
    int32_t activity[ACTIVITIES], fetch[3];
    Term weight[ELEMENTS], distance[ELEMENTS];
    int16_t echo[CAUSES][PHASES][ECHO];
} Weights;

/* The measuring chain. */
typedef struct {
    uint32_t tap_count, samples_per_cycle;
    float taps[HISTORY];       /* The response to one level, in it and in those after. */
    uint32_t phase[MAX_PULSE]; /* The phase that each sample of a cycle shows, */
    float pulse[MAX_PULSE];    /* and how strongly. Unused if each phase has one sample. */
    float offset, noise, top;
} Chain;

VECTOR(int16_t, Levels);
typedef int16_t Echo __attribute__((vector_size(2 * ECHO), aligned(2), may_alias));

typedef struct {
    Row level; /* What this cycle adds at `own`. */
    int32_t fetch_level;
    Echo fetch_echo[PHASES], echo[PHASES]; /* What the group has yet to add to coming cycles. */
    Levels
        pending[REACH];  /* What each lane has yet to add to its levels, from the stage's first. */
    unsigned spending;   /* Levels until the group has used up what is `pending`. */
    Levels gated[REACH]; /* With a lead: what is pending on the other side of the trigger. */
    unsigned staged;
    Levels stage[STAGE + REACH + PHASES]; /* The `reach` levels past `staged` are being summed. */
} Leakage;
