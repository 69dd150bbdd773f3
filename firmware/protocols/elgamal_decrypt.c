/* ElGamal decryption, which inverts the shared secret c1^key. */
#include "invert.h"
#include "protocols.h"

/* out = base^exponent. It multiplies at every bit, and keeps the product under a mask. */
static void power(uint32_t *out, const uint32_t *base, const uint32_t *exponent,
                  const montgomery *ring)
{
    size_t words = ring->words;
    uint32_t factor[words], product[words];
    montgomery_enter(factor, base, ring);
    limbs_set(out, 1, words);
    montgomery_enter(out, out, ring);
    for (size_t position = limbs_bit_length(ring->m, words); position-- > 0;) {
        montgomery_multiply(out, out, out, ring);
        montgomery_multiply(product, out, factor, ring);
        limbs_cmov(out, product, mask_odd(limbs_bit(exponent, position)), words);
    }
    montgomery_leave(out, out, ring);
}

int elgamal_decrypt(uint32_t *message, const uint32_t *key, const uint32_t *c1, const uint32_t *c2,
                    const uint32_t *random, const uint32_t *p, size_t words)
{
    montgomery field = montgomery_for(p, words);
    uint32_t shared[words];
    power(shared, c1, key, &field);
    uint32_t exists = protocol_divide(message, c2, shared, random, &field);
    return limbs_result(message, message, exists, words);
}
