#include "probe.h"

#include "backend/cpu/arrays.h"
#include "definition.h"
#include "support.h"

static int64_t *samples_of(const node *n)
{
    return SETTINGS_OF(n, int64_t);
}

node probe_of(int input, int64_t samples)
{
    node n = node_of(&op_probe, input);
    *samples_of(&n) = samples;
    return n;
}

static pleat_status infer(node *n, const tensor_shape *inputs, pleat_error *error)
{
    n->params[n->param_count++] =
        (parameter){.suffix = "values",
                    .rank = 3,
                    .shape = {n->shape.c, *samples_of(n), shape_pixels(n->shape)}};
    return PLEAT_OK;
}

/* In the parameter, of a position in the node's own part. */
static int64_t index_of(const node *n, position p)
{
    int64_t index = p.c * *samples_of(n) + p.n;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        index = index * n->share.whole.size[axis] + n->share.held.axes[axis].first + p.along[axis];
    return index;
}

static void definition(const op_call *call)
{
    FOR_EACH (p, call->y)
        *at(call->y, p) = *at(call->x[0], p) + call->params[WEIGHT][index_of(call->node, p)];
}

DEFINE_OP(probe, definition, NULL)

static value_type choose_type(const node *n, const tensor_shape *inputs, const cpu_team *cpu,
                              value_type source)
{
    return VALUES_BF16;
}

static void forward(const layer *l, const layer_call *call)
{
    device_copy(&l->device, l->type, call->x[0], call->y, layer_values(l, call->n));
}

/* The gradient as floats on the host, in NCDHW; free it. */
static float *fetch_gradient(const layer *l, const layer_call *call)
{
    const int64_t count = layer_values(l, call->n);
    float *stored = floats_alloc(count), *widened = floats_alloc(count);
    ASSERT_OK(
        device_download(&l->device, stored, call->dy, floats_holding(l->type, count), &last_error));
    for (int64_t i = 0; i < count; i++) {
        widened[i] = value_of(l->type, stored, i);
        if (l->layout == LAYOUT_LANES && i % LANE_IMAGES >= call->n && widened[i] != 0)
            fail_msg("the gradient of %s is %g in a spare lane", l->node->name, widened[i]);
    }
    array_to_nchw(&l->device.cpu, l->layout, call->n, l->node->shape, widened, stored);
    free(widened);
    return stored;
}

static void backward(const layer *l, const layer_call *call)
{
    const int64_t size = l->node->params[WEIGHT].size;
    const fp64_tensor own = {.n = call->n, .shape = l->node->shape};
    float *dy = fetch_gradient(l, call), *gradient = memory_zeroed(size, sizeof(float));
    const float *next = dy;
    FOR_EACH (p, own) {
        position in_batch = p;
        in_batch.n += call->first_image;
        gradient[index_of(l->node, in_batch)] = *next++;
    }
    ASSERT_OK(device_upload(&l->device, call->grads[WEIGHT], gradient, size, &last_error));
    free(dy);
    free(gradient);
}

static const op_runner runner = {.takes_lanes = takes_any_layout,
                                 .choose_type = choose_type,
                                 .forward = forward,
                                 .backward = backward};

const op op_probe = {
    .name = "probe",
    .infer = infer,
    .split = {.by_pixels = true, .by_channels = true},
    .run = {[BACKEND_CPU] = &runner, [BACKEND_GPU] = &runner},
};
