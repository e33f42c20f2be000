/* Random changes to a patch's values, within the ranges that nnU-Net uses. */
#pragma once

#include "base/random.h"
#include "tensor/shape.h"

/* From `low` up to `high`. */
static inline double draw_between(rng *r, double low, double high)
{
    return low + (high - low) * (double)(rng_next(r) >> 11) * 0x1p-53;
}

static inline bool draw_chance(rng *r, double chance)
{
    return draw_between(r, 0, 1) < chance;
}

/* Brightness, contrast and gamma, each in some patches. All channels change alike. */
void jitter_intensity(rng r, tensor_shape shape, float *values);

/* In some patches, noise of up to a third of each channel's deviation. */
void jitter_noise(rng r, tensor_shape shape, float *values);

/* Adds a broad glow or shadow, as uneven light or an MRI coil's field leaves. */
void jitter_shade(rng r, tensor_shape shape, float *values);
