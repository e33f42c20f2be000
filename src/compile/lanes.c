#include "compile/lanes.h"

#include "graph/op.h"

/* Lanes pay when channels cannot fill the vectors, and a chunk's activations and gradient stay in
 * cache. The thread count plays no part, so it cannot change the results. */
bool graph_suits_lanes(const graph *g, const compute_device *device, int64_t batch_images)
{
    enum { MAX_ACTIVATIONS = 48 * 1024, MAX_PARAMETERS = 256 * 1024 };
    int64_t activations = 0;
    for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
        const bool will_fuse = n->op && n->op->fusion.function == ACTIVATION_RELU;
        activations += will_fuse ? 0 : shape_values(n->shape);
        const op_runner *run = n->op ? node_runner(n)->run[device->kind] : NULL;
        if (n->op && !(run && run->takes_lanes && run->takes_lanes(n, shapes_read_by(g, n).of)))
            return false;
    }
    return device_traits(device)->takes_lane_layout && batch_images >= LANE_IMAGES / 2 &&
           activations <= MAX_ACTIVATIONS && g->arena_floats <= MAX_PARAMETERS;
}
