/* SICT-MI as Jin and Miyaji print it (algorithm 8): each step sorts by looking its results up in
 * two-entry tables. The paper calls the look-ups independent of the secret. Their index is a
 * comparison of secret values, so time and flow are constant but the addresses are not. */
#include "inversion.h"
#include "sict_step.h"

int sict_table_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    /* A value and its cofactor, side by side: (v, q) and (u, r), and the table of (t1, t3) and
     * (t2, t4), which is the paper's sort1 and sort2. */
    uint32_t larger[2 * words], smaller[2 * words], sort[2][2 * words];
    size_t steps = 2 * limbs_bit_length(m, words);
    limbs_copy(larger, m, words);
    limbs_copy(smaller, x, words);
    limbs_set(larger + words, 0, words);
    limbs_set(smaller + words, 1, words);
    for (size_t step = 0; step < steps; step++) {
        sict_case row = sict_classify(larger, smaller);
        limbs_copy(sort[0], larger, 2 * words);
        limbs_copy(sort[1], smaller, 2 * words);
        sict_step_values(sort[0], sort[1], row, words);
        sict_step_cofactors(sort[0] + words, sort[1] + words, row, m, words);
        uint32_t s = word_hide(~limbs_less(sort[1], sort[0], words) & 1u), z = word_hide(s ^ 1u);
        /* The look-ups. word_hide keeps them here, where a compiler would call memcpy. */
        for (size_t i = 0; i < 2 * words; i++) {
            larger[i] = word_hide(sort[s][i]);
            smaller[i] = word_hide(sort[z][i]);
        }
    }
    uint32_t *q = larger + words;
    mod_scale(q, -(int)steps, m, words);
    return limbs_result(out, q, limbs_equal_word(larger, 1, words) & mask_odd(m[0]), words);
}
