/* BY: Bernstein and Yang's division steps as they published them, from delta = 1. */
#include "../limbs/limbs.h"
#include "divsteps.h"
#include "gcd.h"
#include "inversion.h"

/* Wuille computed the tighter bound for 0 <= g <= f <= 2^bits, from 8 to 6606 bits.
 * Elsewhere the one that Bernstein and Yang proved applies. */
static size_t steps(size_t bits)
{
    if (bits < 8 || bits > 6606)
        return (49 * bits + 80) / 17;
    size_t even = 2 * ((2455 * bits + 1402) / 1736), odd = 2 * ((2455 * bits + 1676) / 1736) - 1;
    return even > odd ? even : odd;
}

static divsteps_plan plan(size_t bits)
{
    return (divsteps_plan){.twice_delta = 2, .steps = steps(bits)};
}

int by_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return divsteps_invert(out, x, m, words, plan(limbs_bit_length(m, words)), 0);
}

int by_montgomery(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return divsteps_invert(out, x, m, words, plan(limbs_bit_length(m, words)), 32 * words);
}

static void odd_by_gcd(uint32_t *a, uint32_t *b, size_t words)
{
    divsteps_gcd(a, b, words, plan(32 * words));
}

int by_gcd(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return gcd_with(odd_by_gcd, out, x, m, words);
}
