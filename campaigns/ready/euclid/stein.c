/* Stein's GCD as it is most often printed: the first number is made odd before the loop, by code of
 * its own. There are no cofactors. */
#include "words.h"

int euclid(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t n)
{
    uint32_t v[n];
    copy(out, equals(x, 0, n) ? m : x, n);
    copy(v, m, n);
    while (out[0] % 2 == 0)
        shift(out, 1, 0, n);
    do {
        while (v[0] % 2 == 0)
            shift(v, 1, 0, n);
        if (compare(out, v, n) > 0)
            exchange(out, v, n);
        subtract(v, out, n);
    } while (!equals(v, 0, n));
    return 1;
}
