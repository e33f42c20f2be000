/* The preparation, the classes and the recipe of a new model on scans. */
#include <inttypes.h>
#include <math.h>
#include <pleat/windows.h>

#include "data/cases/declared_names.h"
#include "data/cases/fit.h"
#include "data/cases/sides.h"
#include "data/classes.h"
#include "graph/op.h"
#include "model/model_task.h"
#include "model/scan_steps.h"
#include "open/opening.h"

static tensor_shape patch_of(const opening *o)
{
    return o->model->graph.nodes[0].shape;
}

static pleat_standardize asked_scaling(const opening *o)
{
    return (pleat_standardize)o->options->standardize;
}

bool reverses_axes(const opening *o)
{
    return o->options->axis_order ? o->options->axis_order == PLEAT_AXES_XYZ
                                  : described(o) && described(o)->scans.reverse_axes;
}

/* Grey scans go into a network for colour, and the other way round. */
static pleat_status fit_scaling(const opening *o, pleat_standardize kind, scan_preparation *how,
                                pleat_error *error)
{
    const int64_t own = patch_of(o).c, given = cases_of(o)->info.c;
    how->channels = own * given == 3 ? own : given;
    return preparation_fit_scaling(o->context, cases_of(o), kind, how, error);
}

static pleat_status fit_to_cases(const opening *o, scan_preparation *how, pleat_error *error)
{
    how->reverse_axes = reverses_axes(o);
    TRY(preparation_fit_grid(cases_of(o), patch_of(o).d == 1, how, error));
    TRY(fit_scaling(o, asked_scaling(o), how, error));
    TRY(preparation_fit_answers(cases_of(o), how, error));
    if (o->task != PLEAT_TASK_SEGMENT)
        return PLEAT_OK;
    how->lacks_flips = true;
    return preparation_fit_sides(cases_of(o), o->context->cpu.threads, how, error);
}

/* The weights' own, unless they are to learn another job or another scaling. */
static const scan_preparation *stored_preparation(const opening *o)
{
    const pleat_model *known = described(o);
    const bool rescales = asked_scaling(o) != PLEAT_STANDARDIZE_DEFAULT && cases_of(o) &&
                          o->options->fine_tune && o->weights != &o->checkpoint;
    return known && known->task == o->task && !o->new_head && !rescales ? &known->scans : NULL;
}

static pleat_status keep_stored(const opening *o, scan_preparation *how, pleat_error *error)
{
    const bool resumes = o->weights == &o->checkpoint,
               trains = o->options->fine_tune && cases_of(o);
    *how = *stored_preparation(o);
    if (reverses_axes(o) != how->reverse_axes)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s holds the order of axes that it was trained with; leave out --axes",
                    o->weights->in.path);
    if (asked_scaling(o) != PLEAT_STANDARDIZE_DEFAULT) {
        scan_preparation asked = *how;
        if (resumes && cases_of(o))
            TRY(fit_scaling(o, asked_scaling(o), &asked, error));
        if (!resumes || asked.scaling[0].rule != how->scaling[0].rule)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "%s holds the scaling that it was trained with, which only a new run can "
                        "change; leave out --standardize",
                        o->weights->in.path);
    }
    /* The classes are the same, but these masks may have another palette or ignored label. */
    return trains && !resumes && o->task == PLEAT_TASK_SEGMENT && !cases_of(o)->info.cases->doubt
               ? preparation_fit_answers(cases_of(o), how, error)
               : PLEAT_OK;
}

/* A label is the output of its number, or where that cannot be, as with 0 and 255, of its rank. */
static pleat_status assume(const opening *o, scan_preparation *how, pleat_error *error)
{
    const pleat_dataset *cases = cases_of(o);
    assume_preparation(o->model, how);
    how->reverse_axes = reverses_axes(o);
    if (cases && asked_scaling(o) == PLEAT_STANDARDIZE_CHANNEL)
        TRY(fit_scaling(o, PLEAT_STANDARDIZE_CHANNEL, how, error));
    if (!cases || o->task != PLEAT_TASK_SEGMENT || cases->classes.count != how->classes)
        return PLEAT_OK;
    return preparation_fit_answers(cases, how, error);
}

/* Nothing is known of an imported segmenter's scaling, so fine-tuning gives it the usual one. A
 * network that gives an image would lose its brightness that way. */
static bool fits_to_cases(const opening *o)
{
    const pleat_model *known = described(o);
    const bool keeps_scale = o->task == PLEAT_TASK_IMAGE && !o->new_head &&
                             !(known && known->task) &&
                             asked_scaling(o) == PLEAT_STANDARDIZE_DEFAULT;
    return cases_of(o) && (!o->weights || (o->options->fine_tune && !keeps_scale));
}

/* How the cases differ from those that the weights' preparation was made for. */
static pleat_status list_differences(const opening *o, text_buffer *text, pleat_error *error)
{
    static const char *const rules[SCALING_RULES] = {[SCALING_NONE] = "not at all",
                                                     [SCALING_FIXED] = "by fixed numbers",
                                                     [SCALING_BY_SCAN] = "by each scan's mean",
                                                     [SCALING_BY_RANGE] = "by each scan's range"};
    const scan_preparation *kept = &o->model->scans;
    scan_preparation own = {.reverse_axes = kept->reverse_axes};
    TRY(preparation_fit_grid(cases_of(o), patch_of(o).d == 1, &own, error));
    if (own.orientation.toward[0] && strcmp(own.orientation.toward, kept->orientation.toward) != 0)
        text_append(text, ", the orientation %s", orientation_reversed(own.orientation).toward);
    bool differs = false;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        differs |= fabs(own.spacing[axis] - kept->spacing[axis]) > 0.01 * kept->spacing[axis];
    if (differs)
        describe_spacing(o->model, own.spacing, ", a spacing of ", text);
    int64_t c = 0;
    while (c < kept->channels && usual_scaling_rule(cases_of(o), c) == kept->scaling[c].rule)
        c++;
    if (c < kept->channels)
        text_append(text, ", values that a new model would scale %s",
                    rules[usual_scaling_rule(cases_of(o), c)]);
    return PLEAT_OK;
}

static pleat_status tell_kept_preparation(const opening *o, pleat_error *error)
{
    text_buffer steps = {0}, differences = {0};
    summarize_preparation(o->model, &steps);
    if (!steps.failed)
        context_notice(o->context, "keeping the preparation of %s: %s", o->weights->in.path,
                       steps.chars);
    const pleat_status status = list_differences(o, &differences, error);
    if (!differences.failed && differences.length > 0)
        context_notice(o->context,
                       "these scans differ from that, with%s; --standardize %s fits the grid "
                       "and the scale to them anew",
                       differences.chars + 1,
                       o->task == PLEAT_TASK_IMAGE ? "channel" : "channel or image");
    free(steps.chars);
    free(differences.chars);
    return status;
}

/* Before the data's names take the place of the weights' own. */
static pleat_status check_names(const opening *o, pleat_error *error)
{
    const pleat_model *known = described(o);
    if (!known || !known->task)
        return PLEAT_OK;
    TRY(check_channel_names(cases_of(o), &known->scans, error));
    if (o->new_head)
        return PLEAT_OK;
    TRY(check_class_names(cases_of(o), known, error));
    tell_other_names(o->context, cases_of(o), known);
    return PLEAT_OK;
}

static void tell_preparation(const opening *o)
{
    const pleat_model *model = o->model;
    text_buffer steps = {0};
    summarize_preparation(model, &steps);
    if (!steps.failed && !model->scans_are_assumed)
        context_notice(o->context, "preparing scans: %s", steps.chars);
    else if (!steps.failed)
        context_notice(o->context,
                       "%s does not say how to prepare scans; assuming each scan's own orientation "
                       "and spacing, pictures as 0 to 1, and %s%s",
                       o->weights->in.path, steps.chars,
                       asked_scaling(o) == PLEAT_STANDARDIZE_DEFAULT &&
                               o->task == PLEAT_TASK_SEGMENT
                           ? "; most U-Nets want --standardize image"
                           : "");
    free(steps.chars);
}

static const name_list *class_names(const opening *o)
{
    static const name_list none;
    const pleat_model *known = described(o);
    const pleat_dataset *cases = cases_of(o);
    if (o->task != PLEAT_TASK_SEGMENT)
        return &none;
    const bool data_name_them = cases && cases->classes.count == o->model->scans.classes;
    if (stored_preparation(o) && known->classes_are_named &&
        !(data_name_them && o->options->fine_tune && !classes_are_numbers(&cases->classes)))
        return &known->classes;
    return data_name_them ? &cases->classes : &none;
}

pleat_status fill_scans(const opening *o, pleat_error *error)
{
    pleat_model *model = o->model;
    scan_preparation how = {0};
    model->scans_are_assumed = !stored_preparation(o) && !fits_to_cases(o);
    TRY(stored_preparation(o)      ? keep_stored(o, &how, error)
        : model->scans_are_assumed ? assume(o, &how, error)
                                   : fit_to_cases(o, &how, error));
    const bool learns = cases_of(o) && (!o->weights || o->options->fine_tune);
    if (learns) {
        TRY(check_names(o, error));
        take_channel_names(cases_of(o), &how);
    }
    TRY(model_set_task(model, o->task, &how, error));
    if (learns && stored_preparation(o) && o->weights != &o->checkpoint)
        TRY(tell_kept_preparation(o, error));
    /* Examples stand for arrays that go in as they are. */
    if (!stored_preparation(o) && (o->weights || cases_of(o)) && o->options->example_count == 0)
        tell_preparation(o);
    return model_set_classes(model, class_names(o), error);
}

/* ---- The recipe ---- */

int64_t usual_batch_of_patches(pleat_task task, tensor_shape patch)
{
    enum { LEAST = 2, MOST = 8 };
    return clamp64((task == PLEAT_TASK_SEGMENT ? 64 : 32) * KIB / shape_pixels(patch), LEAST, MOST);
}

/* Trained weights with no norm to absorb AdamW's steps need small ones. */
static double peak_rate(const opening *o)
{
    const graph *g = &o->model->graph;
    bool has_norms = graph_learns_norms(g);
    for (const node *n = g->nodes + g->input_count; n < g->nodes + g->count; n++)
        has_norms |= n->op->normalizes;
    if (o->weights)
        return has_norms ? 1e-3 : 2e-4;
    return has_norms ? 5e-3 : 1e-3;
}

static int64_t usual_augmentation(const pleat_model *model)
{
    const bool has_sides = model->scans.sided_axes & (1U << AXIS_H | 1U << AXIS_W);
    const int64_t turns = PLEAT_AUGMENT_FLIP | (has_sides ? 0 : PLEAT_AUGMENT_TRANSPOSE);
    if (model->task == PLEAT_TASK_IMAGE)
        return turns;
    /* Bodies all lie alike once they are turned, and flips then slow a short run down. */
    const bool is_oriented = model->scans.orientation.toward[0];
    /* A fixed scale, as CT has, means that the values themselves count. */
    const bool is_relative = model->scans.scaling[0].rule == SCALING_BY_SCAN;
    return (is_oriented ? 0 : turns) | PLEAT_AUGMENT_ROTATE | PLEAT_AUGMENT_ZOOM |
           PLEAT_AUGMENT_INTENSITY | (is_relative ? PLEAT_AUGMENT_SHADE : 0);
}

/* Enough for a small data set to be learnt well, in a minute or two on two cores. */
static int64_t usual_steps(tensor_shape patch, int64_t batch)
{
    enum { VOXELS = 200 << 20, LEAST = 1200, MOST = 2400 };
    return clamp64(VOXELS / shape_pixels(patch) / batch, LEAST, MOST);
}

/* A small part of a case often lacks a class, and its own Dice then teaches nothing. */
static bool suits_batch_dice(const opening *o, const case_sizes *sizes, tensor_shape patch)
{
    enum { SMALL_PART = 16 };
    return o->task == PLEAT_TASK_SEGMENT &&
           shape_pixels(sizes->median) > SMALL_PART * shape_pixels(patch);
}

pleat_status foresee_loss(const opening *o, pleat_loss *loss, pleat_error *error)
{
    *loss = PLEAT_LOSS_DEFAULT;
    if (o->task != PLEAT_TASK_SEGMENT)
        return PLEAT_OK;
    const pleat_model *known = described(o);
    const bool follows_run =
        known && known->run.step > 0 && (o->weights == &o->checkpoint || !cases_of(o));
    const int64_t settled = o->options->loss ? o->options->loss
                            : follows_run    ? known->recipe.loss
                                             : 0;
    *loss = settled ? (pleat_loss)settled : PLEAT_LOSS_DICE;
    if (settled || !cases_of(o))
        return PLEAT_OK;
    const tensor_shape patch = o->graph.nodes[0].shape;
    scan_preparation how = {.reverse_axes = reverses_axes(o)};
    if (stored_preparation(o))
        how = *stored_preparation(o);
    else
        TRY(preparation_fit_grid(cases_of(o), patch.d == 1, &how, error));
    case_sizes sizes;
    TRY(measure_cases(cases_of(o), &how, &sizes, error));
    *loss = suits_batch_dice(o, &sizes, patch) ? PLEAT_LOSS_BATCH_DICE : PLEAT_LOSS_DICE;
    return PLEAT_OK;
}

static pleat_status fit_recipe(const opening *o, pleat_train_options *recipe, pleat_error *error)
{
    const scan_preparation *how = &o->model->scans;
    const int64_t batch = o->options->batch ? o->options->batch : recipe->batch;
    int64_t patches;
    case_sizes sizes;
    TRY(count_epoch_patches(cases_of(o), how, patch_of(o), batch, &patches, error));
    TRY(measure_cases(cases_of(o), how, &sizes, error));
    const int64_t epoch_steps = ceil_div(patches, batch);
    recipe->epochs = max64(recipe->epochs, ceil_div(usual_steps(patch_of(o), batch), epoch_steps));
    if (suits_batch_dice(o, &sizes, patch_of(o)))
        recipe->loss = PLEAT_LOSS_BATCH_DICE;
    context_notice(o->context,
                   "by default it trains for %" PRId64 " epochs of %" PRId64
                   " steps, each on %" PRId64 " patches of %s",
                   recipe->epochs, epoch_steps, batch, format_shape(patch_of(o)).chars);
    return PLEAT_OK;
}

pleat_status fill_scan_recipe(const opening *o, pleat_error *error)
{
    pleat_model *model = o->model;
    pleat_train_options *recipe = &model->recipe;
    const bool segments = o->task == PLEAT_TASK_SEGMENT;
    double *rates = model->info.learning_rates, *decays = model->info.weight_decays;
    rates[PLEAT_SGD] = 0.01;
    decays[PLEAT_SGD] = 3e-5;
    rates[PLEAT_ADAMW] = peak_rate(o);
    decays[PLEAT_ADAMW] = 0.01;
    if (o->weights == &o->checkpoint)
        return PLEAT_OK;
    recipe->batch = usual_batch_of_patches(o->task, patch_of(o));
    recipe->optimizer = PLEAT_ADAMW;
    recipe->learning_rate = rates[PLEAT_ADAMW];
    recipe->weight_decay = decays[PLEAT_ADAMW];
    recipe->beta2 = 0.99;
    recipe->warmup = 0.05;
    recipe->augment = usual_augmentation(model);
    recipe->loss = segments ? PLEAT_LOSS_DICE : PLEAT_LOSS_L1;
    recipe->foreground_share = segments ? 1.0 / 3 : 0;
    if (o->weights == &o->source && described(o)->run.step > 0)
        recipe->batch = described(o)->recipe.batch;
    if (stored_preparation(o) && described(o)->run.step > 0)
        recipe->augment = described(o)->recipe.augment;
    return cases_of(o) && (!o->weights || o->options->fine_tune) ? fit_recipe(o, recipe, error)
                                                                 : PLEAT_OK;
}
