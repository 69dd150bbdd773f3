/* The two kernels in portable C. Their contracts are in fast_internal.h. */
#include "fast_internal.h"

#if !FAST_ASSEMBLY

#if FAST_M0_ASSEMBLY
#define KERNEL __attribute__((weak))
#else
#define KERNEL
#endif

/* Run 15 divsteps.
 *
 * The steps depend only on zeta and on g / f mod 2^15, so they may start from 1 and any number that
 * ends like that ratio. Starting from 1 and `start` = ratio + 2^30, with |ratio| <= 2^14, leaves
 *
 *     f = (u + v start) / 2^15 = 2^15 v + (u + v ratio) / 2^15,
 *
 * and the last term is below 2^14 in size: |u| + |v| <= 2^15, and |v| = 2^15 needs an odd ratio.
 * So rounding f gives v, and then u. The same holds for g, and the loop needs no matrix.
 *
 * Nothing overflows. After a step, g holds at most 1 - 2^-15 of `start`, so |2 g| < 2^31.
 */
INLINE int32_t steps15(transition *t, uint32_t f, uint32_t g, uint32_t zeta)
{
    uint32_t guess = (3 * f) ^ 2, error = 1 - f * guess; /* The error is a multiple of 2^5. */
    uint32_t ratio = g * guess * (1 + error + error * error);
    uint32_t start = (uint32_t)signed_low(ratio, 15) + (1u << 30);
    f = 1;
    g = start;
#pragma GCC unroll 15
    for (int i = 0; i < 15; i++) {
        uint32_t odd = opaque(g & 1);
        uint32_t swap = opaque(odd & (zeta >> 31)); /* g is odd and delta > 0 */
        uint32_t sign = odd - 2 * swap;             /* g gains sign * f */
        CHECK(WITHIN((int64_t)(int32_t)g + (int32_t)sign * (int32_t)f, INT32_MAX));
        g += sign * f;
        zeta = (zeta ^ (uint32_t)((int32_t)sign >> 31)) - 1;
        f += swap * g; /* f + (g - f) is the old g */
        g = (uint32_t)((int32_t)g >> 1);
    }
    t->v = (int32_t)(f + (1 << 14)) >> 15;
    t->r = (int32_t)(g + (1 << 14)) >> 15;
    t->u = (int32_t)((f << 15) - (uint32_t)t->v * start);
    t->q = (int32_t)((g << 15) - (uint32_t)t->r * start);
    return (int32_t)zeta;
}

KERNEL int32_t fast_divsteps(transition *t, uint32_t f, uint32_t g, int32_t zeta)
{
#if DIGIT_BITS == 15
    return steps15(t, f, g, (uint32_t)zeta);
#else
    transition a, b;
    zeta = steps15(&a, f, g, (uint32_t)zeta);
    uint32_t next_f = ((uint32_t)a.u * f + (uint32_t)a.v * g) >> 15;
    uint32_t next_g = ((uint32_t)a.q * f + (uint32_t)a.r * g) >> 15;
    zeta = steps15(&b, next_f, next_g, (uint32_t)zeta);
    t->u = b.u * a.u + b.v * a.q;
    t->v = b.u * a.v + b.v * a.r;
    t->q = b.q * a.u + b.r * a.q;
    t->r = b.q * a.v + b.r * a.r;
    return zeta;
#endif
}

/* a x + b y, for a row (a, b) of a transition: at most 2^(2 DIGIT_BITS) in size. That leaves room
 * in a digit_product for a carry and for half as much again from the multiple of m. */
#define DOT(a, x, b, y) ((digit_product)(a) * (x) + (digit_product)(b) * (y))

/* The top digit takes the signed rest of a sum. */
INLINE digit top_digit(digit_product sum)
{
    CHECK(sum >> DIGIT_BITS == (digit)(sum >> DIGIT_BITS));
    return (digit)(sum >> DIGIT_BITS);
}

typedef enum { FG, SHORT_DE, DE } pass;
#define X(column) (*(which == FG ? &(column)->f : &(column)->d))
#define Y(column) (*(which == FG ? &(column)->g : &(column)->e))

typedef struct {
    digit_product x, y;
    int32_t kx, ky; /* The multiples of m. */
} sums;

/* Add the products of the next column, and store the low digits here, which divides by B. */
INLINE void advance(pass which, column *at, transition t, sums *s)
{
    int32_t x = X(at + 1), y = Y(at + 1), m = at[1].m;
    if (which == DE) /* Keep the loads together, where they overlap. */
        __asm__("" : "+r"(x), "+r"(y), "+r"(m));
    else
        __asm__("" : "+r"(x), "+r"(y));
    s->x = (s->x >> DIGIT_BITS) + DOT(t.u, x, t.v, y) + (digit_product)s->kx * m;
    s->y = (s->y >> DIGIT_BITS) + DOT(t.q, x, t.r, y) + (digit_product)s->ky * m;
    X(at) = (digit)(s->x & DIGIT_MASK);
    Y(at) = (digit)(s->y & DIGIT_MASK);
}

INLINE void transform(pass which, column *at, column *top, transition t, uint32_t m_factor)
{
    sums s = {DOT(t.u, X(at), t.v, Y(at)), DOT(t.q, X(at), t.r, Y(at)), 0, 0};
    CHECK(which != SHORT_DE || (s.x == 0 && s.y == 0));
    if (which == DE) {
        s.kx = clearing(s.x, m_factor);
        s.ky = clearing(s.y, m_factor);
        s.x += (digit_product)s.kx * at->m;
        s.y += (digit_product)s.ky * at->m;
    }
    if ((top - at) & 1)
        advance(which, at++, t, &s);
    for (; at < top; at += 2) {
        advance(which, at, t, &s);
        advance(which, at + 1, t, &s);
    }
    X(top) = top_digit(s.x);
    Y(top) = top_digit(s.y);
}

KERNEL void fast_transform(column *low, column *top, const transition *t, const cofactors *de)
{
    CHECK(WITHIN((int64_t)t->u + t->v, 1 << DIGIT_BITS));
    CHECK(WITHIN((int64_t)t->u - t->v, 1 << DIGIT_BITS));
    CHECK(WITHIN((int64_t)t->q + t->r, 1 << DIGIT_BITS));
    CHECK(WITHIN((int64_t)t->q - t->r, 1 << DIGIT_BITS));
    transition matrix = *t;
    transform(FG, low, top, matrix, 0);
    if (de->whole)
        transform(DE, de->low, de->top, matrix, de->m_factor);
    else
        transform(SHORT_DE, de->low, de->top, matrix, 0);
}

#endif
