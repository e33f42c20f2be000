/* Average pooling to a given size, with PyTorch's windows, which may differ in size and overlap. */
#include "base/memory.h"
#include "ops/gpu_pool.h"
#include "ops/onnx/order.h"
#include "ops/onnx/views.h"
#include "ops/onnx/windows.h"
#include "ops/resampling.h"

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

static void list_taps(const node *n, int axis, int64_t size, int64_t result, tap_list *taps)
{
    const range sources = window(result, n->shape.size[axis], size);
    for (int64_t i = sources.first; i < sources.end; i++)
        add_tap(taps, i, 1 / (double)range_size(sources));
}

static pleat_status prepare_adaptive(layer *l, layer_budget *budget, pleat_error *error)
{
    return prepare_resampling(l, (resampler){list_taps, .whole_input = l->inputs[0].size}, error);
}

static const op_runner adaptive_anywhere = {RESAMPLING_RUNNER(prepare_adaptive)};

/* ---- Whole channels, on the CPU. Tasks add up runs of pixels, whose length no team changes. ----
 */

typedef struct {
    const layer *l;
    const layer_call *call;
    int64_t pixels, channels;
    int64_t run, runs; /* pixels in each, and how many a sample has */
} global_job;

static global_job job_of(const layer *l, const layer_call *call)
{
    enum { RUN_VALUES = 16384, SHORTEST_RUN = 32 };
    global_job job = {l, call, shape_pixels(l->inputs[0]), .channels = l->inputs[0].c};
    job.run = even_block(job.pixels, max64(RUN_VALUES / max64(job.channels, LINE), SHORTEST_RUN));
    job.runs = ceil_div(job.pixels, job.run);
    return job;
}

static pleat_status prepare_global(layer *l, layer_budget *budget, pleat_error *error)
{
    l->forward_scratch = l->batch * job_of(l, NULL).runs * l->inputs[0].c;
    return PLEAT_OK;
}

static int64_t start_of_run(const global_job *job, int64_t item, int64_t *pixels)
{
    const range run = block_range(item % job->runs, job->run, job->pixels);
    *pixels = range_size(run);
    return (item / job->runs * job->pixels + run.first) * job->channels;
}

static void sum_run(const void *shared, int64_t item, int thread)
{
    const global_job *job = shared;
    int64_t pixels;
    const float *x = job->call->x[0] + start_of_run(job, item, &pixels);
    job->l->device.cpu.kernels->sum_rows(
        x, pixels, job->channels, job->call->scratch + item * job->channels, job->channels, false);
}

static void finish_sample(const void *shared, int64_t sample, int thread)
{
    const global_job *job = shared;
    const kernel_table *kernels = job->l->device.cpu.kernels;
    float *y = job->call->y + sample * job->channels;
    kernels->sum_rows(job->call->scratch + sample * job->runs * job->channels, job->runs,
                      job->channels, y, job->channels, false);
    kernels->scale_floats(y, 1 / (float)job->pixels, 0, y, job->channels);
}

static void spread_over_run(const void *shared, int64_t item, int thread)
{
    const global_job *job = shared;
    pool_block block = {.out_rows = 1,
                        .out_cols = 1,
                        .window_rows = 1,
                        .channels = job->channels,
                        .x_col = job->channels,
                        .scale = 1 / (float)job->pixels};
    float *dx = job->call->dx[0] + start_of_run(job, item, &block.window_cols);
    layer_kernels(job->l)->average_pool_backward(
        &block, job->call->dy + item / job->runs * job->channels, dx);
}

static void forward(const layer *l, const layer_call *call)
{
    const global_job job = job_of(l, call);
    parallel_for_nearby(l->device.cpu.threads, call->n * job.runs, sum_run, &job);
    parallel_for_nearby(l->device.cpu.threads, call->n, finish_sample, &job);
}

static void backward(const layer *l, const layer_call *call)
{
    const global_job job = job_of(l, call);
    parallel_for_nearby(l->device.cpu.threads, call->n * job.runs, spread_over_run, &job);
}

static const op_runner global_on_cpu = {
    .prepare = prepare_global, .forward = forward, .backward = backward};

/* ---- Whole channels, on a GPU. The planes of a volume are the rows of one image. ---- */

static pool_axis whole_axis(int64_t size)
{
    return (pool_axis){(int)size, 1, (int)size, 1, .stride = divisor_of(size)};
}

static pool_params gpu_params(const layer *l, int64_t n, tensor_shape written)
{
    const tensor_shape in = l->inputs[0];
    const pool_params p = {.rows = whole_axis(in.d * in.h), .cols = whole_axis(in.w)};
    return gpu_pool_writing(p, n, image_shape(written.c, written.d * written.h, written.w));
}

static void forward_on_gpu(const layer *l, const layer_call *call)
{
    gpu_average_pool(l, gpu_params(l, call->n, l->node->shape), call->x[0], call->y);
}

static void backward_on_gpu(const layer *l, const layer_call *call)
{
    gpu_pool_backward(l, gpu_params(l, call->n, l->inputs[0]), call->dy, NULL, call->dx[0]);
}

static const op_runner global_on_gpu = {.forward = forward_on_gpu, .backward = backward_on_gpu};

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

/* The form in which export writes adaptive pooling: a matrix on the left averages rows, and one on
 * the right averages columns. */
static bool is_averaging_product(importer *im)
{
    const int axis = im->inputs[0]->kind != VALUE_CONSTANT;
    value *x = im->inputs[!axis], *matrix = im->inputs[axis];
    const int64_t in = matrix->shape.dims[!axis], out = matrix->shape.dims[axis];
    const int along = x->shape.rank - 2 + axis;
    bool averages = im->is_pleats && x->kind == VALUE_IMAGE && along >= 2 &&
                    matrix->shape.rank == 2 && out > 0 && in == x->shape.dims[along] &&
                    require_numbers(im, matrix, NULL) == PLEAT_OK;
    for (int64_t i = 0; averages && i < in * out; i++)
        averages = matrix->numbers[i] == averaging_matrix(axis, in, out, i);
    return averages;
}

static pleat_status import_averaging_product(importer *im, pleat_error *error)
{
    const int axis = im->inputs[0]->kind != VALUE_CONSTANT;
    value *x = im->inputs[!axis];
    const int along = x->shape.rank - 2 + axis;
    const int64_t in = x->shape.dims[along], out = im->inputs[axis]->shape.dims[axis];
    axis_order order;
    TRY(require_channels_on(im, x, 1, 1U << along, &order, error));
    const int own = order.of[along] - LAYER_PIXELS;
    node n = layer_on(&op_adaptive_avgpool, x);
    const node *before = &im->draft.nodes[x->layer];
    if (axis == 0 && before->op == &op_adaptive_avgpool &&
        im->draft.nodes[before->inputs[0]].shape.size[own] == in)
        n.inputs[0] = before->inputs[0]; /* that one averaged only other axes */
    memcpy(sizes_of(&n), before->shape.size, sizeof before->shape.size);
    sizes_of(&n)[own] = out;
    TRY(add_layer(im, &n, x->shape.rank, error));
    result_in_order(im, &order);
    return PLEAT_OK;
}

static bool is_own_even_pool(importer *im)
{
    onnx_window w;
    if (!is_marked_as(im, &op_adaptive_avgpool) || im->inputs[0]->kind != VALUE_IMAGE ||
        read_pool_window(im, &w, NULL) != PLEAT_OK)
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
    TRY(read_pool_window(im, &w, error));
    node n = layer_on(&op_adaptive_avgpool, x);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        sizes_of(&n)[axis] = image_of(x).size[axis] / w.axes[axis].taps;
    return add_layer(im, &n, x->shape.rank, error);
}

/* Only the matrix of the last axis goes on the right. */
static const char *write_averaging_matrix(const layer_writer *l, int axis)
{
    static const char *const roles[] = {"planes", "rows", "columns"};
    const int64_t in = l->input.size[axis], out = l->n->shape.size[axis];
    const bool on_right = axis == AXIS_W;
    float *matrix = pool_alloc(&l->w->memory, in * out, sizeof *matrix);
    if (!matrix)
        return "";
    for (int64_t i = 0; i < in * out; i++)
        matrix[i] = averaging_matrix(on_right, in, out, i);
    return write_tensor(l->w, part_name(l, roles[axis]), ONNX_FLOAT,
                        (onnx_shape){2, {on_right ? in : out, on_right ? out : in}}, matrix);
}

static const char *swap_planes_and_rows(const layer_writer *l, const char *role, const char *volume)
{
    const char *swapped = write_part(l, "Transpose", role, &volume, 1);
    write_ints(l->w, "perm", (const int64_t[]){0, 1, 3, 2, 4}, 5);
    return swapped;
}

static void write_averaging_products(layer_writer *l)
{
    l->operands[l->operand_count++] = write_averaging_matrix(l, AXIS_W);
    if (l->rank > 3) {
        l->operands[1] = write_part(l, "MatMul", "narrowed", l->operands, 2);
        l->operands[0] = write_averaging_matrix(l, AXIS_H);
    }
    if (l->rank > 4) {
        const char *inputs[] = {write_averaging_matrix(l, AXIS_D),
                                swap_planes_and_rows(l, "swapped", l->operands[1])};
        l->operands[1] =
            swap_planes_and_rows(l, "upright", write_part(l, "MatMul", "thinned", inputs, 2));
    }
    write_main(l, "MatMul");
}

static void write_adaptive_pool(layer_writer *l, const char *op_type)
{
    const int axes = l->rank - 2;
    int64_t kernel[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        kernel[axis] = l->input.size[axis] / l->n->shape.size[axis];
        if (l->input.size[axis] % l->n->shape.size[axis] != 0) {
            write_averaging_products(l);
            return;
        }
    }
    write_main(l, op_type);
    write_ints(l->w, "kernel_shape", kernel + SPATIAL_AXES - axes, axes);
    write_ints(l->w, "strides", kernel + SPATIAL_AXES - axes, axes);
}

static const onnx_forms global_in_onnx = {
    (const onnx_operator[]){
        {"GlobalAveragePool", import_global_average_pool, 1, 1, .attributes = ""}, {0}},
    .written_as = "GlobalAveragePool", .rank = NEEDS_IMAGE};

static const onnx_forms adaptive_in_onnx = {
    (const onnx_operator[]){{"AveragePool", import_even_pool, 1, 1,
                             WINDOW_ATTRIBUTES "ceil_mode:i count_include_pad:i", is_own_even_pool},
                            {"MatMul", import_averaging_product, 2, 2, "", is_averaging_product},
                            {0}},
    .written_as = "AveragePool", .rank = NEEDS_IMAGE, .write = write_adaptive_pool};

const op op_global_avgpool = {
    .name = "global_avgpool",
    .infer = infer,
    .is_identity = keeps_its_shape,
    .split = {.by_channels = true, .input_region = input_region},
    .result_range = range_of_inputs,
    .onnx = &global_in_onnx,
    .run = {[BACKEND_CPU] = &global_on_cpu, [BACKEND_GPU] = &global_on_gpu},
};

const op op_adaptive_avgpool = {
    .name = "adaptive_avgpool",
    .settings = settings,
    .infer = infer,
    .is_identity = keeps_its_shape,
    .split = {.by_channels = true, .input_region = input_region},
    .result_range = range_of_inputs,
    .onnx = &adaptive_in_onnx,
    .run = {[BACKEND_CPU] = &adaptive_anywhere, [BACKEND_GPU] = &adaptive_anywhere},
};
