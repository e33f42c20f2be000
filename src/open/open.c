#include "open/open.h"

#include <errno.h>
#include <inttypes.h>
#include <pleat/windows.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "comm/sameness.h"
#include "data/alpha_band.h"
#include "formats/text_file.h"
#include "graph/op.h"
#include "open/opening.h"

/* A size that was asked for goes before the arrays that are to be run. */
static known_sizes sizes_for_source(const opening *o, tensor_shape image)
{
    const bool was_asked = with_asked_sizes(o, (tensor_shape){0}).w > 0;
    return (known_sizes){image, o->options->examples, was_asked ? 0 : o->options->example_count};
}

static pleat_status parse_text(opening *o, slice text, pleat_error *error)
{
    data_outline outline = outline_of(o);
    if (cases_of(o) && outline.input.w == 0) {
        unet_plan plan;
        TRY(plan_unet(o, false, &plan, error));
        outline.input = plan.patch;
    }
    outline.input.d = max64(outline.input.d, 1);
    return description_parse(text, &outline, &o->graph, error);
}

static pleat_status parse_builtin(opening *o, pleat_error *error)
{
    const tensor_shape input = outline_of(o).input;
    text_buffer text = {0};
    text_append(&text, "pleat-model %d\n", DESCRIPTION_VERSION);
    o->builtin->describe(input, &text);
    const pleat_status status = text.failed ? FAIL_MEMORY(error, KIB, "its description")
                                            : parse_text(o, slice_of(text.chars), error);
    free(text.chars);
    if (status != PLEAT_OK)
        error_prefix(error, "%s cannot take images of %s", o->builtin->name,
                     format_shape(input).chars);
    if (status == PLEAT_ERROR_ARGUMENT && input.d > 1 && !o->task)
        return FAIL(error, status,
                    "%s cannot take volumes of %s; give a 3-D model, such as resnet20, or pass "
                    "--layout nchw to read an array's depth as channels",
                    o->builtin->name, format_shape(input).chars);
    return status;
}

static pleat_status parse_file(opening *o, reader *in, pleat_error *error)
{
    TRY(reader_expect_text(in, "a saved model, an ONNX file or a model description", error));
    text_buffer text = {0};
    pleat_status status = reader_text(in, MAX_DESCRIPTION_BYTES, &text, error);
    if (status == PLEAT_OK) {
        status = parse_text(o, (slice){text.chars, (int64_t)text.length}, error);
        if (status != PLEAT_OK)
            error_prefix(error, "%s", in->path);
    }
    free(text.chars);
    return status == PLEAT_ERROR_ARGUMENT ? error_as(error, PLEAT_ERROR_DATA) : status;
}

static bool is_unet(const opening *o)
{
    return o->builtin && !o->builtin->describe;
}

static bool is_absent(const char *path)
{
    return access(path, F_OK) != 0 && errno == ENOENT;
}

static pleat_status unknown_model(const char *source, pleat_error *error)
{
    text_buffer names = {0};
    for (int64_t i = 0; builtin_at(i); i++)
        text_append(&names, "%s%s", i ? ", " : "", builtin_at(i)->name);
    error_set(error, PLEAT_ERROR_ARGUMENT, "'%s' is neither a file nor a built-in model (%s)",
              source, names.failed ? "" : names.chars);
    free(names.chars);
    return PLEAT_ERROR_ARGUMENT;
}

/* Sizes that the file leaves open, and that nothing else has settled, are those of the images if
 * the network gives a feature map, and otherwise timm's. Its constants may depend on them, so the
 * file is read again. */
static pleat_status settle_free_size(opening *o, pleat_error *error)
{
    donor *d = &o->source;
    const char *path = d->in.path;
    const tensor_shape given = outline_of(o).input;
    tensor_shape wanted = size_for_open_input(o);
    if (wanted.w == 0 && cases_of(o) && o->options->fine_tune)
        TRY(plan_patch_of(o, &d->model->graph, &wanted, error));
    if (wanted.w == 0 && o->options->example_count == 0)
        context_notice(o->context, "%s leaves the size of its input open; using %s", path,
                       format_shape(d->model->graph.nodes[0].shape).chars);
    if (same_shape(wanted, given))
        return PLEAT_OK;
    donor_close(d);
    TRY(reader_open(path, &d->in, error));
    TRY(donor_start(NULL, d, sizes_for_source(o, wanted), error));
    return read_timm_config(o, d, error);
}

static pleat_status read_source(opening *o, const char *source, pleat_error *error)
{
    if (o->builtin)
        return o->builtin->describe ? parse_builtin(o, error) : read_unet(o, error);
    if (!strpbrk(source, "./") && is_absent(source))
        return unknown_model(source, error);
    TRY(reader_open(source, &o->source.in, error));
    if (!is_donor(&o->source.in))
        return parse_file(o, &o->source.in, error);
    TRY(donor_start(o->context, &o->source, sizes_for_source(o, outline_of(o).input), error));
    if (!o->source.model)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: these are bare weights, not a model that pleat saved; name their network, "
                    "as in 'resnet18 --init %s'",
                    source, source);
    o->weights = o->weights ? o->weights : &o->source;
    TRY(settle_task(o, error));
    TRY(read_timm_config(o, &o->source, error));
    if (o->source.model->info.free_size)
        TRY(settle_free_size(o, error));
    const graph *g = &o->source.model->graph;
    return graph_refit(g, g->nodes[0].shape, 0, 0, &o->graph, error);
}

static pleat_status open_donor(const opening *o, donor *d, const char *path, pleat_error *error)
{
    TRY(reader_open(path, &d->in, error));
    TRY(donor_start(o->context, d, (known_sizes){.image = outline_of(o).input}, error));
    return read_timm_config(o, d, error);
}

/* Of the first layer after `*at` whose outputs each weigh several inputs; 0 if there is none. */
static int64_t next_fan_in(const graph *g, int *at)
{
    while (++*at < g->count) {
        const node *n = &g->nodes[*at];
        if (n->param_count > 0 && n->params[WEIGHT].size > n->shape.c)
            return n->params[WEIGHT].size / n->shape.c;
    }
    return 0;
}

/* Version 1 has no constants or ties, and gave two classes two outputs, so a run in it that began
 * with such an ONNX file has other layers than the file now gives. */
static bool is_version_1_of(const graph *saved, const graph *g)
{
    const int64_t outputs = shape_values(graph_output(g));
    bool alike = description_version(saved) == 1 && (description_version(g) > 1 || outputs == 1) &&
                 same_shape(saved->nodes[0].shape, g->nodes[0].shape) &&
                 shape_values(graph_output(saved)) == labels_of(outputs);
    for (int i = 0, j = 0; alike && i < saved->count;)
        alike = next_fan_in(saved, &i) == next_fan_in(g, &j);
    return alike;
}

static pleat_status switch_to_checkpoint(opening *o, const char *path, pleat_error *error)
{
    const pleat_model *saved = o->checkpoint.model;
    o->weights = &o->checkpoint;
    o->new_head = false;
    TRY(settle_task(o, error));
    if (is_onnx_donor(&o->source) && is_version_1_of(&saved->graph, &o->graph)) {
        graph_free(&o->graph);
        return graph_refit(&saved->graph, saved->graph.nodes[0].shape, 0, 0, &o->graph, error);
    }
    if (saved->graph.count > o->graph.count)
        TRY(restore_norms(o, error));
    text_buffer ours = {0}, theirs = {0};
    description_format(&o->graph, &ours);
    description_format(&saved->graph, &theirs);
    const bool failed = ours.failed || theirs.failed,
               same = !failed && strcmp(ours.chars, theirs.chars) == 0;
    free(ours.chars);
    free(theirs.chars);
    if (failed)
        return FAIL_MEMORY(error, MIB, path);
    return same ? PLEAT_OK
                : FAIL(error, PLEAT_ERROR_DATA,
                       "%s is a checkpoint of another network, or for other images or classes; "
                       "repeat the command that began it, give it as the model too, or save to "
                       "another file",
                       path);
}

static pleat_status open_checkpoint(opening *o, const char *path, pleat_error *error)
{
    TRY(open_donor(o, &o->checkpoint, path, error));
    if (o->checkpoint.model && o->checkpoint.model->run.step > 0)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s holds no run to resume; to train from it, give it as the model or the initial "
                "weights",
                path);
}

/* Gives the options the axes and the width of the run on scans that is resumed, unless they have
 * their own. Returns its patch. */
static tensor_shape recall_run(opening *o, const pleat_model *saved)
{
    const graph *g = &saved->graph;
    o->resumed = *o->options;
    o->options = &o->resumed;
    if (!o->resumed.axis_order && saved->scans.reverse_axes)
        o->resumed.axis_order = PLEAT_AXES_XYZ;
    for (int i = g->input_count; is_unet(o) && !o->resumed.width && i < g->count; i++)
        if (g->nodes[i].op->convolution)
            o->resumed.width = min64(g->nodes[i].shape.c, MOST_UNET_WIDTH);
    return g->nodes[0].shape;
}

static void take_run_patch(opening *o, tensor_shape own, tensor_shape run)
{
    if (run.w > 0 && o->options->patch[AXIS_W] == 0 &&
        memcmp(own.size, run.size, sizeof run.size) != 0)
        memcpy(o->resumed.patch, run.size, sizeof run.size);
}

/* The source is `text` if there is no name. */
static pleat_status read_network(opening *o, const char *source, slice text, pleat_error *error)
{
    const pleat_model_options *options = o->options;
    o->builtin = source ? builtin_named(source) : NULL;
    if (options->width > 0 && !is_unet(o))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "only the built-in unet has a width to choose");
    if (options->weights) {
        TRY(open_donor(o, &o->init, options->weights, error));
        o->weights = &o->init;
    }
    TRY(settle_task(o, error));
    const bool resumes = options->checkpoint && !is_absent(options->checkpoint);
    if (resumes)
        TRY(open_checkpoint(o, options->checkpoint, error));
    const pleat_model *saved = o->checkpoint.model;
    const tensor_shape run_patch =
        saved && saved->task && cases_of(o) ? recall_run(o, saved) : (tensor_shape){0};
    if (run_patch.w > 0 && is_unet(o) && !o->init.model) {
        unet_plan plan; /* its layers follow from its patch */
        TRY(plan_unet(o, false, &plan, error));
        take_run_patch(o, plan.patch, run_patch);
    }
    TRY(source ? read_source(o, source, error) : parse_text(o, text, error));
    take_run_patch(o, o->graph.nodes[0].shape, run_patch);
    if (options->for_scans && !o->task)
        TRY(infer_task(o, error));
    TRY(fit_graph(o, error));
    const trained_input input = {o->graph.nodes[0].shape.c, options->input[0] > 0, o->weights};
    if (options->data && (!o->weights || options->fine_tune))
        TRY(check_alpha_is_settled(o->context, options->data, input, error));
    return resumes ? switch_to_checkpoint(o, options->checkpoint, error) : restore_norms(o, error);
}

static void close_sources(opening *o)
{
    donor_close(&o->source);
    donor_close(&o->init);
    donor_close(&o->checkpoint);
}

static pleat_status check_ranks_agree(const comm *world, const pleat_model *model,
                                      pleat_error *error)
{
    if (!comm_all_same(world, model->run.step))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "the ranks found different checkpoints; they must share its folder");
    TRY(comm_check_same_number(world, "the number of the model's files", (double)model->files.count,
                               error));
    for (int64_t i = 0; i < model->files.count; i++)
        TRY(comm_check_same_file(world, model->files.items[i], error));
    TRY(comm_check_same(world, "the split", model->info.parallel, error));
    char network[160];
    snprintf(network, sizeof network, "%d layers with %" PRId64 " parameters for images of %s",
             model->graph.count, model->graph.parameters,
             format_shape(model->graph.nodes[0].shape).chars);
    return comm_check_same(world, "the network", network, error);
}

static pleat_status open_any(opening o, const char *source, slice text, pleat_model **model,
                             pleat_error *error)
{
    const comm *world = &o.context->world;
    pleat_status status = comm_agree(world, read_network(&o, source, text, error), error);
    if (status == PLEAT_OK)
        status = comm_agree(world, fill_model(&o, error), error);
    if (status == PLEAT_OK)
        status = check_ranks_agree(world, o.model, error);
    if (status == PLEAT_OK && o.measures_norms)
        status = measure_norms(&o, error);
    close_sources(&o);
    graph_free(&o.graph);
    if (status == PLEAT_OK)
        *model = o.model;
    else
        model_destroy(o.model);
    return status;
}

pleat_status model_open(pleat_context *context, const char *source,
                        const pleat_model_options *options, pleat_model **model, pleat_error *error)
{
    return open_any((opening){.context = context, .options = options}, source, (slice){0}, model,
                    error);
}

pleat_status model_open_text(pleat_context *context, slice description,
                             const pleat_model_options *options, pleat_model **model,
                             pleat_error *error)
{
    return open_any((opening){.context = context, .options = options}, NULL, description, model,
                    error);
}

pleat_status model_outline(pleat_context *context, const char *source,
                           const pleat_model_options *options, training_outline *outline,
                           pleat_error *error)
{
    opening o = {.context = context, .options = options};
    pleat_status status = read_network(&o, source, (slice){0}, error);
    if (status == PLEAT_OK && options->loss && !o.task)
        status =
            FAIL(error, PLEAT_ERROR_ARGUMENT,
                 "only the tasks segment and image have a choice of loss; name one with --task");
    if (status == PLEAT_OK)
        status = foresee_loss(&o, &outline->loss, error);
    if (status == PLEAT_OK)
        outline->batch = intended_batch(&o);
    else
        graph_free(&o.graph);
    outline->graph = o.graph;
    close_sources(&o);
    return status;
}
