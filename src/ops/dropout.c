/* Dropout. Whether a value is kept follows from the step, the layer and the value's place in the
 * batch, so no mask is stored, and it does not matter who computes it. */
#include "backend/gpu/gpu.h"
#include "base/random.h"
#include "ops/onnx/forms.h"
#include "ops/onnx/order.h"

extern const op op_dropout;

typedef struct {
    double rate;
} dropout_settings;

static const setting settings[] = {
    {"rate", SETTING_REAL, SETTING_AT(dropout_settings, rate), .usual = 0.5}, {0}};

static double rate_of(const node *n)
{
    return SETTINGS_OF(n, dropout_settings)->rate;
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    return rate_of(n) >= 0 && rate_of(n) < 1
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT, "the rate must be at least 0, and under 1");
}

static bool is_identity(const node *n, const tensor_shape *inputs, bool training)
{
    return !training || rate_of(n) == 0;
}

typedef struct {
    const layer *l;
    const layer_call *call;
    const float *from;
    float *to;
} dropout_job;

/* The place in the whole tensor of one of the node's own pixels. */
static int64_t whole_pixel(const node *n, int64_t pixel)
{
    int64_t place = 0, step = 1;
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        place += (n->share.held.axes[axis].first + pixel % n->shape.size[axis]) * step;
        pixel /= n->shape.size[axis];
        step *= n->share.whole.size[axis];
    }
    return place;
}

static void mask_image(const void *shared, int64_t image, int thread)
{
    const dropout_job *job = shared;
    const node *n = job->l->node;
    const uint64_t threshold = (uint64_t)(rate_of(n) * 0x1p64);
    const float gain = (float)(1 / (1 - rate_of(n)));
    const rng start =
        rng_stream(job->call->noise, RNG_DROPOUT,
                   (uint64_t)((job->call->first_image + image) * MAX_NODES + n->number));
    for (int64_t pixel = 0, i = image * shape_values(n->shape); pixel < shape_pixels(n->shape);
         pixel++) {
        rng r = rng_after(start,
                          whole_pixel(n, pixel) * n->share.whole.c + n->share.held.channels.first);
        for (const int64_t end = i + n->shape.c; i < end; i++)
            job->to[i] = job->from[i] * gain * (float)(rng_next(&r) >= threshold);
    }
}

static void forward(const layer *l, const layer_call *call)
{
    parallel_for(l->device.cpu.threads, call->n, mask_image,
                 &(dropout_job){l, call, call->x[0], call->y});
}

static void backward(const layer *l, const layer_call *call)
{
    parallel_for(l->device.cpu.threads, call->n, mask_image,
                 &(dropout_job){l, call, call->dy, call->dx[0]});
}

static const op_runner on_cpu = {.forward = forward, .backward = backward};

static void mask_on_gpu(const layer *l, const layer_call *call, const float *from, float *to)
{
    const node *n = l->node;
    const dropout_params p = {.noise = call->noise,
                              .threshold = (uint64_t)(rate_of(n) * 0x1p64),
                              .first_stream = call->first_image * MAX_NODES + n->number,
                              .stream_step = MAX_NODES,
                              .image = divisor_of(shape_values(n->shape)),
                              .count = (int)layer_values(l, call->n),
                              .purpose = RNG_DROPOUT,
                              .gain = (float)(1 / (1 - rate_of(n)))};
    GPU_LAUNCH(l->device.gpu, kernel_in("arrays", "dropout"), grid_of_items(p.count), p, from, to);
}

static void forward_on_gpu(const layer *l, const layer_call *call)
{
    mask_on_gpu(l, call, call->x[0], call->y);
}

static void backward_on_gpu(const layer *l, const layer_call *call)
{
    mask_on_gpu(l, call, call->dy, call->dx[0]);
}

static const op_runner on_gpu = {.forward = forward_on_gpu, .backward = backward_on_gpu};

static pleat_status import_dropout(importer *im, pleat_error *error)
{
    double ratio = 0.5, training = !int_attribute(im, "is_test", im->opset >= 7);
    TRY(number_setting(im, "ratio", 1, &ratio, error));
    TRY(number_setting(im, NULL, 2, &training, error));
    if (training != 0 && ratio > 0)
        return UNSUPPORTED(error, "training_mode is not supported; export the model for inference");
    /* In inference the mask keeps everything. */
    value *mask = &im->later_results[1];
    if (im->wanted_outputs & 2) {
        TRY(spare_the_batch(im, 1, error));
        TRY(new_constant(im, im->inputs[0]->shape, true, mask, error));
        for (int64_t i = 0; i < shape_count(&mask->shape); i++)
            mask->numbers[i] = 1;
    }
    node n = layer_on(&op_dropout, im->inputs[0]);
    SETTINGS_OF(&n, dropout_settings)->rate = decimal_of(ratio);
    return add_elementwise_layer(im, &n, im->inputs[0], error);
}

static void write_dropout(layer_writer *l, const char *op_type)
{
    add_scalar_operand(l, "ratio", (float)rate_of(l->n));
    write_main(l, op_type);
}

static const onnx_forms in_onnx = {
    (const onnx_operator[]){
        {"Dropout", import_dropout, 1, 3, .attributes = "ratio:f seed:i is_test:i"}, {0}},
    .written_as = "Dropout", .write = write_dropout};

const op op_dropout = {
    .name = "dropout",
    .settings = settings,
    .infer = infer,
    .is_identity = is_identity,
    .has_in_place_gradient = true,
    .split = {.by_pixels = true, .by_channels = true},
    .picks_values = true,
    .result_range = range_of_inputs,
    .onnx = &in_onnx,
    .run = {[BACKEND_CPU] = &on_cpu, [BACKEND_GPU] = &on_gpu},
};
