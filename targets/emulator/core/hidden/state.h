/* The elements of a core that hold data, and what they keep between instructions. */
#pragma once
#include "../engine/row.h"

/* targets/models names these in the same order, and says what each is. */
typedef enum {
    BUS_A,
    BUS_B,
    BUS_RESULT,
    BUS_RESULT_HIGH,
    BUS_ADDRESS,
    BUS_DATA,
    BUS_READ,
    BUS_FLASH,
    BUS_WRITE,
    RAM_OUTPUT,
    FACTOR_A,
    FACTOR_B,
    ADDEND,
    ADDEND_HIGH,
    /* Strays: values that pass through an operand latch, though nothing computes on them. */
    SHADOW_A,
    SHADOW_B,
    STORED,
    DESTINATION,
    /* What a program can see. The machine itself holds these. */
    CELL,
    REGISTER,
    ELEMENTS
} Element;

typedef struct {
    Row held[CELL];
    Lanes straying[CELL - SHADOW_A]; /* Those in which a stray is the last thing in its latch. */
    uint32_t shared; /* A bit for each of `held` that the group is known to agree on. */
} Hidden;
