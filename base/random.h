/* Seeded randomness and hashing that are the same on every machine. Not for secrets. */
#ifndef BASE_RANDOM_H
#define BASE_RANDOM_H

#include <stdint.h>

#define RANDOM_DEFAULT_SEED 1
#define RANDOM_INCREMENT UINT64_C(0x9e3779b97f4a7c15)

/* Any value is a valid seed: struct random random = {seed}. The generator is SplitMix64. */
struct random {
    uint64_t state;
};

static inline uint64_t hash_mix(uint64_t value)
{
    value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
    return value ^ (value >> 31);
}

static inline uint64_t hash_add(uint64_t hash, uint64_t value)
{
    return hash_mix(hash + RANDOM_INCREMENT + value * UINT64_C(0xd6e8feb86659fd93));
}

static inline uint64_t random_next(struct random *random)
{
    random->state += RANDOM_INCREMENT;
    return hash_mix(random->state);
}

/* In [0, bound). */
static inline uint32_t random_below(struct random *random, uint32_t bound)
{
    return (uint32_t)(((random_next(random) >> 32) * bound) >> 32);
}

/* In [0, 1). */
static inline double random_unit(struct random *random)
{
    return (double)(random_next(random) >> 11) * 0x1p-53;
}

static inline void random_shuffle(struct random *random, uint32_t *items, uint32_t count)
{
    for (uint32_t left = count; left > 1; left--) {
        uint32_t pick = random_below(random, left);
        uint32_t picked = items[pick];

        items[pick] = items[left - 1];
        items[left - 1] = picked;
    }
}

#endif
