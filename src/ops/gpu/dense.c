/* A dense layer on a GPU. The weights are read as they are; an input that has both channels and
 * pixels is put in their order, CHW, and saved so. */
#include "backend/gpu/product.h"
#include "base/memory.h"
#include "ops/gpu/layers.h"

typedef struct {
    gpu_product forward, input, weights;
} dense_state;

static gpu_product planned(const layer *l, product_form form, int64_t left, int64_t right)
{
    gpu_product p = product_of_matrices(form, l->batch, left, right, 1);
    product_choose(l->device.gpu, &p, INT32_MAX);
    return p;
}

static int64_t turned_floats(const layer *l)
{
    return nhwc_is_nchw(l->inputs[0]) ? 0 : round_up(l->batch * shape_values(l->inputs[0]), LINE);
}

static pleat_status prepare(layer *l, pleat_error *error)
{
    const int64_t features = shape_values(l->inputs[0]), units = l->node->shape.c;
    if (features * units > GPU_MAX_FLOATS)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "a device takes 2^30 weights in one layer");
    dense_state *s = l->state = malloc(sizeof *s);
    if (!s)
        return FAIL_MEMORY(error, sizeof *s, "a layer");
    *s = (dense_state){planned(l, FORM_DENSE, features, units),
                       planned(l, FORM_CORRELATE, units, features),
                       planned(l, FORM_GRADIENT, units, features)};
    s->forward.params.relu = layer_rectifies(l);
    l->saved_floats = turned_floats(l);
    l->needs_x = l->learns && !l->saved_floats;
    l->forward_scratch = product_scratch_floats(&s->forward);
    l->backward_scratch =
        max64(turned_floats(l) + product_scratch_floats(&s->input),
              max64(product_scratch_floats(&s->weights), gpu_channel_sums_scratch(units)));
    return PLEAT_OK;
}

static void multiply(const layer *l, gpu_product p, int64_t n, const float *left,
                     const float *right, const float *bias, float *result, float *scratch)
{
    p.params.images = (int)n;
    product_run_whole(l->device.gpu, &p, left, right, bias, result, scratch);
}

static void forward(const layer *l, const layer_call *call)
{
    const dense_state *s = l->state;
    if (call->saved)
        gpu_to_nchw(l->device.gpu, call->n, l->inputs[0], call->x[0], call->saved);
    multiply(l, s->forward, call->n, call->saved ? call->saved : call->x[0], call->params[0],
             call->params[1], call->y, call->scratch);
}

static void backward(const layer *l, const layer_call *call)
{
    const dense_state *s = l->state;
    if (l->learns && call->grads[1])
        gpu_channel_sums(l->device.gpu, LAYOUT_NHWC, call->dy, call->n, l->node->shape, false,
                         call->grads[1], call->scratch);
    if (l->learns)
        multiply(l, s->weights, call->n, call->dy, call->saved ? call->saved : call->x[0], NULL,
                 call->grads[0], call->scratch);
    if (!call->dx[0])
        return;
    multiply(l, s->input, call->n, call->dy, call->params[0], NULL,
             call->saved ? call->scratch : call->dx[0], call->scratch + turned_floats(l));
    if (call->saved)
        gpu_from_nchw(l->device.gpu, call->n, l->inputs[0], call->scratch, call->dx[0]);
}

const gpu_layer gpu_dense = {prepare, forward, backward};
