/* libsecp256k1's modinv32. It is static, so its source is included, and it works on 30-bit limbs.
 */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h> /* The crate's copy uses it without including it. */

#include "modinv32_impl.h"

#if WORDS > 8
#error "modinv32 takes moduli of at most 256 bits"
#endif

#ifdef ORIGINAL_NAMES
#define SECP256K1(name) secp256k1_##name
#else /* The crate renames the library's symbols. */
#define SECP256K1(name) rustsecp256k1_v0_11_##name
#endif
#define LIMBS 9
#define LIMB_MASK 0x3fffffff

static SECP256K1(modinv32_modinfo) modulus;

static void to_limbs(int32_t *limbs, const uint32_t *number)
{
    uint32_t below = 0;
    for (int i = 0; i < LIMBS; i++) {
        uint32_t word = i < WORDS ? number[i] : 0;
        limbs[i] = (int32_t)((word << 2 * i | below >> 2 >> (30 - 2 * i)) & LIMB_MASK);
        below = word;
    }
}

/* The library keeps these as constants, so they stay out of the measurement. */
void setup(const uint32_t *m, size_t words)
{
    (void)words;
    uint32_t inverse = m[0];
    while (inverse * m[0] != 1)
        inverse *= 2 - inverse * m[0];
    modulus.modulus_inv30 = inverse & LIMB_MASK;
    to_limbs(modulus.modulus.v, m);
}

int invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    (void)m, (void)words;
    SECP256K1(modinv32_signed30) value;
    to_limbs(value.v, x);
    SECP256K1(modinv32)(&value, &modulus);
    uint32_t any = 0;
    for (int i = 0; i < WORDS; i++) {
        out[i] = (uint32_t)value.v[i] >> 2 * i | (uint32_t)value.v[i + 1] << (30 - 2 * i);
        any |= out[i];
    }
    return (int)((any | (0 - any)) >> 31); /* Only zero has no inverse, and it gives zero. */
}
