/* A copy between two arrays, each with strides of its own. */
#pragma once

#include "tensor/view.h"

enum { MAX_MOVE_LOOPS = MAX_VIEW_LOOPS + 1 };

/* Steps are in values, and may be negative. A `from` of 0 repeats a value, and a `to` of 0 adds
 * values up, which only floats can do. */
typedef struct {
    int64_t size, from, to;
} move_loop;

typedef struct {
    int count;
    move_loop loops[MAX_MOVE_LOOPS];
    int64_t from_start, to_start;
} strided_move;

static inline int64_t move_turns(const strided_move *move)
{
    int64_t turns = 1;
    for (int i = 0; i < move->count; i++)
        turns *= move->loops[i].size;
    return turns;
}

/* Reads `n` samples of so many values through a view, and writes them in that order. */
strided_move move_of_view(const tensor_view *view, int64_t n, int64_t values);

/* Between the first corners of `n` samples of two shapes, stored channels-last. Loop 0 is that of
 * the samples, and loop 1 + i that of the box's axis i. */
strided_move move_of_box(int64_t n, tensor_shape box, tensor_shape from, tensor_shape to);

/* Takes everything back the way that it came, as a gradient goes. */
strided_move move_reversed(strided_move move);

/* The same in the fewest loops, in the order in which the result is stored. Sums come last. */
strided_move move_simplified(const strided_move *move);
