/* Scalar multiplication in projective coordinates, with one inversion to return to affine ones.
 * This is Bos's case for a constant-time inversion: the last Z tells of the scalar. */
#include "invert.h"
#include "protocols.h"

enum { X, Y, Z };

/* out = a[i] b[j] + a[j] b[i], given the products a[i] b[i] in `same`. */
static void cross(uint32_t *out, size_t words, uint32_t a[3][words], uint32_t b[3][words],
                  uint32_t same[3][words], int i, int j, const montgomery *field)
{
    uint32_t sum[words];
    mod_add(out, a[i], a[j], field->m, words);
    mod_add(sum, b[i], b[j], field->m, words);
    montgomery_multiply(out, out, sum, field);
    mod_sub(out, out, same[i], field->m, words);
    mod_sub(out, out, same[j], field->m, words);
}

/* out = 3 (a - b). */
static void thrice_difference(uint32_t *out, const uint32_t *a, const uint32_t *b,
                              const montgomery *field)
{
    uint32_t once[field->words];
    mod_sub(once, a, b, field->m, field->words);
    mod_add(out, once, once, field->m, field->words);
    mod_add(out, out, once, field->m, field->words);
}

typedef void modular(uint32_t *out, const uint32_t *a, const uint32_t *b, const uint32_t *m,
                     size_t words);

/* out = a b + c d or a b - c d, as `join` is mod_add or mod_sub. */
static void two_products(uint32_t *out, const uint32_t *a, const uint32_t *b, modular *join,
                         const uint32_t *c, const uint32_t *d, const montgomery *field)
{
    uint32_t second[field->words];
    montgomery_multiply(out, a, b, field);
    montgomery_multiply(second, c, d, field);
    join(out, out, second, field->m, field->words);
}

/* out = first + second, for any points, equal or at infinity too; `out` may be either of them.
 * This is the complete addition law of Bosma and Lenstra, for a = -3, in Montgomery form. */
static void add(size_t words, uint32_t out[3][words], uint32_t first[3][words],
                uint32_t second[3][words], const uint32_t *b, const montgomery *field)
{
    const uint32_t *p = field->m;
    uint32_t same[3][words], xy[words], yz[words], xz[words];
    for (int i = X; i <= Z; i++)
        montgomery_multiply(same[i], first[i], second[i], field);
    cross(xy, words, first, second, same, X, Y, field);
    cross(yz, words, first, second, same, Y, Z, field);
    cross(xz, words, first, second, same, X, Z, field);

    uint32_t plus[words], minus[words], u[words], v[words];
    montgomery_multiply(u, b, same[Z], field);
    thrice_difference(u, xz, u, field);
    mod_add(plus, same[Y], u, p, words);  /* yy + 3 (xz - b zz) */
    mod_sub(minus, same[Y], u, p, words); /* yy - 3 (xz - b zz) */
    montgomery_multiply(u, b, xz, field);
    for (int i = 0; i < 3; i++)
        mod_sub(u, u, same[Z], p, words);
    thrice_difference(u, u, same[X], field);       /* 3 (b xz - 3 zz - xx) */
    thrice_difference(v, same[X], same[Z], field); /* 3 (xx - zz) */

    two_products(out[X], xy, plus, mod_sub, yz, u, field);
    two_products(out[Y], plus, minus, mod_add, u, v, field);
    two_products(out[Z], yz, minus, mod_add, xy, v, field);
}

int ec_multiply(uint32_t *product, const uint32_t *k, const uint32_t *point, const uint32_t *b,
                const uint32_t *random, const uint32_t *p, size_t words)
{
    montgomery field = montgomery_for(p, words);
    uint32_t base[3][words], sum[3][words], next[3][words], curve_b[words];
    montgomery_enter(curve_b, b, &field);
    /* Projective points may be scaled, so plain (x, y, 1) serves as a Montgomery form. */
    limbs_copy(base[X], point, words);
    limbs_copy(base[Y], point + words, words);
    limbs_set(base[Z], 1, words);
    for (int i = X; i <= Z; i++)
        limbs_set(sum[i], i == Y, words);
    for (size_t position = 32 * words; position-- > 0;) {
        add(words, sum, sum, sum, curve_b, &field);
        add(words, next, sum, base, curve_b, &field);
        for (int i = X; i <= Z; i++)
            limbs_cmov(sum[i], next[i], mask_odd(limbs_bit(k, position)), words);
    }

    uint32_t *scale = next[X];
    montgomery_enter(scale, base[Z], &field);
    uint32_t exists = protocol_divide(scale, scale, sum[Z], random, &field);
    montgomery_multiply(product, sum[X], scale, &field);
    montgomery_multiply(product + words, sum[Y], scale, &field);
    return limbs_result(product, product, exists, 2 * words);
}
