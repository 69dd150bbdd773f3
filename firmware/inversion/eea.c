/* The extended Euclidean algorithm (Jin and Miyaji, algorithm 1), in variable time.
 * It divides by shifting and subtracting, as Seysen does: most quotients have one or two bits. */
#include "../limbs/vartime.h"
#include "inversion.h"

int eea_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    /* The cofactors alternate in sign, so their sizes are enough; these never exceed m.
     * Mod m, remainder[0] = -cofactor[0] x and remainder[1] = cofactor[1] x. */
    uint32_t remainder[2][words], cofactor[2][words], shifted[words];
    limbs_copy(remainder[0], m, words);
    limbs_copy(remainder[1], x, words);
    limbs_set(cofactor[0], 0, words);
    limbs_set(cofactor[1], 1, words);
    size_t large = 0, small = 1;
    for (; !vartime_equal_word(remainder[small], 0, words); large ^= 1, small ^= 1) {
        do {
            size_t shift = vartime_divide_step(remainder[large], remainder[small], words);
            limbs_shift_left(shifted, cofactor[small], shift, words);
            limbs_add(cofactor[large], cofactor[large], shifted, words);
        } while (vartime_compare(remainder[large], remainder[small], words) >= 0);
    }
    if (large == 0)
        limbs_sub(cofactor[0], m, cofactor[0], words);
    return limbs_result(out, cofactor[large], limbs_equal_word(remainder[large], 1, words), words);
}
