/* The table, and the layers that are one array operation. */
#include "ops/gpu/layers.h"

#include <inttypes.h>

#include "base/random.h"

static void activation_forward(const layer *l, const layer_call *call)
{
    gpu_activate(l->device.gpu, l->op->function, call->x[0], NULL, call->y,
                 layer_values(l, call->n));
}

static void activation_backward(const layer *l, const layer_call *call)
{
    gpu_activate_backward(l->device.gpu, l->op->function, l->needs_x ? call->x[0] : call->y,
                          call->dy, call->dx[0], layer_values(l, call->n));
}

static void add_forward(const layer *l, const layer_call *call)
{
    for (int i = 1; i < l->input_count; i++)
        gpu_activate(l->device.gpu, i + 1 == l->input_count ? l->activation : ACTIVATION_NONE,
                     i == 1 ? call->x[0] : call->y, call->x[i], call->y, layer_values(l, call->n));
}

static void add_backward(const layer *l, const layer_call *call)
{
    for (int i = 0; i < l->input_count; i++)
        if (call->dx[i] && call->dx[i] != call->dy)
            gpu_copy(l->device.gpu, call->dy, call->dx[i], layer_values(l, call->n));
}

static void concat(const layer *l, const layer_call *call, bool backward)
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

static void concat_forward(const layer *l, const layer_call *call)
{
    concat(l, call, false);
}

static void concat_backward(const layer *l, const layer_call *call)
{
    concat(l, call, true);
}

static void flatten_forward(const layer *l, const layer_call *call)
{
    gpu_to_nchw(l->device.gpu, call->n, l->inputs[0], call->x[0], call->y);
}

static void flatten_backward(const layer *l, const layer_call *call)
{
    gpu_from_nchw(l->device.gpu, call->n, l->inputs[0], call->dy, call->dx[0]);
}

static void drop(const layer *l, const layer_call *call, const float *from, float *to)
{
    const node *n = l->node;
    const dropout_params p = {.noise = call->noise,
                              .threshold = (uint64_t)(n->attributes.rate * 0x1p64),
                              .first_stream = call->first_image * MAX_NODES + n->number,
                              .stream_step = MAX_NODES,
                              .image = divisor_of(shape_values(n->shape)),
                              .count = (int)layer_values(l, call->n),
                              .purpose = RNG_DROPOUT,
                              .gain = (float)(1 / (1 - n->attributes.rate))};
    GPU_LAUNCH(l->device.gpu, kernel_named(PROGRAM_ARRAYS, "dropout"), grid_of_items(p.count), p,
               from, to);
}

static void dropout_forward(const layer *l, const layer_call *call)
{
    drop(l, call, call->x[0], call->y);
}

static void dropout_backward(const layer *l, const layer_call *call)
{
    drop(l, call, call->dy, call->dx[0]);
}

static const gpu_layer *row_for(const op *wanted)
{
    static const gpu_layer activation_row = {NULL, activation_forward, activation_backward},
                           add = {NULL, add_forward, add_backward},
                           join = {NULL, concat_forward, concat_backward},
                           flatten = {NULL, flatten_forward, flatten_backward},
                           dropout = {NULL, dropout_forward, dropout_backward};
    static const struct {
        const op *op;
        const gpu_layer *row;
    } table[] = {{&op_dense, &gpu_dense},
                 {&op_batchnorm, &gpu_batchnorm},
                 {&op_maxpool, &gpu_pool},
                 {&op_avgpool, &gpu_pool},
                 {&op_global_avgpool, &gpu_pool},
                 {&op_adaptive_avgpool, &gpu_pool},
                 {&op_add, &add},
                 {&op_concat, &join},
                 {&op_flatten, &flatten},
                 {&op_dropout, &dropout}};
    for (int64_t i = 0; i < COUNT_OF(table); i++)
        if (table[i].op == wanted)
            return table[i].row;
    return wanted->function != ACTIVATION_NONE ? &activation_row : NULL;
}

pleat_status gpu_layer_prepare(layer *l, pleat_error *error)
{
    if (layer_values(l, l->batch) > GPU_MAX_FLOATS)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "a batch has %" PRId64
                    " values here, and a device takes 2^30; use a smaller one",
                    layer_values(l, l->batch));
    if (l->norm)
        TRY(gpu_require_fp64(l->device.gpu, "batch norm", error));
    if (!l->op || l->op == &op_conv)
        return PLEAT_OK;
    l->on_gpu = row_for(l->op);
    if (!l->on_gpu)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "%s does not run on device %s", l->op->name,
                    l->device.gpu->name);
    return l->on_gpu->prepare ? l->on_gpu->prepare(l, error) : PLEAT_OK;
}
