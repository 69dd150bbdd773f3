#include "vartime.h"

int vartime_compare(const uint32_t *a, const uint32_t *b, size_t words)
{
    for (size_t i = words; i-- > 0;)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

bool vartime_equal_word(const uint32_t *a, uint32_t value, size_t words)
{
    if (a[0] != value)
        return false;
    for (size_t i = 1; i < words; i++)
        if (a[i] != 0)
            return false;
    return true;
}

size_t vartime_bit_length(const uint32_t *a, size_t words)
{
    for (size_t i = words; i-- > 0;)
        if (a[i] != 0)
            return 32 * (i + 1) - (size_t)__builtin_clz(a[i]);
    return 0;
}

size_t vartime_divide_step(uint32_t *a, const uint32_t *b, size_t words)
{
    size_t bits = vartime_bit_length(a, words), used = (bits + 31) / 32;
    size_t shift = bits - vartime_bit_length(b, used);
    uint32_t multiple[used];
    limbs_shift_left(multiple, b, shift, used);
    if (vartime_compare(multiple, a, used) > 0) {
        limbs_halve(multiple, 0, used);
        shift--;
    }
    limbs_sub(a, a, multiple, used);
    return shift;
}
