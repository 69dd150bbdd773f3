/* Unsigned integers as arrays of `words` little-endian 32-bit limbs, without a heap.
 *
 * Unless a contract says otherwise:
 * Requires: words >= 1; masks are all zeros or all ones; `out` is an input or overlaps none.
 * Secret:   every limb, mask and carry.  Public: sizes, shift counts and addresses.
 * Timing:   cycles, branches and addresses depend on public values only.
 * Power:    unprotected.
 */
#ifndef LEAKLAB_LIMBS_H
#define LEAKLAB_LIMBS_H

#include <stddef.h>

#include "word.h"

/* out = value. */
void limbs_set(uint32_t *out, uint32_t value, size_t words);

/* out = a. */
void limbs_copy(uint32_t *out, const uint32_t *a, size_t words);

/* out = mask ? a : 0. Returns 1 or 0 likewise, so that it can end a function that may fail. */
int limbs_result(uint32_t *out, const uint32_t *a, uint32_t mask, size_t words);

/* If mask, a = b. */
void limbs_cmov(uint32_t *a, const uint32_t *b, uint32_t mask, size_t words);

/* If mask, exchange a and b. */
void limbs_cswap(uint32_t *a, uint32_t *b, uint32_t mask, size_t words);

/* out = a + b. Returns the carry, 0 or 1. */
uint32_t limbs_add(uint32_t *out, const uint32_t *a, const uint32_t *b, size_t words);

/* out = a - b. Returns the borrow, 0 or 1. */
uint32_t limbs_sub(uint32_t *out, const uint32_t *a, const uint32_t *b, size_t words);

/* If mask, a += b. Returns the carry, 0 or 1. */
uint32_t limbs_cadd(uint32_t *a, const uint32_t *b, uint32_t mask, size_t words);

/* If mask, a -= b. Returns the borrow, 0 or 1. */
uint32_t limbs_csub(uint32_t *a, const uint32_t *b, uint32_t mask, size_t words);

/* If mask, a = -a in two's complement. */
void limbs_cnegate(uint32_t *a, uint32_t mask, size_t words);

/* a += b * factor. Returns the limb carried out. */
uint32_t limbs_add_multiple(uint32_t *a, const uint32_t *b, uint32_t factor, size_t words);

/* a = 2a + low, where low is 0 or 1. Returns the bit shifted out. */
uint32_t limbs_double(uint32_t *a, uint32_t low, size_t words);

/* a = a / 2, rounded down, with the lowest bit of `high` shifted in at the top. */
void limbs_halve(uint32_t *a, uint32_t high, size_t words);

/* out = a << count and out = a >> count, for any public count. Bits shifted out are lost. */
void limbs_shift_left(uint32_t *out, const uint32_t *a, size_t count, size_t words);
void limbs_shift_right(uint32_t *out, const uint32_t *a, size_t count, size_t words);

/* The mask of a < b. */
uint32_t limbs_less(const uint32_t *a, const uint32_t *b, size_t words);

/* The mask of a == value. */
uint32_t limbs_equal_word(const uint32_t *a, uint32_t value, size_t words);

/* The length of a in bits. Requires a top limb that is not zero. */
size_t limbs_bit_length(const uint32_t *a, size_t words);

/* The bit of a at a public position, 0 or 1. */
WORD_INLINE uint32_t limbs_bit(const uint32_t *a, size_t position)
{
    return a[position / 32] >> (position % 32) & 1u;
}

#endif
