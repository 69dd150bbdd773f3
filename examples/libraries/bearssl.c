/* BearSSL's br_i31_moddiv, as 1 / x. Its numbers are a length word, then 31-bit limbs. */
#include "inner.h"

#define LIMBS ((32 * WORDS + 30) / 31)
#define LIMB_MASK 0x7fffffff

static uint32_t modulus[1 + LIMBS], factor;

static void to_limbs(uint32_t *limbs, const uint32_t *number)
{
    for (size_t i = 0; i < LIMBS; i++) {
        size_t word = 31 * i / 32, shift = 31 * i % 32;
        uint32_t above = word + 1 < WORDS ? number[word + 1] : 0;
        limbs[i] = (number[word] >> shift | above << 1 << (31 - shift)) & LIMB_MASK;
    }
}

void setup(const uint32_t *m, size_t words)
{
    (void)words;
    to_limbs(modulus + 1, m);
    modulus[0] = br_i31_bit_length(modulus + 1, LIMBS);
    factor = br_i31_ninv31(modulus[1]);
}

int invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    (void)m, (void)words;
    uint32_t result[2 + LIMBS] = {modulus[0], 1}, value[1 + LIMBS], scratch[4 * (1 + LIMBS)];
    value[0] = modulus[0];
    to_limbs(value + 1, x);
    uint32_t found = br_i31_moddiv(result, value, modulus, factor, scratch);
    for (size_t i = 0; i < WORDS; i++) {
        const uint32_t *limb = result + 1 + i + i / 31;
        out[i] = limb[0] >> i % 31 | limb[1] << (31 - i % 31);
    }
    return (int)found;
}
