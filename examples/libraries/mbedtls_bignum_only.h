/* A configuration of Mbed TLS with nothing but its big numbers, in portable C. */
#define MBEDTLS_BIGNUM_C
