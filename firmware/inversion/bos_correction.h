/* Removes the secret power of two that Bos's algorithm leaves in its result.
 *
 * Define BOS_WORDS as the size of the modulus and BOS_RAM as the device's RAM in bytes. If a table
 * of 128 * BOS_WORDS^2 bytes fits in two thirds of that RAM, bos_setup fills one, and each
 * correction scans it. Otherwise, or for another modulus, the correction is by masked halvings.
 */
#ifndef LEAKLAB_BOS_CORRECTION_H
#define LEAKLAB_BOS_CORRECTION_H

#include <stddef.h>
#include <stdint.h>

/* s = s * 2^(exponent - k) mod m, where m is public, odd and n bits long.
 * k is secret. It lies in [n - 1, 2n - 2] when there is an inverse; any other k is harmless. */
void bos_correct(uint32_t *s, uint32_t k, int exponent, const uint32_t *m, size_t words);

#endif
