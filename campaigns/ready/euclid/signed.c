/* Compare and branch, with a loop for each number. The cofactors are signed, and are reduced only
 * at the end. */
#include "words.h"

int euclid(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t n)
{
    uint32_t u[n], v[n], a[n + 1], c[n + 1], wide[n + 1];
    copy(u, x, n);
    copy(v, m, n);
    copy(wide, m, n);
    wide[n] = 0;
    set(a, 1, n + 1);
    set(c, 0, n + 1);
    while (!equals(u, 0, n)) {
        while (u[0] % 2 == 0) {
            shift(u, 1, 0, n);
            if (a[0] & 1)
                add(a, wide, n + 1);
            shift(a, 1, a[n] >> 31, n + 1);
        }
        while (v[0] % 2 == 0) {
            shift(v, 1, 0, n);
            if (c[0] & 1)
                add(c, wide, n + 1);
            shift(c, 1, c[n] >> 31, n + 1);
        }
        if (compare(u, v, n) >= 0) {
            subtract(u, v, n);
            subtract(a, c, n + 1);
        } else {
            subtract(v, u, n);
            subtract(c, a, n + 1);
        }
    }
    while (c[n] >> 31)
        add(c, wide, n + 1);
    while (compare(c, wide, n + 1) >= 0)
        subtract(c, wide, n + 1);
    return result(out, c, v, n);
}
