/* Each pixel's channels, picked in any order from the same pixel of several tensors. */
#pragma once

#include "kernels/family.h"

/* Some lanes of one vector of the result, from one vector's worth of an input's channels. */
typedef struct {
    int32_t from[LINE], taken[LINE]; /* by lane: which of those, and -1 or else 0 */
    int64_t input, first, width;
    int64_t pitch; /* the input's channels */
    bool ends_vector;
} pick_term;

typedef struct {
    const pick_term *terms; /* of each vector in turn */
    const float *const *inputs;
    void *result;
    int64_t channels;
    range pixels;
} channel_picks;

typedef struct picks_kernels {
    void (*pick)(const channel_picks *p);
} picks_kernels;

static inline const picks_kernels *picks_kernels_for(const kernel_table *table, value_type type)
{
    return kernels_of_family(table, type, "picks");
}
