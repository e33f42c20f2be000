#include "model/outputs.h"

static bool is_sigmoid(const node *n)
{
    return n->op && n->op->fusion.function == ACTIVATION_SIGMOID;
}

/* Whether more than one layer or output takes the node's result. */
static bool is_shared(const graph *g, int place)
{
    int uses = 0;
    for (const node *n = g->nodes + place; n < g->nodes + g->count; n++)
        for (int i = 0; i < n->input_count; i++)
            uses += n->inputs[i] == place;
    for (int i = 0; i < graph_output_count(g); i++)
        uses += graph_output_place(g, i) == place;
    return uses > 1;
}

int graph_last_sigmoid(const graph *g)
{
    const node *n = &g->nodes[graph_output_place(g, 0)];
    if (shape_pixels(n->shape) > 1 || g->output_ends[0].has_no_batch)
        return 0;
    while (n->op && n->op->picks_values && !is_shared(g, n->number))
        n = &g->nodes[n->inputs[0]];
    return is_sigmoid(n) && !is_shared(g, n->number) ? n->number : 0;
}

int graph_last_softmax(const graph *g)
{
    const node *n = &g->nodes[graph_output_place(g, 0)];
    const bool is_softmax =
        n->op && n->op->softmax_of_sample && n->op->softmax_of_sample(n) == SOFTMAX;
    return is_softmax && shape_pixels(n->shape) == 1 && !g->output_ends[0].has_no_batch &&
                   !is_shared(g, n->number)
               ? n->number
               : 0;
}

int graph_last_of_voxels(const graph *g)
{
    node voxel = g->nodes[graph_output_place(g, 0)];
    voxel.shape = vector_shape(voxel.shape.c);
    const bool is_softmax = voxel.op && voxel.op->softmax_of_sample && voxel.shape.c > 1 &&
                            voxel.op->softmax_of_sample(&voxel) == SOFTMAX;
    return (is_softmax || is_sigmoid(&voxel)) && !is_shared(g, voxel.number) ? voxel.number : 0;
}

static bool passes_probabilities(const node *n)
{
    return n->op->result_range && !is_learning_norm(n);
}

bool is_made_of_sigmoids(const graph *g, int output)
{
    bool made[MAX_NODES] = {false};
    for (const node *n = g->nodes + g->input_count; n <= g->nodes + output; n++) {
        bool passed = passes_probabilities(n);
        for (int i = 0; i < n->input_count; i++)
            passed = passed && made[n->inputs[i]];
        made[n->number] = passed || is_sigmoid(n);
    }
    return made[output] && shape_pixels(g->nodes[output].shape) == 1;
}

pleat_output_kind graph_output_kind(const graph *g)
{
    if (graph_last_sigmoid(g))
        return PLEAT_OUTPUT_SIGMOID;
    if (is_made_of_sigmoids(g, graph_output_place(g, 0)))
        return PLEAT_OUTPUT_PROBABILITIES;
    return shape_values(graph_output(g)) == 1 ? PLEAT_OUTPUT_SIGMOID : PLEAT_OUTPUT_SOFTMAX;
}

value_range graph_output_range(const graph *g, const float *weights)
{
    value_range ranges[MAX_NODES] = {0}, inputs[MAX_INPUTS];
    for (const node *n = g->nodes + g->input_count; n < g->nodes + g->count; n++) {
        for (int i = 0; i < n->input_count; i++)
            inputs[i] = ranges[n->inputs[i]];
        if (is_sigmoid(n))
            ranges[n->number] = (value_range){0, 1};
        else if (passes_probabilities(n))
            ranges[n->number] = n->op->result_range(n, weights, inputs);
    }
    return ranges[graph_output_place(g, 0)];
}
