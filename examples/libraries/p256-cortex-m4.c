/* P256-Cortex-M4's inversion modulo the order of P-256, which its header does not declare. */
#include <stddef.h>
#include <stdint.h>

#ifndef __ARM_ARCH_7EM__
#error "P256-Cortex-M4 needs a Cortex-M4"
#endif

void P256_mod_n_inv(uint32_t out[8], const uint32_t in[8]);

int invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    (void)m;
    uint32_t any = 0;
    for (size_t i = 0; i < words; i++)
        any |= x[i];
    P256_mod_n_inv(out, x);
    return (int)((any | (0 - any)) >> 31); /* Only zero has no inverse. */
}
