/* A step of RSA with the CRT, where the modulus itself is secret: (a - b) mod p, for a, b < p. */
#include <stddef.h>
#include <stdint.h>

#define WORDS 16

/* out = a + ((b ^ flip) & mask) + (flip & 1). Returns the carry. */
static uint32_t add(uint32_t *out, const uint32_t *a, const uint32_t *b, uint32_t flip,
                    uint32_t mask)
{
    uint64_t sum = (uint64_t)(flip & 1) << 32;
    __asm__("" : "+r"(mask)); /* Hide its two values, or the compiler may branch. */
    for (size_t i = 0; i < WORDS; i++) {
        sum = (sum >> 32) + a[i] + ((b[i] ^ flip) & mask);
        out[i] = (uint32_t)sum;
    }
    return (uint32_t)(sum >> 32);
}

void subtract_mod(uint32_t *out, const uint32_t *a, const uint32_t *b, const uint32_t *p)
{
    uint32_t carry = add(out, a, b, UINT32_MAX, UINT32_MAX);
    add(out, out, p, 0, carry - 1);
}

void subtract_mod_branching(uint32_t *out, const uint32_t *a, const uint32_t *b, const uint32_t *p)
{
    if (!add(out, a, b, UINT32_MAX, UINT32_MAX))
        add(out, out, p, 0, UINT32_MAX);
}
