/* Which voxels along one axis make each voxel of another grid over the same length. */
#pragma once

#include "base/arith.h"

/* A voxel is the mean over a box around its centre, as wide as the larger of the two spacings. On a
 * finer grid that is linear interpolation. The box is cut off at the ends of the axis. */
typedef struct {
    int64_t from_size, to_size;
    int64_t most;   /* taps that a voxel has */
    range *sources; /* [to_size]; neither end ever falls */
    float *weights; /* [to_size][most], none of them 0 */
} axis_taps;

/* False for lack of memory. Free it either way. */
bool taps_make(int64_t from_size, int64_t to_size, axis_taps *taps);
void taps_free(axis_taps *taps);

static inline bool taps_change_nothing(const axis_taps *taps)
{
    return taps->from_size == taps->to_size;
}

/* All that some voxels are made of. */
static inline range taps_sources(const axis_taps *taps, range voxels)
{
    return (range){taps->sources[voxels.first].first, taps->sources[voxels.end - 1].end};
}

/* The voxels that one has a part in; never none. */
range taps_users(const axis_taps *taps, int64_t source);

static inline float taps_weight(const axis_taps *taps, int64_t voxel, int64_t source)
{
    return taps->weights[voxel * taps->most + source - taps->sources[voxel].first];
}

/* sums = weight * values, or += that. */
static inline void add_weighted(float *sums, bool is_first, float weight, const float *values,
                                int64_t count)
{
    if (is_first) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            sums[i] = weight * values[i];
        return;
    }
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        sums[i] += weight * values[i];
}

/* Makes some voxels of a row, [voxels][channels], from a row whose voxels are `pitch` floats apart
 * and start with voxel `first`. */
void taps_apply(const axis_taps *taps, range voxels, int64_t channels, const float *from,
                int64_t first, int64_t pitch, float *to);
