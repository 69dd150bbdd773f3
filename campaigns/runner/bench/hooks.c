/* A leakage hook for Unicorn, in C so that the peer is measured at its best. */
#include <stdint.h>
#include <unicorn/unicorn.h>

enum { REGISTERS = 15 }; /* All but the program counter. */

struct recorder {
    int16_t *samples; /* One for each instruction. Those past `capacity` are only counted. */
    size_t capacity;
    size_t count;
    const uint16_t *written; /* For each halfword from `start`, the registers it writes. */
    uint32_t start;
    uint32_t pending; /* What the previous instruction wrote. */
};

static int names[REGISTERS] = {
    UC_ARM_REG_R0,  UC_ARM_REG_R1,  UC_ARM_REG_R2,  UC_ARM_REG_R3, UC_ARM_REG_R4,
    UC_ARM_REG_R5,  UC_ARM_REG_R6,  UC_ARM_REG_R7,  UC_ARM_REG_R8, UC_ARM_REG_R9,
    UC_ARM_REG_R10, UC_ARM_REG_R11, UC_ARM_REG_R12, UC_ARM_REG_SP, UC_ARM_REG_LR,
};

static void record(struct recorder *r, int leakage)
{
    if (r->count < r->capacity)
        r->samples[r->count] = (int16_t)leakage;
    r->count++;
}

static void on_written(uc_engine *uc, uint64_t address, uint32_t size, struct recorder *r)
{
    (void)size;
    int leakage = 0;
    for (uint32_t left = r->pending; left; left &= left - 1) {
        uint32_t value;
        uc_reg_read(uc, names[__builtin_ctz(left)], &value);
        leakage += __builtin_popcount(value);
    }
    r->pending = r->written[(address - r->start) / 2];
    record(r, leakage);
}

/* The weight of the registers that each instruction writes. */
uc_err hook_written(uc_engine *uc, struct recorder *r)
{
    uc_hook hook;
    return uc_hook_add(uc, &hook, UC_HOOK_CODE, (void *)on_written, r, 1, 0);
}
