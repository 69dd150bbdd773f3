/* The binary extended Euclidean algorithm, as the textbooks give it (Jin and Miyaji, algorithm 3).
 * Its sequence of halvings and subtractions shows in a power trace, and gives x away. */
#include "../limbs/vartime.h"
#include "inversion.h"

/* Kept out of line, like the limb routines, so that each has one shape in a trace. */
#define STEP static __attribute__((noinline))

/* value = value / 2, and cofactor = cofactor / 2 mod m. */
STEP void halve(uint32_t *value, uint32_t *cofactor, const uint32_t *m, size_t words)
{
    uint32_t carry = 0;
    limbs_halve(value, 0, words);
    if (cofactor[0] & 1)
        carry = limbs_add(cofactor, cofactor, m, words);
    limbs_halve(cofactor, carry, words);
}

/* a = a - b mod m. */
STEP void subtract_cofactor(uint32_t *a, const uint32_t *b, const uint32_t *m, size_t words)
{
    if (limbs_sub(a, a, b, words))
        limbs_add(a, a, m, words);
}

int beea_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    if (m[0] % 2 == 0)
        return limbs_result(out, x, 0, words);
    uint32_t u[words], v[words], a[words], c[words]; /* u = a x and v = c x, mod m. */
    limbs_copy(u, x, words);
    limbs_copy(v, m, words);
    limbs_set(a, 1, words);
    limbs_set(c, 0, words);
    while (!vartime_equal_word(u, 0, words)) {
        while (u[0] % 2 == 0)
            halve(u, a, m, words);
        while (v[0] % 2 == 0)
            halve(v, c, m, words);
        if (vartime_compare(u, v, words) >= 0) {
            limbs_sub(u, u, v, words);
            subtract_cofactor(a, c, m, words);
        } else {
            limbs_sub(v, v, u, words);
            subtract_cofactor(c, a, m, words);
        }
    }
    return limbs_result(out, c, limbs_equal_word(v, 1, words), words);
}
