/* Which region of a tensor each part has. The parts are the ranks that work on the same samples.
 *
 * Where several parts hold the same values, each has only a share of their gradient, and the true
 * one is the sum. So the backward pass of any exchange is just its transpose. */
#pragma once

#include "comm/grid.h"
#include "graph/graph.h"

/* The axis along which a spatial split cuts strips. Its entries are called rows. */
enum { STRIP_AXIS = AXIS_H };

/* How a node's result is cut up. Parts that it does not tell apart compute the same values. */
typedef struct {
    tensor_shape shape;
    bool in_strips;
    enum { ALL_CHANNELS, BY_SLICE, BY_PART } channels; /* strips are never cut BY_PART */
    int64_t groups;                                    /* of channels that stay together */
} tensor_cut;

/* Every part has all of it. */
static inline tensor_cut uncut(tensor_shape shape)
{
    return (tensor_cut){shape, false, ALL_CHANNELS, shape.c};
}

/* It is {0} for a part that has nothing. */
tensor_region cut_region(const tensor_cut *cut, rank_split split, int part);

/* Whether `taker` gets values from `holder`, rather than from another part that has them too. */
bool cut_serves(const tensor_cut *cut, rank_split split, int holder, int taker);

/* The edges of a strip are its results that read rows of the strip before, or of the one after. */
typedef enum { ALL_RESULTS, FIRST_EDGE, LAST_EDGE } strip_portion;

/* The regions of a cut; or, with a reader, those of its input that its row says they read. */
typedef struct {
    tensor_cut cut;
    const graph *graph; /* whole, and the reader is one of its nodes */
    const node *reader; /* optional */
    int input;
    strip_portion portion;
} spread;

/* What a node whose result is cut so needs of one input. */
spread spread_read_by(const graph *g, const node *reader, const tensor_cut *result, int input);

/* A part's portion of the cut, and the region that it has under the spread. Either may be {0}. */
tensor_region spread_results(const spread *s, rank_split split, int part);
tensor_region spread_region(const spread *s, rank_split split, int part);

/* Whether each part either wants nothing, or holds just what it wants. */
bool spread_suffices(const spread *held, const spread *wanted, rank_split split);
