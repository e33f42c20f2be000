/* Between the caller's KCRS filters and the orders that kernels use. */
#pragma once

#include "conv/algorithm.h"

/* Where gather_filters puts the weight of (tap, source channel i, result channel j):
 * at tap * tap_stride + i * source_stride + j, with zeros from the last j up to `width`. */
typedef struct {
    float *start;
    int64_t tap_stride, source_stride, width;
} filter_block;

/* The input gradient correlates with the filter turned by half a turn. */
static inline filter_block turned_filters(const conv_geometry *g, filter_block block)
{
    block.start += (geometry_taps(g) - 1) * block.tap_stride;
    block.tap_stride = -block.tap_stride;
    return block;
}

/* Copies the weights that join some source and result channels of one group. A depthwise layer
 * counts as one group, with one source channel and all the result channels. */
void gather_filters(const conv_plan *plan, const float *w, int64_t group, range sources,
                    range results, filter_block to);

/* The reverse, for a weight gradient. */
void scatter_filters(const conv_plan *plan, filter_block from, int64_t group, range sources,
                     range results, float *dw);

/* Direct weight gradients are summed as [tap][c / groups][k], in one or more partial copies. */
static inline int64_t partial_gradient_floats(const conv_geometry *g)
{
    return round_up(geometry_w_size(g), LINE);
}

/* Adds the partial copies, in order, and writes the result as KCRS. Spoils the first copy. */
void finish_weight_gradient(const conv_plan *plan, float *partials, int64_t count, float *dw);
