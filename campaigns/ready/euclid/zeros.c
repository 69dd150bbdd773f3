/* Counts the trailing zeros and shifts them out at once. Each number's own arm does that, and so
 * does a third copy before the loop. */
#include "words.h"

ROUTINE void make_odd(uint32_t *value, uint32_t *cofactor, const uint32_t *m, size_t n)
{
    while (value[0] % 2 == 0) {
        unsigned zeros = (unsigned)__builtin_ctz(value[0] | 1u << 31);
        shift(value, zeros, 0, n);
        while (zeros--)
            halve_mod(cofactor, m, n);
    }
}

int euclid(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t n)
{
    uint32_t u[n], v[n], a[n], c[n];
    if (equals(x, 0, n))
        return result(out, x, x, n);
    copy(u, x, n);
    copy(v, m, n);
    set(a, 1, n);
    set(c, 0, n);
    make_odd(u, a, m, n);
    for (int order; (order = compare(u, v, n));) {
        if (order > 0) {
            subtract(u, v, n);
            subtract_mod(a, c, m, n);
            make_odd(u, a, m, n);
        } else {
            subtract(v, u, n);
            subtract_mod(c, a, m, n);
            make_odd(v, c, m, n);
        }
    }
    return result(out, a, u, n);
}
