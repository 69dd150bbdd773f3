/* The cycles of an instruction, from the description of the core. */
#pragma once
#include "../engine/machine.h"

/* timing.c: how the cycles of `op` would fall, if it ran next. */
Timing timing_of(Machine *m, const Op *op, Course course);

/* prefetch.c: the same for a core with `prefetch`, and what that must know of the two instructions
 * after `op`. */
Timing prefetch_timing(Machine *m, const Op *op, Course course);
void note_neighbours(Op *op, const Op *next, const Op *second);

/* Whether a transfer spends a cycle on its address alone, unless it overlaps the one before. */
static inline bool has_address_cycle(const Core *core, const Op *op)
{
    if (core->late_results)
        return op->variant & EXCLUSIVE;
    bool buffered = op->kind == STORE && op->rm == ZERO && !(op->variant & (MULTIPLE | EXCLUSIVE));
    return !(core->prefetch && buffered);
}

static inline bool is_idle(const Op *op, Course course)
{
    return course.skipped || op->kind >= IT;
}

/* The cycles between a Timing's `setup` and its `refill`. */
static inline unsigned work_cycles(const Op *op, Course course)
{
    return is_idle(op, course)                     ? 0
           : op->kind == LOAD || op->kind == STORE ? op->count
           : op->kind == BRANCH_TABLE              ? 2
                                                   : 1 + course.extra;
}

/* Extra cycles of an unaligned access, which the bus makes as two or three aligned ones. */
static inline unsigned unaligned_cycles(uint32_t address, unsigned size)
{
    return !(address & (size - 1)) ? 0 : size == 4 && address % 2 ? 2 : 1;
}

static inline unsigned system_cycles(const Core *core, const Op *op)
{
    return op->variant & SYSTEM ? core->system : 0;
}

static inline bool has_variable_latency(const Core *core, const Op *op)
{
    return op->kind == DIVIDE || (op->kind == LONG_MUL && core->early_termination);
}

static inline unsigned fixed_cycles(const Core *core, const Op *op)
{
    return op->kind == MOVE_PAIR ? 2 : core->multiply + (op->ra != ZERO ? core->accumulate : 0);
}

static inline unsigned float_cycles(const Core *core, const Op *op)
{
    if (op->kind == FLOAT_DIVIDE || op->kind == FLOAT_ROOT)
        return core->float_divide;
    return op->ra != ZERO ? core->float_accumulate : 1;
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
    /* The multiplier works on halfwords, and leaves out the products that are zero: there are 0, 1,
     * 2 or 4 to do. That gives 3 to 5 cycles, or 4 to 7 with accumulation. */
    Row halves_a = -(Row)(a >> 16 != 0) - (Row)(a << 16 != 0);
    Row halves_b = -(Row)(b >> 16 != 0) - (Row)(b << 16 != 0);
    Row products = halves_a * halves_b;
    return op->ra == ZERO ? 3 + products / 2 : 4 + bit_length(products);
}
