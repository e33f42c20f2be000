/* Tensors of one size, joined along their channels. */
#include "backend/gpu/arrays.h"
#include "ops/onnx/views.h"

extern const op op_concat;

enum { BLOCK_PIXELS = 128 };

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    for (int i = 1; i < n->input_count; i++) {
        if (memcmp(inputs[i].size, inputs[0].size, sizeof inputs->size) != 0)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "cannot join %s to %s: their sizes differ",
                        format_shape(inputs[i]).chars, format_shape(inputs[0]).chars);
        n->shape.c += inputs[i].c;
    }
    return PLEAT_OK;
}

typedef struct {
    const layer *l;
    const layer_call *call;
    int64_t pixels;
    bool backward;
} concat_job;

static void copy_block(const void *shared, int64_t item, int thread)
{
    const concat_job *job = shared;
    const layer_call *call = job->call;
    const value_type type = job->l->type;
    const range pixels = block_range(item, BLOCK_PIXELS, job->pixels);
    for (int64_t pixel = pixels.first; pixel < pixels.end; pixel++) {
        int64_t at = pixel * job->l->node->shape.c;
        for (int i = 0; i < job->l->input_count; i++) {
            const int64_t channels = job->l->inputs[i].c;
            if (!job->backward)
                values_copy(type, value_at(type, call->y, at),
                            value_at(type, call->x[i], pixel * channels), channels);
            else if (call->dx[i])
                values_copy(type, value_at(type, call->dx[i], pixel * channels),
                            value_at(type, call->dy, at), channels);
            at += channels;
        }
    }
}

static void copy(const layer *l, const layer_call *call, bool backward)
{
    const concat_job job = {l, call, call->n * shape_pixels(l->node->shape), backward};
    parallel_for(l->device.cpu.threads, ceil_div(job.pixels, BLOCK_PIXELS), copy_block, &job);
}

static void forward(const layer *l, const layer_call *call)
{
    copy(l, call, false);
}

static void backward(const layer *l, const layer_call *call)
{
    copy(l, call, true);
}

static const op_runner on_cpu = {
    .choose_type = keeps_its_input_type, .forward = forward, .backward = backward};

static void copy_on_gpu(const layer *l, const layer_call *call, bool backward)
{
    const tensor_shape shape = l->node->shape;
    const int64_t pixels = call->n * shape_pixels(shape);
    for (int64_t i = 0, first = 0; i < l->input_count; first += l->inputs[i++].c) {
        const int64_t width = l->inputs[i].c;
        if (!backward)
            gpu_copy_columns(l->device.gpu, pixels, width, call->x[i], width, call->y + first,
                             shape.c);
        else if (call->dx[i])
            gpu_copy_columns(l->device.gpu, pixels, width, call->dy + first, shape.c, call->dx[i],
                             width);
    }
}

static void forward_on_gpu(const layer *l, const layer_call *call)
{
    copy_on_gpu(l, call, false);
}

static void backward_on_gpu(const layer *l, const layer_call *call)
{
    copy_on_gpu(l, call, true);
}

static const op_runner on_gpu = {.forward = forward_on_gpu, .backward = backward_on_gpu};

static pleat_status import_concat(importer *im, pleat_error *error)
{
    if (im->input_count == 1)
        return import_identity(im, error);
    const int rank = im->inputs[0]->shape.rank;
    int axis;
    TRY(resolve_axis(int_attribute(im, "axis", 1), rank, &axis, error));
    if (axis != 1)
        return UNSUPPORTED(error, "attribute 'axis' must be that of the channels");
    node n;
    TRY(layer_on_all_inputs(im, &op_concat, &n, error));
    return add_layer(im, &n, rank, error);
}

static void write_concat(layer_writer *l, const char *op_type)
{
    write_main(l, op_type);
    write_int(l->w, "axis", 1);
}

static const onnx_forms in_onnx = {
    (const onnx_operator[]){{"Concat", import_concat, 1, MAX_INPUTS, .attributes = "axis:i"}, {0}},
    .written_as = "Concat", .write = write_concat};

const op op_concat = {
    .name = "concat",
    .arity = SEVERAL_INPUTS,
    .infer = infer,
    .split.by_pixels = true,
    .result_range = range_of_inputs,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};
