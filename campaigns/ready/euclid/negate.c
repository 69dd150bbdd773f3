/* No comparison: it subtracts, and puts things right if the difference is negative. One halving
 * in each turn of the loop. */
#include "words.h"

int euclid(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t n)
{
    uint32_t u[n], v[n], a[n], c[n];
    copy(u, x, n);
    copy(v, m, n);
    set(a, 1, n);
    set(c, 0, n);
    while (!equals(u, 0, n)) {
        if (u[0] & 1) {
            if (subtract(u, v, n)) {
                add(v, u, n);
                negate(u, n);
                exchange(a, c, n);
            }
            subtract_mod(a, c, m, n);
        }
        shift(u, 1, 0, n);
        halve_mod(a, m, n);
    }
    return result(out, c, v, n);
}
