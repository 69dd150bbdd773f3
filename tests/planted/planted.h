/* Each case is a pair NAME_leaky and NAME_clean, which give the same results. A LEAK comment marks
 * the guilty line: the check, then any of a core, a compiler, a level, and "unseen" for a leak
 * that no tried input shows. `s` is secret and `p` public; all three buffers hold four words. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define SPARE __attribute__((unused))
#define CASE(name) uint32_t name(const uint32_t *s, SPARE const uint32_t *p, SPARE uint32_t *out)
#define INLINE static inline __attribute__((always_inline))
#define BYTES(words) ((const uint8_t *)(words))

/* Keeps a branch a branch, where a compiler would use an IT block or arithmetic. */
#define SIDE_EFFECT() __asm__ volatile("nop; nop; nop; nop; nop")

INLINE uint32_t hide(uint32_t value)
{
    __asm__ volatile("" : "+r"(value));
    return value;
}

INLINE uint32_t mask_bit(uint32_t value)
{
    return hide(0u - hide(value & 1));
}

INLINE uint32_t mask_zero(uint32_t value)
{
    return mask_bit(hide(~value & hide(value - 1)) >> 31);
}

INLINE uint32_t mask_less(uint32_t a, uint32_t b)
{
    uint32_t difference = hide(a - b);
    return mask_bit(hide(difference ^ ((a ^ b) & (b ^ difference))) >> 31);
}

INLINE uint32_t pick(uint32_t mask, uint32_t yes, uint32_t no)
{
    return no ^ ((yes ^ no) & mask);
}

INLINE uint32_t equal_words(const uint32_t *a, const uint32_t *b)
{
    return mask_zero((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3])) & 1;
}

INLINE uint32_t scan(const uint32_t *table, uint32_t size, uint32_t index)
{
    uint32_t found = 0;
    for (uint32_t i = 0; i < size; i++)
        found |= hide(table[i]) & mask_zero(hide(i) ^ index);
    return found;
}
