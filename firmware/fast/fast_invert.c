/* Inversion by the divsteps of Bernstein and Yang, starting from delta = 1/2, a digit at a time.
 *
 * With B = 2^DIGIT_BITS, the state starts as (f, g, d, e) = (m, x, 0, B) and keeps
 *
 *     d x = B f  and  e x = B g  (mod m).
 *
 * The steps end with g = 0 and f = +-gcd(x, m), so that the inverse is f d / B. Until then d and
 * e are never reduced: they grow by at most m / 2 a batch, and the last division by B undoes that.
 */
#include "fast_invert.h"

#include "fast_internal.h"

/* For 0 <= g <= f <= 2^bits, floor((45907 bits + 26313) / 19929) steps are proved to reach g = 0.
 * The bound is counted in fractions, since the M0 cannot divide. */
#define STEP 19929
#define STEP_BUDGET(bits) (45907 * (int32_t)(bits) + 26313)

/* At most 315 batches run, so |d| and |e| stay below B + 158 m. */
#define HEADROOM_BITS 8

/* At least ceil((bits + HEADROOM_BITS) / DIGIT_BITS), again without a division. */
static size_t digits_for(size_t bits)
{
    return (bits + HEADROOM_BITS + DIGIT_BITS - 1) * ((1 << 20) / DIGIT_BITS + 1) >> 20;
}

/* The digit of `number` that starts at `bit`. */
static digit digit_at(const uint32_t *number, size_t words, size_t bit)
{
    size_t word = bit / 32, shift = bit % 32;
    uint32_t low = word < words ? number[word] : 0;
    uint32_t high = word + 1 < words ? number[word + 1] : 0;
    return (digit)((low >> shift | high << 1 << (31 - shift)) & DIGIT_MASK);
}

static void load(column *state, size_t digits, const uint32_t *x, const uint32_t *m, size_t words)
{
    for (size_t i = 0; i < digits; i++) {
        state[i].f = state[i].m = digit_at(m, words, i * DIGIT_BITS);
        state[i].g = digit_at(x, words, i * DIGIT_BITS);
        state[i].d = state[i].e = 0;
    }
    state[1].e = 1;
}

/* f if it is 1 or -1, else 0. f is odd. */
static int32_t unit_or_zero(const column *state, size_t digits)
{
    int32_t negative = (int32_t)opaque((uint32_t)(state[digits - 1].f >> 31));
    int32_t excess = (state[0].f ^ negative) & ~1;
    for (size_t i = 1; i < digits; i++)
        excess |= state[i].f ^ negative;
    return (negative | 1) * (int32_t)opaque(is_zero((uint32_t)excess & DIGIT_MASK));
}

/* Write d mod m, for |d| < m. */
static void store(uint32_t *out, size_t words, const column *state, size_t digits)
{
    uint32_t negative = opaque((uint32_t)(state[digits - 1].d >> 31));
    uint32_t carry = 0, pending = 0;
    size_t filled = 0;
    for (const uint32_t *end = out + words; out != end; state++) {
        uint32_t sum = (uint32_t)state->d + ((uint32_t)state->m & negative) + carry;
        carry = sum >> DIGIT_BITS;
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
    load(state, digits, x, m, words);

    uint32_t m_factor = montgomery_factor(m[0]);
    int32_t zeta = -1;
    transition t;
    for (int32_t left = STEP_BUDGET(32 * words); left >= STEP; left -= DIGIT_BITS * STEP) {
        zeta = fast_divsteps(&t, (uint32_t)state[0].f, (uint32_t)state[0].g, zeta);
        fast_transform(state, digits, &t, m_factor);
    }

    /* d becomes unit * d / B, of size at most 1 + (1/2 + 158 / B) m, which is below m. */
    int32_t unit = unit_or_zero(state, digits) * (int32_t)opaque(m[0] & 1);
    t.u = unit;
    t.v = t.q = t.r = 0;
    fast_transform(state, digits, &t, m_factor);
    store(out, words, state, digits);
    wipe(state, digits);
    return unit & 1;
}
