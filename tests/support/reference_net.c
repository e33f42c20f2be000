#include "reference_net.h"

#include <stdlib.h>

static void run_node(const reference_setup *setup, const node *n, const reference_pass *pass)
{
    op_call call = {.node = n,
                    .y = pass->results[n->number],
                    .training = setup->training,
                    .learns = setup->training && !(setup->frozen && setup->frozen[n->number]),
                    .noise = setup->noise};
    for (int i = 0; i < n->input_count; i++)
        call.x[i] = pass->results[n->inputs[i]];
    for (int i = 0; i < n->param_count; i++) {
        call.params[i] = setup->weights + n->params[i].offset;
        call.updated[i] = pass->weights + n->params[i].offset;
    }
    definition_of(n->op)->forward(&call);
}

reference_pass reference_forward(const reference_setup *setup)
{
    const graph *g = setup->graph;
    const reference_pass pass = {g->count, calloc((size_t)g->count, sizeof *pass.results),
                                 calloc((size_t)g->arena_floats + 1, sizeof(double))};
    for (int64_t i = 0; i < g->arena_floats; i++)
        pass.weights[i] = setup->weights[i];
    for (int place = 0; place < g->count; place++) {
        const node *n = &g->nodes[place];
        fp64_tensor *y = &pass.results[place];
        *y = (fp64_tensor){setup->n, n->shape, NULL};
        y->values = calloc((size_t)tensor_count(*y), sizeof(double));
        if (n->op)
            run_node(setup, n, &pass);
        else
            for (int64_t i = 0; i < tensor_count(*y); i++)
                y->values[i] = setup->inputs[place][i];
        if (setup->after_node)
            setup->after_node(setup->user, place, *y);
    }
    return pass;
}

void reference_free(reference_pass *pass)
{
    for (int i = 0; i < pass->count; i++)
        free(pass->results[i].values);
    free(pass->results);
    free(pass->weights);
}

double reference_loss(const graph *g, const double *weights, const float *images,
                      const int32_t *labels, int64_t n, int first_learning)
{
    bool frozen[MAX_NODES] = {false};
    for (int i = 0; i < first_learning; i++)
        frozen[i] = true;
    reference_pass pass = reference_forward(
        &(reference_setup){g, n, &images, weights, .training = true, .frozen = frozen});
    const double *logits = pass.results[graph_output_place(g, 0)].values;
    if (!logits)
        abort();
    const int64_t classes = shape_values(graph_output(g));
    double loss = 0;
    for (int64_t i = 0; i < n; i++) {
        double total = 0;
        for (int64_t j = 0; j < classes; j++)
            total += exp(logits[i * classes + j]);
        loss += log(total) - logits[i * classes + labels[i]];
    }
    reference_free(&pass);
    return loss / (double)n;
}
