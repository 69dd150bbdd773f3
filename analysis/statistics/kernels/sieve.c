/* Tests guesses at one word k of a Montgomery reduction by the weights that they imply. It is
 * loaded by analysis/profiling/sieve.py, which explains the arguments. */
#include <stddef.h>
#include <stdint.h>

#include "vectors.h"

enum { HALF = 1 << 16, BATCH = 1024 };
enum { DENSE = 2 }; /* Limbs that every guess is taken through, in vectors. Few pass them. */

typedef struct {
    float mean, precision;
} Estimate;

/* A large error costs less than its square, since errors have heavier tails than the model's. */
INLINE float cost_of(uint32_t value, Estimate estimate)
{
    float error = (float)__builtin_popcount(value) - estimate.mean;
    float square = error * error * estimate.precision, damped = 8 + square / 8;
    return square < damped ? square : damped;
}

/* `limb` holds a limb of the modulus and one of the old total. */
INLINE float limb_cost(uint32_t k, uint32_t *carry, const uint32_t *limb, const Estimate *estimates)
{
    uint64_t total = (uint64_t)k * limb[0] + *carry + limb[1];
    *carry = (uint32_t)(total >> 32);
    return cost_of((uint32_t)total, estimates[0]) + cost_of(*carry, estimates[1]);
}

/* `found` starts with its count. */
INLINE void sieve(const uint32_t *lows, size_t count, const uint32_t *numbers, size_t number_count,
                  const uint32_t *limbs, size_t limb_count, const Estimate *estimates,
                  const float *limits, uint32_t *found, size_t room)
{
    const Estimate *of_limbs = estimates + number_count;
    found[0] = 0;
    for (size_t at = 0; at < count * HALF; at += BATCH) {
        uint32_t k[BATCH], carry[BATCH];
        float cost[BATCH];
        for (uint32_t i = 0; i < BATCH; i++) {
            /* The input word rounds the first limb up. Its own carry shows only in the next. */
            k[i] = ((uint32_t)at + i) << 16 | lows[at / HALF];
            uint64_t rounded = (uint64_t)k[i] * limbs[0] + UINT32_MAX;
            cost[i] = cost_of((uint32_t)(rounded >> 32), of_limbs[1]);
            carry[i] = (uint32_t)((rounded + limbs[1]) >> 32);
            cost[i] += limb_cost(k[i], carry + i, limbs + 2, of_limbs + 2);
        }
        for (size_t n = 0; n < number_count; n++)
            for (size_t i = 0; i < BATCH; i++)
                cost[i] += cost_of(numbers[2 * n] * k[i] + numbers[2 * n + 1], estimates[n]);
        for (size_t i = 0; i < BATCH; i++) {
            size_t n = DENSE;
            for (; cost[i] <= limits[n - 1] && n < limb_count; n++)
                cost[i] += limb_cost(k[i], carry + i, limbs + 2 * n, of_limbs + 2 * n);
            if (cost[i] <= limits[n - 1] && found[0] < room)
                found[++found[0]] = k[i];
        }
    }
}

#define DEFINE(width, target)                                                                      \
    target void sieve_words_##width(const uint32_t *lows, size_t count, const uint32_t *numbers,   \
                                    size_t number_count, const uint32_t *limbs, size_t limb_count, \
                                    const Estimate *estimates, const float *limits,                \
                                    uint32_t *found, size_t room)                                  \
    {                                                                                              \
        sieve(lows, count, numbers, number_count, limbs, limb_count, estimates, limits, found,     \
              room);                                                                               \
    }
EACH_WIDTH(DEFINE)
