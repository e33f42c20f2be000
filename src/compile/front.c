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
    return node_runner(n)->messages || (n->share.peers && n->share.peers->size > 1);
}

/* Only results can leave the front, and not the moments that a norm reads beside one. */
static int last_reader_of_moments(const graph *g, const net_setup *setup, int place)
{
    int last = place;
    for (int i = place + 1; g->nodes[place].fused.gathers_moments && i < g->count; i++) {
        const op_runner *run = node_runner(&g->nodes[i])->run[setup->device.kind];
        last = g->nodes[i].inputs[0] == place && run && run->table_floats ? i : last;
    }
    return last;
}

/* The front ends where it has saved the most traffic: that of its tensors, less that of weights
 * that each sample reads anew. It saves none unless the batch's tensors would leave the caches. */
int front_end(const graph *g, const net_setup *setup)
{
    const double weight_cost = 3, cached_values = (double)cache_bytes(&setup->device.cpu, 1) / 2;
    if (setup->training || setup->stage.slots || setup->layout != LAYOUT_NHWC ||
        !batch_suits(setup) || !device_traits(&setup->device)->takes_lane_layout)
        return 0;
    int end = 0, must_include = 0;
    double saved = 0, most = 0;
    for (int place = g->input_count; place < g->count && !needs_other_ranks(&g->nodes[place]);
         place++) {
        const node *n = &g->nodes[place];
        const pass_cost cost = node_cost(n, shapes_read_by(g, n).of).passes[PLEAT_FORWARD];
        if (cost.tensor_values * (double)setup->batch > cached_values)
            saved += cost.tensor_values;
        saved -= weight_cost * cost.parameter_values;
        must_include = (int)max64(must_include, last_reader_of_moments(g, setup, place));
        if (saved > most && must_include == place) {
            most = saved;
            end = place + 1;
        }
    }
    return end;
}
