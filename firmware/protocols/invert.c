#include "invert.h"

#include "protocols.h"

static const uint32_t *supplied;

void protocol_supply(const uint32_t *random)
{
    supplied = random;
}

#ifdef INVERT_SHARED

int INVERT(uint32_t *out0, uint32_t *out1, const uint32_t *x0, const uint32_t *x1,
           const uint32_t *random, const uint32_t *m, size_t words);

/* Split x into shares, and join those of its inverse. Both still cross the buses unmasked here. */
int protocol_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    uint32_t x0[words], out0[words], out1[words];
    mod_sub(x0, x, supplied, m, words);
    int exists = INVERT(out0, out1, x0, supplied, supplied + words, m, words);
    mod_add(out, out0, out1, m, words);
    return exists;
}

#else

binary_operation INVERT;

int protocol_invert(uint32_t *out, const uint32_t *x, const uint32_t *m, size_t words)
{
    return INVERT(out, x, m, words);
}

#endif

void protocol_setup(const uint32_t *m, size_t words)
{
#ifdef INVERT_SETUP
    void INVERT_SETUP(const uint32_t *m, size_t words);
    INVERT_SETUP(m, words);
#else
    (void)m, (void)words;
#endif
}

uint32_t protocol_divide(uint32_t *out, const uint32_t *a, const uint32_t *b,
                         const uint32_t *random, const montgomery *ring)
{
    uint32_t inverse[ring->words];
    limbs_set(inverse, 0, ring->words); /* An inversion need not write it when there is none. */
    protocol_supply(random);
    uint32_t exists = ~mask_zero((uint32_t)protocol_invert(inverse, b, ring->m, ring->words));
    montgomery_enter(inverse, inverse, ring);
    montgomery_multiply(out, inverse, a, ring);
    return exists;
}
