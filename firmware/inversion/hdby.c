/* hdBY: division steps from delta = 1/2, which need a fifth fewer than from delta = 1. */
#include "../limbs/limbs.h"
#include "divsteps.h"
#include "gcd.h"
#include "inversion.h"

/* The proved bound of Wuille, Maxwell and O'Connor for 0 <= g <= f <= 2^bits. */
static divsteps_plan plan(size_t bits)
{
    return (divsteps_plan){.twice_delta = 1, .steps = (45907 * bits + 26313) / 19929};
}

int hdby_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return divsteps_invert(out, x, m, words, plan(limbs_bit_length(m, words)), 0);
}

int hdby_montgomery(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return divsteps_invert(out, x, m, words, plan(limbs_bit_length(m, words)), 32 * words);
}

static void odd_hdby_gcd(uint32_t *a, uint32_t *b, size_t words)
{
    divsteps_gcd(a, b, words, plan(32 * words));
}

int hdby_gcd(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return gcd_with(odd_hdby_gcd, out, x, m, words);
}
