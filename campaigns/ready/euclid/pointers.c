/* The larger number is kept first by swapping pointers. No routine is inlined. */
#define ROUTINE static __attribute__((noinline, unused))
#include "words.h"

int euclid(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t n)
{
    uint32_t space[4][n], *u = space[0], *v = space[1], *a = space[2], *c = space[3], *other;
    copy(u, x, n);
    copy(v, m, n);
    set(a, 1, n);
    set(c, 0, n);
    while (!equals(u, 0, n)) {
        while (u[0] % 2 == 0) {
            shift(u, 1, 0, n);
            halve_mod(a, m, n);
        }
        if (compare(u, v, n) < 0) {
            other = u, u = v, v = other;
            other = a, a = c, c = other;
        }
        subtract(u, v, n);
        subtract_mod(a, c, m, n);
    }
    return result(out, c, v, n);
}
