/* The step of RSA key generation that checks the primes against e. As in the libraries that were
 * attacked through it, the GCD gets p - 1 and q - 1 whole, not first reduced mod e. */
#include "../inversion/inversion.h"
#include "../limbs/limbs.h"
#include "protocols.h"

binary_operation GCD;

static uint32_t gcd_with_predecessor(uint32_t e, const uint32_t *prime, size_t words)
{
    uint32_t exponent[words], predecessor[words], gcd[words];
    limbs_set(exponent, e, words);
    limbs_copy(predecessor, prime, words);
    predecessor[0] &= ~1u;
    GCD(gcd, exponent, predecessor, words);
    return gcd[0];
}

int rsa_gcds(uint32_t gcds[2], const uint32_t *p, const uint32_t *q, uint32_t e, size_t words)
{
    gcds[0] = gcd_with_predecessor(e, p, words);
    gcds[1] = gcd_with_predecessor(e, q, words);
    return 1;
}
