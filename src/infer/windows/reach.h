/* A network at another size than it was stored with, and how far its results look. */
#pragma once

#include "comm/grid.h"
#include "graph/graph.h"

/* A copy with the same parameters in the same places, whose input has this shape. Under `split`
 * they are one rank's, but all ranks succeed or fail alike. On failure the copy is empty. */
pleat_status graph_resize(const graph *g, rank_split split, tensor_shape input, graph *copy,
                          pleat_error *error);

/* Changes the settings that hold sizes, ahead of a graph_refit to this input. */
void graph_follow_input(graph *g, tensor_shape input);

/* Adds to the message of a failed refit which sizes the graph would take. */
void explain_refused_patch(const graph *g, tensor_shape patch, pleat_error *error);

/* Only the axes that the graph has. */
sizes_text format_patch(const graph *g, const int64_t sizes[SPATIAL_AXES]);

/* Lengths are in pixels of the input. */
typedef struct {
    /* Each result depends only on nearby pixels, and in the same way after a shift by `stride`. */
    bool is_local;
    int64_t stride[SPATIAL_AXES]; /* that all layers' strides divide; 1 if there is no telling */
    /* Of a local network: a multiple of the stride. A tile gives the whole image's results but for
     * so many pixels at its cut edges, if both have the graph's size plus a multiple of the stride.
     */
    int64_t halo[SPATIAL_AXES];
} network_reach;

pleat_status find_reach(const graph *g, network_reach *reach, pleat_error *error);

/* Whether the graph's input has this axis. An image has no depth. */
static inline bool graph_has_axis(const graph *g, int axis)
{
    return axis >= SPATIAL_AXES - g->nodes[0].spatial_axes;
}
