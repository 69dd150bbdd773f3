/* The elements of a core that hold data. */
#pragma once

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
