/* Seysen's NINV, in variable time: plain Euclid on f x + 1 and f m, where f = 3 * 2^length(m).
 * The cofactor rides along in the low half of each remainder, and the one near f is f + 1 / x. */
#include "../limbs/vartime.h"
#include "inversion.h"

/* out = 3 a * 2^bits, from `words` limbs to `wide`. */
static void extend(uint32_t *out, size_t wide, const uint32_t *a, size_t bits, size_t words)
{
    limbs_set(out, 0, wide);
    out[words] = limbs_add_multiple(out, a, 3, words);
    limbs_shift_left(out, out, bits, wide);
}

int ninv_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    size_t bits = vartime_bit_length(m, words), wide = 2 * words + 1;
    uint32_t first[wide], second[wide], *u = first, *v = second;
    extend(u, wide, x, bits, words);
    extend(v, wide, m, bits, words);
    u[0] |= 1;

    /* With this f, lengths decide: f - m and f + m both have bits + 2 bits. */
    while (vartime_bit_length(v, wide) > bits + 2) {
        while (vartime_compare(u, v, wide) >= 0)
            vartime_divide_step(u, v, wide);
        uint32_t *remainder = u;
        u = v;
        v = remainder;
    }
    if (vartime_bit_length(v, wide) < bits + 2)
        return limbs_result(out, v, 0, words);

    const uint32_t one = 1;
    extend(u, wide, &one, bits, 1);
    if (limbs_sub(v, v, u, wide))
        limbs_add(v, v, m, words);
    limbs_copy(out, v, words);
    return 1;
}
