/* The RSA private exponent, d = 1 / e mod phi.
 *
 * phi is even, which no binary inversion can take as its modulus, so the roles are swapped:
 * with t = 1 / phi mod e, d = (1 + phi (e - t)) / e. Constant-time in phi if the inversion is.
 */
#include "../limbs/modular.h"
#include "../limbs/vartime.h"
#include "inversion.h"

/* a = a / e mod 2^(32 words), for an odd e: the quotient itself if e divides a and it fits. */
static void divide_exactly(uint32_t *a, const uint32_t *e, size_t words)
{
    uint32_t factor = word_negated_inverse(e[0]);
    limbs_cnegate(a, ~0u, words);
    for (size_t i = 0; i < words; i++) {
        uint32_t digit = a[i] * factor;
        limbs_add_multiple(a + i, e, digit, words - i); /* Clears limb i. */
        a[i] = digit;
    }
}

int rsa_exponent_with(binary_operation *invert, uint32_t *d, const uint32_t *e, const uint32_t *phi,
                      size_t words)
{
    if (e[0] % 2 == 0)
        return limbs_result(d, e, 0, words);
    if (vartime_equal_word(e, 1, words))
        return limbs_result(d, e, ~0u, words);

    size_t e_words = (vartime_bit_length(e, words) + 31) / 32;
    uint32_t residue[e_words], t[e_words];
    mod_reduce(residue, phi, words, e, e_words);
    uint32_t exists = mask_odd((uint32_t)invert(t, residue, e, e_words));
    limbs_sub(t, e, t, e_words);

    limbs_set(d, 1, words);
    for (size_t i = 0; i < e_words; i++)
        limbs_add_multiple(d + i, phi, t[i], words - i);
    divide_exactly(d, e, words);
    return limbs_result(d, d, exists, words);
}
