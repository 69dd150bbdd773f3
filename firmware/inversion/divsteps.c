#include "divsteps.h"

#include "../limbs/modular.h"

/* What one step does, as masks. A step that swaps is also odd. */
typedef struct {
    uint32_t odd, swap;
} decision;

WORD_INLINE decision decide(uint32_t *twice_delta, uint32_t g)
{
    uint32_t odd = mask_odd(g), swap = odd & mask_negative(0u - *twice_delta);
    *twice_delta = (*twice_delta ^ swap) - swap + 2;
    return (decision){odd, swap};
}

/* f and g are in two's complement, on words + 1 limbs; the top one holds only the sign. */
static void step_values(uint32_t *f, uint32_t *g, decision step, size_t words)
{
    uint32_t carry = step.swap & 1u;
    uint32_t below = word_add(g[0], (f[0] ^ step.swap) & step.odd, &carry);
    f[0] = word_select(step.swap, g[0], f[0]);
    for (size_t i = 1; i <= words; i++) {
        uint32_t f_limb = f[i], g_limb = g[i];
        f[i] = word_select(step.swap, g_limb, f_limb);
        uint32_t sum = word_add(g_limb, (f_limb ^ step.swap) & step.odd, &carry);
        g[i - 1] = below >> 1 | sum << 31;
        below = sum;
    }
    g[words] = mask_negative(below);
}

/* The same step on the cofactors, mod m. It doubles q where it should halve r. */
static void step_cofactors(uint32_t *q, uint32_t *r, decision step, const uint32_t *m, size_t words)
{
    /* r - q, r + q - m or r - m: each lies in [-m, m), and carries unless it is negative. */
    uint32_t carry = 1, m_carry = 0;
    for (size_t i = 0; i < words; i++) {
        uint32_t q_limb = q[i], r_limb = r[i];
        q[i] = word_select(step.swap, r_limb, q_limb);
        r_limb = word_add(r_limb, (q_limb ^ step.swap) & step.odd, &carry);
        r[i] = word_add(r_limb, ~(m[i] | step.swap), &m_carry);
    }
    limbs_cadd(r, m, ~mask_odd(carry | m_carry), words);
    mod_double(q, m, words);
}

int divsteps_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words,
                    divsteps_plan plan, size_t exponent)
{
    /* After i steps, 2^i f = q x and 2^i g = r x, mod m. */
    uint32_t f[words + 1], g[words + 1], q[words], r[words];
    limbs_copy(f, m, words);
    limbs_copy(g, x, words);
    f[words] = g[words] = 0;
    limbs_set(q, 0, words);
    limbs_set(r, 1, words);
    for (size_t i = 0; i < plan.steps; i++) {
        decision step = decide(&plan.twice_delta, g[0]);
        step_values(f, g, step, words);
        step_cofactors(q, r, step, m, words);
    }
    limbs_cnegate(f, f[words], words);
    mod_cnegate(q, f[words], m, words);
    mod_scale(q, (int)exponent - (int)plan.steps, m, words);
    return limbs_result(out, q, limbs_equal_word(f, 1, words) & mask_odd(m[0]), words);
}

void divsteps_gcd(uint32_t *f, uint32_t *g, size_t words, divsteps_plan plan)
{
    for (size_t i = 0; i < plan.steps; i++)
        step_values(f, g, decide(&plan.twice_delta, g[0]), words);
    limbs_cnegate(f, f[words], words);
}
