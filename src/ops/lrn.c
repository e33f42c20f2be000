/* Local response norm: each value is divided by a power of the squares of the channels around it.
 */
#include <math.h>

#include "backend/gpu/gpu.h"
#include "backend/gpu/kernels/across_channels_params.h"
#include "kernels/across_channels.h"
#include "ops/onnx/forms.h"

extern const op op_lrn;

typedef struct {
    int64_t size;
    double alpha, beta, k;
} lrn_settings;

#define USUAL_ALPHA 1e-4
#define USUAL_BETA 0.75

static const setting settings[] = {
    {"size", SETTING_SIZE, SETTING_AT(lrn_settings, size), .is_required = true},
    {"alpha", SETTING_REAL, SETTING_AT(lrn_settings, alpha), .usual = USUAL_ALPHA},
    {"beta", SETTING_REAL, SETTING_AT(lrn_settings, beta), .usual = USUAL_BETA},
    {"k", SETTING_REAL, SETTING_AT(lrn_settings, k), .usual = 1},
    {0}};

static lrn_settings *settings_of(const node *n)
{
    return SETTINGS_OF(n, lrn_settings);
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    const lrn_settings *s = settings_of(n);
    if (s->size < 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the size must be at least 1");
    return s->alpha >= 0 && s->beta >= 0 && s->k >= 0 &&
                   isfinite((float)(s->alpha + s->beta + s->k))
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT,
                      "alpha, beta and k must be finite and not negative");
}

static op_cost cost(const node *n, const tensor_shape *inputs)
{
    return cost_of_sweeps(n, inputs, 3);
}

/* As in ONNX, a window of an even size has one channel more after its own than before. */
static response_block block_of(const layer *l)
{
    const lrn_settings *s = settings_of(l->node);
    const int64_t channels = l->node->shape.c;
    return (response_block){.channels = channels,
                            .before = min64((s->size - 1) / 2, channels - 1),
                            .after = min64(s->size / 2, channels - 1),
                            .scale = (float)(s->alpha / (double)s->size),
                            .bias = (float)s->k,
                            .beta = (float)s->beta};
}

/* ---- CPU ---- */

typedef struct {
    const layer *l;
    response_block all;
    int64_t run; /* pixels, whose scratch stays in L1 */
} lrn_job;

static lrn_job job_of(const layer *l)
{
    enum { RUN_FLOATS = 2048 };
    const response_block b = block_of(l);
    return (lrn_job){l, b, ceil_div(RUN_FLOATS, response_row(&b))};
}

static int64_t thread_floats(const lrn_job *job)
{
    return RESPONSE_ARRAYS * job->run * response_row(&job->all);
}

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const lrn_job job = job_of(l);
    l->forward_scratch = l->backward_scratch = l->device.cpu.threads * thread_floats(&job);
    return PLEAT_OK;
}

enum { TASK_RUNS = 8 };

static void run_task(const void *shared, int64_t task, int thread)
{
    const lrn_job *job = shared;
    const value_type type = job->l->type;
    const across_channels_kernels *kernels = across_channels_for(job->l->device.cpu.kernels, type);
    const range pixels = block_range(task, TASK_RUNS * job->run, job->all.pixels);
    for (int64_t first = pixels.first; first < pixels.end; first += job->run) {
        response_block b = job->all;
        b.pixels = min64(job->run, pixels.end - first);
        b.x = value_at(type, b.x, first * b.channels);
        b.dy = b.dy ? value_at(type, b.dy, first * b.channels) : NULL;
        b.result = value_at(type, b.result, first * b.channels);
        b.scratch += thread * thread_floats(job);
        kernels->local_response(&b);
    }
}

static void run_on_cpu(const layer *l, const layer_call *call, const float *dy, float *result)
{
    lrn_job job = job_of(l);
    job.all.pixels = call->n * shape_pixels(l->node->shape);
    job.all.x = call->x[0];
    job.all.dy = dy;
    job.all.result = result;
    job.all.scratch = call->scratch;
    parallel_for_nearby(l->device.cpu.threads, ceil_div(job.all.pixels, TASK_RUNS * job.run),
                        run_task, &job);
}

static void forward(const layer *l, const layer_call *call)
{
    run_on_cpu(l, call, NULL, call->y);
}

static void backward(const layer *l, const layer_call *call)
{
    run_on_cpu(l, call, call->dy, call->dx[0]);
}

static const op_runner on_cpu = {.choose_type = keeps_its_input_type,
                                 .prepare = prepare,
                                 .forward = forward,
                                 .backward = backward};

/* ---- GPU ---- */

static void run_on_gpu(const layer *l, const layer_call *call, const float *dy, float *result)
{
    const response_block b = block_of(l);
    const response_params p = {divisor_of(b.channels),
                               (int)layer_values(l, call->n),
                               (int)b.before,
                               (int)b.after,
                               b.scale,
                               b.bias,
                               b.beta};
    GPU_LAUNCH(l->device.gpu, kernel_in("across_channels", "local_response"),
               grid_of_threads(p.count), p, call->x[0], dy, result);
}

static void forward_on_gpu(const layer *l, const layer_call *call)
{
    run_on_gpu(l, call, NULL, call->y);
}

static void backward_on_gpu(const layer *l, const layer_call *call)
{
    run_on_gpu(l, call, call->dy, call->dx[0]);
}

static const op_runner on_gpu = {.forward = forward_on_gpu, .backward = backward_on_gpu};

/* ---- ONNX ---- */

static pleat_status import_lrn(importer *im, pleat_error *error)
{
    TRY(require_layer(im, im->inputs[0], error));
    node n = layer_on(&op_lrn, im->inputs[0]);
    *settings_of(&n) = (lrn_settings){int_attribute(im, "size", 0),
                                      decimal_of(float_attribute(im, "alpha", (float)USUAL_ALPHA)),
                                      decimal_of(float_attribute(im, "beta", (float)USUAL_BETA)),
                                      decimal_of(float_attribute(im, "bias", 1))};
    return add_layer(im, &n, im->inputs[0]->shape.rank, error);
}

static void write_lrn(layer_writer *l, const char *op_type)
{
    const lrn_settings *s = settings_of(l->n);
    write_main(l, op_type);
    write_int(l->w, "size", s->size);
    write_float(l->w, "alpha", (float)s->alpha);
    write_float(l->w, "beta", (float)s->beta);
    write_float(l->w, "bias", (float)s->k);
}

static const onnx_forms in_onnx = {
    (const onnx_operator[]){{"LRN", import_lrn, 1, 1, .attributes = "alpha:f beta:f bias:f size:i"},
                            {0}},
    .written_as = "LRN", .rank = NEEDS_IMAGE, .write = write_lrn};

const op op_lrn = {
    .name = "lrn",
    .version = 2,
    .settings = settings,
    .infer = infer,
    .backward_reads.inputs = INPUT(0),
    .split.by_pixels = true,
    .cost = cost,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};
