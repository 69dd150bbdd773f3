/* Pornin's optimised binary GCD (algorithm 2), on 32-bit words.
 *
 * A round runs `steps` steps of pornin_classic.c on one-word approximations of a and b, which are
 * their `steps` low bits under their 32 - `steps` top bits, then applies them to the full numbers.
 * With 15 steps, as in the revision of 23 August 2020, each round shortens a and b by 15 bits
 * between them. With 16, as on 6 August 2020, some rounds do not, and the loop ends too soon.
 */
#include "../limbs/modular.h"
#include "inversion.h"

/* The combination f a + g b, in two's complement. |f| + |g| <= 2^steps. */
typedef struct {
    uint32_t f, g;
} factors;

/* Approximate a and b, both cut at the length of the longer. One limb or less is kept exactly. */
static void approximate(uint32_t near[2], const uint32_t *a, const uint32_t *b, unsigned steps,
                        size_t words)
{
    uint32_t a_high = 0, a_low = 0, b_high = 0, b_low = 0;
    for (size_t i = 1; i < words; i++) {
        uint32_t empty = mask_zero(a[i] | b[i]);
        a_high = word_select(empty, a_high, a[i]);
        a_low = word_select(empty, a_low, a[i - 1]);
        b_high = word_select(empty, b_high, b[i]);
        b_low = word_select(empty, b_low, b[i - 1]);
    }
    uint32_t zeros = word_leading_zeros(a_high | b_high);
    uint32_t exact = mask_zero(a_high | b_high) | word_hide((1u << steps) - 1);
    near[0] = word_select(exact, a[0], a_high << zeros | a_low >> 1 >> (31 - zeros));
    near[1] = word_select(exact, b[0], b_high << zeros | b_low >> 1 >> (31 - zeros));
}

/* The factors that give 2^steps times the next a, and likewise the next b. */
static void find_factors(factors next[2], uint32_t a, uint32_t b, unsigned steps)
{
    uint32_t f0 = 1, g0 = 0, f1 = 0, g1 = 1;
    for (unsigned i = 0; i < steps; i++) {
        uint32_t odd = mask_odd(a), swap = odd & mask_less(a, b);
        word_cswap(&a, &b, swap);
        word_cswap(&f0, &f1, swap);
        word_cswap(&g0, &g1, swap);
        a = (a - (b & odd)) >> 1;
        f0 -= f1 & odd;
        g0 -= g1 & odd;
        f1 <<= 1;
        g1 <<= 1;
    }
    next[0] = (factors){f0, g0};
    next[1] = (factors){f1, g1};
}

WORD_INLINE uint32_t negate_if(uint32_t mask, uint32_t value)
{
    return (value ^ mask) - mask;
}

/* out = f a + g b, in two's complement on words + 1 limbs. For f < 0, f a = |f| ~a + |f|. */
static void combine(uint32_t *out, const uint32_t *a, const uint32_t *b, factors by, size_t words)
{
    uint32_t f_sign = mask_negative(by.f), f = negate_if(f_sign, by.f), f_carry = f & f_sign;
    uint32_t g_sign = mask_negative(by.g), g = negate_if(g_sign, by.g), g_carry = g & g_sign;
    for (size_t i = 0; i < words; i++) {
        uint32_t limb = word_multiply_add(a[i] ^ f_sign, f, 0, &f_carry);
        out[i] = word_multiply_add(b[i] ^ g_sign, g, limb, &g_carry);
    }
    out[words] = f_carry - (f & f_sign) + g_carry - (g & g_sign);
}

/* a = a / 2^steps, exactly, in two's complement on words + 1 limbs. Returns the mask of a < 0. */
static uint32_t shift_out(uint32_t *a, unsigned steps, size_t words)
{
    uint32_t negative = mask_negative(a[words]);
    for (size_t i = 0; i < words; i++)
        a[i] = a[i] >> steps | a[i + 1] << (32 - steps);
    a[words] = a[words] >> steps | negative << (32 - steps);
    return negative;
}

/* out = |f a + g b| / 2^steps. Returns the factors, negated if the combination was negative. */
static factors next_value(uint32_t *out, const uint32_t *a, const uint32_t *b, factors by,
                          unsigned steps, size_t words)
{
    combine(out, a, b, by, words);
    uint32_t negative = shift_out(out, steps, words);
    limbs_cnegate(out, negative, words);
    return (factors){negate_if(negative, by.f), negate_if(negative, by.g)};
}

/* out = (f u + g v) / 2^steps mod m: a multiple of m clears the low bits, and leaves (-m, 2m). */
static void next_cofactor(uint32_t *out, const uint32_t *u, const uint32_t *v, factors by,
                          unsigned steps, const uint32_t *m, size_t words)
{
    combine(out, u, v, by, words);
    uint32_t multiple = out[0] * word_negated_inverse(m[0]) & ((1u << steps) - 1);
    out[words] += limbs_add_multiple(out, m, multiple, words);
    uint32_t negative = shift_out(out, steps, words);
    out[words] += limbs_cadd(out, m, negative, words);
    mod_reduce_once(out, out[words], m, words);
}

static int invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words, unsigned steps)
{
    /* Two generations of a, b, u and v, with a = u x and b = v x, mod m. */
    enum { A, B, U, V };
    uint32_t state[2][4][words + 1], (*now)[words + 1] = state[0];
    limbs_copy(now[A], x, words);
    limbs_copy(now[B], m, words);
    limbs_set(now[U], 1, words);
    limbs_set(now[V], 0, words);
    size_t needed = 2 * limbs_bit_length(m, words) - 1;
    for (size_t round = 0; round * steps < needed; round++) {
        uint32_t near[2], (*next)[words + 1] = state[(round + 1) % 2];
        factors by[2];
        approximate(near, now[A], now[B], steps, words);
        find_factors(by, near[0], near[1], steps);
        for (int i = 0; i < 2; i++) {
            factors used = next_value(next[A + i], now[A], now[B], by[i], steps, words);
            next_cofactor(next[U + i], now[U], now[V], used, steps, m, words);
        }
        now = next;
    }
    return limbs_result(out, now[V], limbs_equal_word(now[B], 1, words) & mask_odd(m[0]), words);
}

int pornin_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return invert(out, x, m, words, 15);
}

int pornin_faulty_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return invert(out, x, m, words, 16);
}
