/* The last pass: when each tensor, gradient and scratch array is alive, and so where it can lie in
 * one arena. */
#pragma once

#include "compile/arena.h"
#include "graph/graph.h"
#include "graph/layer.h"

#define NO_BUFFER (-1)

/* The indices of one layer's buffers. */
typedef struct {
    int y, dy, more_dy, saved, moments, forward_scratch, backward_scratch;
    /* Where backward writes: the source's dy or more_dy, or a spare that is then added to dy. */
    int dx[MAX_INPUTS];
} layer_buffers;

typedef struct {
    layer_buffers *of_layer; /* by place in the graph */
    arena_buffer *buffers;
    int buffer_count;
    int64_t floats;
    /* With a front (see front.h), the arena starts with so many floats for each thread. A buffer
     * whose offset is under that is the first thread's. */
    int64_t front_floats;
} placement;

/* Finds the lifetimes, and sets `floats` to the most that are alive at once. `layers` has one for
 * each node. Call placement_free even on failure. */
pleat_status trace_buffers(const graph *g, const layer *layers, bool training, placement *made,
                           pleat_error *error);

/* Gives the traced buffers their offsets, and raises `floats` to the size of the arena. */
pleat_status place_buffers(placement *p, pleat_error *error);

/* The same where the layers before `end` were traced for one sample, and are a front. */
pleat_status place_with_front(const graph *g, const layer *layers, int end, int threads,
                              placement *p, pleat_error *error);

void placement_free(placement *p);

/* The floats of a node's result, if that stays in memory beyond the forward pass; else 0. */
int64_t floats_kept(const placement *p, const graph *g, int place);
