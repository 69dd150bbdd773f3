/* The two kernels in portable C. Their contracts are in fast_internal.h. */
#include "fast_internal.h"

#if !FAST_ASSEMBLY

typedef struct {
    uint32_t f, g;
    int32_t zeta;
} low_digits;

/* Run 15 divsteps and give the negative of their matrix.
 *
 * A row of the matrix is packed as left + 2^16 right, so one operation updates both entries.
 * The true entries lie in (-2^15, 2^15]; negated, they fit 16 bits.
 */
static inline __attribute__((always_inline)) void steps15(transition *t, low_digits *low)
{
    uint32_t f = low->f, g = low->g, zeta = (uint32_t)low->zeta;
    uint32_t uv = 0xffffffff, qr = 0xffff0000;
#pragma GCC unroll 15
    for (int i = 0; i < 15; i++) {
        uint32_t odd = opaque(g & 1);
        uint32_t swap = opaque(g & (zeta >> 31)); /* g is odd and delta > 0 */
        uint32_t sign = odd - 2 * swap;           /* g gains sign * f */
        g += sign * f;
        qr += sign * uv;
        zeta = (zeta ^ (uint32_t)((int32_t)sign >> 31)) - 1;
        f += swap * g; /* f + (g - f) is the old g */
        uv += swap * qr;
        g >>= 1;
        uv <<= 1; /* Doubling one row stands for halving the other. */
    }
    low->f = f;
    low->g = g;
    low->zeta = (int32_t)zeta;
    t->u = (int16_t)uv;
    t->v = (int32_t)(uv - (uint32_t)t->u) >> 16;
    t->q = (int16_t)qr;
    t->r = (int32_t)(qr - (uint32_t)t->q) >> 16;
}

int32_t fast_divsteps(transition *t, uint32_t f, uint32_t g, int32_t zeta)
{
    low_digits low = {f, g, zeta};
#if DIGIT_BITS == 15
    steps15(t, &low);
#else
    transition a, b;
    steps15(&a, &low);
    steps15(&b, &low);
    t->u = b.u * a.u + b.v * a.q;
    t->v = b.u * a.v + b.v * a.r;
    t->q = b.q * a.u + b.r * a.q;
    t->r = b.q * a.v + b.r * a.r;
#endif
    return low.zeta;
}

/* a x + b y, for a row (a, b) of a transition: at most 2^(2 DIGIT_BITS) in size. That leaves room
 * in a digit_product for a carry and for half as much again from the multiple of m. */
#define DOT(a, x, b, y) ((digit_product)(a) * (x) + (digit_product)(b) * (y))

static void transform_fg(column *at, const column *top, const transition *t)
{
    int32_t u = t->u, v = t->v, q = t->q, r = t->r;
    digit_product f = DOT(u, at->f, v, at->g), g = DOT(q, at->f, r, at->g);
    do {
        f = (f >> DIGIT_BITS) + DOT(u, at[1].f, v, at[1].g);
        g = (g >> DIGIT_BITS) + DOT(q, at[1].f, r, at[1].g);
        at->f = (digit)(f & DIGIT_MASK);
        at->g = (digit)(g & DIGIT_MASK);
    } while (++at != top);
    at->f = (digit)(f >> DIGIT_BITS);
    at->g = (digit)(g >> DIGIT_BITS);
}

/* The k nearest to zero for which sum + k m ends in a zero digit. */
static int32_t clearing_multiple(digit_product sum, uint32_t m_factor)
{
    return (int32_t)((uint32_t)sum * m_factor << (32 - DIGIT_BITS)) >> (32 - DIGIT_BITS);
}

static void transform_de(column *at, const column *top, const transition *t, uint32_t m_factor)
{
    int32_t u = t->u, v = t->v, q = t->q, r = t->r;
    digit_product d = DOT(u, at->d, v, at->e), e = DOT(q, at->d, r, at->e);
    int32_t kd = clearing_multiple(d, m_factor), ke = clearing_multiple(e, m_factor);
    d += (digit_product)kd * at->m;
    e += (digit_product)ke * at->m;
    do {
        d = (d >> DIGIT_BITS) + DOT(u, at[1].d, v, at[1].e) + (digit_product)kd * at[1].m;
        e = (e >> DIGIT_BITS) + DOT(q, at[1].d, r, at[1].e) + (digit_product)ke * at[1].m;
        at->d = (digit)(d & DIGIT_MASK);
        at->e = (digit)(e & DIGIT_MASK);
    } while (++at != top);
    at->d = (digit)(d >> DIGIT_BITS);
    at->e = (digit)(e >> DIGIT_BITS);
}

void fast_transform(column *state, size_t digits, const transition *t, uint32_t m_factor)
{
    transform_fg(state, state + digits - 1, t);
    transform_de(state, state + digits - 1, t, m_factor);
}

#endif
