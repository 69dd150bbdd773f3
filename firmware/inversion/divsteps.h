/* Bernstein and Yang's division steps, one at a time (Jin and Miyaji, algorithm 5):
 *
 *     (delta, f, g) -> (1 - delta, g, (g - f) / 2)            if delta > 0 and g is odd,
 *                      (1 + delta, f, (g + (g mod 2) f) / 2)  otherwise.
 *
 * From an odd f they reach g = 0 and f = +-gcd. by.c and hdby.c say how soon.
 */
#ifndef LEAKLAB_DIVSTEPS_H
#define LEAKLAB_DIVSTEPS_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint32_t twice_delta; /* At the start. */
    size_t steps;         /* Enough to reach g = 0 from 0 <= g <= f. */
} divsteps_plan;

/* out = 2^exponent / x mod m, under the contract of inversion.h. */
int divsteps_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words,
                    divsteps_plan plan, size_t exponent);

/* f = gcd(f, g), under the contract of `odd_gcd`. */
void divsteps_gcd(uint32_t *f, uint32_t *g, size_t words, divsteps_plan plan);

#endif
