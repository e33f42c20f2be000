/* Average pooling to a given size, with PyTorch's windows, which may differ in size and overlap. */
#include "base/memory.h"
#include "ops/gpu_pool.h"
#include "ops/onnx/views.h"
#include "ops/onnx/windows.h"

extern const op op_global_avgpool, op_adaptive_avgpool;

typedef struct {
    int64_t size[SPATIAL_AXES];
} adaptive_settings;

static const setting settings[] = {{"size", SETTING_PER_AXIS, SETTING_AT(adaptive_settings, size),
                                    .usual = 1, .is_required = true, .axis_step = sizeof(int64_t)},
                                   {0}};

static int64_t *sizes_of(const node *n)
{
    return SETTINGS_OF(n, adaptive_settings)->size;
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        n->shape.size[axis] = n->op == &op_global_avgpool ? 1 : sizes_of(n)[axis];
    return PLEAT_OK;
}

static range window(int64_t index, int64_t outputs, int64_t inputs)
{
    return (range){index * inputs / outputs, ceil_div((index + 1) * inputs, outputs)};
}

static tensor_region input_region(const node *n, const tensor_shape *inputs, int index,
                                  tensor_region result)
{
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t out = n->shape.size[axis], in = inputs[0].size[axis];
        const range cells = result.axes[axis];
        result.axes[axis] =
            (range){window(cells.first, out, in).first, window(cells.end - 1, out, in).end};
    }
    return result;
}

/* The kernels take images. Each plane of a volume is one if the depth is kept, and if depth and
 * height are both averaged away, the planes are the rows of one. */
static tensor_shape as_image(const layer *l, tensor_shape s)
{
    return image_shape(s.c, l->node->shape.d == l->inputs[0].d ? s.h : s.d * s.h, s.w);
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const tensor_shape out = l->node->shape;
    return out.d == l->inputs[0].d || out.d * out.h == 1
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                      "pooling along the depth is supported only for whole channels");
}

/* ---- CPU ---- */

typedef struct {
    const layer *l;
    const layer_call *call;
    bool backward;
} pool_job;

static void pool_image(const void *shared, int64_t image, int thread)
{
    const pool_job *job = shared;
    const layer_call *call = job->call;
    const tensor_shape in = as_image(job->l, job->l->inputs[0]),
                       out = as_image(job->l, job->l->node->shape);
    const bool overlap = in.h % out.h != 0 || in.w % out.w != 0;
    if (job->backward && overlap)
        floats_zero(call->dx[0] + image * shape_values(in), shape_values(in));
    for (int64_t i = 0; i < shape_pixels(out); i++) {
        const range rows = window(i / out.w, out.h, in.h), cols = window(i % out.w, out.w, in.w);
        const pool_block block = {.out_rows = 1,
                                  .out_cols = 1,
                                  .window_rows = range_size(rows),
                                  .window_cols = range_size(cols),
                                  .channels = in.c,
                                  .x_row = in.w * in.c,
                                  .x_col = in.c,
                                  .scale = 1 / (float)(range_size(rows) * range_size(cols)),
                                  .accumulate = overlap};
        const int64_t x = ((image * in.h + rows.first) * in.w + cols.first) * in.c;
        const int64_t y = image * shape_values(out) + i * in.c;
        if (job->backward)
            layer_kernels(job->l)->average_pool_backward(&block, call->dy + y, call->dx[0] + x);
        else
            layer_kernels(job->l)->average_pool(&block, call->x[0] + x, call->y + y);
    }
}

static void forward(const layer *l, const layer_call *call)
{
    parallel_for(l->device.cpu.threads, call->n * l->node->shape.d, pool_image,
                 &(pool_job){l, call, false});
}

static void backward(const layer *l, const layer_call *call)
{
    parallel_for(l->device.cpu.threads, call->n * l->node->shape.d, pool_image,
                 &(pool_job){l, call, true});
}

static const op_runner on_cpu = {.prepare = prepare, .forward = forward, .backward = backward};

/* ---- GPU ---- */

static pool_params gpu_params(const layer *l, int64_t n, tensor_shape written)
{
    const tensor_shape in = as_image(l, l->inputs[0]), out = as_image(l, l->node->shape);
    const pool_params p = {.rows = {.in = (int)in.h, .out = (int)out.h},
                           .cols = {.in = (int)in.w, .out = (int)out.w}};
    return gpu_pool_writing(p, n * l->node->shape.d, as_image(l, written));
}

static void forward_on_gpu(const layer *l, const layer_call *call)
{
    gpu_average_pool(l, call, gpu_params(l, call->n, l->node->shape));
}

static void backward_on_gpu(const layer *l, const layer_call *call)
{
    gpu_pool_backward(l, call, gpu_params(l, call->n, l->inputs[0]));
}

static const op_runner on_gpu = {
    .prepare = prepare, .forward = forward_on_gpu, .backward = backward_on_gpu};

/* ---- ONNX. It has no adaptive pooling. Windows of one size make an AveragePool, and any others a
 * product with a constant matrix along each axis. ---- */

/* Element `index`, by rows, of the matrix that averages `in` pixels into `out`. That for rows
 * (axis 0) is out x in, and goes on the left; that for columns is in x out, and goes on the right.
 */
static float averaging_matrix(int axis, int64_t in, int64_t out, int64_t index)
{
    const int64_t from = axis ? index / out : index % in, to = axis ? index % out : index / in;
    const range taps = window(to, out, in);
    return from >= taps.first && from < taps.end ? 1 / (float)range_size(taps) : 0;
}

static pleat_status import_global_average_pool(importer *im, pleat_error *error)
{
    TRY(require_channels(im, im->inputs[0], error));
    node n = layer_on(&op_global_avgpool, im->inputs[0]);
    return add_layer(im, &n, im->inputs[0]->shape.rank, error);
}

static pleat_status import_reduce_mean(importer *im, pleat_error *error)
{
    const int rank = im->inputs[0]->shape.rank;
    integer_list list;
    unsigned axes;
    TRY(list_setting(im, "axes", 1, &list, error));
    TRY(resolve_axes(&list, rank, &axes, error));
    if (!axes && int_attribute(im, "noop_with_empty_axes", 0))
        return import_identity(im, error);
    if (!axes || axes != (1U << rank) - 4)
        return UNSUPPORTED(error, "its 'axes' must be height and width");
    TRY(import_global_average_pool(im, error));
    if (!int_attribute(im, "keepdims", 1))
        im->result.shape.rank = 2;
    return PLEAT_OK;
}

/* The form in which export writes adaptive pooling: a matrix on the left averages rows, and one on
 * the right averages columns. */
static pleat_status import_averaging_product(importer *im, pleat_error *error)
{
    const int axis = im->inputs[0]->kind != VALUE_CONSTANT;
    value *x = im->inputs[!axis], *matrix = im->inputs[axis];
    TRY(require_numbers(im, matrix, error));
    TRY(require_layer(im, x, error));
    const int64_t in = matrix->shape.dims[!axis], out = matrix->shape.dims[axis];
    bool averages =
        x->shape.rank == 4 && matrix->shape.rank == 2 && out > 0 && in == x->shape.dims[2 + axis];
    for (int64_t i = 0; averages && i < in * out; i++)
        averages = matrix->numbers[i] == averaging_matrix(axis, in, out, i);
    if (!averages)
        return UNSUPPORTED(error, "only a flat input times a constant matrix is supported");

    node n = layer_on(&op_adaptive_avgpool, x);
    const node *before = &im->draft.nodes[x->layer];
    if (axis == 0 && before->op == &op_adaptive_avgpool &&
        im->draft.nodes[before->inputs[0]].shape.h == in)
        n.inputs[0] = before->inputs[0]; /* that one averaged only columns */
    sizes_of(&n)[AXIS_H + axis] = out;
    sizes_of(&n)[AXIS_H + !axis] = x->shape.dims[2 + !axis];
    return add_layer(im, &n, 4, error);
}

static bool is_own_even_pool(importer *im)
{
    onnx_window w;
    if (!is_marked_as(im, &op_adaptive_avgpool) || im->inputs[0]->kind != VALUE_IMAGE ||
        read_pool_window(im, 0, &w, NULL) != PLEAT_OK)
        return false;
    bool tiles = !windows_are_padded(w.axes) && !windows_are_dilated(w.axes);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        tiles = tiles && w.axes[axis].taps == w.axes[axis].stride &&
                image_of(im->inputs[0]).size[axis] % w.axes[axis].taps == 0;
    return tiles;
}

static pleat_status import_even_pool(importer *im, pleat_error *error)
{
    const value *x = im->inputs[0];
    onnx_window w;
    TRY(read_pool_window(im, 0, &w, error));
    node n = layer_on(&op_adaptive_avgpool, x);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        sizes_of(&n)[axis] = image_of(x).size[axis] / w.axes[axis].taps;
    return add_layer(im, &n, x->shape.rank, error);
}

static const char *write_averaging_matrix(const layer_writer *l, int axis)
{
    const int64_t in = axis ? l->input.w : l->input.h, out = axis ? l->n->shape.w : l->n->shape.h;
    float *matrix = pool_alloc(&l->w->memory, in * out, sizeof *matrix);
    if (!matrix)
        return "";
    for (int64_t i = 0; i < in * out; i++)
        matrix[i] = averaging_matrix(axis, in, out, i);
    return write_tensor(l->w, part_name(l, axis ? "columns" : "rows"), ONNX_FLOAT,
                        (onnx_shape){2, {axis ? in : out, axis ? out : in}}, matrix);
}

static void write_adaptive_pool(layer_writer *l, const char *op_type)
{
    const tensor_shape in = l->input, out = l->n->shape;
    if (in.h % out.h == 0 && in.w % out.w == 0) {
        const int64_t kernel[] = {in.h / out.h, in.w / out.w};
        write_main(l, op_type);
        write_ints(l->w, "kernel_shape", kernel, 2);
        write_ints(l->w, "strides", kernel, 2);
        return;
    }
    const char *inputs[] = {l->operands[0], write_averaging_matrix(l, 1)};
    l->operands[0] = write_averaging_matrix(l, 0);
    l->operands[l->operand_count++] = write_part(l, "MatMul", "narrowed", inputs, 2);
    write_main(l, "MatMul");
}

static const onnx_forms global_in_onnx = {
    (const onnx_operator[]){
        {"GlobalAveragePool", import_global_average_pool, 1, 1, .attributes = ""},
        {"ReduceMean", import_reduce_mean, 1, 2,
         .attributes = "axes:I keepdims:i noop_with_empty_axes:i"},
        {0}},
    .written_as = "GlobalAveragePool", .rank = NEEDS_IMAGE};

static const onnx_forms adaptive_in_onnx = {
    (const onnx_operator[]){{"AveragePool", import_even_pool, 1, 1,
                             WINDOW_ATTRIBUTES "ceil_mode:i count_include_pad:i", is_own_even_pool},
                            {"MatMul", import_averaging_product, 2, 2, .attributes = ""},
                            {0}},
    .written_as = "AveragePool", .rank = NEEDS_IMAGE, .write = write_adaptive_pool};

const op op_global_avgpool = {
    .name = "global_avgpool",
    .infer = infer,
    .is_identity = keeps_its_shape,
    .split = {.by_channels = true, .input_region = input_region},
    .result_range = range_of_inputs,
    .onnx = &global_in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};

const op op_adaptive_avgpool = {
    .name = "adaptive_avgpool",
    .settings = settings,
    .infer = infer,
    .is_identity = keeps_its_shape,
    .split = {.by_channels = true, .input_region = input_region},
    .result_range = range_of_inputs,
    .onnx = &adaptive_in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};
