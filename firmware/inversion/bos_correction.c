#include "bos_correction.h"

#include "../limbs/montgomery.h"
#include "inversion.h"

#if defined(BOS_WORDS) && defined(BOS_RAM) && 128 * BOS_WORDS * BOS_WORDS <= BOS_RAM / 3 * 2
#define TABLE_WORDS BOS_WORDS
#else
#define TABLE_WORDS 0
#endif

/* The two arrays have a spare limb, so that they are legal C when there is no table. */
static struct {
    size_t words; /* 0 until set up. */
    uint32_t m[TABLE_WORDS + 1];
    uint32_t entries[32 * TABLE_WORDS * TABLE_WORDS + 1]; /* Entry i is R / 2^i mod m. */
} table;

void bos_setup(const uint32_t *m, size_t words)
{
    table.words = 0;
    if (TABLE_WORDS == 0 || words > TABLE_WORDS)
        return;
    uint32_t *entry = table.entries;
    limbs_set(entry, 1, words);
    mod_scale(entry, 32 * (int)words, m, words);
    for (size_t i = limbs_bit_length(m, words); i > 1; i--, entry += words) {
        limbs_copy(entry + words, entry, words);
        mod_halve(entry + words, m, words);
    }
    limbs_copy(table.m, m, words);
    table.words = words;
}

static int table_serves(const uint32_t *m, size_t words)
{
    return TABLE_WORDS > 0 && table.words == words && !limbs_less(m, table.m, words) &&
           !limbs_less(table.m, m, words);
}

/* Both ways divide s by 2^count, for a secret count below `bits`. */

static void divide_by_table(uint32_t *s, uint32_t count, size_t bits, const uint32_t *m,
                            size_t words)
{
    montgomery ring = montgomery_for(m, words);
    uint32_t entry[words];
    limbs_set(entry, 0, words);
    for (uint32_t i = 0; i < bits; i++)
        limbs_cmov(entry, table.entries + i * words, mask_zero(word_hide(i) ^ count), words);
    montgomery_multiply(s, s, entry, &ring);
}

static void divide_by_halving(uint32_t *s, uint32_t count, size_t bits, const uint32_t *m,
                              size_t words)
{
    uint32_t half[words];
    for (uint32_t i = 0; i + 1 < bits; i++) {
        limbs_copy(half, s, words);
        mod_halve(half, m, words);
        limbs_cmov(s, half, mask_less(word_hide(i), count), words);
    }
}

void bos_correct(uint32_t *s, uint32_t k, int exponent, const uint32_t *m, size_t words)
{
    size_t bits = limbs_bit_length(m, words);
    uint32_t least = (uint32_t)bits - 1; /* That much of k is public. */
    if (table_serves(m, words))
        divide_by_table(s, k - least, bits, m, words);
    else
        divide_by_halving(s, k - least, bits, m, words);
    mod_scale(s, exponent - (int)least, m, words);
}
