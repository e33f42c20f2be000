/* The network of a task on scans: its task, its patch and its head. */
#include <inttypes.h>

#include "data/cases/fit.h"
#include "graph/op.h"
#include "model/model_task.h"
#include "model/outputs.h"
#include "open/opening.h"

const pleat_dataset *cases_of(const opening *o)
{
    const pleat_dataset *data = o->options->data;
    return data && data->cases ? data : NULL;
}

pleat_status settle_task(opening *o, pleat_error *error)
{
    const pleat_dataset *data = o->options->data, *cases = cases_of(o);
    const pleat_model *known = described(o);
    const pleat_task asked = (pleat_task)o->options->task,
                     stored = known ? known->task : PLEAT_TASK_AUTO;
    const bool plans = o->builtin && !o->builtin->describe;
    const pleat_task task = asked    ? asked
                            : cases  ? (pleat_task)cases->info.task
                            : stored ? stored
                            : plans  ? PLEAT_TASK_SEGMENT
                                     : PLEAT_TASK_AUTO;
    if (cases && task != cases->info.task)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s was opened for the task %s, not %s",
                    data->name, task_name((pleat_task)cases->info.task), task_name(task));
    if (is_task_on_scans(task) && data && !cases && dataset_has_answers(data))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s has %s, but the task %s needs scans with %s, such as images/ beside %s",
                    data->name,
                    data->labels         ? "a class for each image"
                    : data->answers.task ? "labels or numbers for each image"
                                         : "plain arrays",
                    task_name(task), task == PLEAT_TASK_SEGMENT ? "masks" : "target images",
                    task == PLEAT_TASK_SEGMENT ? "masks/" : "targets/");
    if (plans && !is_task_on_scans(task))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s is for the tasks segment and image, not %s",
                    o->builtin->name, task_name(task));
    if (stored && task != stored && !(o->options->fine_tune && cases))
        return FAIL(error, PLEAT_ERROR_DATA, "%s was trained for the task %s, not %s",
                    o->weights->in.path, task_name(stored), task_name(task));
    o->task = is_task_on_scans(task) ? task : PLEAT_TASK_AUTO;
    return settle_answers(o, error);
}

/* An instance norm loses the brightness that an image would need. */
pleat_status infer_task(opening *o, pleat_error *error)
{
    const graph *g = &o->graph;
    const tensor_shape input = g->nodes[0].shape, output = graph_output(g);
    if (shape_pixels(output) < shape_pixels(input))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the network takes %s to %s, so it gives no mask or image of a scan",
                    format_shape(input).chars, format_shape(output).chars);
    bool keeps_values = output.c == input.c && !graph_last_of_voxels(g);
    for (const node *n = g->nodes + g->input_count; n < g->nodes + g->count; n++)
        keeps_values &= !n->op->split.sums_over_pixels;
    const bool gives_image = keeps_values || shape_pixels(output) > shape_pixels(input);
    o->task = gives_image ? PLEAT_TASK_IMAGE : PLEAT_TASK_SEGMENT;
    context_notice(o->context,
                   "the network does not name its task; taking its output for %s, unless --task "
                   "says %s",
                   gives_image ? "an image" : "scores of classes",
                   gives_image ? "segment" : "image");
    return PLEAT_OK;
}

int64_t outputs_for_cases(const opening *o)
{
    const pleat_dataset *cases = cases_of(o);
    return cases->info.task == PLEAT_TASK_SEGMENT ? cases->classes.count
                                                  : cases->info.cases->target_channels;
}

static pleat_status take_sizes(const opening *o, bool by_slices, unet_request *request,
                               pleat_error *error)
{
    const pleat_dataset *cases = cases_of(o);
    scan_preparation how = {.reverse_axes = reverses_axes(o)};
    case_sizes sizes;
    TRY(preparation_fit_grid(cases, by_slices, &how, error));
    TRY(measure_cases(cases, &how, &sizes, error));
    request->typical = sizes.median;
    request->typical.c = cases->info.c;
    request->typical.d = by_slices ? 1 : sizes.median.d;
    memcpy(request->spacing, how.spacing, sizeof how.spacing);
    for (int axis = 0; axis < SPATIAL_AXES && request->gives_image; axis++)
        request->upscale[axis] = max64(cases->info.cases->upscale[axis], 1);
    if (request->typical.d == 1 && request->upscale[AXIS_D] > 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s: the targets have more slices than their scans, which a 2-D network cannot "
                    "give; pass a --patch of three sizes",
                    cases->name);
    return PLEAT_OK;
}

pleat_status plan_unet(const opening *o, bool by_slices, unet_plan *plan, pleat_error *error)
{
    enum { USUAL_SIDE = 256 };
    const tensor_shape asked = with_asked_sizes(o, (tensor_shape){0});
    const bool gives_image = o->task == PLEAT_TASK_IMAGE;
    unet_request request = {.gives_image = gives_image,
                            .typical = image_shape(1, USUAL_SIDE, USUAL_SIDE),
                            .upscale = {1, 1, 1},
                            .width = o->options->width};
    if (cases_of(o)) {
        /* Doubts about the labels come first, since they bear on the outputs. */
        if (!gives_image)
            TRY(preparation_fit_answers(cases_of(o), &(scan_preparation){0}, error));
        TRY(take_sizes(o, by_slices || (asked.w > 0 && asked.d <= 1), &request, error));
    }
    if (cases_of(o) && asked.d > 1 && cases_of(o)->info.cases->largest[AXIS_D] == 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s holds 2-D images, so a patch has two sizes, not %s", cases_of(o)->name,
                    format_sizes(asked.size, SPATIAL_AXES).chars);
    request.typical.c = asked.c ? asked.c : request.typical.c;
    request.outputs = cases_of(o) ? outputs_for_cases(o) : gives_image ? request.typical.c : 2;
    if (asked.w > 0)
        memcpy(request.patch, asked.size, sizeof request.patch);
    *plan = unet_plan_for(&request);
    return PLEAT_OK;
}

pleat_status read_unet(opening *o, pleat_error *error)
{
    /* Its plan came from other data, and its weights fit no other. */
    const pleat_model *trained = o->init.model;
    if (trained && trained->task)
        return graph_refit(&trained->graph, trained->graph.nodes[0].shape, 0, 0, &o->graph, error);
    unet_plan plan;
    TRY(plan_unet(o, false, &plan, error));
    text_buffer text = {0}, words = {0};
    text_append(&text, "pleat-model %d\n", DESCRIPTION_VERSION);
    describe_unet(&plan, &text);
    summarize_unet(&plan, &words);
    const pleat_status status =
        text.failed || words.failed
            ? FAIL_MEMORY(error, KIB, "its description")
            : description_parse(slice_of(text.chars), &(data_outline){0}, &o->graph, error);
    if (status != PLEAT_OK)
        error_prefix(error, "unet cannot take patches of %s", format_shape(plan.patch).chars);
    else if (cases_of(o))
        context_notice(o->context, "unet for cases of about %s: %s",
                       format_shape(plan.request.typical).chars, words.chars);
    free(text.chars);
    free(words.chars);
    return status;
}

static bool scales_alike(const graph *g, tensor_shape patch)
{
    graph other;
    int64_t own[SPATIAL_AXES], others[SPATIAL_AXES];
    const bool does = graph_refit(g, patch, 0, 0, &other, NULL) == PLEAT_OK &&
                      graph_upscale(g, own) && graph_upscale(&other, others) &&
                      memcmp(own, others, sizeof own) == 0;
    graph_free(&other);
    return does;
}

pleat_status plan_patch_of(const opening *o, const graph *g, tensor_shape *patch,
                           pleat_error *error)
{
    enum { MOST_STRIDE = 32 };
    const tensor_shape own = g->nodes[0].shape;
    unet_plan plan;
    TRY(plan_unet(o, own.d == 1, &plan, error));
    *patch = own;
    for (int64_t stride = 1; stride <= MOST_STRIDE; stride *= 2) {
        for (int axis = 0; axis < SPATIAL_AXES; axis++)
            patch->size[axis] = own.size[axis] > 1 ? round_up(plan.patch.size[axis], stride) : 1;
        if (scales_alike(g, *patch))
            break;
    }
    return PLEAT_OK;
}

/* ---- The head ---- */

static const setting *outputs_setting(const node *n)
{
    return n->op ? setting_of_kind(n->op->settings, SETTING_OUTPUTS) : NULL;
}

/* The last convolution; or, where layers with several inputs follow it, as in MONAI's networks, the
 * first from which on all have the output's channels. Else the node count. */
static int head_of_voxels(const graph *g)
{
    int head = g->count;
    bool is_chain = true;
    for (int i = g->count - 1; graph_output_count(g) == 1 && i >= g->input_count &&
                               g->nodes[i].shape.c == graph_output(g).c;
         i--) {
        head = outputs_setting(&g->nodes[i]) ? i : head;
        if (head == i && is_chain)
            break;
        is_chain &= g->nodes[i].input_count == 1;
    }
    return head;
}

static bool has_the_classes(const pleat_model *known, const pleat_dataset *cases)
{
    const pleat_cases_info *info = cases->info.cases;
    bool has = known->scans.classes == cases->classes.count;
    for (int64_t k = 0; has && k < cases->classes.count; k++)
        has = known->scans.labels[k] == info->label_values[k];
    return has;
}

static bool needs_new_head(const opening *o, int head)
{
    const pleat_model *known = described(o);
    const int64_t outputs = graph_output(&o->graph).c;
    const node *n = head < o->graph.count ? &o->graph.nodes[head] : NULL;
    const stored_tensor *stored = n ? donor_find(o->weights, n, WEIGHT) : NULL;
    if (stored && stored->count != n->params[WEIGHT].size)
        return true;
    if (known && known->task != PLEAT_TASK_AUTO && known->task != o->task)
        return true;
    if (o->task == PLEAT_TASK_IMAGE)
        return outputs != outputs_for_cases(o);
    return known && known->task ? !has_the_classes(known, cases_of(o))
                                : labels_of(outputs) != outputs_for_cases(o);
}

pleat_status fit_head_of_voxels(opening *o, pleat_error *error)
{
    graph *g = &o->graph;
    const int head = o->head = head_of_voxels(g);
    if (!o->weights || !o->options->fine_tune || !cases_of(o) || !needs_new_head(o, head))
        return PLEAT_OK;
    const int64_t wanted = outputs_for_cases(o);
    const bool stays_single =
        o->task == PLEAT_TASK_SEGMENT && labels_of(graph_output(g).c) == wanted;
    if (head == g->count)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s needs %" PRId64 " outputs, and the network has no last convolution that "
                    "could be replaced; export it with one output, from such a layer",
                    cases_of(o)->name, wanted);
    for (node *n = g->nodes + head; n < g->nodes + g->count; n++) {
        n->use = (parameter_use){0};
        if (outputs_setting(n) && !stays_single)
            *setting_number(outputs_setting(n), n) = wanted;
    }
    o->new_head = true;
    return PLEAT_OK;
}
