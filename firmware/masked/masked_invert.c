/* Inversion under a multiplicative mask r, between additive masks: 1 / x = r / (x r).
 *
 * The work falls into phases. All that one phase touches is, taken together, independent of a
 * non-zero x, so the compiler may arrange it as it likes. Values of different phases are not, and
 * scrub() keeps them from following each other in a register, a stack slot or on a bus.
 *
 *     phase                              touches    independent of x because
 *     r, s = random                      r, s
 *     a = x0 r                           x0, r      x0 is uniform
 *     b = x1 r                           x1, r      x1 is uniform
 *     w = 1 / (a + b) - s                a, b, s    (a, b) is uniform among pairs with a + b != 0
 *     out0 = w r                         w, r       s makes w uniform
 *     out1 = s r                         s, r
 *
 * Products are Montgomery products. The factor that they bring in before the inversion cancels the
 * one that they bring in after it.
 */
#include "masked_invert.h"

#include "fast_internal.h"
#include "fast_invert.h"

/* A function that handles secrets, and must take them with it when it returns. Being a real call,
 * it restores r4-r11, so masked_invert itself never holds more than pointers. */
#define PHASE static __attribute__((noinline))

/* No less than the stack that multiply() takes with its callees. The inversion goes deeper, but
 * no other phase follows it down there. */
#ifdef __OPTIMIZE__
#define SCRUB_BYTES 256
#else
#define SCRUB_BYTES 640
#endif

typedef struct {
    const uint32_t *m;
    size_t words;
    uint32_t factor; /* -m^-1 mod 2^32 */
} modulus;

/* Zero what a phase leaves behind: the scratch registers, its stack frame, and the last values on
 * the operand, result and memory buses. */
PHASE void scrub(void)
{
#ifdef __thumb__
    __asm__ volatile(".syntax unified\n"
                     "movs r0, #0\n"
                     "movs r1, #0\n"
                     "movs r2, #0\n"
                     "movs r3, #0\n"
                     "mov r12, r0\n"
                     ".rept %c0\n push {r0-r3}\n .endr\n"
                     "pop {r0-r3}\n"
                     ".rept %c0 - 1\n add sp, #16\n .endr\n"
                     "muls r0, r1, r0\n"
                     "adds r0, r2, r3\n"
                     :
                     : "i"(SCRUB_BYTES / 16)
                     : "r0", "r1", "r2", "r3", "r12", "cc", "memory");
#endif
}

/* Return the low word of a b + c + *carry, and leave the high word in *carry. */
static inline __attribute__((always_inline)) uint32_t multiply_add(uint32_t a, uint32_t b,
                                                                   uint32_t c, uint32_t *carry)
{
#if FAST_LONG_MULTIPLY
    uint64_t sum = (uint64_t)a * b + c + *carry;
    *carry = (uint32_t)(sum >> 32);
    return (uint32_t)sum;
#else
    /* Opaque, or the compiler may put the long multiply back together. */
    uint32_t a0 = opaque(a & 0xffff), a1 = a >> 16, b0 = opaque(b & 0xffff), b1 = b >> 16;
    uint32_t low = a0 * b0 + (c & 0xffff) + (*carry & 0xffff);
    uint32_t cross = a0 * b1 + (c >> 16) + (*carry >> 16);
    uint32_t middle = a1 * b0 + (cross & 0xffff) + (low >> 16);
    *carry = a1 * b1 + (cross >> 16) + (middle >> 16);
    return middle << 16 | (low & 0xffff);
#endif
}

/* a += b & mask; returns the carry. */
static uint32_t add_masked(uint32_t *a, const uint32_t *b, uint32_t mask, size_t words)
{
    uint64_t sum = 0;
    mask = opaque(mask);
    for (size_t i = 0; i < words; i++) {
        sum = (sum >> 32) + a[i] + (b[i] & mask);
        a[i] = (uint32_t)sum;
    }
    return (uint32_t)(sum >> 32);
}

/* a = a + 2^(32 words) top - b, plus m if that is negative. It must then lie in [0, m). */
PHASE void subtract(uint32_t *a, uint32_t top, const uint32_t *b, const modulus *mod)
{
    uint64_t sum = UINT64_C(1) << 32;
    for (size_t i = 0; i < mod->words; i++) {
        sum = (sum >> 32) + a[i] + (uint32_t)~b[i];
        a[i] = (uint32_t)sum;
    }
    add_masked(a, mod->m, top + (uint32_t)(sum >> 32) - 1, mod->words);
}

PHASE void clear(volatile uint32_t *a, size_t words)
{
    for (size_t i = 0; i < words; i++)
        a[i] = 0;
}

/* out = a b / 2^(32 b_words) mod m, for a < m and any b. out overlaps neither. */
PHASE void multiply(uint32_t *out, const uint32_t *a, const uint32_t *b, size_t b_words,
                    const modulus *mod)
{
    const uint32_t *m = mod->m;
    size_t words = mod->words;
    uint32_t top = 0; /* out stays below 2 m; this is its extra bit. */
    clear(out, words);
    for (const uint32_t *end = b + b_words; b != end; b++) {
        uint32_t word = *b, carry = 0, m_carry = 0;
        uint32_t low = multiply_add(a[0], word, out[0], &carry);
        uint32_t k = low * mod->factor;
        multiply_add(m[0], k, low, &m_carry);
        for (size_t i = 1; i < words; i++)
            out[i - 1] = multiply_add(m[i], k, multiply_add(a[i], word, out[i], &carry), &m_carry);
        uint64_t high = (uint64_t)top + carry + m_carry;
        out[words - 1] = (uint32_t)high;
        top = (uint32_t)(high >> 32);
    }
    subtract(out, top, m, mod);
}

/* Replace 0, which would erase the secret, by 1. */
PHASE void make_nonzero(uint32_t *a, size_t words)
{
    uint32_t any = 0;
    for (size_t i = 0; i < words; i++)
        any |= a[i];
    a[0] |= is_zero(any);
}

/* a = 1 / (a + b) - s. Returns whether the inverse exists. */
PHASE int invert_sum(uint32_t *a, const uint32_t *b, const uint32_t *s, const modulus *mod)
{
    subtract(a, add_masked(a, b, UINT32_MAX, mod->words), mod->m, mod);
    int found = fast_invert(a, a, mod->m, mod->words);
    subtract(a, 0, s, mod);
    return found;
}

int masked_invert(uint32_t *out0, uint32_t *out1, const uint32_t *x0, const uint32_t *x1,
                  const uint32_t *random, const uint32_t *m, size_t words)
{
    if (words == 0 || words > FAST_INVERT_MAX_WORDS)
        return 0;
    const modulus mod = {m, words, montgomery_factor(m[0])};
    uint32_t scratch[4 * words];
    uint32_t *r = scratch, *s = r + words, *a = s + words, *b = a + words;
    scrub();

    /* Two spare words each bring r and s within 2^-64 of uniform. */
    clear(a, words);
    a[0] = 1;
    multiply(r, a, random, words + 2, &mod);
    multiply(s, a, random + words + 2, words + 2, &mod);
    make_nonzero(r, words);
    scrub();

    multiply(a, r, x0, words, &mod);
    scrub();

    multiply(b, r, x1, words, &mod);
    scrub();

    int found = invert_sum(a, b, s, &mod);
    scrub();

    multiply(out0, r, a, words, &mod);
    scrub();

    multiply(out1, r, s, words, &mod);
    scrub();

    clear(scratch, 4 * words);
    return found;
}
