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
