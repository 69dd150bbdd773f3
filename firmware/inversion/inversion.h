/* The catalogue: modular inversions and greatest common divisors, for any size.
 *
 * Numbers are `words` little-endian 32-bit limbs. Scratch space is on the stack.
 *
 * Requires: x < m; m > 1, and its top limb is not zero; `out` overlaps no input.
 * Returns:  1 with the result in `out`, or 0 with `out` zero: when x has no inverse, or when the
 *           algorithm cannot work with this m.
 * Secret:   x, the result and whether there is one.  Public: the length of m.
 * Power:    unprotected, in constant-time code too.
 */
#ifndef LEAKLAB_INVERSION_H
#define LEAKLAB_INVERSION_H

#include <stddef.h>
#include <stdint.h>

typedef int binary_operation(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words);

/* out = 1 / x mod m, in variable time. eea and ninv take any m, the others an odd one. */
binary_operation eea_invert, ninv_invert, beea_invert, kaliski_invert, si_invert;

/* out = 1 / x mod m, in constant time, for an odd m. */
binary_operation bos_invert, by_invert, hdby_invert, sict_invert;
binary_operation pornin_classic_invert, pornin_invert;

/* The same for a public prime m, and for m = 2^255 - 19 alone. */
binary_operation fermat_invert, chain25519_invert;

/* Exhibits, not for use: one leaks through its addresses, the other misses some inverses. */
binary_operation sict_table_invert, pornin_faulty_invert;

/* out = 2^(32 words) / x mod m, for an odd m. The first two take variable time. */
binary_operation kaliski_montgomery, si_montgomery;
binary_operation bos_montgomery, by_montgomery, hdby_montgomery, sict_montgomery;

/* out = gcd(x, m), for any m, which may be secret too. The first two take variable time. */
binary_operation bea_gcd, si_gcd;
binary_operation bos_gcd, by_gcd, hdby_gcd, sict_gcd;

/* Prepare the table that speeds up bos_invert and bos_montgomery for one public m. */
void bos_setup(const uint32_t *m, size_t words);

/* d = 1 / e mod phi, in constant time. phi is even and secret; e < phi is public. */
int rsa_exponent(uint32_t *d, const uint32_t *e, const uint32_t *phi, size_t words);

/* The same, with another inversion than hdby_invert. Its modulus will be e. */
int rsa_exponent_with(binary_operation *invert, uint32_t *d, const uint32_t *e, const uint32_t *phi,
                      size_t words);

#endif
