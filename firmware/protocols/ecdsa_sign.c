/* The half of ECDSA signing that inverts the nonce. A few bits of many nonces give away the key. */
#include "invert.h"
#include "protocols.h"

int ecdsa_sign(uint32_t *s, const uint32_t *k, const uint32_t *d, const uint32_t *z,
               const uint32_t *r, const uint32_t *random, const uint32_t *n, size_t words)
{
    montgomery ring = montgomery_for(n, words);
    montgomery_enter(s, r, &ring);
    montgomery_multiply(s, s, d, &ring);
    mod_add(s, s, z, n, words);
    uint32_t exists = protocol_divide(s, s, k, random, &ring);
    exists &= ~limbs_equal_word(r, 0, words) & ~limbs_equal_word(s, 0, words);
    return limbs_result(s, s, exists, words);
}
