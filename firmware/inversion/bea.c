/* The binary Euclidean algorithm, as the textbooks give it (Jin and Miyaji, algorithm 2).
 * Its sequence of halvings and subtractions shows in a power trace, and gives the inputs away. */
#include "../limbs/vartime.h"
#include "inversion.h"

int bea_gcd(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    uint32_t u[words], v[words];
    size_t twos = 0;
    limbs_copy(u, x, words);
    limbs_copy(v, m, words);
    for (; u[0] % 2 == 0 && v[0] % 2 == 0; twos++) {
        limbs_halve(u, 0, words);
        limbs_halve(v, 0, words);
    }
    while (!vartime_equal_word(u, 0, words)) {
        while (u[0] % 2 == 0)
            limbs_halve(u, 0, words);
        while (v[0] % 2 == 0)
            limbs_halve(v, 0, words);
        if (vartime_compare(u, v, words) >= 0)
            limbs_sub(u, u, v, words);
        else
            limbs_sub(v, v, u, words);
    }
    limbs_shift_left(out, v, twos, words);
    return 1;
}
