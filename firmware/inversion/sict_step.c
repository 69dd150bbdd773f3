#include "sict_step.h"

/* Pick one limb of the kept value and one of the value to halve, into *v and *u. */
WORD_INLINE void choose(uint32_t *v, uint32_t *u, uint32_t difference, sict_case row)
{
    uint32_t other = word_select(row.v_even, *v, *u);
    word_cswap(&difference, &other, row.both_odd);
    *v = difference;
    *u = other;
}

void sict_step_values(uint32_t *v, uint32_t *u, sict_case row, size_t words)
{
    uint32_t carry = 1;
    for (size_t i = 0; i < words; i++)
        choose(&v[i], &u[i], word_add(v[i], ~u[i], &carry), row);
    limbs_halve(u, 0, words);
}

void sict_step_cofactors(uint32_t *q, uint32_t *r, sict_case row, const uint32_t *m, size_t words)
{
    uint32_t negative = limbs_less(q, r, words), carry = 1, m_carry = 0;
    for (size_t i = 0; i < words; i++) {
        uint32_t difference = word_add(q[i], ~r[i], &carry);
        choose(&q[i], &r[i], word_add(difference, m[i] & negative, &m_carry), row);
    }
    mod_double(q, m, words);
}
