/* A row holds one 32-bit value for each lane. The compiler maps it onto the host's vectors. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#ifndef LANES
#define LANES 64
#endif

#define INLINE static inline __attribute__((always_inline))
#define VECTOR(type, name)                                                                         \
    typedef type name __attribute__((vector_size(sizeof(type) * LANES),                            \
                                     aligned(LANES < 32 ? sizeof(type) * LANES : 64)))
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define CONVERT __builtin_convertvector
#define EACH_LANE(lane) for (unsigned lane = 0; lane < LANES; lane++)

VECTOR(uint32_t, Row); /* A mask is a row of all-zero or all-one values. */
VECTOR(int32_t, Signed);
VECTOR(uint64_t, Wide);
VECTOR(int64_t, SignedWide);

typedef uint64_t Lanes; /* A bit for each lane. */
#define ALL_LANES (UINT64_MAX >> (64 - LANES))
#define EACH_OF(lane, lanes)                                                                       \
    for (Lanes left = lanes, lane; left && (lane = __builtin_ctzll(left), true); left &= left - 1)

INLINE unsigned count_of(Lanes lanes)
{
    return __builtin_popcountll(lanes);
}

INLINE Row splat(uint32_t value)
{
    return (Row){0} + value;
}

/* For loops over lanes: a subscript on the row itself makes clang copy all of it each time. */
INLINE const uint32_t *lanes_of(const Row *row)
{
    return (const uint32_t *)row;
}

/* The bits of `yes` where `mask` is set, and those of `no` elsewhere. */
INLINE Row choose(Row mask, Row yes, Row no)
{
    return (yes & mask) | (no & ~mask);
}

/* The mask of the lanes in which bit `index` is set. */
INLINE Row bit_mask(Row row, unsigned index)
{
    return (Row)((Signed)(row << (31 - index)) >> 31);
}

INLINE Row rotate_right(Row row, unsigned amount)
{
    return row >> (amount & 31) | row << (-amount & 31);
}

/* The field of `width` bits from bit `low` up, sign-extended. */
INLINE Signed signed_field(Row row, unsigned low, unsigned width)
{
    return (Signed)(row << (32 - low - width)) >> (32 - width);
}

INLINE Row absolute(Row row)
{
    return (row ^ bit_mask(row, 31)) - bit_mask(row, 31);
}

INLINE Row popcount(Row row)
{
#if __has_builtin(__builtin_elementwise_popcount)
    return __builtin_elementwise_popcount(row);
#else
    EACH_LANE (lane)
        row[lane] = __builtin_popcount(row[lane]);
    return row;
#endif
}

INLINE Row bit_length(Row row)
{
    for (unsigned shift = 1; shift < 32; shift *= 2)
        row |= row >> shift;
    return popcount(row);
}

INLINE uint32_t largest(Row row)
{
#if __has_builtin(__builtin_reduce_max)
    return __builtin_reduce_max(row);
#else
    uint32_t most = 0;
    EACH_LANE (lane)
        most = row[lane] > most ? row[lane] : most;
    return most;
#endif
}

/* The smallest value within `mask`; UINT32_MAX when it is empty. */
INLINE uint32_t smallest(Row row, Row mask)
{
    return ~largest(~row & mask);
}

INLINE bool any(Row row)
{
#if __has_builtin(__builtin_reduce_or)
    return __builtin_reduce_or(row) != 0;
#else
    return largest(row) != 0;
#endif
}

#define EIGHT_FROM(n) n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7
static const uint32_t NATURALS[] = {EIGHT_FROM(0),  EIGHT_FROM(8),  EIGHT_FROM(16), EIGHT_FROM(24),
                                    EIGHT_FROM(32), EIGHT_FROM(40), EIGHT_FROM(48), EIGHT_FROM(56)};

INLINE Row lane_numbers(void)
{
    Row numbers;
    __builtin_memcpy(&numbers, NATURALS, sizeof numbers);
    return numbers;
}
