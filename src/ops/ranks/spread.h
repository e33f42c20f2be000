/* How a tensor of a network is spread over the ranks that work on the same images.
 *
 * Where several parts hold the same values, each has only a share of their gradient, and the true
 * one is the sum. So the backward pass of any exchange is just its transpose. */
#pragma once

#include "comm/grid.h"
#include "tensor/geometry.h"
#include "tensor/layout.h"

typedef struct {
    range rows, channels;
} box;

typedef enum {
    ALL_ROWS,
    STRIP,
    /* The rows that a window reads for a strip of its results, or for the edges of that strip,
     * which are the results that read the strip above or below. */
    STRIP_READS,
    TOP_READS,
    BOTTOM_READS
} row_cut;

typedef enum { ALL_CHANNELS, BY_SLICE, BY_PART } channel_cut;

typedef struct {
    row_cut rows;
    conv_axis window;
    channel_cut channels;
    int64_t groups; /* of channels that stay together; 0 if each is free */
} spread;

box spread_box(const spread *s, tensor_shape shape, rank_split split, int part);

/* Whether every part holds the same under both. */
bool spreads_match(const spread *a, const spread *b, tensor_shape shape, rank_split split);

/* Whether `taker` gets values from `holder`, rather than from another part that has them too. */
bool spread_serves(const spread *s, rank_split split, int holder, int taker);

/* The results of a window whose inputs a cut names. */
range strip_results(const conv_axis *window, row_cut cut, int strip, int strips);

static inline range overlap(range a, range b)
{
    const int64_t first = max64(a.first, b.first);
    return (range){first, max64(first, min64(a.end, b.end))};
}

static inline box box_overlap(box a, box b)
{
    return (box){overlap(a.rows, b.rows), overlap(a.channels, b.channels)};
}

static inline tensor_shape box_shape(box b, int64_t width)
{
    return image_shape(range_size(b.channels), range_size(b.rows), width);
}

static inline int64_t box_area(box b)
{
    return range_size(b.rows) * range_size(b.channels);
}
