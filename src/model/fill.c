/* A new model's weights, classes, preprocessing and recipe. */
#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "data/preprocess.h"
#include "dist/partition.h"
#include "io/training_metadata.h"
#include "model/opening.h"

/* What the weights' file says of itself, or NULL. */
static const pleat_model *described(const opening *o)
{
    return o->weights ? o->weights->model : NULL;
}

static pleat_status fill_classes(const opening *o, pleat_error *error)
{
    const pleat_dataset *data = o->options->data;
    const pleat_model *known = described(o);
    if (known && known->classes_are_named && !o->new_head)
        return model_set_classes(o->model, &known->classes, error);
    /* Nameless outputs stand for the data's classes in order, as they do in torchvision. */
    const bool from_data =
        data && (!o->weights || data->classes.count == image_size(graph_output(&o->model->graph)));
    return model_set_classes(o->model, from_data ? &data->classes : &(name_list){0}, error);
}

static int64_t shorter_side(const pleat_model *model)
{
    return min64(model->info.input[1], model->info.input[2]);
}

static pleat_status fill_preprocessing(const opening *o, pleat_error *error)
{
    static const float imagenet_mean[] = {0.485F, 0.456F, 0.406F},
                       imagenet_deviation[] = {0.229F, 0.224F, 0.225F};
    const pleat_dataset *data = o->options->data;
    const pleat_model *known = described(o);
    const image_shape input = o->model->graph.nodes[0].shape;
    const bool usual_imagenet = o->builtin && o->builtin->imagenet;
    preprocessing *p = &o->model->preprocessing;
    int64_t kind =
        o->weights == &o->checkpoint ? PLEAT_STANDARDIZE_DEFAULT : o->options->standardize;
    const int64_t asked = o->options->standardize == PLEAT_STANDARDIZE_IMAGENET
                              ? PLEAT_STANDARDIZE_CHANNEL
                              : o->options->standardize;
    if (known && o->weights == &o->checkpoint && asked && asked != known->preprocessing.standardize)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "a run cannot be resumed with another kind of standardisation");
    /* Only files that name their classes are pleat's own, and know their preprocessing. */
    if (usual_imagenet && known && !known->classes_are_named)
        known = NULL;
    if (known && known->info.input[0] != input.c)
        known = NULL;
    if (kind == PLEAT_STANDARDIZE_DEFAULT && !known)
        kind =
            usual_imagenet && input.c == 3 ? PLEAT_STANDARDIZE_IMAGENET : PLEAT_STANDARDIZE_CHANNEL;

    if (known && kind != PLEAT_STANDARDIZE_IMAGENET)
        p->resize = known->preprocessing.resize * shorter_side(o->model) / shorter_side(known);
    else if (usual_imagenet || kind == PLEAT_STANDARDIZE_IMAGENET)
        p->resize = shorter_side(o->model) * 256 / 224;
    if (kind == PLEAT_STANDARDIZE_IMAGENET && input.c != 3)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "ImageNet's statistics are for 3 channels, and this network takes %" PRId64,
                    input.c);
    if (kind == PLEAT_STANDARDIZE_IMAGENET || kind == PLEAT_STANDARDIZE_DEFAULT) {
        const bool imagenet = kind == PLEAT_STANDARDIZE_IMAGENET;
        p->standardize = imagenet ? PLEAT_STANDARDIZE_CHANNEL : known->preprocessing.standardize;
        floats_copy(p->mean, imagenet ? imagenet_mean : known->preprocessing.mean, input.c);
        floats_copy(p->deviation, imagenet ? imagenet_deviation : known->preprocessing.deviation,
                    input.c);
        return PLEAT_OK;
    }
    p->standardize = (pleat_standardize)kind;
    if (!data || kind != PLEAT_STANDARDIZE_CHANNEL)
        return PLEAT_OK;
    TRY(check_images_fit(NULL, o->model, data, error));
    return preprocessing_fit(o->context, data, input, p, error);
}

static void fill_recipe(const opening *o)
{
    pleat_train_options *recipe = &o->model->recipe;
    const pleat_model *known = described(o);
    if (o->builtin) {
        *recipe = builtin_recipe(o->builtin);
    } else if (known && known->run.step > 0) {
        recipe->batch = known->recipe.batch;
        recipe->augment = known->recipe.augment;
    }
    if (o->weights)
        recipe->learning_rate = fmin(recipe->learning_rate, FINE_TUNING_RATE);
}

static pleat_status take_run(const opening *o, pleat_error *error)
{
    pleat_model *model = o->model, *saved = o->checkpoint.model;
    TRY(model_start_run(model, &saved->recipe, error));
    model->run.step = model->info.step = saved->run.step;
    model->run.images = saved->run.images;
    model->run.loss_sum = saved->run.loss_sum;
    model->run.choices = saved->run.choices;
    saved->run.choices = (name_list){0};
    memcpy(model->run.machine, saved->run.machine, sizeof saved->run.machine);
    model->info.loss = saved->info.loss;
    for (const node *n = model->graph.nodes; n < model->graph.nodes + model->graph.count; n++) {
        for (int i = 0; i < 2 * n->param_count; i++) {
            const moment_name name = name_of_moment(model, i % 2, n, i / 2);
            if (name.chars[0])
                TRY(donor_claim(o->weights, safetensors_find(&o->weights->file, name.chars),
                                name.chars, &n->params[i / 2], model->run.moments[i % 2], error));
        }
    }
    return PLEAT_OK;
}

/* Weights that are left over suggest a larger network, which would not compute the same. */
static pleat_status report_loaded(const opening *o, int head, pleat_error *error)
{
    const donor *d = o->weights;
    const graph *g = &o->model->graph;
    int64_t loaded = 0, unused = 0;
    const char *example = NULL;
    for (const stored_tensor *t = d->file.tensors; t < d->file.tensors + d->file.count; t++) {
        bool expected = t->type.kind == ELEMENT_SIGNED ||
                        strncmp(t->name, MOMENT_PREFIX, strlen(MOMENT_PREFIX)) == 0 ||
                        strstr(t->name, "num_batches_tracked");
        for (const node *n = g->nodes + head; n < g->nodes + g->count; n++)
            for (int i = 0; i < n->param_count; i++)
                expected = expected || donor_find(d, n, i) == t;
        loaded += t->values != NULL;
        if (!t->values && !expected && unused++ == 0)
            example = t->name;
    }
    if (unused > 0 && !o->options->fine_tune)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: the network has no place for '%s' and %" PRId64
                    " more tensors; are these the weights of another network?",
                    d->in.path, example, unused - 1);
    if (d == &o->init)
        context_notice(o->context, "loaded %" PRId64 " tensors from %s", loaded, d->in.path);
    if (unused > 0)
        context_notice(o->context,
                       "%s: left out '%s' and %" PRId64
                       " more tensors that the network has no place for",
                       d->in.path, example, unused - 1);
    if (o->new_head)
        context_notice(o->context,
                       "replaced the head, %s, with a new one for the data's %" PRId64 " classes",
                       g->nodes[head].name, o->model->classes.count);
    return PLEAT_OK;
}

static pleat_status fill_weights(const opening *o, pleat_error *error)
{
    pleat_model *model = o->model;
    const graph *g = &model->graph;
    const int first_new = !o->weights ? 0 : o->new_head ? head_of(g) : g->count;
    for (const node *n = g->nodes + first_new; n < g->nodes + g->count; n++)
        model_randomize_node(model, n, o->options->seed);
    if (!o->weights)
        return PLEAT_OK;
    for (const node *n = g->nodes; n < g->nodes + first_new; n++)
        for (int i = 0; i < n->param_count; i++)
            TRY(donor_claim(o->weights, donor_find(o->weights, n, i), parameter_name(n, i).chars,
                            &n->params[i], model->weights, error));
    if (o->weights == &o->checkpoint)
        TRY(take_run(o, error));
    TRY(report_loaded(o, first_new, error));
    model->info.trained = 1;
    model->info.trained_on = described(o) ? described(o)->info.trained_on : 0;
    return donor_read_claimed(o->weights, error);
}

pleat_status fill_model(opening *o, pleat_error *error)
{
    rank_split split;
    TRY(choose_split(o, &split, error));
    const int part = o->context->world.rank % split_parts(split);
    TRY(graph_keep_part(&o->graph, split, part, error));
    TRY(model_create(&o->graph, &o->model, error));
    model_set_split(o->model, split, part);
    TRY(fill_classes(o, error));
    fill_recipe(o);
    TRY(fill_weights(o, error));
    return fill_preprocessing(o, error);
}
