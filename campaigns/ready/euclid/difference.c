/* Knuth's algorithm B, with no cofactors. A signed difference is halved until it is odd, and then
 * its sign says which number it replaces. */
#include "words.h"

int euclid(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t n)
{
    uint32_t v[n], t[n], negative = 0;
    copy(v, m, n);
    copy(out, m, n);
    copy(t, x, n);
    while (!equals(t, 0, n)) {
        while (t[0] % 2 == 0)
            shift(t, 1, negative, n);
        if (negative) {
            negate(t, n);
            copy(v, t, n);
        } else {
            copy(out, t, n);
        }
        copy(t, out, n);
        negative = subtract(t, v, n);
    }
    return 1;
}
