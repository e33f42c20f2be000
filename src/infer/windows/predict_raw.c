#include "infer/windows/predict_raw.h"

#include <inttypes.h>

#include "base/memory.h"
#include "infer/windows/sweep.h"

static pleat_status check_ends(const pleat_model *model, pleat_error *error)
{
    const graph *g = &model->graph;
    const graph_end *ends[] = {g->input_ends, g->output_ends};
    for (int i = 0; i < COUNT_OF(ends); i++)
        if (ends[i]->has_no_batch || ends[i]->is_reshaped)
            return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                        "windows need a batch, channels and pixels at both ends of the network, "
                        "and this one turns %s into %s",
                        format_end(model->info.inputs).chars,
                        format_end(model->info.outputs).chars);
    if (model->preprocessing.in_graph)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "raw windows are not for a model that scales its pixels itself; export it "
                    "without --preprocess");
    return PLEAT_OK;
}

static pleat_status read_shape(const graph *g, const pleat_tensor *t, tensor_shape *shape,
                               pleat_error *error)
{
    static const char *const orders[][SPATIAL_AXES] = {{"NCW", "NCHW", "NCDHW"},
                                                       {"NWC", "NHWC", "NDHWC"}};
    const int axes = g->nodes[0].spatial_axes, is_last = g->input_ends[0].channels_last;
    const int64_t channels = g->nodes[0].shape.c;
    int64_t values;
    if (t->rank != 2 + axes || !checked_product(t->shape, t->rank, &values) || values == 0 ||
        t->shape[is_last ? 1 + axes : 1] != channels)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "the tensor is %s, but the model takes %s with %" PRId64 " channel%s",
                    format_sizes(t->shape, (int)clamp64(t->rank, 0, PLEAT_MAX_RANK)).chars,
                    orders[is_last][clamp64(axes, 1, SPATIAL_AXES) - 1], channels,
                    channels == 1 ? "" : "s");
    *shape = vector_shape(channels);
    for (int i = 0; i < axes; i++)
        shape->size[SPATIAL_AXES - axes + i] = t->shape[(is_last ? 1 : 2) + i];
    return PLEAT_OK;
}

typedef struct {
    tensor_shape shape;
    bool channels_last;
    float *values; /* of the sample in hand */
} logit_array;

static pleat_status keep_rows(void *user, int64_t plane, range rows, const float *values,
                              pleat_error *error)
{
    const logit_array *a = user;
    const int64_t first = (plane * a->shape.h + rows.first) * a->shape.w,
                  pixels = range_size(rows) * a->shape.w, channels = a->shape.c;
    if (a->channels_last) {
        floats_copy(a->values + first * channels, values, pixels * channels);
        return PLEAT_OK;
    }
    for (int64_t c = 0; c < channels; c++) {
        float *to = a->values + c * shape_pixels(a->shape) + first;
        for (int64_t i = 0; i < pixels; i++)
            to[i] = values[i * channels + c];
    }
    return PLEAT_OK;
}

static pleat_status allocate_logits(const graph *g, int64_t samples, tensor_shape shape,
                                    pleat_tensor *logits, pleat_error *error)
{
    node output = g->nodes[graph_output_place(g, 0)];
    output.shape = shape;
    logits->shape[0] = samples;
    logits->rank = 1 + node_sizes(&output, g->output_ends[0].channels_last, logits->shape + 1);
    int64_t values;
    if (checked_product(logits->shape, logits->rank, &values))
        logits->values = floats_alloc(values);
    return logits->values ? PLEAT_OK
                          : FAIL_MEMORY(error, 4.0 * (double)samples * (double)shape_values(shape),
                                        "the logits");
}

static pleat_status predict_samples(pleat_windows *w, const pleat_tensor *input,
                                    pleat_tensor *logits, pleat_error *error)
{
    const graph *g = &w->model->graph;
    const comm *world = &w->context->world;
    window_source source = {.channels_last = g->input_ends[0].channels_last};
    window_plan plan;
    TRY(check_ends(w->model, error));
    TRY(windows_agree(w, read_shape(g, input, &source.shape, error), error));
    const int64_t samples = input->shape[0];
    TRY(check_same_input(w, source.shape, samples, error));
    TRY(plan_windows(w, source.shape, FOR_RAW, &plan, error));
    TRY(windows_agree(w, allocate_logits(g, samples, plan.result, logits, error), error));
    for (int64_t i = 0; i < samples; i++) {
        logit_array array = {plan.result, g->output_ends[0].channels_last,
                             logits->values + i * shape_values(plan.result)};
        source.values = input->values + i * shape_values(source.shape);
        TRY(sweep_windows(w, &plan, &source, &(band_sink){keep_rows, &array}, 0, error));
    }
    comm_broadcast(world, logits->values, float_bytes(samples * shape_values(plan.result)), 0);
    w->info.windows *= samples;
    describe_result(w, plan.result);
    return PLEAT_OK;
}

pleat_status windows_predict_raw(pleat_windows *w, const pleat_tensor *input, pleat_tensor *logits,
                                 pleat_error *error)
{
    *logits = (pleat_tensor){0};
    w->info = (pleat_windows_info){0};
    const pleat_status status = predict_samples(w, input, logits, error);
    if (status != PLEAT_OK) {
        free(logits->values);
        *logits = (pleat_tensor){0};
    }
    return status;
}
