/* The last pass: when each tensor, gradient and scratch array is alive, and so where it can lie in
 * one arena. */
#pragma once

#include "compile/arena.h"
#include "compile/setup.h"
#include "graph/layer.h"

#define NO_BUFFER (-1)

/* The indices of one layer's buffers. */
typedef struct {
    int y, dy, more_dy, saved, moments, forward_scratch, backward_scratch;
    /* Where backward writes: the source's dy or more_dy, or a spare that is then added to dy. */
    int dx[MAX_INPUTS];
    bool puts_off_weights; /* its backward runs in two halves */
    int weights_scratch;   /* of the second */
} layer_buffers;

typedef struct {
    layer_buffers *of_layer; /* by place in the graph */
    arena_buffer *buffers;
    int buffer_count;
    int64_t floats;
    /* The arena starts with several *copies* of so many floats: one for each thread in a front (see
     * front.h), or for each slot of a stage. A buffer whose offset is under that is in the first.
     */
    int64_t copy_floats;
} placement;

/* Finds the lifetimes, and sets `floats` to the most that are alive at once, in all slots. `layers`
 * has one for each node. Call placement_free even on failure. */
pleat_status trace_buffers(const graph *g, const layer *layers, const net_setup *setup,
                           placement *made, pleat_error *error);

/* Gives the traced buffers their offsets, and raises `floats` to the size of the arena. */
pleat_status place_buffers(placement *p, pleat_error *error);

/* The same where the layers before `end` were traced for one sample, and are a front. */
pleat_status place_with_front(const graph *g, const layer *layers, int end, int threads,
                              placement *p, pleat_error *error);

/* The same for a pipeline's stage. What a micro-batch keeps between its passes, or has on its way
 * to or from other stages, is in its *slot*. All slots share the rest. */
pleat_status place_in_slots(const graph *g, int slots, placement *p, pleat_error *error);

void placement_free(placement *p);

/* The floats of a node's result, if that stays in memory beyond the forward pass; else 0. */
int64_t floats_kept(const placement *p, const graph *g, int place);
