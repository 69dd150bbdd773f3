/* The state of LANES Cortex-M cores that run one program.
 *
 * Lanes at the same point of the program form a group, and a group runs each instruction once for
 * all its lanes. Whatever decides a branch, an address or a latency goes through agree(), which
 * leaves dissenting lanes behind to run later. So a lane's results never depend on its companions.
 */
#pragma once
#include <stddef.h>

#include "../leakage/state.h"
#include "../thumb/op.h"

#define EXPORT __attribute__((visibility("default")))
#define FINISHED 0xFFFFFFFEu /* The return address of the outermost call. */

enum { MAX_REGIONS = 64, PAGE_WORDS = 16 };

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
    int16_t *levels; /* `stride` for each lane; NULL leaves leakage out. */
    Event *events;   /* Room for two a cycle, or NULL. For a single lane only. */
    Peripherals *peripherals; /* Or NULL. For a single lane only. */
    Core core;
    uint32_t heard; /* A bit for each Element that is listened to. */
    Weights weights;
} Control;

/* Rows that Python reads, after the registers. */
enum {
    NEXT_PC = REGISTERS, /* Where a lane that is not running will go on. */
    CYCLES,              /* Since the window began. */
    CLOSED,              /* All ones while the trigger is low. */
    HIDDEN,              /* The cycles that were spent so. They give no levels. */
    RANDOM_COUNT,        /* The state behind RANDOM regions, */
    RANDOM_KEY,          /* which Python seeds. */
    PATH_HASH,           /* Of the branches taken, */
    ADDRESS_HASH,        /* the addresses accessed, */
    TIMING_HASH,         /* the latencies that vary */
    PREDICATE_HASH,      /* and the outcomes within IT blocks. */
    ROWS
};

/* ---- Private. ---- */

typedef struct {
    uint32_t start, size, access;
    uint32_t *image; /* The contents at reset. */
    Row *words;      /* Each lane's contents; NULL if read-only. */
    bool *dirty;     /* By page: written since reset. */
    Op *ops;         /* By halfword, decoded on first use; NULL if not executable. */
} Region;

/* Besides the PC and the Queue, what lanes must share to run together. */
typedef union {
    struct {
        uint8_t it; /* The architecture's ITSTATE. */
        uint8_t unused;
        uint8_t callers; /* A checksum of the call stack, and */
        int8_t depth;    /* its depth. These two only steer the scheduler. */
    };
    uint32_t packed;
} Context;

typedef struct {
    Control control;
    Row r[ROWS];
    Row contexts, queues; /* Of the lanes that are not running. */
    Row pipeline;         /* Each lane's Pipeline, */
    bool stalls;          /* which stays empty until some decoded instruction can fill it. */
    uint8_t pairing;      /* What this instruction can use of Pipeline.pairing. */

    Row group;       /* The lanes that are running, */
    Row active;      /* and those of them whose IT condition holds. */
    unsigned leader; /* One lane of the group. */
    uint32_t pc, next_pc;
    Context context;
    Queue queue;
    uint32_t yield_pc; /* From here up, waiting lanes go first or join in. */
    uint32_t elapsed;  /* Cycles not yet added to the group's CYCLES. */
    uint32_t window;
    Event event;

    Hidden hidden;
    Leakage leakage;

    Region regions[MAX_REGIONS], *code, *data; /* The last two are the most recently used. */
    unsigned region_count;
    struct Probes *probes; /* Or NULL. For many lanes only. */
    struct Taint *taint;   /* Or NULL. For a single lane only. */
} Machine;

/* Stop the whole machine. The first fault is the one reported. */
static inline void fail(Machine *m, Fault fault, uint32_t detail)
{
    if (m->control.fault)
        return;
    m->control.fault = fault;
    m->control.fault_lane = m->leader;
    m->control.fault_pc = m->pc;
    m->control.fault_detail = detail;
}

/* schedule.c */
void leave_behind(Machine *m, const Row *dissenters);
void trigger(Machine *m, bool high);

/* The group's largest `value`. Lanes that hold another leave the group, and run this instruction
 * later. Call it before the instruction has any effect. */
INLINE uint32_t agree(Machine *m, Row value)
{
    uint32_t leading = largest(value & m->group);
    Row dissenters = (Row)(value != leading) & m->group;
    if (any(dissenters))
        leave_behind(m, &dissenters);
    return leading;
}

/* Runs one instruction for the group. The instruction set defines it. */
void step(Machine *m);
