#include "task/gpu/misses.h"

#include "backend/gpu/arrays.h"
#include "backend/gpu/kernels/misses_params.h"

void queue_miss_loss(miss_kind kind, const loss_call *call, int64_t values)
{
    gpu *g = call->device->gpu;
    if (call->n == 0) {
        gpu_fill(g, call->queued_sum, 0, 1);
        return;
    }
    const int64_t count = call->n * values,
                  groups = min64(ceil_div(count, GROUP_THREADS), call->n * MISS_GROUPS);
    const misses_params p = {(int)count, (int)groups, 1 / (float)values, 1 / (float)call->whole,
                             kind == ABSOLUTE_MISSES};
    GPU_LAUNCH(g, kernel_in("misses", "misses"), grid_of_threads(groups * GROUP_THREADS), p,
               call->outputs[0], call->targets, call->gradients[0], call->scratch);
    gpu_sum(g, plain_sum(groups, 1), call->scratch, NULL, call->queued_sum);
}

double squared_loss_on_gpu(const void *user, const loss_call *call)
{
    queue_miss_loss(SQUARED_MISSES, call, shape_values(((const bound_task *)user)->target));
    return 0;
}
