/* ECDSA signing that hides the nonce from its inversion behind a mask: 1 / k = mask / (k mask).
 * A mask hides as many bits as it has, and only if the product is reduced. */
#include "../limbs/vartime.h"
#include "invert.h"
#include "protocols.h"

/* out = a b. */
static void multiply(uint32_t *out, const uint32_t *a, const uint32_t *b, const montgomery *ring)
{
    uint32_t entered[ring->words];
    montgomery_enter(entered, a, ring);
    montgomery_multiply(out, entered, b, ring);
}

/* s = (z + r d) mask inverse, where the inverse is that of k mask, if it `exists`. */
static int finish(uint32_t *s, const uint32_t *inverse, int exists, const uint32_t *d,
                  const uint32_t *z, const uint32_t *r, const uint32_t *mask,
                  const montgomery *ring)
{
    size_t words = ring->words;
    multiply(s, r, d, ring);
    mod_add(s, s, z, ring->m, words);
    multiply(s, s, mask, ring);
    multiply(s, s, inverse, ring);
    uint32_t refused = limbs_equal_word(r, 0, words) | limbs_equal_word(s, 0, words);
    return limbs_result(s, s, ~(refused | mask_zero((uint32_t)exists)), words);
}

int ecdsa_blinded(uint32_t *s, const uint32_t *k, const uint32_t *d, const uint32_t *z,
                  const uint32_t *r, const uint32_t *mask, const uint32_t *random,
                  const uint32_t *n, size_t words)
{
    montgomery ring = montgomery_for(n, words);
    uint32_t product[words], inverse[words];
    multiply(product, k, mask, &ring);
    limbs_set(inverse, 0, words);
    protocol_supply(random);
    int exists = protocol_invert(inverse, product, n, words);
    return finish(s, inverse, exists, d, z, r, mask, &ring);
}

int ecdsa_unreduced(uint32_t *s, const uint32_t *k, const uint32_t *d, const uint32_t *z,
                    const uint32_t *r, const uint32_t *mask, const uint32_t *random,
                    const uint32_t *n, size_t words)
{
    (void)random;
    size_t wide = words + (vartime_bit_length(mask, words) + 31) / 32;
    uint32_t product[wide], inverse[wide], modulus[wide];
    limbs_set(product, 0, wide);
    for (size_t i = 0; words + i < wide; i++)
        product[words + i] = limbs_add_multiple(product + i, k, mask[i], words);
    limbs_set(modulus, 0, wide);
    limbs_copy(modulus, n, words);
    int exists = protocol_invert(inverse, product, modulus, wide);
    montgomery ring = montgomery_for(n, words);
    return finish(s, inverse, exists, d, z, r, mask, &ring);
}
