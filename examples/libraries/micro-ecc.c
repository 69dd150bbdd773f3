/* micro-ecc's binary extended Euclid. The library blinds the nonce before it calls this. */
#include <stddef.h>
#include <stdint.h>

#ifdef __clang__
#define uECC_PLATFORM uECC_arch_other /* Its inline assembly is for gcc. */
#endif
#define uECC_ENABLE_VLI_API 1
#define uECC_WORD_SIZE 4
#include "uECC.c"

#if WORDS > 8
#error "micro-ecc takes moduli of at most 256 bits"
#endif

int invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    uECC_vli_modInv(out, x, m, (wordcount_t)words);
    return !uECC_vli_isZero(out, (wordcount_t)words);
}
