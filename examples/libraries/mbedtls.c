/* mbedtls_mpi_inv_mod, of either major version. Limbs are copied as they are, so that every finding
 * is the inversion's own. */
#define MBEDTLS_ALLOW_PRIVATE_ACCESS
#include <mbedtls/bignum.h>
#include <mbedtls/platform_util.h>
#include <stdlib.h>
#include <string.h>

/* The library's own wants an operating system's headers. */
void mbedtls_platform_zeroize(void *buffer, size_t size)
{
    explicit_bzero(buffer, size);
}

void mbedtls_zeroize_and_free(void *buffer, size_t size)
{
    explicit_bzero(buffer, size);
    free(buffer);
}

static void load(mbedtls_mpi *number, const uint32_t *limbs, size_t words)
{
    mbedtls_mpi_init(number);
    mbedtls_mpi_grow(number, words);
    if (limbs)
        memcpy(number->p, limbs, 4 * words);
}

int invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    mbedtls_mpi inverse, value, modulus;
    load(&inverse, NULL, words);
    load(&value, x, words);
    load(&modulus, m, words);
    int failure = mbedtls_mpi_inv_mod(&inverse, &value, &modulus);
    memcpy(out, inverse.p, 4 * words);
    mbedtls_mpi_free(&inverse);
    mbedtls_mpi_free(&value);
    mbedtls_mpi_free(&modulus);
    return !failure;
}
