/* Plain arithmetic on numbers of n words, for the textbook forms of the binary Euclid beside it.
 * The compiler inlines what it likes, unless a form defines ROUTINE otherwise. */
#include <stddef.h>
#include <stdint.h>

#ifndef ROUTINE
#define ROUTINE static inline
#endif

ROUTINE void copy(uint32_t *to, const uint32_t *from, size_t n)
{
    for (size_t i = 0; i < n; i++)
        to[i] = from[i];
}

ROUTINE void set(uint32_t *a, uint32_t word, size_t n)
{
    for (size_t i = 0; i < n; i++)
        a[i] = i ? 0 : word;
}

ROUTINE int equals(const uint32_t *a, uint32_t word, size_t n)
{
    for (size_t i = 0; i < n; i++)
        if (a[i] != (i ? 0 : word))
            return 0;
    return 1;
}

ROUTINE int compare(const uint32_t *a, const uint32_t *b, size_t n)
{
    while (n--)
        if (a[n] != b[n])
            return a[n] > b[n] ? 1 : -1;
    return 0;
}

/* a += b. Returns the carry. */
ROUTINE uint32_t add(uint32_t *a, const uint32_t *b, size_t n)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < n; i++) {
        sum = (sum >> 32) + a[i] + b[i];
        a[i] = (uint32_t)sum;
    }
    return (uint32_t)(sum >> 32);
}

/* a -= b. Returns the borrow. */
ROUTINE uint32_t subtract(uint32_t *a, const uint32_t *b, size_t n)
{
    uint32_t borrow = 0;
    for (size_t i = 0; i < n; i++) {
        uint64_t difference = (uint64_t)a[i] - b[i] - borrow;
        a[i] = (uint32_t)difference;
        borrow = (uint32_t)(difference >> 32) & 1;
    }
    return borrow;
}

ROUTINE void negate(uint32_t *a, size_t n)
{
    uint32_t carry = 1;
    for (size_t i = 0; i < n; i++) {
        a[i] = ~a[i] + carry;
        carry &= a[i] == 0;
    }
}

/* Shift right by 1 to 31 bits. The low bits of `top` come in from above. */
ROUTINE void shift(uint32_t *a, unsigned bits, uint32_t top, size_t n)
{
    while (n--) {
        uint32_t word = a[n];
        a[n] = word >> bits | top << (32 - bits);
        top = word;
    }
}

ROUTINE void exchange(uint32_t *a, uint32_t *b, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        uint32_t word = a[i];
        a[i] = b[i];
        b[i] = word;
    }
}

/* a = a / 2 mod m. */
ROUTINE void halve_mod(uint32_t *a, const uint32_t *m, size_t n)
{
    shift(a, 1, a[0] & 1 ? add(a, m, n) : 0, n);
}

/* a = a - b mod m. */
ROUTINE void subtract_mod(uint32_t *a, const uint32_t *b, const uint32_t *m, size_t n)
{
    if (subtract(a, b, n))
        add(a, m, n);
}

/* Gives `inverse` if the GCD is 1, and else zero. */
ROUTINE int result(uint32_t *out, const uint32_t *inverse, const uint32_t *gcd, size_t n)
{
    set(out, 0, n);
    if (!equals(gcd, 1, n))
        return 0;
    copy(out, inverse, n);
    return 1;
}
