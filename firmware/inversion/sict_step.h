/* Jin and Miyaji's short iteration (algorithm 8), up to the sort that ends each step.
 *
 * From v >= u, not both even, it keeps one of v, u and v - u, and halves another:
 *
 *                   kept     halved
 *     both odd      u        v - u
 *     v even        v - u    v
 *     u even        v - u    u
 *
 * After 2 * length(v) steps, u = 0 and v is the GCD.
 */
#ifndef LEAKLAB_SICT_STEP_H
#define LEAKLAB_SICT_STEP_H

#include "../limbs/modular.h"

/* The row of that table, as masks. */
typedef struct {
    uint32_t both_odd, v_even;
} sict_case;

WORD_INLINE sict_case sict_classify(const uint32_t *v, const uint32_t *u)
{
    return (sict_case){mask_odd(v[0] & u[0]), ~mask_odd(v[0])};
}

/* Replace v by the kept value, and u by the halved one. */
void sict_step_values(uint32_t *v, uint32_t *u, sict_case row, size_t words);

/* The same on their cofactors q and r, mod m. It doubles q where it should halve r. */
void sict_step_cofactors(uint32_t *q, uint32_t *r, sict_case row, const uint32_t *m, size_t words);

#endif
