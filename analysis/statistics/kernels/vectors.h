/* The vector instruction sets that the kernels are compiled for. */
#ifndef LEAKLAB_VECTORS_H
#define LEAKLAB_VECTORS_H

#include <stddef.h>

#define TARGET_AVX2 __attribute__((target("avx2")))
#define TARGET_AVX512 __attribute__((target("avx512f,avx512bw")))

#define INLINE static inline __attribute__((always_inline))

INLINE size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Expands `define(width, target)` for each of them. */
#ifdef __x86_64__
#define EACH_WIDTH(define)                                                                         \
    define(portable, ) define(avx2, TARGET_AVX2) define(avx512, TARGET_AVX512)
#else
#define EACH_WIDTH(define) define(portable, )
#endif

enum vectors { PORTABLE, AVX2, AVX512 };

/* The widest set that both this processor and its operating system support. */
enum vectors widest_vectors(void);

#endif
