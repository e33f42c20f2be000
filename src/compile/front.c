#include "compile/front.h"

#include "conv/cost.h"
#include "graph/op.h"

/* Whole samples keep the workers evenly busy. */
static bool batch_suits(const net_setup *setup)
{
    const int64_t workers = setup->device.cpu.workers;
    return setup->batch > 1 && (setup->batch % workers == 0 || setup->batch >= 8 * workers);
}

static bool needs_other_ranks(const node *n)
{
    return node_runner(n)->messages || n->share.peers;
}

/* The front ends where it has saved the most traffic: that of its tensors, less that of weights
 * that each sample reads anew. It saves none unless the batch's tensors would leave the caches. */
int front_end(const graph *g, const net_setup *setup)
{
    const double weight_cost = 3, cached_values = (double)cache_bytes(&setup->device.cpu, 1) / 2;
    if (setup->training || setup->layout != LAYOUT_NHWC || !batch_suits(setup) ||
        !device_traits(&setup->device)->takes_lane_layout)
        return 0;
    int end = 0;
    double saved = 0, most = 0;
    for (int place = g->input_count; place < g->count && !needs_other_ranks(&g->nodes[place]);
         place++) {
        const node *n = &g->nodes[place];
        const pass_cost cost = node_cost(n, shapes_read_by(g, n).of).passes[PLEAT_FORWARD];
        if (cost.tensor_values * (double)setup->batch > cached_values)
            saved += cost.tensor_values;
        saved -= weight_cost * cost.parameter_values;
        if (saved > most) {
            most = saved;
            end = place + 1;
        }
    }
    return end;
}
