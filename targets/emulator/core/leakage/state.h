/* What the leakage model is given, and what it keeps between instructions.
 *
 * A cycle has one level for each of its `phases`. So that a term can act before its own cycle, all
 * levels are made `lead` cycles late, and are read that far ahead.
 */
#pragma once
#include <stddef.h>

#include "../engine/core.h"
#include "../engine/value.h"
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

/* What fetching an instruction adds from its first cycle on. */
typedef struct {
    int16_t level; /* For the bits that toggle. */
    uint16_t echo; /* Which of Weights.fetches it leaves. The first is none. */
} Fetch;

/* An instruction is 16 or 32 bits wide, and uses up no word or one of a 16-byte line. */
enum { FETCHES = 2 * 5 };

/* What one bit adds to a later level. A weight of 0 ends a list of them. */
typedef struct {
    uint32_t offset;   /* How many Levels later than the first of its cycle, in bytes. */
    int16_t weight[2]; /* The same twice, as the host copies words to all lanes the fastest. */
} Tap;

/* What one bit adds at each lag. */
typedef int16_t Lags[REACH];

/* The lags of an element's two terms, and those of them that are not zero. */
typedef struct {
    Tap weight_taps[REACH + 1], distance_taps[REACH + 1];
    Lags weight, distance;
} Terms;

/* Integer weights of the leakage model. */
typedef struct {
    uint32_t phases, lead;
    uint32_t own;   /* Where activities, fetches and most terms act, as a lag. */
    uint32_t reach; /* The levels that a cycle's terms can touch. No fewer than `phases`. */
    int32_t fetch[3];
    Terms terms[ELEMENTS];
    Lags cycles[ACTIVITIES]; /* The level of each activity, and its echo. */
    Lags fetches[FETCHES];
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

/* Unsigned, because partial sums may wrap around. */
typedef uint16_t Run __attribute__((vector_size(2 * RUN), aligned(2), may_alias));

/* A level is the sum of what `stage` has for its lane, and of what the `responses` of the cycles
 * around it have for the whole group. Those from `now` on are still being summed. */
typedef struct {
    Levels *now, *full; /* This cycle's place in `stage`, and where that must be emptied. */
    int16_t *response;  /* Its place in `responses`. A Run of zeros lies on each side of one. */
    Fetch fetch;        /* Of an instruction that has yet to spend a cycle. */
    _Alignas(64) Lags current; /* This cycle's response so far. */
    int16_t responses[(STAGE + 2) * (ECHO + RUN) + 2 * REACH];
    Levels stage[STAGE + REACH + RUN];
} Leakage;
