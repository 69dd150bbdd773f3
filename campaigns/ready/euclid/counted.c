/* A GCD with no cofactors, that counts trailing zeros in a loop and swaps pointers. */
#include "words.h"

int euclid(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t n)
{
    uint32_t space[2][n], *u = space[0], *v = space[1];
    copy(u, x, n);
    copy(v, m, n);
    while (!equals(u, 0, n)) {
        unsigned zeros = 0;
        while (zeros < 31 && !(u[0] >> zeros & 1))
            zeros++;
        if (zeros)
            shift(u, zeros, 0, n);
        if (u[0] % 2 == 0)
            continue;
        if (compare(u, v, n) < 0) {
            uint32_t *other = u;
            u = v;
            v = other;
        }
        subtract(u, v, n);
    }
    copy(out, v, n);
    return 1;
}
