#include "model/outputs.h"

#include <math.h>

#include "graph/op.h"
#include "ops/batchnorm.h"

int graph_last_sigmoid(const graph *g, int output)
{
    const node *n = &g->nodes[output];
    if (shape_pixels(n->shape) > 1)
        return 0;
    while (n->op == &op_flatten || n->op == &op_dropout || n->op == &op_maxpool)
        n = &g->nodes[n->inputs[0]];
    return n->op == &op_sigmoid ? n->number : 0;
}

/* Whether it only picks, moves, averages, adds or scales values. */
static bool passes_probabilities(const node *n)
{
    if (n->param_count > 0)
        return n->op == &op_batchnorm && !is_learning_norm(n);
    return n->op != &op_softmax && n->op != &op_tanh && n->op != &op_silu;
}

bool is_made_of_sigmoids(const graph *g, int output)
{
    bool made[MAX_NODES] = {false};
    for (const node *n = g->nodes + 1; n <= g->nodes + output; n++) {
        bool passed = passes_probabilities(n);
        for (int i = 0; i < n->input_count; i++)
            passed = passed && made[n->inputs[i]];
        made[n->number] = passed || n->op == &op_sigmoid;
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

/* Holds all the values of a node, and 0. */
typedef struct {
    double low, high;
} interval;

static interval joined(interval a, double x, double y)
{
    return (interval){fmin(a.low, fmin(x, y)), fmax(a.high, fmax(x, y))};
}

static interval after_norm(const node *n, const float *weights, interval in)
{
    const parameter *p = n->params;
    interval out = {0};
    for (const float *c = weights; c < weights + p->size; c++) {
        const double scale =
            c[p[NORM_WEIGHT].offset] / sqrt(c[p[NORM_VARIANCE].offset] + n->attributes.epsilon);
        const double shift = c[p[NORM_BIAS].offset] - scale * c[p[NORM_MEAN].offset];
        out = joined(out, scale * in.low + shift, scale * in.high + shift);
    }
    return out;
}

pleat_status check_has_loss(const pleat_model *model, pleat_error *error)
{
    if (model->info.output_kind != PLEAT_OUTPUT_PROBABILITIES)
        return PLEAT_OK;
    const graph *g = &model->graph;
    interval spans[MAX_NODES] = {0}, span = {0};
    for (const node *n = g->nodes + 1; n < g->nodes + g->count; n++) {
        span = (interval){0};
        for (int i = 0; i < n->input_count; i++) {
            const interval in = spans[n->inputs[i]];
            span = n->op == &op_add ? (interval){span.low + in.low, span.high + in.high}
                                    : joined(span, in.low, in.high);
        }
        if (n->op == &op_batchnorm)
            span = after_norm(n, model->weights, span);
        spans[n->number] = n->op == &op_sigmoid ? (interval){0, 1} : span;
    }
    const double rounding = 0.01; /* of constants that were saved in 16 bits */
    if (span.low >= -rounding && span.high <= 1 + rounding)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "the network turns its sigmoids into values from %g to %g, which are no "
                "probabilities; scale them to 0 to 1, or end it in a softmax if they are logits",
                span.low, span.high);
}
