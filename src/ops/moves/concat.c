/* Tensors joined along one axis, and of one size along the others. */
#include "ops/moves/concat.h"

#include "ops/moves/constant.h"
#include "ops/moves/move.h"

extern const op op_concat;

typedef struct {
    int64_t axis;
} concat_settings;

static const setting settings[] = {AXIS_SETTING(concat_settings, axis), {0}};

static int axis_of(const node *n)
{
    return (int)SETTINGS_OF(n, concat_settings)->axis;
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    const int axis = axis_of(n);
    for (int i = 1; i < n->input_count; i++) {
        tensor_shape fitted = inputs[i];
        *shape_axis(&fitted, axis) = *shape_axis(inputs, axis);
        if (!same_shape(fitted, inputs[0]))
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "cannot join %s to %s: their sizes differ",
                        format_shape(inputs[i]).chars, format_shape(inputs[0]).chars);
        *shape_axis(&n->shape, axis) += *shape_axis(&inputs[i], axis);
    }
    return check_axis(n, axis, error);
}

static channel_place channel_source(const node *n, const node *nodes, int64_t channel)
{
    const int *input = n->inputs;
    for (; channel >= nodes[*input].shape.c; input++)
        channel -= nodes[*input].shape.c;
    return (channel_place){axis_of(n) == LAYER_CHANNELS ? *input : NO_INPUT, channel};
}

/* A rank has all of each input along the axis, even if it holds only a strip of the result. */
static void copy_parts(const layer *l, const layer_call *call, bool backward)
{
    const int axis = axis_of(l->node);
    const range held = *region_axis(&l->node->share.held, axis);
    int64_t first = 0;
    for (int i = 0; i < l->input_count; first += *shape_axis(&l->inputs[i++], axis)) {
        const tensor_shape in = l->inputs[i];
        const range own = range_overlap(held, (range){first, first + *shape_axis(&in, axis)});
        tensor_shape box = in;
        *shape_axis(&box, axis) = range_size(own);
        strided_move move = move_of_box(call->n, box, in, l->node->shape);
        move.from_start = (own.first - first) * stored_step(in, axis);
        move.to_start = (own.first - held.first) * stored_step(l->node->shape, axis);
        if (!backward)
            layer_move(l, move, call->x[i], call->y);
        else if (call->dx[i])
            layer_move_back(l, call, i, move);
    }
}

static void forward(const layer *l, const layer_call *call)
{
    copy_parts(l, call, false);
}

static void backward(const layer *l, const layer_call *call)
{
    copy_parts(l, call, true);
}

enum { BLOCK_PIXELS = 128 };

typedef struct {
    const layer *l;
    const layer_call *call;
    int64_t pixels;
    bool backward;
} concat_job;

static void copy_pixels(const void *shared, int64_t item, int thread)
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

/* Channels go a pixel at a time, which sweeps the result once and not once for each input. */
static void copy_on_cpu(const layer *l, const layer_call *call, bool backward)
{
    const concat_job job = {l, call, call->n * shape_pixels(l->node->shape), backward};
    if (axis_of(l->node) == LAYER_CHANNELS)
        parallel_for_nearby(l->device.cpu.threads, ceil_div(job.pixels, BLOCK_PIXELS), copy_pixels,
                            &job);
    else
        copy_parts(l, call, backward);
}

static void forward_on_cpu(const layer *l, const layer_call *call)
{
    copy_on_cpu(l, call, false);
}

static void backward_on_cpu(const layer *l, const layer_call *call)
{
    copy_on_cpu(l, call, true);
}

static const op_runner on_cpu = {
    .choose_type = keeps_its_input_type, .forward = forward_on_cpu, .backward = backward_on_cpu};
static const op_runner on_gpu = {.forward = forward, .backward = backward};

/* ---- ONNX ---- */

static pleat_status joined_shape(importer *im, value *const *parts, int count, int axis,
                                 onnx_shape *shape, pleat_error *error)
{
    *shape = parts[0]->shape;
    shape->dims[axis] = 0;
    for (int i = 0; i < count; i++) {
        const onnx_shape *part = &parts[i]->shape;
        TRY(spare_the_batch(im, axis == 0 || part->dims[0] != shape->dims[0], error));
        for (int j = 0; j < shape->rank; j++)
            if (part->rank != shape->rank || (j != axis && part->dims[j] != shape->dims[j]))
                return MALFORMED(error, "the shapes of its inputs do not fit together");
        shape->dims[axis] += part->dims[axis];
    }
    return PLEAT_OK;
}

pleat_status join_values(importer *im, value *const *parts, int count, int axis, pleat_error *error)
{
    onnx_shape shape;
    TRY(joined_shape(im, parts, count, axis, &shape, error));
    value copies[MAX_INPUTS], *kept[MAX_INPUTS];
    node n = node_of(&op_concat, 0);
    int folded = axis;
    n.input_count = 0;
    for (int i = 0; i < count; i++) {
        if (parts[i]->shape.dims[axis] == 0)
            continue;
        value *part = kept[n.input_count] = &copies[n.input_count];
        *part = *parts[i];
        folded = fold_around(im, part, axis);
        n.input_count++;
    }
    if (n.input_count < 2) {
        im->result = *(n.input_count ? kept : parts)[0];
        im->result.shape = shape;
        return PLEAT_OK;
    }
    axis_order order;
    TRY(require_one_order(im, kept, n.input_count, 1U << folded, &order, error));
    for (int i = 0; i < n.input_count; i++) {
        TRY(require_computed(im, kept[i], &order, error));
        n.inputs[i] = kept[i]->layer;
    }
    SETTINGS_OF(&n, concat_settings)->axis = order.of[folded];
    return add_layer_seen_as(im, &n, &order, shape, error);
}

static pleat_status import_concat(importer *im, pleat_error *error)
{
    int axis;
    TRY(resolve_axis(int_attribute(im, "axis", 1), im->inputs[0]->shape.rank, &axis, error));
    return join_values(im, im->inputs, im->input_count, axis, error);
}

static void write_concat(layer_writer *l, const char *op_type)
{
    write_main(l, op_type);
    write_int(l->w, "axis", onnx_axis(axis_of(l->n), l->rank));
}

static const onnx_forms in_onnx = {
    (const onnx_operator[]){{"Concat", import_concat, 1, MAX_INPUTS, .attributes = "axis:i"}, {0}},
    .written_as = "Concat", .write = write_concat};

const op op_concat = {
    .name = "concat",
    .settings = settings,
    .arity = SEVERAL_INPUTS,
    .infer = infer,
    .split.by_pixels = true,
    .channel_source = channel_source,
    .fusion.joins_inputs = true,
    .result_range = range_of_inputs,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};
