/* The step of RSA key generation that derives the private exponent from the primes. */
#include "invert.h"
#include "protocols.h"

void rsa_key_setup(uint32_t e)
{
    protocol_setup(&e, 1);
}

int rsa_key(uint32_t *d, const uint32_t *p, const uint32_t *q, uint32_t e, const uint32_t *random,
            size_t words)
{
    uint32_t p_less_one[words], phi[2 * words], exponent[2 * words];
    limbs_copy(p_less_one, p, words);
    p_less_one[0] &= ~1u;
    limbs_set(phi, 0, words);
    for (size_t i = 0; i < words; i++) {
        uint32_t digit = i == 0 ? q[0] & ~1u : q[i]; /* Of q - 1. */
        phi[words + i] = limbs_add_multiple(phi + i, p_less_one, digit, words);
    }
    limbs_set(exponent, e, 2 * words);
    protocol_supply(random);
    return rsa_exponent_with(protocol_invert, d, exponent, phi, 2 * words);
}
