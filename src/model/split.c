/* The split of a new model. */
#include <string.h>

#include "model/opening.h"

static int64_t intended_batch(const opening *o)
{
    if (o->options->batch > 0)
        return o->options->batch;
    if (o->weights && o->weights->model && o->weights->model->run.step > 0 &&
        (!o->builtin || o->weights == &o->checkpoint))
        return o->weights->model->recipe.batch;
    return o->builtin ? o->builtin->batch : general_recipe(o->graph.nodes[0].shape).batch;
}

pleat_status choose_split(const opening *o, rank_split *split, pleat_error *error)
{
    const char *text = o->options->parallel;
    const int ranks = o->context->world.size;
    if (text && strcmp(text, "auto") != 0)
        return split_parse(text, ranks, split, error);
    int data = (int)min64(ranks, intended_batch(o));
    while (ranks % data != 0)
        data--;
    *split = (rank_split){data, ranks / data, 1};
    return PLEAT_OK;
}
