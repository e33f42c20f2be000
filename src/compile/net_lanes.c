#include "compile/net.h"
#include "conv/algorithm.h"
#include "ops/conv.h"

/* Lanes pay when channels cannot fill the vectors, and a chunk's activations and gradient stay in
 * cache. The thread count plays no part, so it cannot change the results. */
bool net_suits_lanes(const graph *g, int64_t batch_images)
{
    enum { FEW_CHANNELS = 16, MAX_ACTIVATIONS = 48 * 1024, MAX_PARAMETERS = 256 * 1024 };
    int64_t activations = 0;
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        activations += n->op == &op_relu ? 0 : shape_values(n->shape);
        if (n->op && !n->op->in_lanes)
            return false;
        conv_task task = {.layout = LAYOUT_LANES};
        const conv_geometry *conv = &task.geometry;
        if (n->op != &op_conv ||
            conv_node_geometry(n, g->nodes[n->inputs[0]].shape, 1, &task.geometry, NULL) !=
                PLEAT_OK ||
            conv_node_is_dense(g, n))
            continue;
        if (min64(conv->c, conv->k) > FEW_CHANNELS || conv_direct_lanes.declines(&task))
            return false;
    }
    return batch_images >= LANE_IMAGES / 2 && activations <= MAX_ACTIVATIONS &&
           g->arena_floats <= MAX_PARAMETERS;
}
