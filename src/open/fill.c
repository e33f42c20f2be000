/* A new model's weights, classes and recipe. */
#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "compile/partition.h"
#include "data/classes.h"
#include "graph/op.h"
#include "model/ties.h"
#include "model/training_metadata.h"
#include "open/opening.h"

#define SGD_FINE_TUNING_RATE 0.01
#define ADAMW_DECAY 0.01

static pleat_status fill_classes(const opening *o, pleat_error *error)
{
    const pleat_dataset *data = o->options->data;
    const pleat_model *known = described(o);
    if (known && known->classes_are_named && !o->new_head)
        return model_set_classes(o->model, &known->classes, error);
    /* Nameless outputs stand for the data's classes in order, as they do in torchvision, but a
     * class that is a number is the output of that number. */
    const bool from_data =
        data && (!o->weights || o->new_head ||
                 (data->classes.count == labels_of(graph_output(&o->model->graph).c) &&
                  !classes_are_numbers(&data->classes)));
    return model_set_classes(o->model, from_data ? &data->classes : &(name_list){0}, error);
}

/* AdamW moves every weight by about its rate, whatever the gradient. Folded weights are small, and
 * a large network without batch norm has nothing to absorb such steps. */
static double adamw_rate(const opening *o)
{
    enum { LARGE = 1000000 };
    const graph *g = &o->model->graph;
    if (o->measures_norms)
        return 3e-4;
    return o->weights && !graph_learns_norms(g) && g->parameters > LARGE ? 1e-4 : 1e-3;
}

/* Whether the images are at most half as large as the input, judged by a few. */
static bool are_thumbnails(const data_source *images, tensor_shape input)
{
    enum { JUDGED = 16 };
    for (int64_t i = 0; i < JUDGED; i++)
        if (4 * shape_pixels(source_sample_shape(images, i * images->count / JUDGED)) >
            shape_pixels(input))
            return false;
    return true;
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
    /* A part of so few pixels says little, and is more blurred than the images that get scored. */
    const pleat_dataset *data = o->options->data;
    if (o->builtin && o->weights && recipe->augment & PLEAT_AUGMENT_CROP && data &&
        are_thumbnails(&data->images, o->model->graph.nodes[0].shape))
        recipe->augment = PLEAT_AUGMENT_SHIFT | PLEAT_AUGMENT_FLIP;
    if (o->model->graph.nodes[0].shape.d > 1) /* a classifier's volumes are not augmented */
        recipe->augment = 0;
    /* A count, a place or an angle is not the same in a crop or in a mirror. */
    if (o->answers == PLEAT_TASK_REGRESSION && !(known && known->answers.mean && !o->builtin))
        recipe->augment = 0;
    if (o->measures_norms)
        recipe->batch = min64(recipe->batch, RESTORED_BATCH);
    double *rates = o->model->info.learning_rates, *decays = o->model->info.weight_decays;
    rates[PLEAT_SGD] = fmin(recipe->learning_rate, o->weights ? SGD_FINE_TUNING_RATE : INFINITY);
    decays[PLEAT_SGD] = recipe->weight_decay;
    rates[PLEAT_ADAMW] = adamw_rate(o);
    decays[PLEAT_ADAMW] = ADAMW_DECAY;
    /* A caller who sets only a rate means one for SGD, at which AdamW would wreck the weights. */
    recipe->learning_rate = rates[PLEAT_SGD];
}

static pleat_status take_run(const opening *o, pleat_error *error)
{
    pleat_model *model = o->model, *saved = o->checkpoint.model;
    TRY(model_start_run(model, &saved->recipe, error));
    model->run.step = saved->run.step;
    model->run.images = saved->run.images;
    model->run.loss_sum = saved->run.loss_sum;
    model->run.choices = saved->run.choices;
    saved->run.choices = (name_list){0};
    memcpy(model->run.machine, saved->run.machine, sizeof saved->run.machine);
    model->info.loss = saved->info.loss;
    model->run.best = saved->run.best;
    model->run.best.is_swapped = keeps_earlier_weights(model);
    model_describe_run(model);
    if (has_spare_weights(model))
        TRY(model_alloc_spare(model, error));
    float *const arenas[RUN_ARENAS] = {model->run.moments[0], model->run.moments[1],
                                       model->run.best.spare};
    for (const node *n = model->graph.nodes; n < model->graph.nodes + model->graph.count; n++) {
        for (int i = 0; i < RUN_ARENAS * n->param_count; i++) {
            const moment_name name = name_of_moment(model, i % RUN_ARENAS, n, i / RUN_ARENAS);
            if (name.chars[0])
                TRY(donor_claim(o->weights, safetensors_find(&o->weights->file, name.chars),
                                name.chars, &n->params[i / RUN_ARENAS], arenas[i % RUN_ARENAS],
                                error));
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
        context_notice(
            o->context, "replaced the head, %s, with a new one for the data's %" PRId64 " %s",
            g->nodes[head].name, o->task ? outputs_for_cases(o) : o->model->classes.count,
            o->task == PLEAT_TASK_IMAGE ? "channels"
            : o->answers == PLEAT_TASK_REGRESSION
                ? (o->model->classes.count == 1 ? "number" : "numbers")
            : o->answers ? "labels"
                         : "classes");
    return PLEAT_OK;
}

/* Weights were trained behind their constants, such as a scaling of the input, and compute
 * something else without them. */
static pleat_status check_constants_have_places(const opening *o, pleat_error *error)
{
    const graph *theirs = &described(o)->graph;
    const int end = o->new_head ? (o->task ? o->head : head_of(theirs)) : theirs->count;
    for (const node *n = theirs->nodes; n < theirs->nodes + end; n++) {
        const stored_tensor *t = is_constant(n, WEIGHT) ? donor_find(o->weights, n, WEIGHT) : NULL;
        if (t && !t->values)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: the network lacks '%s', a layer of constants that these weights rely "
                        "on; give this file as the model instead",
                        o->weights->in.path, n->name);
    }
    return PLEAT_OK;
}

static pleat_status check_ties_hold(const opening *o, int end, pleat_error *error)
{
    const graph *g = &o->model->graph;
    for (const node *n = g->nodes; n < g->nodes + end; n++)
        for (int role = 0; role < LEARNT_ROLES; role++)
            if (is_tied(n, role) && !tie_holds(g, n, role, o->model->weights))
                return FAIL(error, PLEAT_ERROR_DATA,
                            "%s: '%s' and '%s' differ, but they are one tensor in this network",
                            o->weights->in.path,
                            parameter_name(&g->nodes[n->use.tied_to[role]], role).chars,
                            parameter_name(n, role).chars);
    return PLEAT_OK;
}

/* The built-in network for images adds its head to its input, and learns best from there. */
static void start_as_identity(const opening *o)
{
    const graph *g = &o->model->graph;
    if (!o->builtin || o->builtin->describe || !g->nodes[g->count - 1].op->fusion.is_sum)
        return;
    const parameter *weight = &g->nodes[graph_find(g, "head")].params[WEIGHT];
    floats_zero(o->model->weights + weight->offset, weight->size);
}

/* Random logits would send noise into trained layers, until the head had unlearnt them. */
static void quieten_head(const opening *o)
{
    const parameter *p = &o->model->graph.nodes[o->head].params[WEIGHT];
    for (int64_t i = 0; i < p->size; i++)
        o->model->weights[p->offset + i] *= 0.1F;
}

static pleat_status fill_weights(const opening *o, pleat_error *error)
{
    pleat_model *model = o->model;
    const graph *g = &model->graph;
    const int first_new = !o->weights ? 0 : o->new_head ? o->head : g->count;
    for (const node *n = g->nodes + first_new; n < g->nodes + g->count; n++)
        model_randomize_node(model, n, o->options->seed);
    if (!o->weights) {
        start_as_identity(o);
        return PLEAT_OK;
    }
    if (o->new_head && !o->task)
        quieten_head(o);
    for (const node *n = g->nodes; n < g->nodes + first_new; n++)
        for (int i = 0; i < n->param_count && !is_restored_norm(o, n); i++)
            TRY(donor_claim(o->weights, donor_find(o->weights, n, i), parameter_name(n, i).chars,
                            &n->params[i], model->weights, error));
    if (o->weights == &o->checkpoint)
        TRY(take_run(o, error));
    if (described(o)) {
        TRY(check_constants_have_places(o, error));
        TRY(record_copy(&model->record, &described(o)->record, error));
    }
    TRY(report_loaded(o, first_new, error));
    model->info.trained = 1;
    model->info.trained_on = described(o) ? described(o)->info.trained_on : 0;
    TRY(donor_read_claimed(o->weights, error));
    return check_ties_hold(o, first_new, error);
}

static pleat_status note_files(const donor *d, pleat_model *model, pleat_error *error)
{
    if (d->in.path)
        TRY(model_note_file(model, d->in.path, error));
    if (d->config.input.c > 0)
        TRY(model_note_file(model, d->config.path.chars, error));
    for (int64_t i = 0; d->model && i < d->model->files.count; i++)
        TRY(model_note_file(model, d->model->files.items[i], error));
    return PLEAT_OK;
}

/* An ONNX file that is the network as it stands already has its weights in such an arena. */
static pleat_status create_model(opening *o, rank_split split, pleat_error *error)
{
    pleat_model *read = o->source.model;
    if (o->weights != &o->source || !is_onnx_donor(&o->source) || o->new_head ||
        o->measures_norms || split_holders(split) > 1 ||
        o->graph.arena_floats != read->graph.arena_floats)
        return model_create(&o->graph, &o->model, error);
    TRY(model_create_empty(&o->graph, &o->model, error));
    free(o->model->weights);
    o->model->weights = read->weights;
    read->weights = NULL;
    return PLEAT_OK;
}

pleat_status fill_model(opening *o, pleat_error *error)
{
    rank_split split;
    TRY(comm_agree(&o->context->world, choose_split(o, &split, error), error));
    TRY(choose_stages(o, split, error));
    const int part = split_holder_at(split, o->context->world.rank);
    const int64_t micro_batches = intended_micro_batches(o, split);
    TRY(graph_keep_part(&o->graph, split, part, error));
    TRY(create_model(o, split, error));
    model_set_split(o->model, split, part);
    if (o->task) {
        TRY(fill_preprocessing(o, error));
        TRY(fill_scans(o, error));
        TRY(fill_scan_recipe(o, error));
    } else {
        TRY(o->answers ? fill_answers(o, error) : fill_classes(o, error));
        fill_recipe(o);
    }
    if (split_stages(split) > 1)
        o->model->recipe.micro_batches = micro_batches;
    TRY(fill_weights(o, error));
    ties_copy_weights(&o->model->graph, NULL, o->model->weights);
    o->model->info.free_size = o->source.model && o->source.model->info.free_size;
    TRY(note_files(&o->source, o->model, error));
    TRY(note_files(&o->init, o->model, error));
    return o->task ? PLEAT_OK : fill_preprocessing(o, error);
}
