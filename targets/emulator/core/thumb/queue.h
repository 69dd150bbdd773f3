/* What the three-stage pipeline of the Cortex-M3 and M4 carries from one instruction to the next.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* Queue.tail: the last instruction was a single load, or a store with a register offset. Its data
 * cycle is still to come, and the next instruction may be able to start in it. */
enum { NO_TAIL, LOAD_TAIL, STORE_TAIL };

/* The fetch unit as the last instruction's last cycle begins, or the cycle before its tail. All
 * zero is a function that has just been called. */
typedef union {
    struct {
        uint32_t running : 1;
        uint32_t ready : 3;    /* Halfwords in the queue, from the next instruction on. */
        uint32_t arriving : 2; /* Halfwords on the bus, */
        uint32_t wait : 3;     /* and the wait states that they have left. */
        uint32_t busy : 3;     /* Cycles for which a fetch still keeps data out of the flash. */
        uint32_t streamed : 5; /* Words fetched since the last jump, up to two lines. */

        /* Of the last instruction. */
        uint32_t tail : 2;
        uint32_t holds : 1;   /* The queue takes no word that fits only once it has moved up. */
        uint32_t flash : 1;   /* It reads the flash. */
        uint32_t late : 1;    /* It makes an address that the next one needs. */
        uint32_t folded : 1;  /* It took the IT after it along. */
        uint32_t surplus : 1; /* One cycle more has been reported than has passed. */
        uint32_t unused : 7;
    };
    uint32_t packed;
} Queue;

/* What the data decided about one run of an instruction. */
typedef union {
    struct {
        uint32_t target;     /* Of a jump, whether or not it is `taken`. */
        uint32_t extra : 28; /* Cycles beyond the usual, for operands or an unaligned address. */
        uint32_t skipped : 1, taken : 1, flash : 1, in_block : 1;
    };
    uint64_t packed;
} Course;

/* How the cycles of one run fall. Its work, which is the same on every core, comes between `setup`
 * and `refill`. For an IT, a NOP or a skipped instruction, `setup` is all. */
typedef struct {
    uint8_t stall, setup, refill;
    Queue after;
} Timing;

/* The last run of an instruction. In a loop, the next is nearly always the same. */
typedef struct {
    Course course;
    Queue before;
    Timing timing;
} LastRun;
