/* Norms that sum over the channels of each pixel: layer norm, and local response norm. */
#pragma once

#include "kernels/family.h"

/* y = (x - mean) * inverse_deviation * weight + bias. */
typedef struct {
    int64_t pixels, channels;
    const void *x, *dy;
    void *result;               /* y, or dx; that is optional, and may be dy */
    const float *weight, *bias; /* each optional */
    float epsilon;
    bool center; /* or else the mean counts as 0 */
    /* [pixel][mean, inverse_deviation]. Forward writes them, if they are given. */
    float *statistics;
    /* Backward adds to both, if they are given. They have room for whole cache lines. */
    float *dweight, *dbias;
} layer_norm_block;

/* y = x * (bias + scale * the sum of x^2 from `before` channels earlier to `after` later)^-beta. */
typedef struct {
    int64_t pixels, channels, before, after;
    const void *x, *dy; /* dy: only backward */
    void *result;       /* y, or dx */
    float scale, bias, beta;
    float *scratch; /* RESPONSE_ARRAYS of response_row floats for each pixel */
} response_block;

enum { RESPONSE_ARRAYS = 3 };

/* A pixel's channels, with zeros for the windows on either side. */
static inline int64_t response_margin(const response_block *b)
{
    return round_up(max64(b->before, b->after), LINE);
}

static inline int64_t response_row(const response_block *b)
{
    return round_up(b->channels, LINE) + 2 * response_margin(b);
}

typedef struct across_channels_kernels {
    void (*layer_norm)(const layer_norm_block *b);
    void (*layer_norm_backward)(const layer_norm_block *b);
    void (*local_response)(const response_block *b); /* in either direction */
} across_channels_kernels;

static inline const across_channels_kernels *across_channels_for(const kernel_table *table,
                                                                 value_type type)
{
    return kernels_of_family(table, type, "across_channels");
}
