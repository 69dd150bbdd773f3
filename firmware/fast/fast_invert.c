/* Inversion by the divsteps of Bernstein and Yang, starting from delta = 1/2, a digit at a time.
 *
 * With B = 2^DIGIT_BITS, the state starts as (f, g, d, e) = (m, x, 0, B^k) and keeps
 *
 *     d x = B^k f  and  e x = B^k g  (mod m).
 *
 * The steps end with g = 0 and f = +-gcd(x, m), so that the inverse is f d / B^k. Until then d and
 * e are never reduced: they grow by at most m / 2 a batch, and the last divisions undo that.
 *
 * Much of each number need not be computed:
 *
 * - Each batch uses up one digit of f and g, and the end needs one more for the sign of f. So the
 *   last batches leave out the upper digits, and what they leave in the top one is never used.
 * - k is the highest even digit, and each batch brings d and e down by one. So the first batches
 *   leave out the lower digits, which are zero.
 *
 * That leaves too little of f to tell whether it is +-1, but e tells. The matrix of all N steps has
 * determinant 2^N and takes (m, x) to 2^N (f, 0), so its last entry is +-m / f. Then e is that
 * times a power of two, modulo m, and it is a multiple of m just if f is +-1.
 */
#include "fast_invert.h"

#include "fast_internal.h"

/* For 0 <= g <= f <= 2^bits, floor((45907 bits + 26313) / 19929) steps are proved to reach g = 0.
 * These are enough batches, counted in 65536ths that are rounded up, since the M0 cannot divide. */
#define BATCHES_IN(fraction) (uint32_t)(((uint64_t)(fraction) << 16) / (19929 * DIGIT_BITS) + 1)
static size_t batches_for(size_t words)
{
    size_t batches = ((BATCHES_IN(45907 * 32) * words + BATCHES_IN(26313 - 19929)) >> 16) + 1;
    CHECK(batches * DIGIT_BITS >= (45907 * 32 * words + 26313) / 19929 && batches <= 315);
    return batches;
}

/* At most 315 batches run, so |d| and |e| stay below B^k + 158 m. */
#define HEADROOM_BITS 8

/* At least ceil((bits + HEADROOM_BITS) / DIGIT_BITS), again without a division. There are at least
 * three, so that k is not 0. */
static size_t digits_for(size_t bits)
{
    size_t digits = (bits + HEADROOM_BITS + DIGIT_BITS - 1) * ((1 << 20) / DIGIT_BITS + 1) >> 20;
    return digits < 3 ? 3 : digits;
}

/* Cut m into f and m, and x into g. The columns hold more bits than the words. */
static void load(column *at, column *top, const uint32_t *x, const uint32_t *m, size_t words)
{
    uint32_t x_bits = 0, m_bits = 0;
    int left = 0; /* How many of those there are. */
    for (const uint32_t *end = x + words; at <= top; at++) {
        uint32_t x_digit = x_bits, m_digit = m_bits;
        if (left < DIGIT_BITS && x != end) {
            x_digit |= *x << left;
            m_digit |= *m << left;
            x_bits = *x++ >> (DIGIT_BITS - left);
            m_bits = *m++ >> (DIGIT_BITS - left);
            left += 32;
        } else {
            x_bits >>= DIGIT_BITS;
            m_bits >>= DIGIT_BITS;
        }
        left -= DIGIT_BITS;
        at->f = at->m = (digit)(m_digit & DIGIT_MASK);
        at->g = (digit)(x_digit & DIGIT_MASK);
        at->d = at->e = 0;
    }
}

/* Divide d by B^2 modulo m. That leaves |d| at most |d| / B^2 + (1 + 1 / B) m / 2.
 * A sum is below B^2 in size, so its carry and a digit fit 32 bits. */
__attribute__((noinline)) static void divide_twice(column *at, column *top, uint32_t m_factor)
{
    int32_t below = at[1].m, first = clearing(at[0].d, m_factor);
    digit_product sum = at[0].d + (digit_product)first * at[0].m;
    sum = carry_of(sum) + at[1].d + (digit_product)first * below;
    int32_t second = clearing(sum, m_factor);
    sum += (digit_product)second * at[0].m;
    for (column *last = top - 1; at != last; at++) {
        int32_t d = at[2].d, m = at[2].m;
        sum = carry_of(sum) + d + (digit_product)second * below + (digit_product)first * m;
        below = m;
        at->d = (digit)(sum & DIGIT_MASK);
    }
    sum = carry_of(sum) + (digit_product)second * below;
    top[-1].d = (digit)(sum & DIGIT_MASK);
    top->d = (digit)carry_of(sum);
}

/* 1 if e is a multiple of m, else 0. That takes |e| < B m / 2, so that one digit cancels it. */
static uint32_t m_divides_e(const column *at, const column *top, uint32_t m_factor)
{
    int32_t k = clearing(at->e, m_factor), carry = 0;
    uint32_t any = 0;
    for (; at <= top; at++) {
        digit_product sum = carry + at->e + (digit_product)k * at->m;
        any |= (uint32_t)sum;
        carry = carry_of(sum);
    }
    return opaque(is_zero((any & DIGIT_MASK) | (uint32_t)carry));
}

/* Write unit d mod m, for |d| < m and a unit of 1, -1 or 0. If d is 0, the unit is not -1. */
static void store(uint32_t *out, size_t words, const column *at, const column *top, int32_t unit)
{
    uint32_t negative = opaque((uint32_t)(unit * (top->d | 1) >> 31));
    int32_t carry = 0;
    uint32_t pending = 0;
    size_t filled = 0;
    CHECK(!unit || WITHIN(top->d, top->m + 1));
    for (const uint32_t *end = out + words; out != end; at++) {
        uint32_t sum = (uint32_t)(unit * at->d + carry) + ((uint32_t)at->m & negative);
        carry = (int32_t)sum >> DIGIT_BITS;
        sum &= DIGIT_MASK;
        pending |= sum << filled;
        filled += DIGIT_BITS;
        if (filled >= 32) {
            filled -= 32;
            *out++ = pending;
            pending = sum >> (DIGIT_BITS - filled);
        }
    }
}

static void wipe(volatile column *state, size_t digits)
{
    for (volatile column *end = state + digits; state != end; state++) {
        state->f = 0;
        state->g = 0;
        state->d = 0;
        state->e = 0;
        state->m = 0;
    }
}

int fast_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    if (words == 0 || words > FAST_INVERT_MAX_WORDS)
        return 0;
    size_t digits = digits_for(32 * words);
    column state[digits];
    column *top = state + digits - 1, *fg_top = top;
    load(state, top, x, m, words);

    column *start = state + ((digits - 1) & ~(size_t)1); /* Digit k. */
    start->e = 1;
    cofactors de = {start, top, montgomery_factor(m[0]), 0};
    int32_t zeta = -1;
    for (size_t left = batches_for(words); left; left--) {
        if (left < digits - 1)
            fg_top--;
        if (de.low == state)
            de.whole = 1;
        else
            de.low--;
        transition t;
        zeta = fast_divsteps(&t, (uint32_t)state->f, (uint32_t)state->g, zeta);
        fast_transform(state, fg_top, &t, &de);
    }
    CHECK(de.whole && fg_top == state + 1 && (state->g == 0 || m[0] % 2 == 0));

    /* The matrix's last entry is at most m, and 2^N exceeds B^k, so |e| < 159 m. */
    CHECK(WITHIN(top->e, 159 * (top->m + 1)) || m[0] % 2 == 0);
    uint32_t found = opaque(m_divides_e(state, top, de.m_factor) & m[0]);

    /* This leaves |d| below 1 + 0.51 m, which is below m from 3 on. */
    for (; start != state; start -= 2)
        divide_twice(state, top, de.m_factor);
    store(out, words, state, top, (int32_t)opaque(found * (1 - ((uint32_t)state->f & 2))));
    wipe(state, digits);
    return (int)found;
}
