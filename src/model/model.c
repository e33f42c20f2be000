#include "model/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/system.h"
#include "graph/op.h"
#include "model/builtin.h"
#include "model/outputs.h"

/* Of the `bytes` that something needs in all, `taken` are held already. */
static pleat_status check_room(const char *what, int64_t bytes, int64_t taken, pleat_error *error)
{
    if (memory_can_hold(bytes - taken))
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_MEMORY,
                "out of memory: %s needs %.1f MiB, and this process can have %.1f MiB for it", what,
                (double)bytes / MIB, (double)(available_memory_bytes() + taken) / MIB);
}

static void find_output_kind(pleat_model *model)
{
    graph *g = &model->graph;
    const int last = graph_last_softmax(g) ? graph_last_softmax(g) : graph_last_sigmoid(g);
    if (last)
        g->nodes[last].is_left_off = true;
    model->info.output_kind = graph_output_kind(g);
}

static pleat_status fill_model(pleat_model *model, bool with_weights, pleat_error *error)
{
    const graph *g = &model->graph;
    const tensor_shape input = g->nodes[0].shape;
    if (input.c > MAX_INPUT_CHANNELS)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "an input of %" PRId64 " channels is over the limit of %d", input.c,
                    MAX_INPUT_CHANNELS);
    if (with_weights)
        TRY(check_room("the model", float_bytes(g->arena_floats), 0, error));
    preprocessing *p = &model->preprocessing;
    model->weights = memory_zeroed(with_weights ? g->arena_floats : 0, sizeof(float));
    p->standardize = PLEAT_STANDARDIZE_CHANNEL;
    p->mean = memory_zeroed(input.c, sizeof(float));
    p->deviation = floats_alloc(input.c);
    if (!model->weights || !p->mean || !p->deviation)
        return FAIL_MEMORY(error, float_bytes(g->arena_floats), "the model");
    for (int64_t c = 0; c < input.c; c++)
        p->deviation[c] = 1;
    model->recipe = general_recipe(input);
    model->info = (pleat_model_info){.parameters = g->parameters};
    describe_ends(g, &model->ends, &model->info);
    find_output_kind(model);
    model_set_split(model, (rank_split){1, 1, 1, 1}, 0);
    return PLEAT_OK;
}

static pleat_status create(graph *g, bool with_weights, pleat_model **model, pleat_error *error)
{
    pleat_model *made = calloc(1, sizeof *made);
    if (!made) {
        graph_free(g);
        return FAIL_MEMORY(error, sizeof *made, "the model");
    }
    made->graph = *g;
    *g = (graph){0};
    const pleat_status status = fill_model(made, with_weights, error);
    if (status == PLEAT_OK)
        *model = made;
    else
        model_destroy(made);
    return status;
}

pleat_status model_create(graph *g, pleat_model **model, pleat_error *error)
{
    return create(g, true, model, error);
}

pleat_status model_create_empty(graph *g, pleat_model **model, pleat_error *error)
{
    return create(g, false, model, error);
}

pleat_status model_parse(slice description, const data_outline *data, pleat_model **model,
                         pleat_error *error)
{
    graph g;
    TRY(description_parse(description, data, &g, error));
    return model_create(&g, model, error);
}

void model_set_split(pleat_model *model, rank_split split, int part)
{
    model->split = split;
    model->part = part;
    model->split_text = split_format(split);
    model->info.parallel = model->split_text.chars;
}

pleat_status model_split_on(const pleat_model *model, const comm *world, rank_split *split,
                            pleat_error *error)
{
    const int holders = split_holders(model->split);
    *split = model->split;
    split->data = world->size / holders;
    return comm_any(world, world->size % holders != 0 ||
                               split_holder_at(*split, world->rank) != model->part)
               ? FAIL(error, PLEAT_ERROR_ARGUMENT,
                      "the model is split as %s; use it with the context that opened it",
                      model->split_text.chars)
               : PLEAT_OK;
}

void model_describe_run(pleat_model *model)
{
    const best_epoch *best = &model->run.best;
    model->info.step = model->run.step;
    model->info.best_epoch = best->short_winner ? best->short_winner : best->epoch;
    model->info.gain_epoch = best->short_winner ? best->short_winner : best->gain_epoch;
    model->info.kept_step = keeps_earlier_weights(model) ? best->step : model->run.step;
}

pleat_status model_alloc_spare(pleat_model *model, pleat_error *error)
{
    float **spare = &model->run.best.spare;
    if (!*spare)
        *spare = memory_zeroed(model->graph.arena_floats, sizeof **spare);
    return *spare ? PLEAT_OK
                  : FAIL_MEMORY(error, float_bytes(model->graph.arena_floats),
                                "the best epoch's weights");
}

void model_forget_run(pleat_model *model)
{
    free(model->run.moments[0]);
    free(model->run.moments[1]);
    free(model->run.best.spare);
    names_free(&model->run.choices);
    model->run = (training_state){.freeze = model->run.freeze};
    model_describe_run(model);
}

void model_destroy(pleat_model *model)
{
    if (!model)
        return;
    graph_free(&model->graph);
    names_free(&model->classes);
    names_free(&model->files);
    record_free(&model->record);
    free(model->weights);
    model_forget_run(model);
    free(model->run.freeze);
    free(model->preprocessing.mean);
    free(model->preprocessing.deviation);
    free(model->answers.mean);
    free(model);
}

/* A rectifier halves the signal's variance, which a deep network must make up for (He et al.,
 * 2015) unless batch norm does. A shallow one takes a higher rate without. */
static bool needs_gain(const graph *g, const node *n)
{
    enum { SHALLOW = 4 };
    int depth = 0;
    bool rectified = false;
    for (const node *other = g->nodes + g->input_count; other < g->nodes + g->count; other++) {
        depth += other->params[0].fan_in > 0;
        rectified |= other->inputs[0] == n->number && other->op->rectifies;
    }
    return rectified && depth > SHALLOW;
}

/* Uniform, with a variance of 1 or 2 over the fan-in. */
void model_randomize_node(pleat_model *model, const node *n, uint64_t seed)
{
    const rng start = rng_stream(seed, RNG_WEIGHTS, (uint64_t)n->number);
    for (const parameter *p = n->params; p < n->params + n->param_count; p++) {
        float *values = model->weights + p->offset;
        rng r = rng_after(start, p->first);
        if (p->fan_in > 0)
            rng_fill_uniform(&r,
                             sqrtf((needs_gain(&model->graph, n) ? 6.0F : 3.0F) / (float)p->fan_in),
                             values, p->size);
        for (int64_t i = 0; p->fan_in == 0 && i < p->size; i++)
            values[i] = p->start;
    }
}

void model_randomize(pleat_model *model, uint64_t seed)
{
    for (int i = 0; i < model->graph.count; i++)
        model_randomize_node(model, &model->graph.nodes[i], seed);
}

static pleat_status list_classes(pleat_model *model, const name_list *names, int64_t labels,
                                 pleat_error *error)
{
    /* One name for a single output is that of its own class, the second. */
    const int64_t first = has_one_output(model) && names->count == 1 && labels == 2;
    names_free(&model->classes);
    for (int64_t i = 0; i < labels; i++) {
        const bool named = i >= first && i - first < names->count;
        char number[32];
        snprintf(number, sizeof number, "%s%" PRId64, names->count > 0 ? UNUSED_CLASS : "", i);
        TRY(names_add(&model->classes, named ? names->items[i - first] : number, error));
    }
    model->classes_are_named = names->count > 0;
    model->info.labels = labels;
    model->info.class_names = model->info.label_names = (const char *const *)model->classes.items;
    return PLEAT_OK;
}

static pleat_status set_classes_of_voxels(pleat_model *model, const name_list *names,
                                          pleat_error *error)
{
    const int64_t labels = model->task == PLEAT_TASK_SEGMENT ? model->scans.classes : 0;
    if (names->count > 0 && names->count != labels)
        return FAIL(error, PLEAT_ERROR_DATA, "there are %" PRId64 " names for %" PRId64 " classes",
                    names->count, labels);
    model->info.classes = 0;
    return list_classes(model, names, labels, error);
}

static pleat_status name_answers(pleat_model *model, const name_list *names, pleat_error *error)
{
    const int64_t outputs = model->info.classes = model->info.output[0];
    if (names->count > 0 && names->count != outputs)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "there are %" PRId64 " %s, but the network's outputs are %" PRId64
                    "; end it in 'dense outputs=classes'",
                    names->count,
                    model->answers.task == PLEAT_TASK_MULTILABEL ? "labels" : "columns of numbers",
                    outputs);
    return list_classes(model, names, outputs, error);
}

pleat_status model_set_classes(pleat_model *model, const name_list *names, pleat_error *error)
{
    if (model->answers.task)
        return name_answers(model, names, error);
    if (model->task != PLEAT_TASK_AUTO)
        return set_classes_of_voxels(model, names, error);
    const tensor_shape output = graph_output(&model->graph);
    if (names->count > 0 && output.c > MAX_CLASSES)
        return FAIL(error, PLEAT_ERROR_DATA, "%" PRId64 " outputs are over the limit of %d classes",
                    output.c, MAX_CLASSES);
    const bool classifies = shape_pixels(output) == 1 && output.c <= MAX_CLASSES;
    if (names->count > 0 && !classifies)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "the network ends in a feature map of %s, not in classes; add 'dense "
                    "outputs=classes', or give arrays of that shape as targets",
                    format_shape(output).chars);
    const int64_t labels = classifies ? labels_of(output.c) : 0;
    if (names->count > labels)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "there are %" PRId64 " classes, but the network has only %" PRId64 " output%s",
                    names->count, output.c, output.c == 1 ? ", which tells two apart" : "s");
    TRY(list_classes(model, names, labels, error));
    pleat_model_info *info = &model->info;
    info->task = classifies ? PLEAT_TASK_CLASSIFY : PLEAT_TASK_AUTO;
    info->classes = classifies ? output.c : 0;
    info->class_names += has_one_output(model);
    return PLEAT_OK;
}

pleat_status model_note_file(pleat_model *model, const char *path, pleat_error *error)
{
    if (names_find(&model->files, path, model->files.count - 1) < 0)
        TRY(names_add(&model->files, path, error));
    model->info.files = model->files.count;
    model->info.file_paths = (const char *const *)model->files.items;
    return PLEAT_OK;
}

pleat_status model_keep_recipe(pleat_model *model, const pleat_train_options *recipe,
                               pleat_error *error)
{
    /* The caller's options may point at the model's own copy, which must then stay. */
    if (recipe->freeze != model->run.freeze) {
        char *freeze = recipe->freeze ? strdup(recipe->freeze) : NULL;
        if (recipe->freeze && !freeze)
            return FAIL_MEMORY(error, strlen(recipe->freeze), "the freeze pattern");
        free(model->run.freeze);
        model->run.freeze = freeze;
    }
    model->recipe = *recipe;
    model->recipe.freeze = model->run.freeze;
    model->recipe.resume = 1;
    model->recipe.progress = NULL;
    model->recipe.score = NULL;
    model->recipe.user = NULL;
    return PLEAT_OK;
}

pleat_status model_start_run(pleat_model *model, const pleat_train_options *recipe,
                             pleat_error *error)
{
    model_forget_run(model);
    const int moments = recipe->optimizer == PLEAT_ADAMW ? 2 : 1;
    const int64_t bytes = float_bytes(model->graph.arena_floats);
    TRY(check_room("the model, with its gradients and its optimizer's state,",
                   (2 + moments) * bytes, bytes, error));
    for (int i = 0; i < moments; i++) {
        model->run.moments[i] = memory_zeroed(model->graph.arena_floats, sizeof(float));
        if (!model->run.moments[i])
            return FAIL_MEMORY(error, bytes, "the optimizer");
    }
    return model_keep_recipe(model, recipe, error);
}

bool model_is_finite(const pleat_model *model)
{
    const float *const arenas[] = {model->weights, model->run.moments[0], model->run.moments[1]};
    for (int arena = 0; arena < COUNT_OF(arenas) && arenas[arena]; arena++)
        for (int64_t i = 0; i < model->graph.arena_floats; i++)
            if (!isfinite(arenas[arena][i]))
                return false;
    return true;
}

pleat_status check_has_loss(const pleat_model *model, pleat_error *error)
{
    if (model->info.output_kind != PLEAT_OUTPUT_PROBABILITIES)
        return PLEAT_OK;
    const value_range span = graph_output_range(&model->graph, model->weights);
    const double rounding = 0.01; /* of constants that were saved in 16 bits */
    if (span.low >= -rounding && span.high <= 1 + rounding)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "the network turns its sigmoids into values from %g to %g, which are no "
                "probabilities; scale them to 0 to 1, or end it in a softmax if they are logits",
                span.low, span.high);
}
