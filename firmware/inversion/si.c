/* SI-MI and SI-GCD of Jin and Miyaji (algorithms 7 and 6): the steps of sict_step.h, taken with
 * branches. The number of steps is fixed, but their flow and their time depend on the inputs. */
#include "../limbs/modular.h"
#include "../limbs/vartime.h"
#include "gcd.h"
#include "inversion.h"

/* A value, and its cofactor where one is wanted. */
typedef struct {
    uint32_t *value, *cofactor;
} row;

/* Run from (v, u), with cofactors mod m unless m is null. Returns the row that holds the GCD. */
static row iterate(row v, row u, size_t steps, const uint32_t *m, size_t words)
{
    for (size_t i = 0; i < steps; i++) {
        /* The difference replaces whichever value the step does not need again. */
        bool v_odd = v.value[0] % 2, both_odd = v_odd && u.value[0] % 2;
        row difference = v_odd ? v : u, other = v_odd ? u : v;
        row kept = both_odd ? other : difference, halved = both_odd ? difference : other;
        limbs_sub(difference.value, v.value, u.value, words);
        limbs_halve(halved.value, 0, words);
        if (m) {
            mod_sub(difference.cofactor, v.cofactor, u.cofactor, m, words);
            mod_double(kept.cofactor, m, words);
        }
        bool in_order = vartime_compare(kept.value, halved.value, words) > 0;
        v = in_order ? kept : halved;
        u = in_order ? halved : kept;
    }
    return v;
}

/* out = 2^exponent / x mod m. */
static int invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words, int exponent)
{
    uint32_t v[words], u[words], q[words], r[words];
    size_t steps = 2 * vartime_bit_length(m, words);
    limbs_set(q, 0, words);
    limbs_set(r, 1, words);
    limbs_copy(v, m, words);
    limbs_copy(u, x, words);
    row gcd = iterate((row){v, q}, (row){u, r}, steps, m, words);
    if (m[0] % 2 == 0 || !vartime_equal_word(gcd.value, 1, words))
        return limbs_result(out, x, 0, words);
    limbs_copy(out, gcd.cofactor, words);
    mod_scale(out, exponent - (int)steps, m, words);
    return 1;
}

int si_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return invert(out, x, m, words, 0);
}

int si_montgomery(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return invert(out, x, m, words, 32 * (int)words);
}

static void odd_si_gcd(uint32_t *a, uint32_t *b, size_t words)
{
    limbs_copy(a, iterate((row){a, NULL}, (row){b, NULL}, 2 * 32 * words, NULL, words).value,
               words);
}

int si_gcd(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return gcd_with(odd_si_gcd, out, x, m, words);
}
