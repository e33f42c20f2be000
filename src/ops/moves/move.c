#include "ops/moves/move.h"

#include "backend/cpu/move.h"
#include "backend/gpu/move.h"

static void move_on_cpu(const layer *l, const strided_move *move, const float *from, float *to)
{
    cpu_move(&l->device.cpu, l->type, move, from, to);
}

static void move_on_gpu(const layer *l, const strided_move *move, const float *from, float *to)
{
    gpu_move(l->device.gpu, move, from, to);
}

void layer_move(const layer *l, strided_move move, const float *from, float *to)
{
    static void (*const run[])(const layer *, const strided_move *, const float *, float *) = {
        [BACKEND_CPU] = move_on_cpu, [BACKEND_GPU] = move_on_gpu};
    run[l->device.kind](l, &move, from, to);
}

void layer_move_back(const layer *l, const layer_call *call, int input, strided_move move)
{
    const int64_t values = call->n * shape_values(l->inputs[input]);
    if (move_turns(&move) < values)
        device_fill(&l->device, call->dx[input], 0, floats_holding(l->type, values));
    layer_move(l, move_reversed(move), call->dy, call->dx[input]);
}

/* Descriptions spell a vector and a signal as an image, so those may gain a height. */
pleat_status check_axis(node *n, int64_t axis, pleat_error *error)
{
    const int needed = axis == LAYER_CHANNELS ? 0 : LAYER_AXES - (int)axis;
    if (needed == SPATIAL_AXES && n->spatial_axes < SPATIAL_AXES)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "only a volume has the axis d");
    n->spatial_axes = needed > n->spatial_axes ? 2 : n->spatial_axes;
    return PLEAT_OK;
}
