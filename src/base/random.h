/* Seeded random numbers: SplitMix64 (Steele, Lea and Flood, 2014), the same on every machine. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t state;
} rng;

/* Each use of a seed has its own stream, so that adding one never disturbs another. */
typedef enum {
    RNG_WEIGHTS = 1,
    RNG_SHUFFLE,
    RNG_HOLD_OUT,
    RNG_SYNTHETIC,
    RNG_AUGMENT,
    RNG_DROPOUT
} rng_purpose;

rng rng_stream(uint64_t seed, rng_purpose purpose, uint64_t index);
uint64_t rng_next(rng *r);

/* The generator as it will be after `count` more numbers. */
rng rng_after(rng r, int64_t count);

/* From 0 to bound - 1. */
int64_t rng_below(rng *r, int64_t bound);

/* Uniform in [-limit, limit). */
void rng_fill_uniform(rng *r, float limit, float *values, int64_t count);

/* Writes 0 to count - 1 in a random order. */
void rng_permutation(rng *r, int64_t *order, int64_t count);
