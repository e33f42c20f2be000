/* The rate at which trained weights fine-tune. Before a batch norm only a filter's direction
 * counts, and AdamW turns that by about its rate over the size of the weights. Those of some
 * recipes, such as timm's for the ResNets, are ten times the usual size, and would hardly move at
 * the usual rate. */
#include <math.h>

#include "graph/op.h"
#include "open/opening.h"

#define SHARE_OF_A_WEIGHT 0.0125 /* that one step may move it */
#define MOST_MULTIPLE 4

typedef struct {
    double squares, count;
} weight_sums;

/* The geometric mean over the convolutions, of their weights' root mean square. */
static double typical_weight(const comm *world, const pleat_model *model)
{
    const graph *g = &model->graph;
    weight_sums sums[MAX_NODES] = {0};
    for (const node *n = g->nodes + g->input_count; n < g->nodes + g->count; n++) {
        const parameter *p = &n->params[WEIGHT];
        double squares = 0;
        for (int64_t i = 0; n->op->convolution && i < p->size; i++)
            squares += (double)model->weights[p->offset + i] * model->weights[p->offset + i];
        sums[n - g->nodes] = (weight_sums){squares, (double)p->size};
    }
    comm_all_reduce(world, sums, (int64_t)2 * g->count, SUM_DOUBLES);
    double logarithms = 0, layers = 0;
    for (const weight_sums *s = sums; s < sums + g->count; s++) {
        logarithms += s->squares > 0 ? log(s->squares / s->count) / 2 : 0;
        layers += s->squares > 0;
    }
    return layers > 0 ? exp(logarithms / layers) : 0;
}

/* A whole multiple does not depend on how the ranks' sums were rounded. */
void fit_rate_to_weights(const opening *o)
{
    const comm *world = &o->context->world;
    if (comm_any(world, !o->options->fine_tune || !o->weights || o->task || o->measures_norms ||
                            !graph_learns_norms(&o->model->graph)))
        return;
    double *rate = &o->model->info.learning_rates[PLEAT_ADAMW];
    *rate *= fmin(fmax(round(SHARE_OF_A_WEIGHT * typical_weight(world, o->model) / *rate), 1),
                  MOST_MULTIPLE);
}
