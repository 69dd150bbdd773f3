/* The parts of a core, and its description. targets/cores says what each field means. */
#pragma once
#include <stdint.h>

/* No core has TRIGGER, so step() notices a trigger at no cost to other instructions. */
typedef enum {
    THUMB2 = 1,
    DSP = 2,
    FPU = 4,
    UNALIGNED_ACCESS = 8,
    ARMV8 = 16,
    TRIGGER = 32
} Feature;

typedef struct {
    uint32_t features, prefetch, pipelined_writeback;
    uint32_t branch, call, table_branch, load_pc, straddle, system, multiply, accumulate;
    uint32_t early_termination, late_results, dual_issue;
    uint32_t float_accumulate, float_divide;
    uint32_t flash_wait_states, flash_line, flash_turnaround, ram_latency; /* The board's. */
} Core;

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
