/* The callers: steps of public-key schemes that invert a secret, with the inversion left open.
 *
 * Choose it when compiling, and link its sources:
 *     -DINVERT=function        any inversion with the signature of inversion.h
 *     -DINVERT_SETUP=function  its set-up call, if it has one
 *     -DINVERT_SHARED          if it works on shares, as masked_invert does
 *     -DGCD=function           any GCD, for rsa_gcds
 *
 * Numbers are `words` little-endian limbs, below their modulus, and a point is its x, then its y.
 * Outputs overlap no input. Each function returns 1, or 0 with a zero output when it has no result.
 * Each is constant-time if its inversion is. None is protected against power analysis.
 *
 * `random` is read only for an inversion on shares: a uniform number below the inversion's modulus,
 * on its w limbs, then 2 (w + 2) uniform limbs.
 */
#ifndef LEAKLAB_PROTOCOLS_H
#define LEAKLAB_PROTOCOLS_H

#include <stddef.h>
#include <stdint.h>

/* Run the inversion's set-up call, once, for the modulus that the callers below will be given. */
void protocol_setup(const uint32_t *m, size_t words);

/* On y^2 = x^3 - 3x + b mod p, which is the form of P-224, P-256 and P-384.
 * There is no result at infinity, nor from ec_add when the two points share their x. */
int ec_add(uint32_t *sum, const uint32_t *first, const uint32_t *second, const uint32_t *random,
           const uint32_t *p, size_t words);
int ec_double(uint32_t *twice, const uint32_t *point, const uint32_t *random, const uint32_t *p,
              size_t words);

/* product = k * point, for any k of `words` limbs, on a curve of odd order. */
int ec_multiply(uint32_t *product, const uint32_t *k, const uint32_t *point, const uint32_t *b,
                const uint32_t *random, const uint32_t *p, size_t words);

/* s = (z + r d) / k mod n, for the nonce k, the private key d, the digest z, and r, which is the x
 * of ec_multiply(k, generator) mod n. There is no result if k, r or s is zero. */
int ecdsa_sign(uint32_t *s, const uint32_t *k, const uint32_t *d, const uint32_t *z,
               const uint32_t *r, const uint32_t *random, const uint32_t *n, size_t words);

/* The same s, but the inversion is of k mask mod n. There is no result for a mask of zero. */
int ecdsa_blinded(uint32_t *s, const uint32_t *k, const uint32_t *d, const uint32_t *z,
                  const uint32_t *r, const uint32_t *mask, const uint32_t *random,
                  const uint32_t *n, size_t words);

/* An exhibit: the inversion is of the whole product k mask, on as many limbs as that takes.
 * It takes variable time, and needs an inversion that accepts such a number, as beea does. */
int ecdsa_unreduced(uint32_t *s, const uint32_t *k, const uint32_t *d, const uint32_t *z,
                    const uint32_t *r, const uint32_t *mask, const uint32_t *random,
                    const uint32_t *n, size_t words);

/* message = c2 / c1^key mod p. */
int elgamal_decrypt(uint32_t *message, const uint32_t *key, const uint32_t *c1, const uint32_t *c2,
                    const uint32_t *random, const uint32_t *p, size_t words);

/* RSA key generation, from odd p and q of the same length, above the public exponent e > 1. */

/* gcds = gcd(e, p - 1), then gcd(e, q - 1). The primes suit e if both are 1. Always returns 1. */
int rsa_gcds(uint32_t gcds[2], const uint32_t *p, const uint32_t *q, uint32_t e, size_t words);

/* d = 1 / e mod (p - 1)(q - 1), on 2 * words limbs. The inversion's modulus is e. */
int rsa_key(uint32_t *d, const uint32_t *p, const uint32_t *q, uint32_t e, const uint32_t *random,
            size_t words);

/* protocol_setup, for rsa_key. */
void rsa_key_setup(uint32_t e);

#endif
