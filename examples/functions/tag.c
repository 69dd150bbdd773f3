/* Checking a secret authentication tag, well and badly. */
#include <leaklab.h>
#include <stddef.h>
#include <stdint.h>

#define TAG_BYTES 16

/* Returns 0 for the right tag, else -1. Whether it was right is no secret; where it differs is. */
int tag_verify(const uint8_t *expected, const uint8_t *received)
{
    uint32_t difference = 0;
    for (size_t i = 0; i < TAG_BYTES; i++)
        difference |= expected[i] ^ received[i];
    __asm__("" : "+r"(difference)); /* Hide its range, or the compiler may branch on it. */
    uint32_t equal = (difference - 1) >> 31;
    LEAKLAB_DECLASSIFY(&equal, sizeof equal);
    if (!equal)
        return -1;
    return 0;
}

/* Its time tells a forger how many bytes are right. */
int tag_verify_early_exit(const uint8_t *expected, const uint8_t *received)
{
    for (size_t i = 0; i < TAG_BYTES; i++)
        if (expected[i] != received[i])
            return -1;
    return 0;
}
