#include "model/outputs.h"

#include "graph/op.h"

static bool is_sigmoid(const node *n)
{
    return n->op && n->op->fusion.function == ACTIVATION_SIGMOID;
}

int graph_last_sigmoid(const graph *g, int output)
{
    const node *n = &g->nodes[output];
    if (shape_pixels(n->shape) > 1)
        return 0;
    while (n->op && n->op->picks_values)
        n = &g->nodes[n->inputs[0]];
    return is_sigmoid(n) ? n->number : 0;
}

static bool passes_probabilities(const node *n)
{
    return n->op->result_range && !is_learning_norm(n);
}

bool is_made_of_sigmoids(const graph *g, int output)
{
    bool made[MAX_NODES] = {false};
    for (const node *n = g->nodes + 1; n <= g->nodes + output; n++) {
        bool passed = passes_probabilities(n);
        for (int i = 0; i < n->input_count; i++)
            passed = passed && made[n->inputs[i]];
        made[n->number] = passed || is_sigmoid(n);
    }
    return made[output] && shape_pixels(g->nodes[output].shape) == 1;
}

pleat_output_kind graph_output_kind(const graph *g)
{
    if (graph_last_sigmoid(g, g->count - 1))
        return PLEAT_OUTPUT_SIGMOID;
    if (is_made_of_sigmoids(g, g->count - 1))
        return PLEAT_OUTPUT_PROBABILITIES;
    return shape_values(graph_output(g)) == 1 ? PLEAT_OUTPUT_SIGMOID : PLEAT_OUTPUT_SOFTMAX;
}

pleat_status check_has_loss(const pleat_model *model, pleat_error *error)
{
    if (model->info.output_kind != PLEAT_OUTPUT_PROBABILITIES)
        return PLEAT_OK;
    const graph *g = &model->graph;
    value_range ranges[MAX_NODES] = {0}, inputs[MAX_INPUTS];
    for (const node *n = g->nodes + g->input_count; n < g->nodes + g->count; n++) {
        for (int i = 0; i < n->input_count; i++)
            inputs[i] = ranges[n->inputs[i]];
        if (is_sigmoid(n))
            ranges[n->number] = (value_range){0, 1};
        else if (passes_probabilities(n))
            ranges[n->number] = n->op->result_range(n, model->weights, inputs);
    }
    const value_range span = ranges[graph_output_place(g, 0)];
    const double rounding = 0.01; /* of constants that were saved in 16 bits */
    if (span.low >= -rounding && span.high <= 1 + rounding)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "the network turns its sigmoids into values from %g to %g, which are no "
                "probabilities; scale them to 0 to 1, or end it in a softmax if they are logits",
                span.low, span.high);
}
