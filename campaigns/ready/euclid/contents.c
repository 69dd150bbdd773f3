/* A GCD with no cofactors. The numbers are kept in order by exchanging their words. */
#include "words.h"

int euclid(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t n)
{
    uint32_t v[n];
    copy(out, m, n);
    copy(v, x, n);
    while (!equals(v, 0, n)) {
        while (v[0] % 2 == 0)
            shift(v, 1, 0, n);
        if (compare(out, v, n) > 0)
            exchange(out, v, n);
        subtract(v, out, n);
    }
    return 1;
}
