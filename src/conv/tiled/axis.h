/* How an axis is cut into tiles. */
#pragma once

#include "conv/algorithm.h"

/* Tile i gives `step` results from i * step on, and reads the source from i * step * stride - pad.
 *
 * A transform needs a stride of 1, so it deals the source and the taps into `stride` phases, each a
 * convolution of its own, and reads `size` positions of each. An axis that is left as it is reads
 * `size` positions in a row.
 *
 * A dilation interleaves so many sub-images, each an undilated convolution. Their tiles take turns,
 * and the positions of a tile are `dilation` apart. */
typedef struct {
    bool transformed;
    int64_t size, step, count, stride, dilation, pad;
    int64_t summed; /* what the products sum over: the phases if transformed, and else the taps */
} tile_axis;

/* Sizes that grow with the dilation stay far from overflowing. */
enum { MOST_TILED_DILATION = 1024 };

/* The taps of one phase. */
static inline int64_t phase_taps(const conv_axis *a)
{
    return ceil_div(a->taps, a->stride);
}

/* With a count of 0 if the size is too small for the filter. An FFT is `circular`. */
tile_axis transformed_axis(const conv_task *task, int axis, int64_t size, bool circular);

/* Equal tiles of at most `most` results. */
tile_axis untransformed_axis(const conv_task *task, int axis, int64_t most);

/* The results on either side of a tile whose sources it also takes in; see conv_rounding. */
int64_t tile_margin(const conv_task *task, int axis, const tile_axis *a);

static inline int64_t first_result(const tile_axis *a, int64_t tile)
{
    return a->dilation == 1 ? tile * a->step
                            : tile / a->dilation * a->step * a->dilation + tile % a->dilation;
}

/* The positions of a phase of a tile that have one of the `pixels` of the source or of the result,
 * and through *first the first of those pixels. */
static inline range tile_positions(const tile_axis *a, bool source, int64_t tile, int64_t phase,
                                   int64_t pixels, int64_t *first)
{
    const int64_t size = source ? a->size : a->step,
                  apart = a->dilation * (source && a->transformed ? a->stride : 1),
                  origin = source ? first_result(a, tile) * a->stride + phase - a->pad
                                  : first_result(a, tile);
    range real = {max64(-origin, 0), max64(pixels - origin, 0)};
    if (apart > 1)
        real = (range){ceil_div(real.first, apart), ceil_div(real.end, apart)};
    const range positions = {min64(real.first, size), min64(real.end, size)};
    *first = range_size(positions) > 0 ? origin + positions.first * apart : 0;
    return positions;
}
