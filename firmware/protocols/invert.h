/* The inversion that the build chose; see protocols.h. */
#ifndef LEAKLAB_PROTOCOLS_INVERT_H
#define LEAKLAB_PROTOCOLS_INVERT_H

#include "../inversion/inversion.h"
#include "../limbs/montgomery.h"

/* Give the next protocol_invert its random limbs, as a device's generator would. */
void protocol_supply(const uint32_t *random);

binary_operation protocol_invert;

/* out = a / b, by that inversion of b. Returns the mask of b having an inverse. */
uint32_t protocol_divide(uint32_t *out, const uint32_t *a, const uint32_t *b,
                         const uint32_t *random, const montgomery *ring);

#endif
