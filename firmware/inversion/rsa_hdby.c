/* Apart from rsa_exponent.c, so that using that file with another inversion does not need hdby. */
#include "inversion.h"

int rsa_exponent(uint32_t *d, const uint32_t *e, const uint32_t *phi, size_t words)
{
    return rsa_exponent_with(hdby_invert, d, e, phi, words);
}
