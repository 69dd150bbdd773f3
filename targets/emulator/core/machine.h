/* The state of LANES Cortex-M cores that run one program.
 *
 * Lanes at the same point of the program form a group, and a group runs each instruction once for
 * all its lanes. Whatever decides a branch, an address or a latency goes through agree(), which
 * leaves dissenting lanes behind to run later. So a lane's results never depend on its companions.
 */
#pragma once
#include <stddef.h>

#include "op.h"
#include "row.h"

#define EXPORT __attribute__((visibility("default")))
#define FINISHED 0xFFFFFFFEu /* The return address of the outermost call. */

enum {
    MAX_REGIONS = 64,
    PAGE_WORDS = 16,
    STAGE_CYCLES = 64,
    HISTORY = 16, /* Levels kept from the window before, for the filter. */
    ECHO = 16,    /* Cycles that the echo of one cycle lasts. */
    SLACK = 80,   /* Room for the instruction that runs past the end of a window. */
};

/* ---- Shared with Python, which mirrors these in native.py. ---- */

typedef enum { CORTEX_M0, CORTEX_M3, CORTEX_M4 } Core;

typedef enum {
    NO_FAULT,
    BAD_READ,
    BAD_WRITE,
    READ_ONLY,
    UNALIGNED,
    BAD_FETCH,
    NOT_THUMB,
    UNKNOWN_INSTRUCTION,
    WRONG_CORE,
    NO_FLOATING_POINT,
    TRAPPED,
    STACK_OVERFLOW,
} Fault;

/* What the core is doing in a cycle. */
typedef enum {
    IDLE,
    COMPUTING,
    MULTIPLYING,
    DIVIDING,
    ADDRESSING,
    LOADING,
    STORING,
    BRANCHING,
    REFILLING,
    ACTIVITIES
} Activity;

typedef enum { BUS_A, BUS_B, BUS_RESULT, BUS_RESULT_HIGH, BUS_ADDRESS, BUS_DATA, BUSES } Bus;

/* What else leaves an echo: using up each word of a 16-byte line, and a 32-bit instruction. */
enum { FIRST_WORD = ACTIVITIES, WIDE = FIRST_WORD + 4, CAUSES };

/* Integer weights of the leakage model; see leakage.h. */
typedef struct {
    int32_t activity[ACTIVITIES], fetch[3], weight[BUSES], distance[BUSES], overwrite;
    int16_t echo[CAUSES][ECHO];
} Weights;

/* One executed instruction. */
typedef struct {
    uint32_t pc, address, sp;
    uint16_t cycles, marks;
} Event;

enum { SKIPPED = 1, JUMPED = 2, CALLED = 4, RETURNED = 8 }; /* Event.marks */

/* Reads (`write` false) or writes a peripheral, and returns false if none is there. */
typedef bool Peripherals(bool write, uint32_t address, uint32_t size, uint32_t *value);

/* The part of a machine that Python reads and writes. */
typedef struct {
    uint32_t core, fpu, stack_limit;
    uint32_t fault, fault_lane, fault_pc, fault_detail;
    uint32_t lowest_sp, paused;
    uint32_t stride, events_used;
    int16_t *levels;          /* `stride` for each lane; NULL leaves leakage out. */
    Event *events;            /* Room for one a cycle, or NULL. For a single lane only. */
    Peripherals *peripherals; /* Or NULL. For a single lane only. */
    Weights weights;
} Panel;

/* Rows that Python reads, after the registers. */
enum {
    NEXT_PC = REGISTERS, /* Where a lane that is not running will go on. */
    CYCLES,              /* Since the window began. */
    PATH_HASH,           /* Of the branches taken, */
    ADDRESS_HASH,        /* the addresses accessed, */
    TIMING_HASH,         /* the latencies that vary */
    PREDICATE_HASH,      /* and the outcomes within IT blocks. */
    ROWS
};

/* ---- Private. ---- */

typedef struct {
    uint32_t start, size;
    uint32_t *image; /* The contents at reset. */
    Row *words;      /* Each lane's contents; NULL if read-only. */
    bool *dirty;     /* By page: written since reset. */
    Op *ops;         /* By halfword, decoded on first use; NULL if not executable. */
} Region;

/* Besides the PC, what lanes must share to run together. */
typedef union {
    struct {
        uint8_t it;      /* The architecture's ITSTATE. */
        uint8_t loaded;  /* The register that the last instruction loaded, or NOWHERE. */
        uint8_t callers; /* A checksum of the call stack, and */
        int8_t depth;    /* its depth. These two only steer the scheduler. */
    };
    uint32_t packed;
} Context;

VECTOR(int16_t, Levels);
typedef int16_t Echo __attribute__((vector_size(2 * ECHO), aligned(2), may_alias));

typedef struct {
    Panel panel;
    Row r[ROWS];
    Row contexts; /* Of the lanes that are not running. */

    Row group;       /* The lanes that are running, */
    Row active;      /* and those of them whose IT condition holds. */
    unsigned leader; /* One lane of the group. */
    uint32_t pc, next_pc;
    Context context;
    uint32_t yield_pc; /* From here up, waiting lanes go first or join in. */
    uint32_t elapsed;  /* Cycles not yet added to the group's CYCLES. */
    uint32_t window;
    Event event;

    Row bus[BUSES], level;
    int32_t fetch_level;
    Echo fetch_echo, echo; /* What the group has yet to add to its coming cycles, */
    Levels echoes[ECHO];   /* and what each lane brought along when it joined the group. */
    unsigned echoing;      /* Cycles until the group has used up its `echoes`. */
    unsigned staged;
    Levels stage[STAGE_CYCLES];

    Region regions[MAX_REGIONS], *code, *data; /* The last two are the most recently used. */
    unsigned region_count;
    struct Taint *taint; /* Or NULL. For a single lane only. */
} Machine;

/* Stop the whole machine. The first fault is the one reported. */
static inline void fail(Machine *m, Fault fault, uint32_t detail)
{
    if (m->panel.fault)
        return;
    m->panel.fault = fault;
    m->panel.fault_lane = m->leader;
    m->panel.fault_pc = m->pc;
    m->panel.fault_detail = detail;
}

/* Fold `value` into one of the hashes. A single difference can never cancel out. */
INLINE void hash(Machine *m, unsigned row, Row value)
{
    m->r[row] =
        choose(m->group, rotate_right((m->r[row] ^ value) * 0x9E3779B1u + 1, 15), m->r[row]);
}

/* schedule.c */
void leave_behind(Machine *m, const Row *dissenters);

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

/* step.c */
void step(Machine *m);

/* compute.c, dsp.c, multiply.c, transfer.c and branch.c: each runs `op` for the active lanes. */
void execute_compute(Machine *m, const Op *op);
void execute_multiply(Machine *m, const Op *op);
void execute_transfer(Machine *m, const Op *op);
void execute_branch(Machine *m, const Op *op);
void dsp_result(Machine *m, const Op *op, const Row *a, const Row *b, Row *result);
void jump(Machine *m, const Op *op, uint32_t target);
