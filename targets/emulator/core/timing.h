/* Cycles with no wait states, from the technical reference manuals of the M0, M3 and M4.
 * Where a manual gives a range, docs/simulator.md says which value is used. */
#pragma once
#include "machine.h"

/* Cycles after its first that a taken branch spends filling the pipeline. */
static inline unsigned refill_cycles(Core core, const Op *op, bool split_target)
{
    bool calls = op->kind == BRANCH && op->rd == LR;
    if (core == CORTEX_M0)
        return calls || op->kind == LOAD ? 3 : 2;
    /* A 32-bit instruction that straddles two words needs one more fetch. */
    return split_target + (op->kind == LOAD ? 3 : calls || op->kind == BRANCH_TABLE ? 2 : 1);
}

/* Whether a transfer spends a cycle on its address alone. `loaded` is as in Context. */
static inline bool has_address_cycle(Core core, const Op *op, unsigned loaded)
{
    if (core == CORTEX_M0 || op->variant & (MULTIPLE | EXCLUSIVE))
        return true;
    /* Stores go through the write buffer. A load overlaps the one before, unless it needs it. */
    return op->kind != STORE && (loaded == NOWHERE || loaded == op->rn || loaded == op->rm);
}

/* Extra cycles of an unaligned access, which the bus makes as two or three aligned ones. */
static inline unsigned unaligned_cycles(uint32_t address, unsigned size)
{
    return address % size == 0 ? 0 : size == 4 && address % 2 ? 2 : 1;
}

/* Cycles after its first of a barrier, or of a move to or from a special register. */
static inline unsigned system_cycles(Core core, const Op *op)
{
    return core == CORTEX_M0 && op->length == 4 ? 3 : 0;
}

static inline bool has_variable_latency(Core core, const Op *op)
{
    return op->kind == DIVIDE || (op->kind == LONG_MUL && core == CORTEX_M3);
}

static inline unsigned fixed_multiply_cycles(Core core, const Op *op)
{
    return core == CORTEX_M3 && op->ra != ZERO ? 2 : 1;
}

/* The cycles of an instruction with variable latency, from its operands. */
INLINE Row variable_cycles(const Op *op, Row a, Row b)
{
    if (op->variant & SIGNED) {
        a = absolute(a);
        b = absolute(b);
    }
    if (op->kind == DIVIDE) { /* 2 to 12: four bits of quotient a cycle. */
        Row trivial = (Row)(b == 0) | (Row)(a < b);
        return choose(trivial, splat(2), 5 + (bit_length(a) - bit_length(b)) / 4);
    }
    /* The M3 multiplies halfwords, and leaves out the products that are zero: there are 0, 1, 2
     * or 4 to do. That gives 3 to 5 cycles, or 4 to 7 with accumulation. */
    Row halves_a = -(Row)(a >> 16 != 0) - (Row)(a << 16 != 0);
    Row halves_b = -(Row)(b >> 16 != 0) - (Row)(b << 16 != 0);
    Row products = halves_a * halves_b;
    return op->ra == ZERO ? 3 + products / 2 : 4 + bit_length(products);
}
