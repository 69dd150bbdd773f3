/* Bos's constant-time form of Kaliski's almost inverse (his algorithm 2).
 *
 * Every step halves u or v, after subtracting the other if both are odd, until u = v = gcd. The
 * paper computes all four branches and selects; here the same masks select the operands instead.
 */
#include "../limbs/modular.h"
#include "bos_correction.h"
#include "gcd.h"
#include "inversion.h"

/* What one step does, as masks. Once u = v it is no longer active, and changes nothing. */
typedef struct {
    uint32_t active, on_v, subtract;
} decision;

/* Out of line, so that the papers' campaigns can count the steps. */
static __attribute__((noinline)) decision decide(const uint32_t *u, const uint32_t *v, size_t words)
{
    uint32_t carry = 1, different = 0;
    for (size_t i = 0; i < words; i++)
        different |= word_add(u[i], ~v[i], &carry);
    uint32_t active = ~mask_zero(different), u_odd = mask_odd(u[0]), v_odd = mask_odd(v[0]);
    return (decision){active, u_odd & ~(v_odd & mask_odd(carry)), active & u_odd & v_odd};
}

/* Leaves the value to halve, not yet halved, in u, and the other in v. */
static void subtract_values(uint32_t *u, uint32_t *v, decision step, size_t words)
{
    uint32_t carry = 1;
    for (size_t i = 0; i < words; i++) {
        uint32_t moving = u[i], resting = v[i];
        word_cswap(&moving, &resting, step.on_v);
        u[i] = word_add(moving, ~(resting & step.subtract), &carry);
        v[i] = resting;
    }
}

static void step_values(uint32_t *u, uint32_t *v, decision step, size_t words)
{
    subtract_values(u, v, step, words);
    uint32_t shift = step.active & 1u, above = 0;
    for (size_t i = words; i-- > 0;) {
        uint32_t limb = u[i], resting = v[i];
        uint32_t moving = limb >> shift | (above & shift) << 31;
        above = limb;
        word_cswap(&moving, &resting, step.on_v);
        u[i] = moving;
        v[i] = resting;
    }
}

/* r goes with u, and s with v. Since m = u s + v r, neither needs reducing. */
static void step_cofactors(uint32_t *r, uint32_t *s, decision step, size_t words)
{
    uint32_t sum_carry = 0, double_carry = 0;
    for (size_t i = 0; i < words; i++) {
        uint32_t summed = r[i], doubled = s[i];
        word_cswap(&summed, &doubled, step.on_v);
        summed = word_add(summed, doubled & step.subtract, &sum_carry);
        doubled = word_add(doubled, doubled & step.active, &double_carry);
        word_cswap(&summed, &doubled, step.on_v);
        r[i] = summed;
        s[i] = doubled;
    }
}

/* out = 2^exponent / x mod m. */
static int invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words, int exponent)
{
    uint32_t u[words], v[words], r[words], s[words], k = 0;
    size_t steps = 2 * limbs_bit_length(m, words);
    limbs_copy(u, m, words);
    limbs_copy(v, x, words);
    limbs_set(r, 0, words);
    limbs_set(s, 1, words);
    for (size_t i = 0; i < steps; i++) {
        decision step = decide(u, v, words);
        step_values(u, v, step, words);
        step_cofactors(r, s, step, words);
        k += step.active & 1u;
    }
    bos_correct(s, k, exponent, m, words); /* s was 2^k / x. */
    return limbs_result(out, s, limbs_equal_word(u, 1, words) & mask_odd(m[0]), words);
}

int bos_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return invert(out, x, m, words, 0);
}

int bos_montgomery(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return invert(out, x, m, words, 32 * (int)words);
}

static void odd_bos_gcd(uint32_t *u, uint32_t *v, size_t words)
{
    for (size_t i = 0; i < 2 * 32 * words; i++)
        step_values(u, v, decide(u, v, words), words);
}

int bos_gcd(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return gcd_with(odd_bos_gcd, out, x, m, words);
}
