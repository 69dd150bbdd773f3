/* The state of a pool of Cortex-M cores that run one program, each for one trace.
 *
 * Up to LANES of them are in the lanes of the rows. Lanes at the same point of the program form a
 * group, and a group runs each instruction once for all its lanes. Whatever decides a branch or a
 * latency goes through agree(), which leaves dissenting lanes behind to run later. So a trace never
 * depends on its companions.
 */
#pragma once
#include <stddef.h>

#include "../leakage/state.h"
#include "../thumb/op.h"
#include "part.h"

#define EXPORT __attribute__((visibility("default")))
#define FINISHED 0xFFFFFFFEu /* The return address of the outermost call. */

enum { MAX_REGIONS = 64, PAGE_WORDS = 16, VALUE_SLOTS = 56 };
enum { STRAYS = CELL - SHADOW_A }; /* The elements from SHADOW_A, before CELL. */

/* The pool is so many banks of LANES traces. */
enum { BANKS = LANES > 1 ? 4 : 1, POOL = BANKS * LANES };

/* ---- Shared with Python, which mirrors these in native.py. ---- */

typedef enum {
    NO_FAULT,
    BAD_READ,
    BAD_WRITE,
    READ_ONLY,
    MISALIGNED,
    BAD_FETCH,
    NOT_THUMB,
    UNKNOWN_INSTRUCTION,
    WRONG_CORE,
    NO_DOUBLE_PRECISION,
    NO_TRUSTZONE,
    TRAPPED,
    STACK_OVERFLOW,
} Fault;

/* One executed instruction. */
typedef struct {
    uint32_t pc, address, sp;
    uint16_t cycles, marks;
} Event;

enum { SKIPPED = 1, JUMPED = 2, CALLED = 4, RETURNED = 8 }; /* Event.marks */

/* The macros of firmware/runtime/include/leaklab.h, by the last of their four moves. */
enum { DECLASSIFY = 0x46C9, CLASSIFY = 0x46DB, TRIGGER_HIGH = 0x463F, TRIGGER_LOW = 0x4636 };

/* What a region allows. A STAND_IN ignores writes, and a RANDOM one reads anew each time. */
enum { WRITABLE = 1, EXECUTABLE = 2, STAND_IN = 4, RANDOM = 8 };

/* Reads (`write` false) or writes a peripheral, and returns false if none is there. */
typedef bool Peripherals(bool write, uint32_t address, uint32_t size, uint32_t *value);

/* The part of a machine that Python reads and writes. */
typedef struct {
    uint32_t fault, fault_lane, fault_pc, fault_detail;
    uint32_t stack_limit, lowest_sp, paused;
    uint32_t stride, events_used;
    uint32_t gated;  /* If not 0, triggers count, and a lane stops after so many HIDDEN cycles. */
    int16_t *levels; /* `stride` for each trace of the pool; NULL leaves leakage out. */
    int64_t *before; /* For each trace of the pool, its cycles in earlier windows. */
    Event *events;   /* Room for two a cycle, or NULL. For a single lane only. */
    Peripherals *peripherals; /* Or NULL. For a single lane only. */
    Core core;
    uint32_t heard; /* A bit for each Element that is listened to. */
    Weights weights;
} Control;

/* The state of a trace, after its registers. */
enum {
    NEXT_PC = REGISTERS,       /* Where a trace that neither runs nor waits will go on, */
    CONTEXT,                   /* in what Context */
    QUEUE,                     /* and with what Queue. These three are in the pool alone. */
    CYCLES,                    /* Since the window began. */
    CLOSED,                    /* All ones while the trigger is low. */
    HIDDEN,                    /* The cycles that were spent so. They give no levels. */
    RANDOM_COUNT,              /* The state behind RANDOM regions, */
    RANDOM_KEY,                /* which Python seeds. */
    PIPELINE,                  /* It stays empty until some decoded instruction can fill it. */
    PATH_HASH,                 /* Of the branches taken, */
    ADDRESS_HASH,              /* the addresses accessed, */
    TIMING_HASH,               /* the latencies that vary */
    PREDICATE_HASH,            /* and the outcomes within IT blocks. */
    LATCHED,                   /* By each Element before CELL. */
    STRAYING = LATCHED + CELL, /* Its bits of Machine.straying, in the pool alone. */
    ROWS
};

/* ---- Private. ---- */

typedef struct {
    uint32_t start, size, access;
    uint32_t *image; /* The contents at reset. */
    Row *words;      /* By page, bank and word: the contents. NULL if read-only. */
    uint8_t *dirty;  /* By page: a bit for each bank that may differ from the image. */
    Op *ops;         /* By halfword, decoded on first use; NULL if not executable. */
} Region;

/* Besides the PC and the Queue, what lanes must share to run together. */
typedef union {
    struct {
        uint8_t it; /* The architecture's ITSTATE. */
    };
    uint32_t packed;
} Context;

/* A point of the program. */
typedef struct {
    uint32_t pc;
    Context context;
    Queue queue;
    uint32_t returns; /* Since the last call, or AT_STOP. It only steers the scheduler. */
} Point;

/* Lanes that wait at one point. */
typedef struct {
    Lanes lanes;
    Point at;
} Group;

/* Traces that wait at one point, outside the lanes. */
typedef struct {
    Point at;
    uint16_t count, first, last;
    uint16_t passed; /* Over, since it last got lanes. */
} Line;

#define AT_STOP UINT32_MAX /* Where lanes wait for others, as after a call. */

typedef struct {
    Control control;
    Row r[ROWS];
    Row members;     /* The trace in each lane, */
    Row columns;     /* and its first word's place in Region.words. */
    Lanes taken;     /* The lanes that have one. */
    bool mixed;      /* Not all of them are in their own lanes of one bank, */
    size_t bank;     /* whose first Row in Region.words this is. */
    bool stalls;     /* An instruction has been decoded that can fill the PIPELINE, */
    bool floats;     /* or that uses the FPU. Until then its registers are in the pool alone. */
    uint8_t pairing; /* What this instruction can use of Pipeline.pairing. */

    Row group;           /* The lanes that are running, */
    Row active;          /* and those of them whose IT condition holds. */
    Lanes lanes, acting; /* The same two. */
    unsigned leader;     /* The group's first lane. */
    bool watched;        /* Only some of the group act, or probes listen. */
    uint64_t plain;      /* SHARED if that is not so, and each cycle has one level; or else 0. */
    uint32_t pc, next_pc;
    Context context;
    Queue queue;
    uint32_t returns;  /* As in Point. */
    uint32_t yield_pc; /* From here up, waiting lanes may go first or join in. */
    uint32_t floor_pc; /* A jump to here or below may meet some too. */
    uint32_t elapsed;  /* Cycles not yet added to the group's CYCLES, */
    uint32_t budget;   /* and how many of them it may run. */
    uint32_t window;
    Lanes behind; /* Those that have neither finished nor filled the window. */
    unsigned waiting_count;
    Group waiting[LANES];
    uint32_t idle; /* Cycles that lanes have not worked in, since the lanes were last filled. */
    unsigned line_count;
    Line lines[POOL];
    uint16_t next[POOL];       /* In its Line. */
    unsigned traces;           /* Those of the pool that have been started. */
    uint32_t pool[POOL][ROWS]; /* The state of traces that have no lane. */
    Event event;

    Value values[ROWS]; /* values.h says how these three are used. */
    uint64_t free;
    Slot slots[VALUE_SLOTS];

    Lanes straying[STRAYS]; /* Those in which a stray is the last thing in its latch. */
    Leakage leakage;

    Region regions[MAX_REGIONS], *code, *data; /* The last two are the most recently used. */
    unsigned region_count;
    bool lacks_ssse3;      /* The host is one of the oldest x86-64. */
    struct Probes *probes; /* Or NULL. For many lanes only. */
    struct Taint *taint;   /* Or NULL. For a single lane only. */
} Machine;

/* The state of a trace that has no lane. A single lane is its own pool. */
INLINE uint32_t *state_of(const Machine *m, size_t trace)
{
    return LANES == 1 ? (uint32_t *)m->r : (uint32_t *)m->pool[trace];
}

/* Whether the whole group is active, as it is outside an IT block. */
INLINE bool all_act(const Machine *m)
{
    return LANES == 1 || m->acting == m->lanes;
}

INLINE void note_acting(Machine *m, Lanes acting)
{
    m->acting = acting;
    m->watched = !all_act(m) || m->probes;
    m->plain = !m->watched && m->control.weights.phases == 1 ? SHARED : 0;
}

/* Of the group, only the lanes in `mask` are to act. */
INLINE void set_active(Machine *m, Row mask)
{
    m->active = m->group & mask;
    note_acting(m, lanes_in(m->active));
}

INLINE uint32_t leading(const Machine *m, const Row *row)
{
    return lanes_of(row)[LANES > 1 ? m->leader : 0];
}

/* Whether the whole group has the same number in `row`. */
INLINE bool agrees(const Machine *m, const Row *row)
{
    Row differences = *row ^ leading(m, row);
    return m->lanes == UINT64_MAX ? !any(differences) : !any(differences & m->group);
}

/* machine.c */
void assign_lanes(const Machine *m, Row *row, Value value);

/* Change `*row` in the active lanes. */
INLINE void assign(const Machine *m, Row *row, Value value)
{
    if (LANES == 1)
        *row = row_of(value);
    else
        assign_lanes(m, row, value);
}

/* Stop the whole machine. The first fault is the one reported. */
static inline void fail(Machine *m, Fault fault, uint32_t detail)
{
    if (m->control.fault)
        return;
    m->budget = 0;
    m->control.fault = fault;
    m->control.fault_lane = lanes_of(&m->members)[m->leader];
    m->control.fault_pc = m->pc;
    m->control.fault_detail = detail;
}

/* schedule.c */
uint32_t keep_largest(Machine *m, const Row *value);
void trigger(Machine *m, bool high);

/* The group's largest `value`. Lanes that hold another leave the group, and run this instruction
 * later. Call it before the instruction has any effect. */
INLINE uint32_t agree(Machine *m, Row value)
{
    return agrees(m, &value) ? leading(m, &value) : keep_largest(m, &value);
}

/* The group jumps. `marks` has CALLED or RETURNED where they apply. */
INLINE void note_jump(Machine *m, uint32_t target, unsigned marks)
{
    if (!m->waiting_count || (!marks && target > m->floor_pc))
        return;
    m->returns = marks & CALLED ? AT_STOP : m->returns + !!(marks & RETURNED);
    m->yield_pc = 0;
}

INLINE bool can_run(const Machine *m)
{
    return m->elapsed < m->budget && !(LANES == 1 && m->control.paused);
}

/* Runs the group's next instruction, and more while it can and is below `yield_pc`. The instruction
 * set defines it. */
void run_instructions(Machine *m);
