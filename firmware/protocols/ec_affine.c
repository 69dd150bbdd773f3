/* Affine addition and doubling, at one inversion each (the workload of Jin and Miyaji's table 11).
 */
#include "invert.h"
#include "protocols.h"

/* Follow the line of slope rise / run from `point` past `other_x` to its third point; reflect it.
 */
static int follow_line(uint32_t *out, const uint32_t *rise, const uint32_t *run,
                       const uint32_t *point, const uint32_t *other_x, const uint32_t *random,
                       const montgomery *field)
{
    const uint32_t *p = field->m;
    size_t words = field->words;
    uint32_t slope[words], factor[words], *x = out, *y = out + words;
    uint32_t exists = protocol_divide(slope, rise, run, random, field);
    montgomery_enter(factor, slope, field);
    montgomery_multiply(x, factor, slope, field);
    mod_sub(x, x, point, p, words);
    mod_sub(x, x, other_x, p, words);
    mod_sub(y, point, x, p, words);
    montgomery_multiply(y, factor, y, field);
    mod_sub(y, y, point + words, p, words);
    return limbs_result(out, out, exists, 2 * words);
}

int ec_add(uint32_t *sum, const uint32_t *first, const uint32_t *second, const uint32_t *random,
           const uint32_t *p, size_t words)
{
    montgomery field = montgomery_for(p, words);
    uint32_t rise[words], run[words];
    mod_sub(rise, second + words, first + words, p, words);
    mod_sub(run, second, first, p, words);
    return follow_line(sum, rise, run, first, second, random, &field);
}

int ec_double(uint32_t *twice, const uint32_t *point, const uint32_t *random, const uint32_t *p,
              size_t words)
{
    montgomery field = montgomery_for(p, words);
    uint32_t rise[words], run[words]; /* 3 (x^2 - 1) and 2y. */
    montgomery_enter(rise, point, &field);
    montgomery_multiply(rise, rise, point, &field);
    limbs_set(run, 1, words);
    mod_sub(run, rise, run, p, words);
    mod_add(rise, run, run, p, words);
    mod_add(rise, rise, run, p, words);
    mod_add(run, point + words, point + words, p, words);
    return follow_line(twice, rise, run, point, point, random, &field);
}
