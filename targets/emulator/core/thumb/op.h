/* A decoded instruction. Many encodings share one kind, and differ only in their fields. */
#pragma once
#include <stdbool.h>

#include "../engine/core.h"
#include "../leakage/state.h"
#include "queue.h"

/* Rows of the register file. ZERO stands for an absent source, NOWHERE for an absent result. */
enum {
    SP = 13,
    LR,
    PC,
    APSR,
    S0,
    FPSCR = S0 + 32,
    PRIMASK,
    BASEPRI,
    FAULTMASK,
    CONTROL,
    PSP,
    MONITOR, /* 1 between a load-exclusive and its store. */
    ZERO,
    NOWHERE,
    REGISTERS
};

enum { FLAG_GE = 16, FLAG_Q = 27, FLAG_V, FLAG_C, FLAG_Z, FLAG_N }; /* Bits of the APSR. */

/* Below, a is register rn, and b is register rm after its shift, or imm when rm is ZERO. */
typedef enum {
    UNDECODED,

    /* rd = f(a, b), and perhaps the flags. A move is an ORR with ZERO. */
    AND,
    BIC,
    ORR,
    ORN,
    EOR,
    ADD,
    ADC,
    SUB,
    SBC,
    RSB,
    MERGE,       /* The bits of b within mask, and of a outside it. */
    EXTEND,      /* a + the low `width` bits of b. */
    EXTEND_PAIR, /* The same for a byte in each halfword. */
    REVERSE,     /* Swaps neighbouring groups of 2^k bits, for each bit k of mask. */
    REVSH,
    CLZ,
    SEL,
    SATURATE,      /* b, clamped to `width` bits. */
    SATURATE_PAIR, /* The same for each halfword. */
    SATURATING_ADD,
    PARALLEL, /* Adds or subtracts fields of `width` bits. */
    USAD8,

    /* The FPU's arithmetic, into the bits of rd within mask. imm is a Rounding, and a fixed-point
     * number has `width` bits, `amount` of them after the point. */
    FLOAT_ADD,
    FLOAT_MUL,   /* ra, if there is one, + the rounded product; */
    FLOAT_FUSED, /* the same with a single rounding. */
    FLOAT_DIVIDE,
    FLOAT_ROOT,
    FLOAT_EXTREME, /* The maximum; with SUBTRACT, the minimum. */
    FLOAT_ROUND,
    FLOAT_TO_FIXED,
    FLOAT_FROM_FIXED,
    FLOAT_TO_HALF,
    FLOAT_FROM_HALF,
    FLOAT_COMPARE,
    FLOAT_SELECT, /* a when `condition` holds, or else b. */

    /* rd = ra + a product. */
    MUL,
    MUL_HALVES,
    MUL_DUAL,
    MUL_WORD_HALF,
    MUL_HIGH,

    /* rd_high:rd = rb:ra + a product. */
    LONG_MUL,
    LONG_HALVES,
    LONG_DUAL,
    UMAAL,

    DIVIDE,
    MOVE_PAIR, /* rd = a and rd_high = b. */

    /* Transfer `count` registers at a + (rm << amount) + imm. */
    LOAD,
    STORE,

    BRANCH,      /* To imm when `condition` holds, leaving the return address in rd. */
    BRANCH_ZERO, /* To imm when a is zero; with SUBTRACT, when it is not. */
    BRANCH_TO,   /* To a + b, leaving the return address in rd. */
    BRANCH_TABLE,
    IT,
    NOP,
    BARRIER,

    TRAP,
    DOUBLE_PRECISION,
    TRUSTZONE, /* Or a move to or from a stack limit. */
    UNDEFINED,
} Kind;

typedef enum { LSL, LSR, ASR, ROR, RRX } Shift;
typedef enum { KEEP_FLAGS, SET_FLAGS, SET_FLAGS_OUTSIDE_IT } Flags;
enum { ALWAYS = 14 }; /* The condition code. */

/* Variants of a kind. */
enum {
    SIGNED = 1 << 0,
    SUBTRACT = 1 << 1,
    SUBTRACT_HIGH = 1 << 2, /* PARALLEL: in the odd fields; SUBTRACT covers the even ones. */
    TOP_A = 1 << 3,         /* Take the upper halfword of a, */
    TOP_B = 1 << 4,         /* or of b. Where both halfwords are used, exchange them. */
    ROUND = 1 << 5,
    DOUBLE = 1 << 6,
    HALVE = 1 << 7,
    CLAMP = 1 << 8,
    IMMEDIATE_CARRY = 1 << 9, /* The top bit of imm is the shifter's carry. */
    WRITE_BACK = 1 << 10,     /* Add `step` to rn. */
    MULTIPLE = 1 << 11,
    ALIGNED = 1 << 12,
    EXCLUSIVE = 1 << 13,
    INTERWORK = 1 << 14, /* The target must have its Thumb bit set. */
    RETURN = 1 << 15,
    SYSTEM = 1 << 16, /* A barrier, or a move to or from a special register. */
    NEGATE_ADDEND = 1 << 17,
    SIGNALLING = 1 << 18, /* A quiet NaN, or a rounding, raises an exception too. */
};

/* Whether an instruction makes the address of the next, and if so, whether that one must wait. */
typedef enum { FEEDS_NOTHING, FEEDS_IN_TIME, FEEDS_LATE } Feeds;

typedef struct {
    uint8_t kind, length, needs, flags, condition;
    uint8_t rd, rd_high, rn, rm, ra, rb;
    uint8_t shift, amount, rs; /* rm shifts by register rs, or by `amount` when that is ZERO. */
    uint8_t width, count;      /* In bits; for transfers, of each of `count` registers. */
    uint16_t request;          /* What the firmware says to leaklab here, if anything. */
    uint8_t feeds;             /* A Feeds. */
    bool is_stop;              /* The scheduler has found it worth gathering traces here. */
    bool folds;                /* An IT follows, and can share its cycle. */
    uint32_t variant, imm, mask, step;
    Fetch fetch;     /* Its share of the power, fixed by the code around it. */
    LastRun last[2]; /* Two that differed. */
    uint8_t list[32];
} Op;

static inline bool is_float(const Op *op)
{
    return op->kind >= FLOAT_ADD && op->kind <= FLOAT_SELECT;
}

/* True when a halfword starts a 32-bit instruction. */
static inline bool is_wide(uint32_t halfword)
{
    return halfword >= 0xE800;
}

/* The instruction at `pc`; `second` matters only if it is wide. Never fails: see UNDEFINED. */
Op decode(uint32_t first, uint32_t second, uint32_t pc);
