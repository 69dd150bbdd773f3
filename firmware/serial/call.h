/* Calling a function between two trigger edges, and counting its cycles. */
#ifndef LEAKLAB_CALL_H
#define LEAKLAB_CALL_H

#include "board.h"

enum { MAX_ARGUMENTS = 12 };

#define CYCLES_UNKNOWN UINT32_MAX

typedef void function(void); /* in truth, of up to MAX_ARGUMENTS words */

struct outcome {
    uint32_t returned;
    uint32_t cycles; /* beyond those of an empty function, or CYCLES_UNKNOWN */
};

/* Does nothing for 200,000 cycles or so. */
function call_idle;

struct outcome call_counted(function *callee, const uint32_t arguments[MAX_ARGUMENTS],
                            struct trigger trigger);

#endif
