/* Making, starting and inspecting a machine. Python calls the functions marked EXPORT. */
#include <string.h>

#include "../leakage/leakage.h"
#include "../probes/probes.h"
#include "../taint/taint.h"
#include "memory.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* The widest build that this processor and its system can run: 0 portable, 1 AVX2, 2 AVX-512. */
EXPORT unsigned machine_vectors(void)
{
#ifdef __x86_64__
#define HAS(value, bits) (((value) & (bits)) == (bits))
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !HAS(c, bit_OSXSAVE | bit_FMA | bit_MOVBE | bit_F16C))
        return 0;
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !HAS(saved, 0x06) ||
        !HAS(b, bit_AVX2 | bit_BMI2))
        return 0;
    unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL;
    return HAS(saved, 0xE6) && HAS(b, avx512) && HAS(c, bit_AVX512VPOPCNTDQ | bit_AVX512VNNI) ? 2
                                                                                              : 1;
#else
    return 0;
#endif
}

/* A machine with no memory, or NULL. It begins with its Control. */
EXPORT Machine *machine_new(void)
{
    Machine *m = zero_pages(sizeof(Machine));
#if defined(__x86_64__) && !defined(__AVX2__) && LANES > 1
    unsigned a, b, c, d;
    if (m)
        m->lacks_ssse3 = !__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_SSSE3);
#endif
    return m;
}

EXPORT void machine_free(Machine *m)
{
    if (LANES == 1)
        taint_free(m);
    free_pages(m->probes, sizeof(Probes));
    free_memory(m);
    free_pages(m, sizeof *m);
}

/* ROWS words for each trace of the pool. They are up to date between runs. */
EXPORT uint32_t *machine_states(Machine *m)
{
    return state_of(m, 0);
}

/* Cycles of lane 0 since the window began, also while a peripheral is being accessed. */
EXPORT uint32_t machine_clock(const Machine *m)
{
    return m->r[CYCLES][0] + m->elapsed;
}

/* The most cycles that a trace has spent which has more to run or to give; -1 if none has. */
EXPORT int64_t machine_furthest(const Machine *m)
{
    int64_t most = -1;
    for (size_t trace = 0; trace < m->traces; trace++) {
        const uint32_t *state = state_of(m, trace);
        int64_t cycles = m->control.before[trace] + state[CYCLES] + state[HIDDEN];
        if ((state[NEXT_PC] != FINISHED || state[CYCLES] > m->window) && cycles > most)
            most = cycles;
    }
    return most;
}

/* Forget everything but the memory map, and with `keep` the memory. The first `traces` of the pool
 * are then ready to call `pc`. */
EXPORT void machine_start(Machine *m, uint32_t pc, uint32_t sp, unsigned traces, bool keep)
{
    m->traces = traces;
    m->window = 0;
    if (!keep)
        reset_memory(m);
    memset(m->straying, 0, sizeof m->straying);
    clear_stage(m);
    m->control.fault = NO_FAULT;
    m->control.lowest_sp = sp;
    for (size_t trace = 0; trace < traces; trace++) {
        uint32_t *state = memset(state_of(m, trace), 0, ROWS * sizeof *state);
        m->control.before[trace] = 0;
        state[SP] = sp;
        state[LR] = FINISHED | 1;
        state[NEXT_PC] = pc & ~1u;
        if (m->control.levels)
            memset(trace_of(m, trace) - HISTORY, 0, (HISTORY + tail_length(m)) * sizeof(int16_t));
    }
}

void assign_lanes(const Machine *m, Row *row, Value value)
{
    *row = m->acting == UINT64_MAX ? row_of(value) : choose(m->active, row_of(value), *row);
}
