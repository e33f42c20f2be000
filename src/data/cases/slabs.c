#include "data/cases/slabs.h"

#include <math.h>

#include "base/memory.h"
#include "base/system.h"
#include "data/cases/quad.h"
#include "data/regrid.h"
#include "data/sources/content_hash.h"
#include "formats/spool.h"

/* Fingerprints depend on it, so it may never change. */
enum { SLAB_VALUES = 1 << 22 };

static int64_t slab_rows(tensor_shape shape)
{
    return max64(SLAB_VALUES / (shape.c * shape.w), 1);
}

int64_t slab_count(tensor_shape shape)
{
    const int64_t rows = slab_rows(shape);
    return rows >= shape.h ? ceil_div(shape.d, rows / shape.h) : shape.d * ceil_div(shape.h, rows);
}

tensor_region slab_at(tensor_shape shape, int64_t index)
{
    const int64_t rows = slab_rows(shape), bands = ceil_div(shape.h, rows);
    tensor_region slab = whole_region(shape);
    slab.axes[AXIS_D] = block_range(index / bands, max64(rows / shape.h, 1), shape.d);
    slab.axes[AXIS_H] = block_range(index % bands, rows, shape.h);
    return slab;
}

int threads_for_scans(int threads)
{
    return (int)clamp64(available_memory_bytes() / (3 * SPOOL_MEMORY_BYTES), 1, threads);
}

void summary_add(channel_summary *summary, const float *values, int64_t count)
{
    int64_t first = 0;
    while (first < count && !isfinite(values[first]))
        first++;
    if (first == count)
        return;
    /* A value that is left out counts as the origin, which adds nothing. */
    const float origin = values[first];
    typedef double pair __attribute__((vector_size(2 * sizeof(double))));
    quad lows = quad_of(origin), highs = lows;
    quad_mask counted = {0};
    pair sums = {0}, squares = {0};
    for (int64_t i = first; i < count; i += QUAD) {
        const quad given = quad_load(values + i, count - i);
        const quad_mask counts = quad_is_finite(given);
        const quad v = quad_choose(counts, given, quad_of(origin));
        const pair front = (pair){v[0], v[1]} - origin, back = (pair){v[2], v[3]} - origin;
        counted -= counts;
        sums += front + back;
        squares += front * front + back * back;
        lows = quad_choose(v < lows, v, lows);
        highs = quad_choose(v > highs, v, highs);
    }
    pixel_sums all = {0, 1, origin, sums[0] + sums[1], squares[0] + squares[1]};
    if (summary->values.count == 0)
        summary->least = summary->most = origin;
    for (int lane = 0; lane < QUAD; lane++) {
        all.count += counted[lane];
        summary->least = fminf(summary->least, lows[lane]);
        summary->most = fmaxf(summary->most, highs[lane]);
    }
    summary->values = statistics_join(summary->values, statistics_of(all));
}

pleat_status summarize_scan(scan *image, channel_summary *channels, uint64_t *fingerprint,
                            pleat_error *error)
{
    regrid ras;
    TRY(regrid_plan(image->path, image->shape, &image->geometry,
                    &(regrid_goal){.orientation = {"SAR"}}, &ras, error));
    const tensor_shape shape = ras.shape;
    const int64_t most = region_values(slab_at(shape, 0));
    float *values = floats_alloc(most);
    if (!values)
        return FAIL_MEMORY(error, float_bytes(most), image->path);
    memset(channels, 0, (size_t)shape.c * sizeof *channels);
    uint64_t hash = hash_content(0, &shape, sizeof shape);
    pleat_status status = PLEAT_OK;
    for (int64_t i = 0; i < slab_count(shape) && status == PLEAT_OK; i++) {
        const int64_t voxels = slab_voxels(shape, i);
        status = regrid_read(&ras, image, slab_at(shape, i), 1, values, error);
        for (int64_t c = 0; c < shape.c && status == PLEAT_OK; c++)
            summary_add(&channels[c], values + c * voxels, voxels);
        if (fingerprint && status == PLEAT_OK)
            hash = hash_content(hash, values, (size_t)float_bytes(shape.c * voxels));
    }
    if (fingerprint)
        *fingerprint = fingerprint_bytes(0, &hash, sizeof hash);
    free(values);
    return status;
}

float scan_white(const scan *image)
{
    return image->format != SCAN_NIFTI && image->type.kind == ELEMENT_UNSIGNED &&
                   image->type.size <= 2
               ? (float)((1 << image->bits) - 1)
               : 0;
}
