/* Going through a scan of any size in slabs of bounded size: some planes, or some rows of one. */
#pragma once

#include "data/statistics.h"
#include "formats/scan.h"

int64_t slab_count(tensor_shape shape);

/* With all channels. The slabs' voxels follow one another, and the first slab is the largest. */
tensor_region slab_at(tensor_shape shape, int64_t index);

static inline int64_t slab_voxels(tensor_shape shape, int64_t index)
{
    return shape_pixels(region_shape(slab_at(shape, index)));
}

/* No more than there is memory for, if each thread holds a case's files unpacked. */
int threads_for_scans(int threads);

/* Of a channel's finite values. */
typedef struct {
    statistics values;
    float least, most;
} channel_summary;

/* For up to 2^31 values at a time. The summary starts as {0}. */
void summary_add(channel_summary *summary, const float *values, int64_t count);

/* Reads all of a scan, in one orientation, so that the findings do not depend on its file's.
 * `channels` has room for each; `fingerprint` may be NULL. */
pleat_status summarize_scan(scan *image, channel_summary *channels, uint64_t *fingerprint,
                            pleat_error *error);

/* The greatest value of its type, if that stands for white; see scan_preparation. Or else 0. */
float scan_white(const scan *image);

/* The factor that takes a scan's own white to a model's, if both have one. */
static inline float white_gain(float own, float wanted)
{
    return own > 0 && wanted > 0 ? wanted / own : 1;
}
