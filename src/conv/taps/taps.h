/* Winograd for 3x3 filters that outweigh the tiles, as in inference on one image. The filters are
 * packed ahead of time but not transformed, so memory gives only the nine taps; see
 * kernels/tap_products.h.
 *
 * A task is a *block* of tiles, as many as a register tile has, and a *slab* of results. A thread
 * transforms the block's sources for itself, and keeps them for its next slabs, so threads never
 * wait for each other. */
#pragma once

#include "conv/tiled/axis.h"
#include "kernels/axis_transforms.h"
#include "kernels/tap_products.h"

/* The first two are rows of the list of Winograd's transforms. */
enum { KNOB_DOWN, KNOB_ACROSS, KNOB_TILES = KNOB_KIND + 1 };

/* The filters of one product, which stay in L1, and the sources that are transformed together. */
enum { CHUNK_FILTERS = 1024, TRANSFORMED_TOGETHER = 64 };

typedef struct {
    const conv_plan *plan;
    const axis_transform *of_rows, *of_cols;
    tile_axis down, across;
    int64_t points, image_tiles;
    int64_t sources, results; /* channels of a group */
    int64_t width, chunk;     /* the results and the sources of one product */
    int64_t block, slab, group_slabs;
    /* Sources are [point][line of channels][tile][channel], and results
     * [point][panel][tile][width]. */
    int64_t source_point, result_point;
    /* Offsets in a thread's scratch, which starts with the number of the sources that it holds. */
    struct {
        int64_t filters, half_way, results, sources, end;
    } at;
} tap_tiling;

tap_tiling tap_tiling_of(const conv_plan *plan);

/* Filters are packed as [group][panel][chunk][tap down][source][tap across][width]. */
static inline int64_t group_tap_floats(const tap_tiling *t)
{
    return t->sources * FILTER_TAPS * FILTER_TAPS * round_up(t->results, t->width);
}

void taps_pack(const conv_plan *plan, const float *w, float *packed, float *scratch);
void taps_run(const conv_plan *plan, const conv_call *call, float *scratch);
