/* Dropout. Whether a value is kept follows from the step, the layer and the value's place in the
 * batch, so no mask is stored, and it does not matter who computes it. */
#include "base/random.h"
#include "graph/op.h"

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    return n->attributes.rate >= 0 && n->attributes.rate < 1
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_ARGUMENT, "the rate must be at least 0, and under 1");
}

static bool is_identity(const node *n, tensor_shape input, bool training)
{
    return !training || n->attributes.rate == 0;
}

typedef struct {
    const layer *l;
    const layer_call *call;
    const float *from;
    float *to;
} dropout_job;

static void mask_image(const void *shared, int64_t image, int thread)
{
    const dropout_job *job = shared;
    const node *n = job->l->node;
    const uint64_t threshold = (uint64_t)(n->attributes.rate * 0x1p64);
    const float gain = (float)(1 / (1 - n->attributes.rate));
    const rng start =
        rng_stream(job->call->noise, RNG_DROPOUT,
                   (uint64_t)((job->call->first_image + image) * MAX_NODES + n->number));
    const int64_t pixels = shape_pixels(n->shape), first_pixel = n->share.first_row * n->shape.w;
    for (int64_t pixel = 0, i = image * shape_values(n->shape); pixel < pixels; pixel++) {
        rng r = rng_after(start, (first_pixel + pixel) * n->share.whole.c + n->share.first_channel);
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

const op op_dropout = {.name = "dropout",
                       .settings = "rate",
                       .defaults = {.rate = 0.5},
                       .reuses_dy = true,
                       .infer = infer,
                       .is_identity = is_identity,
                       .forward = forward,
                       .backward = backward};
