/* Vectors of SPAN codes. Each codes_*.c builds the kernels on them, for its own WIDTH and TARGET.
 */
#pragma once
#include <string.h>

#include "codes.h"

#define JOIN(name, width) name##_##width
#define NAMED(name, width) JOIN(name, width)

enum {
    CODE_RANGE = 4096, /* A code must lie nearer than this to its pivot. */
    CODE_TRACES = 128, /* Products lie within 2^24, so that so many fit 32 bits. */
    LINE = 32,         /* Codes in a cache line. */
};

typedef int16_t Shorts __attribute__((vector_size(2 * SPAN), aligned(2), may_alias));
typedef uint16_t Bits __attribute__((vector_size(2 * SPAN)));
typedef uint32_t Words __attribute__((vector_size(2 * SPAN)));
typedef int32_t Wide __attribute__((vector_size(4 * SPAN)));
typedef double Doubles __attribute__((vector_size(8 * SPAN), aligned(8), may_alias));

/* These are macros because only a function for TARGET may pass its vectors. A ZIP is within each
 * run of eight samples, as the hosts' own instructions are. */
#if SPAN == 32
#define EACH_EIGHT(list, i) list(i, 0), list(i, 1), list(i, 2), list(i, 3)
#elif SPAN == 16
#define EACH_EIGHT(list, i) list(i, 0), list(i, 1)
#else
#define EACH_EIGHT(list, i) list(i, 0)
#endif
#define TWO(at) at, at + SPAN
#define ZIPPED(i, n) TWO(8 * n + i), TWO(8 * n + i + 1), TWO(8 * n + i + 2), TWO(8 * n + i + 3)
#define FOUR(at) at, at + 1, at + 2, at + 3
#define UNZIPPED(i, n) FOUR(4 * n), FOUR(4 * n + SPAN / 2)
#define ALTERNATE(i, n) 8 * n + i, 8 * n + i + 2, 8 * n + i + 4, 8 * n + i + 6

#define PICK __builtin_shufflevector
#define MAGNITUDE(v) ((Bits)((v) ^ (v) >> 15) - (Bits)((v) >> 15))
#define WIDEN(v) __builtin_convertvector(v, Wide)
#define ZIP(a, b, half) PICK(a, b, EACH_EIGHT(ZIPPED, 4 * half))
#define UNZIP(two) PICK((two)[0], (two)[1], EACH_EIGHT(UNZIPPED, 0))
#define EVERY_OTHER(v, i) PICK(v, v, EACH_EIGHT(ALTERNATE, i))
#define DOT(a, b)                                                                                  \
    ((Words)EVERY_OTHER(WIDEN(a) * WIDEN(b), 0) + (Words)EVERY_OTHER(WIDEN(a) * WIDEN(b), 1))
